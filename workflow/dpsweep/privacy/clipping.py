"""Flat per-record clipping: each record's whole gradient is scaled to at most the clip norm."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dpsweep.gradients.buffer import GradientBuffer
from dpsweep.gradients.tape import full_precision
from dpsweep.gradients.terms import Term, with_small_ones_joined


def clip_factors(norms: Tensor, clip_norm: float) -> Tensor:
    """Give min(1, C / norm), and zero for a gradient that is not finite."""
    return torch.where(norms.isfinite(), clip_norm / norms.clamp(min=clip_norm), 0)


@torch.no_grad()
def record_norms(terms: Sequence[Term]) -> Tensor:
    with full_precision():
        squares = torch.stack([term.squared_norms() for term in terms])
    # Rounding can push a layer's tiny square below zero. It must not cancel part of another layer's.
    return squares.abs().sum(0).sqrt()


def _all_finite(norms: Tensor) -> bool:
    """This is a micro-batch's only wait for a GPU, and costs less than masking every term would."""
    return bool(norms.isfinite().all())


@torch.no_grad()
def add_clipped(terms: Sequence[Term], clip_norm: float, scale: float, total: GradientBuffer) -> None:
    """Add `scale` times the sum of the records' clipped gradients to `total`."""
    terms = with_small_ones_joined(terms)
    norms = record_norms(terms)
    if bounds := [bound for term in terms if (bound := term.rounding_bounds()) is not None]:
        norms = norms + torch.linalg.vector_norm(torch.stack(bounds), dim=0)
    factors = clip_factors(norms, clip_norm) * scale
    must_mask = not _all_finite(norms)
    with full_precision():
        for term in terms:
            (term.finite() if must_mask else term).add_into(total.of, factors)


@torch.no_grad()
def add_clipped_record(record: GradientBuffer, clip_norm: float, scale: float, total: GradientBuffer) -> None:
    """Add the clipped gradient of one record, whose gradient was accumulated over several micro-batches."""
    factor = clip_factors(record.norm(), clip_norm) * scale
    total.flat.addcmul_(record.flat.nan_to_num_(0.0, 0.0, 0.0), factor.to(total.flat.dtype))

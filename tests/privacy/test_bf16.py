"""Under bf16, what a record adds to the sum is at most the clip norm."""

import numpy as np
import pytest
import torch

from dpsweep.gradients import matmul
from dpsweep.gradients.buffer import GradientBuffer
from dpsweep.gradients.reuse import Tied
from dpsweep.gradients.segments import Segments
from dpsweep.gradients.terms import Lookup, Outer
from dpsweep.models import lstm
from dpsweep.privacy.clipping import add_clipped, record_norms
from support import families, tiny
from support.loop import relative_error

CPU = torch.device("cpu")


@pytest.fixture(params=[False, True], ids=["float32 sums", "AMX"])
def amx(request, monkeypatch):
    """A CPU without AMX rounds the same operands, and multiplies them in float32."""
    monkeypatch.setattr(matmul, "_has_amx", lambda: request.param)
    return request.param and tiny.DEVICE == CPU


def assert_each_record_fills_the_clip_norm(built, amx):
    for record in range(5):
        share = float(built.clipped_sum(0.01, [record], precision="bf16").double().norm()) / 0.01
        assert (0.97 if amx else 1 - 1e-5) < share < 1 + 1e-5


@pytest.mark.parametrize("strategy", ["full", "lstm-head", "lora"])
def test_under_bf16_norms_are_wide_and_bound_what_is_summed(strategy, amx):
    built = tiny.case(strategy=strategy, dtype=torch.float32)
    assert record_norms(built.gradients(precision="bf16").terms([np.array([0])])).dtype == torch.float32
    assert_each_record_fills_the_clip_norm(built, amx)
    assert 1e-5 < relative_error(built.clipped_sum(0.01, precision="bf16"), built.clipped_sum(0.01)) < 0.1


def test_so_they_do_with_tied_weights_under_hooks(tmp_path, amx):
    pretrained = families.fetched(tmp_path, name=families.save_family(tmp_path / "model", "gpt2"))
    assert_each_record_fills_the_clip_norm(families.case(pretrained, "next_token"), amx)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("shape", [(64, 96), (96, 64)])
def test_rounding_cannot_lift_tokens_that_all_but_cancel_above_the_clip_norm(shape, tied, amx):
    """The gradient is a unit in the last place of its two tokens' own, so rounding those can double it."""
    weight, record = torch.empty(shape), Segments(np.array([2]), CPU)
    small, large = torch.ones(2, min(shape)), torch.ones(2, max(shape))
    small[1] = -(1 + 2**-7)
    gradients, inputs = (each.bfloat16() for each in ((small, large) if shape[0] < shape[1] else (large, small)))
    term = Outer(weight, inputs, gradients, record)
    if tied:
        term = Tied(weight, Lookup(weight, torch.tensor([0, 1]), torch.zeros(2, shape[1]), record), term)
    for clip_norm in np.random.default_rng(0).uniform(0.01, 0.5, 50):
        total = GradientBuffer([weight])
        total.flat.zero_()
        add_clipped([term], clip_norm, 1.0, total)
        assert total.norm() <= clip_norm * (1 + 1e-4)


def test_products_of_bf16_are_summed_in_float32(amx):
    generator, lengths = torch.Generator().manual_seed(0), np.array([40, 40, 30])
    gradients, inputs, before = (torch.randn(size, generator=generator) for size in ((110, 128), (110, 96), (128, 96)))
    term = Outer(before, inputs.bfloat16(), gradients.bfloat16(), Segments(lengths, CPU))
    sides = (each.double().split(lengths.tolist()) for each in (term.gradients, term.inputs))
    expected = torch.stack([left.T @ right for left, right in zip(*sides, strict=True)])
    term.add_to(total := before.clone())
    assert relative_error(total.double(), before + expected.sum(0)) < 1e-6
    assert relative_error(term.squared_norms().double(), expected.square().sum((1, 2))) < 1e-6
    assert relative_error((gradients @ before).double(), gradients.double() @ before.double()) < 1e-6


def test_an_lstms_recurrence_stays_in_float32():
    generator = torch.Generator().manual_seed(0)
    projections, weights = (torch.randn(size, generator=generator) for size in ((2, 6, 16), (2, 4, 16)))
    expected = lstm._recur(projections, weights, [3, 2, 1])
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(lstm._recur(projections, weights, [3, 2, 1]), expected)

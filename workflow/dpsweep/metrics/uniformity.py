"""How evenly influence is spread over training examples."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dpsweep.metrics.arrays import all_finite, as_square


def influence_uniformity(scores: ArrayLike) -> float:
    """Compute InfU of an n x n TracIn matrix: the mean base-n entropy of its rows' softmax (Rust and Søgaard)."""
    scores = as_square(scores, "scores")
    if len(scores) < 2 or not all_finite(scores):
        return math.nan
    shifted = scores - scores.max(axis=1, keepdims=True)
    weights = np.exp(shifted)
    totals = weights.sum(axis=1)
    entropies = np.log(totals) - (weights * shifted).sum(axis=1) / totals
    return min(float(entropies.mean() / math.log(len(scores))), 1.0)


def cosine_normalised(scores: ArrayLike) -> np.ndarray:
    """Give s_ij / sqrt(s_ii s_jj). An example with no self-influence has a row and a column of NaN."""
    scores = as_square(scores, "scores")
    own = np.diag(scores)
    lengths = np.sqrt(np.where(np.isfinite(own) & (own > 0), own, np.nan))
    return scores / np.outer(lengths, lengths)


def influence_margin(scores: ArrayLike) -> float:
    """Give the natural log of the largest influence over the next; NaN unless both are positive."""
    scores = np.asarray(scores, dtype=np.float64)
    if scores.ndim != 1:
        raise ValueError(f"scores must hold one influence per training example, not shape {scores.shape}")
    if len(scores) < 2 or not all_finite(scores):
        return math.nan
    second, largest = np.partition(scores, -2)[-2:]
    return math.log(largest) - math.log(second) if second > 0 else math.nan

"""Measures of multilingual compression. Row i of `x` and of `y` are translations of each other.

A value that the input leaves undefined, as constant or non-finite input does, is NaN.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dpsweep.metrics.arrays import all_finite, as_matrix, as_square, centred, rescaled

# A matrix product rounds differently at the edges of its blocks, so equal rows need not get equal cosines.
_COSINE_TIE = 1e-13


def retrieval_precision(x: ArrayLike, y: ArrayLike, k: int = 1) -> float:
    """Measure how often a sentence's translation is among its k nearest by cosine; the mean of both directions."""
    return sum(directed_retrieval(x, y, [k])[k]) / 2


def directed_retrieval(x: ArrayLike, y: ArrayLike, ks: Iterable[int]) -> dict[int, tuple[float, float]]:
    """For each k, give the precision from x to y and from y to x. Ties earn their expectation in a random order."""
    x, y = _paired(x, y)
    ks = list(ks)
    if x.shape != y.shape:
        raise ValueError(f"Cosines need vectors of one width, not {x.shape[1]} and {y.shape[1]}")
    if any(k < 1 or k != int(k) for k in ks):
        raise ValueError(f"k must be a whole number of 1 or more, not {ks}")
    if not (all_finite(x, y) and x.any(axis=1).all() and y.any(axis=1).all()):
        return dict.fromkeys(ks, (math.nan, math.nan))
    cosines = _unit_rows(x) @ _unit_rows(y).T
    forward, backward = _precisions(cosines, ks), _precisions(cosines.T, ks)
    return {k: (forward[k], backward[k]) for k in ks}


def linear_cka(x: ArrayLike, y: ArrayLike) -> float:
    """Compute |Y'X|^2 / (|X'X| |Y'Y|) in Frobenius norms, on centred columns (Kornblith et al., 2019)."""
    x, y = _paired(x, y)
    if not all_finite(x, y):
        return math.nan
    x, y = rescaled(centred(x)), rescaled(centred(y))
    if len(x) < max(x.shape[1], y.shape[1]):
        return _cosine(x @ x.T, y @ y.T)
    scale = np.linalg.norm(x.T @ x) * np.linalg.norm(y.T @ y)
    return min(float(np.linalg.norm(y.T @ x) ** 2 / scale), 1.0) if scale else math.nan


def rsa(x: ArrayLike, y: ArrayLike) -> float:
    """Compute Spearman's rho between two sets of dissimilarities, each 1 - Spearman's rho over all pairs of rows."""
    x, y = _paired(x, y)
    if len(x) < 3 or not all_finite(x, y) or not (np.ptp(x, axis=1).all() and np.ptp(y, axis=1).all()):
        return math.nan
    # Ranking similarities in place of dissimilarities flips both signs, which cancel.
    return _cosine(_centred_ranks(_pair_similarities(x)), _centred_ranks(_pair_similarities(y)))


def isoscore(points: ArrayLike) -> float:
    """Measure how evenly the points use their space: 0 on a line, 1 if isotropic (Rudman et al., 2022)."""
    points = as_matrix(points, "points")
    if not all_finite(points):
        return math.nan
    deviations = rescaled(centred(points))
    return isoscore_from_covariance(deviations.T @ deviations)


def isoscore_from_covariance(cov: ArrayLike) -> float:
    """The published algorithm reduces to (trace^2 / |cov|_F^2 - 1) / (d - 1), which needs no eigenvalues."""
    cov = as_square(cov, "cov")
    if len(cov) < 2 or not all_finite(cov) or not cov.any():
        return math.nan
    cov = rescaled(cov)
    used_dimensions = np.trace(cov) ** 2 / np.vdot(cov, cov)
    return float(np.clip((used_dimensions - 1) / (len(cov) - 1), 0, 1))


def _paired(x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = as_matrix(x, "x"), as_matrix(y, "y")
    if len(x) != len(y):
        raise ValueError(f"x and y must have one row per sentence pair, not {len(x)} and {len(y)} rows")
    return x, y


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors / np.abs(vectors).max(axis=1, keepdims=True)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _precisions(cosines: np.ndarray, ks: list[int]) -> dict[int, float]:
    target = np.diag(cosines)[:, None]
    ahead = (cosines > target + _COSINE_TIE).sum(axis=1)
    tied = (cosines >= target - _COSINE_TIE).sum(axis=1) - ahead
    return {k: float(np.clip((k - ahead) / tied, 0, 1).mean()) for k in ks}


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    scale = math.sqrt(np.vdot(a, a) * np.vdot(b, b))
    return float(np.clip(np.vdot(a, b) / scale, -1, 1)) if scale else math.nan


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Give twice each value's average rank, less their mean: whole numbers, so their products are exact."""
    order = np.argsort(values)  # Tied values share a rank, so the fast unstable sort will do.
    ordered = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    ordered = np.repeat((edges[:-1] + edges[1:] - len(values)).astype(np.float64), np.diff(edges))
    ranks = np.empty_like(ordered)
    ranks[order] = ordered
    return ranks


def _pair_similarities(vectors: np.ndarray) -> np.ndarray:
    """Give rho * |rho| for each pair of rows: in rho's order, with no square root whose rounding splits ties."""
    ranks = np.stack([_centred_ranks(row) for row in vectors])
    products = ranks @ ranks.T
    squares = np.diag(products).copy()
    upper = (products[i, i + 1 :] for i in range(len(vectors) - 1))
    return np.concatenate([row * np.abs(row) / (squares[i] * squares[i + 1 :]) for i, row in enumerate(upper)])

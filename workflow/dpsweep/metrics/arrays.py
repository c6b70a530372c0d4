"""Checks and small steps that the metrics share."""

import numpy as np
from numpy.typing import ArrayLike


def as_matrix(values: ArrayLike, name: str) -> np.ndarray:
    matrix = np.asarray(values, dtype=np.float64)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"{name} must be a matrix with at least one row and column, not {matrix.shape}")
    return matrix


def as_square(values: ArrayLike, name: str) -> np.ndarray:
    matrix = as_matrix(values, name)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not {matrix.shape}")
    return matrix


def all_finite(*arrays: np.ndarray) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def centred(points: np.ndarray) -> np.ndarray:
    # Subtracting a row first makes a constant column exactly zero; its mean alone leaves rounding noise.
    shifted = points - points[0]
    return shifted - shifted.mean(axis=0)


def rescaled(values: np.ndarray) -> np.ndarray:
    """Scale the values to a largest magnitude of 1, so that fourth powers neither overflow nor vanish."""
    return values / (np.abs(values).max() or 1.0)

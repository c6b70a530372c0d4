"""The covariance of more points than fit in memory."""

import numpy as np
from numpy.typing import ArrayLike


class RunningCovariance:
    """It merges batches by their means and scatter (Chan et al., 1979), which a large offset does not upset."""

    def __init__(self, dimensions: int) -> None:
        self.count = 0
        self._origin = np.zeros(dimensions)
        self._mean = np.zeros(dimensions)
        self._scatter = np.zeros((dimensions, dimensions))

    def add(self, points: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Add one point per row; `weights` says how many times each occurs."""
        points = np.asarray(points, dtype=np.float64)
        if points.ndim != 2 or points.shape[1] != len(self._mean):
            raise ValueError(f"points must have shape (n, {len(self._mean)}), not {points.shape}")
        repeats = np.ones(len(points)) if weights is None else np.asarray(weights, dtype=np.float64)
        if repeats.shape != (len(points),) or not ((repeats >= 0) & (repeats % 1 == 0)).all():
            raise ValueError("weights must hold one whole number of zero or more per point")
        points, repeats = points[repeats > 0], repeats[repeats > 0]
        added = int(repeats.sum())
        if not added:
            return
        if not self.count:
            self._origin = points[0].copy()  # Makes a constant column exactly zero.
        points -= self._origin
        mean = repeats @ points / added
        points -= mean
        points *= np.sqrt(repeats)[:, None]
        shift, total = mean - self._mean, self.count + added
        self._scatter += points.T @ points
        self._scatter += np.outer(shift, shift) * (self.count * added / total)
        self._mean += shift * (added / total)
        self.count = total

    def covariance(self) -> np.ndarray:
        """Give the sample covariance; NaN with fewer than two points."""
        return self._scatter / (self.count - 1) if self.count > 1 else np.full_like(self._scatter, np.nan)

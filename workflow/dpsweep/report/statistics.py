"""The tests and intervals of the report. Each says nothing where the runs cannot support it."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # Its `stats` takes over a second to import, and loads on first use.
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from dpsweep.report.results import CELL, Results, finite, where


class Estimate(NamedTuple):
    """A value comes with its 95% interval, which is unbounded when there are too few runs."""

    value: float = math.nan
    low: float = -math.inf
    high: float = math.inf


def mean_of(values: ArrayLike, *, min_runs: int = 2) -> Estimate:
    """The interval is Student's."""
    values = np.asarray(values, dtype=float)
    value = float(values.mean()) if len(values) else math.nan
    if len(values) < min_runs:
        return Estimate(value)
    reach = float(-stdtrit(len(values) - 1, 0.025) * values.std(ddof=1) / math.sqrt(len(values)))
    return Estimate(value, value - reach, value + reach)


def _welch(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Give the standard error of the difference in means, and its degrees of freedom."""
    first, second = a.var(ddof=1) / len(a), b.var(ddof=1) / len(b)
    return math.sqrt(first + second), (first + second) ** 2 / (first**2 / (len(a) - 1) + second**2 / (len(b) - 1))


def difference(a: ArrayLike, b: ArrayLike, *, min_runs: int = 2, comparisons: int = 1) -> Estimate:
    """Subtract the mean of `b` from that of `a`. Welch's interval is widened by Bonferroni's rule for `comparisons`."""
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    value = float(a.mean() - b.mean()) if len(a) and len(b) else math.nan
    if min(len(a), len(b)) < min_runs:
        return Estimate(value)
    if not (np.ptp(a) or np.ptp(b)):
        return Estimate(value, value, value)
    error, freedom = _welch(a, b)
    reach = float(-stdtrit(freedom, 0.025 / comparisons) * error)
    return Estimate(value, value - reach, value + reach)


def extreme(choose: Callable[..., float], estimates: Iterable[Estimate]) -> Estimate:
    """Take the `min` or `max` of several quantities, with the bounds that theirs imply."""
    values, lows, highs = zip(*estimates, strict=True)
    return Estimate(math.nan if np.isnan(values).any() else choose(values), choose(lows), choose(highs))


def correlation(x: np.ndarray, y: np.ndarray, *, min_runs: int) -> Estimate:
    """Return Pearson's r, with Fisher's interval."""
    r = linear_fit(x, y)["r"]
    if math.isnan(r) or len(x) < min_runs:
        return Estimate(r)
    return Estimate(r, *scipy.stats.pearsonr(x, y).confidence_interval())


def welch_p(a: np.ndarray, b: np.ndarray) -> float:
    """The test is two-sided, for a difference in means with unequal variances."""
    if min(len(a), len(b)) < 2 or not (np.ptp(a) or np.ptp(b)):
        return math.nan
    error, freedom = _welch(a, b)
    return float(2 * stdtr(freedom, -abs(a.mean() - b.mean()) / error))


def linear_fit(x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Fit the least-squares line, with Pearson's r and its two-sided p."""
    if len(x) < 3 or min(np.ptp(x), np.ptp(y)) < 1e-12:  # Anything less is rounding noise.
        return dict.fromkeys(["slope", "intercept", "r", "p"], math.nan)
    fit = scipy.stats.linregress(x, y)
    return {"slope": fit.slope, "intercept": fit.intercept, "r": fit.rvalue, "p": fit.pvalue}


def influence_points(results: Results, setup: dict[str, str]) -> pd.DataFrame:
    """Each run has a point for each kind of InfU (x) against retrieval and against the task's score (y)."""
    task = setup["task"]
    uniformity = finite(where(results.influence, **setup, metric=["infu", "infu_cosine"]))
    if uniformity.empty:
        return uniformity
    retrieval = where(results.compression_means(task), metric=["precision_at_1", "precision_at_10"])
    others = [rows for rows in (retrieval, results.final_scores(task, results.main_metric(task))) if len(rows)]
    if not others:
        return pd.DataFrame()
    x = uniformity[["run", *CELL, "metric", "value"]].rename(columns={"metric": "x_metric", "value": "x"})
    y = pd.concat([rows[["run", "metric", "value"]] for rows in others])
    return x.merge(finite(y).rename(columns={"metric": "y_metric", "value": "y"}), on="run")

"""The two significance tests of the report. Each gives NaN where the runs cannot support it."""

import math

import numpy as np
import pandas as pd
from scipy import stats

from dpsweep.report.results import CELL, Results, finite, where


def welch_p(a: np.ndarray, b: np.ndarray) -> float:
    """Two-sided, for a difference in means with unequal variances."""
    if min(len(a), len(b)) < 2 or not (np.ptp(a) or np.ptp(b)):
        return math.nan
    first, second = ((sample.mean(), sample.std(ddof=1), len(sample)) for sample in (a, b))
    return float(stats.ttest_ind_from_stats(*first, *second, equal_var=False).pvalue)


def linear_fit(x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The least-squares line, with Pearson's r and its two-sided p."""
    if len(x) < 3 or min(np.ptp(x), np.ptp(y)) < 1e-12:  # Anything less is rounding noise.
        return dict.fromkeys(["slope", "intercept", "r", "p"], math.nan)
    fit = stats.linregress(x, y)
    return {"slope": fit.slope, "intercept": fit.intercept, "r": fit.rvalue, "p": fit.pvalue}


def influence_points(results: Results, setup: dict[str, str]) -> pd.DataFrame:
    """One point per run for each kind of InfU (x) against retrieval and against the task's score (y)."""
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

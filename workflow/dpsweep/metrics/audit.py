"""What an attack's success says about privacy."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy  # Its `stats` takes over a second to import, and loads on first use.
from numpy.typing import ArrayLike
from scipy.special import expit, log_ndtr, ndtr, ndtri

_CHANCE_OF_ERROR = 0.05


def _last_where(holds: Callable[[float], bool], highest: float) -> float:
    """Find the point up to which something holds, from 0 on."""
    lowest = 0.0
    for _ in range(40):
        middle = (lowest + highest) / 2
        lowest, highest = (middle, highest) if holds(middle) else (lowest, middle)
    return lowest


def audit_p_value(canaries: int, guesses: int, correct: int, epsilon: float, delta: float) -> float:
    """Give the chance of guessing this well under (epsilon, delta)-DP (Steinke, Nasr and Jagielski 2023)."""
    chance, short = expit(epsilon), np.arange(1, correct + 1)
    tail = scipy.stats.binom.sf(correct - 1, guesses, chance)
    near = (scipy.stats.binom.sf(correct - short - 1, guesses, chance) - tail) / short
    return float(min(tail + 2 * canaries * delta * near.max(initial=0), 1))


def epsilon_lower_bound(canaries: int, guesses: int, correct: int, delta: float) -> float:
    """Give the largest epsilon that the guesses rule out with 95% confidence."""
    return _last_where(lambda bound: audit_p_value(canaries, guesses, correct, bound, delta) < _CHANCE_OF_ERROR, 32.0)


def _rules_out_gaussian(canaries: int, guesses: int, correct: int, mu: float) -> bool:
    """Apply the test of Mahloujifar, Melis and Chaudhuri (arXiv 2410.22235), for mu-Gaussian differential privacy.

    Suppose that so many right guesses had a chance of 5%. Privacy then forces some chance on one fewer, and so on down.
    `right` and `wrong` are the least chances that a given canary is guessed rightly or wrongly, in the outcomes so far.
    The supposition fails if they come to more than the chance that it is guessed at all.
    """
    right, wrong = _CHANCE_OF_ERROR * correct / canaries, _CHANCE_OF_ERROR * (guesses - correct) / canaries
    for fewer in reversed(range(correct)):
        forced = max(ndtr(ndtri(right) - mu) - wrong, 0)
        right, wrong = right + forced * fewer / (guesses - fewer), wrong + forced
        if right + wrong > guesses / canaries:
            return True
    return False


def gaussian_lower_bound(canaries: int, guesses: int, correct: int, delta: float) -> float:
    """Give the largest epsilon that the guesses rule out with 95% confidence, under a Gaussian trade-off curve."""
    mu = _last_where(lambda mu: _rules_out_gaussian(canaries, guesses, correct, mu), 16.0)

    def delta_at(epsilon: float) -> float:  # Dong, Roth and Su 2022
        return ndtr(mu / 2 - epsilon / mu) - math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))

    return _last_where(lambda epsilon: delta_at(epsilon) > delta, 512.0) if mu else 0.0


def stronger(row: Mapping[Any, Any], bound: str) -> float:
    """Give the higher of the two tests' `lower_bound` or `highest_bound`. Version 0.1 had only one test."""
    return float(np.fmax(row[bound], row.get(f"gaussian_{bound}", math.nan)))


def contradicts(row: Mapping[Any, Any]) -> bool:
    return bool(stronger(row, "lower_bound") > row["claimed_epsilon"])


def membership_scores(member_losses: ArrayLike, other_losses: ArrayLike) -> dict[str, float]:
    """Score how well a low loss tells training examples from others (Yeom et al. 2018)."""
    members, others = np.asarray(member_losses, dtype=float), np.sort(np.asarray(other_losses, dtype=float))
    ranks = scipy.stats.rankdata(np.concatenate([others, members]))[: len(others)]
    auc = (ranks.mean() - (len(others) + 1) / 2) / len(members)
    return {"auc": float(auc), "tpr_at_1_percent_fpr": float((members < others[len(others) // 100]).mean())}

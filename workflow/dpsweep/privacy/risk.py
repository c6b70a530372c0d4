"""What a guarantee means: how well any test can tell members from outsiders (Dong, Roth and Su 2022)."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from dpsweep.privacy.composition import loss_distribution
from dpsweep.privacy.filter import Filter
from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.rounding import round_up

FALSE_ALARMS = (1e-4, 3e-4, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
Curve = list[tuple[float, float]]


@lru_cache(maxsize=256)
def _most_found(mechanisms: tuple[Mechanism, ...], delta: float) -> np.ndarray:
    """Each (epsilon, delta) that holds bounds the curve by two lines, so the lowest of them all is a bound too."""
    epsilons, alarms = np.linspace(0, 12, 1201), np.array(FALSE_ALARMS)[:, None]
    deltas, growth = np.asarray(loss_distribution(mechanisms, delta).get_delta_for_epsilon(epsilons)), np.exp(epsilons)
    return np.minimum(deltas + growth * alarms, 1 - (1 - deltas - alarms) / growth).min(axis=1).clip(max=1)


def _curve(found: np.ndarray) -> Curve:
    return [(alarms, round_up(max(most, alarms), 4)) for alarms, most in zip(FALSE_ALARMS, found, strict=True)]


def attack_curve(cases: Iterable[Iterable[Mechanism]], delta: float) -> Curve:
    """For each share of outsiders that a test flags, give the most members it can find, in the worst of `cases`."""
    return _curve(np.max([_most_found(case, delta) for case in map(tuple, cases) if case], axis=0))


def filtered_attack_curve(accountant: Filter, epsilon: float) -> Curve:
    """Give that curve for any mechanisms that the filter admits under `epsilon`."""
    return _curve(accountant.most_found(epsilon, np.array(FALSE_ALARMS)))


def found_at_one_percent(curve: Curve) -> str:
    """Give the share of members found at 1% false alarms, rounded up."""
    percent = round(100 * dict(curve)[0.01], 6)
    return f"{round_up(percent, 2) if percent < 10 else math.ceil(percent):g}%"


def attack_words(curve: Curve) -> str:
    return f"a test that wrongly flags 1% of outsiders finds at most {found_at_one_percent(curve)} of members"

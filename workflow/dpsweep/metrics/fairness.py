"""Linguistic fairness: how much the loss differs between languages, with bootstrap intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

MEASURES = ("loss_variance", "worst_loss", "loss_gap")


@dataclass(frozen=True)
class Fairness:
    worst_language: str  # empty when a language's loss is undefined
    measures: dict[str, tuple[float, float, float]]  # the value, and the ends of its 95% interval


@dataclass(frozen=True)
class _Totals:
    """These are one language's sorted units, with the summed weighted loss and the summed weight of each."""

    units: np.ndarray
    loss: np.ndarray
    weight: np.ndarray


def loss_fairness(
    losses: Mapping[str, np.ndarray],
    weights: Mapping[str, np.ndarray],
    units: Mapping[str, np.ndarray],
    *,
    resamples: int = 1000,
    seed: int = 0,
) -> Fairness:
    """Give the variance, maximum and range of the languages' weighted mean losses.

    Each mapping has one entry per example of a language. The percentile bootstrap draws units, and a unit
    that several languages share is drawn for all of them at once.
    """
    languages = sorted(losses)
    if not languages or languages != sorted(weights) or languages != sorted(units):
        raise ValueError("losses, weights and units must name the same languages, at least one")
    if resamples < 1:
        raise ValueError(f"resamples must be 1 or more, not {resamples}")
    totals = [_totals(name, losses[name], weights[name], units[name]) for name in languages]
    means = np.array([part.loss.sum() / part.weight.sum() if len(part.units) else np.nan for part in totals])
    if not np.isfinite(means).all():
        return Fairness("", dict.fromkeys(MEASURES, (math.nan, math.nan, math.nan)))

    low = high = np.full(len(MEASURES), np.nan)
    if all(len(part.units) > 1 for part in totals):  # Resampling one unit would claim certainty.
        drawn = np.empty((resamples, len(languages)))
        random = np.random.default_rng(seed)
        for group in _linked_languages(totals):
            drawn[:, group] = _resampled_means([totals[i] for i in group], resamples, random)
        complete = drawn[np.isfinite(drawn).all(axis=1)]
        if len(complete):
            low, high = np.percentile(_measures(complete), [2.5, 97.5], axis=1)
    rows = zip(MEASURES, _measures(means), low, high, strict=True)
    return Fairness(languages[means.argmax()], {name: (float(v), float(a), float(b)) for name, v, a, b in rows})


def _measures(means: np.ndarray) -> np.ndarray:
    excess = means - means.min(axis=-1, keepdims=True)  # Equal losses then have a variance of exactly 0.
    return np.array([excess.var(axis=-1), means.max(axis=-1), excess.max(axis=-1)])


def _totals(language: str, losses: np.ndarray, weights: np.ndarray, units: np.ndarray) -> _Totals:
    losses, weights = np.asarray(losses, dtype=np.float64), np.asarray(weights, dtype=np.float64)
    units = np.asarray(units, dtype=str)
    if losses.ndim != 1 or not losses.shape == weights.shape == units.shape:
        raise ValueError(f"Language '{language}' needs one loss, weight and unit per example")
    if not (weights >= 0).all():
        raise ValueError(f"Language '{language}' has a negative or missing weight")
    kept = weights > 0
    names, unit_of = np.unique(units[kept], return_inverse=True)
    loss = np.bincount(unit_of, losses[kept] * weights[kept])
    return _Totals(names, loss, np.bincount(unit_of, weights[kept]))


def _linked_languages(totals: list[_Totals]) -> list[list[int]]:
    """Group the languages that are joined by shared units.

    Each group is resampled apart, so it keeps its sample size.
    """
    units = [set(part.units.tolist()) for part in totals]
    groups: list[list[int]] = []
    for new in range(len(totals)):
        linked = [group for group in groups if any(not units[new].isdisjoint(units[i]) for i in group)]
        groups = [group for group in groups if group not in linked]
        groups.append([*(i for group in linked for i in group), new])
    return groups


def _resampled_means(totals: list[_Totals], resamples: int, random: np.random.Generator) -> np.ndarray:
    """Give a row per resample and a column per language, with NaN where a resample misses a language."""
    units = np.unique(np.concatenate([part.units for part in totals]))
    table = np.zeros((2, len(totals), len(units)))
    for row, part in enumerate(totals):
        table[:, row, np.searchsorted(units, part.units)] = part.loss, part.weight
    means = np.full((resamples, len(totals)), np.nan)
    for resample in means:
        counts = np.bincount(random.integers(len(units), size=len(units)), minlength=len(units))
        loss, weight = table @ counts.astype(np.float64)
        np.divide(loss, weight, out=resample, where=weight > 0)
    return means

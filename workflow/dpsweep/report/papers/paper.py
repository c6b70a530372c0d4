"""What is known of a paper, and the one rule by which all claims are judged."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dpsweep.report.labels import budget_label
from dpsweep.report.results import Results
from dpsweep.report.statistics import Estimate, difference

HOLDS, FAILS, TOO_FEW, WITHHELD = "holds", "does not hold", "too few runs", "withheld"
MIN_RUNS = 3
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Finding:
    """A claim's effect in one part of a study is positive where the claim is true."""

    place: dict[str, str]
    compared: str
    effect: Estimate = field(default_factory=Estimate)
    withheld: bool = False


Check = Callable[[Results], Iterator[Finding]]


@dataclass(frozen=True)
class Claim:
    """An effect below `negligible` is too small to bear the claim out."""

    name: str
    effect: str
    needs: str
    check: Check
    negligible: float = 0.01
    style: str = "+.1%"
    counts_classes: bool = False

    def findings(self, results: Results) -> list[Finding]:
        """Leave out the parts of the study that lack what the claim `needs`, and so have no effect to judge."""
        if self.counts_classes and results.shared:  # A shared copy lacks those counts.
            return [Finding({}, "", withheld=True)]
        return [finding for finding in self.check(results) if not math.isnan(finding.effect.value)]

    def verdict(self, finding: Finding) -> str:
        if finding.withheld:
            return WITHHELD
        if finding.effect.low > _ROUNDING:
            return HOLDS
        return FAILS if finding.effect.high < self.negligible else TOO_FEW


@dataclass(frozen=True)
class Comparison:
    """One line of a paper's table by epsilon stands beside the rows of our runs that measure the same thing."""

    keys: dict[str, str]
    ours: pd.DataFrame
    published: dict[float, float]
    model: str  # the paper's


@dataclass(frozen=True)
class Published:
    """These figures are for one of our tasks. `settings` are the paper's, for each of our models that is compared."""

    name: str
    task: str
    title: str
    source: str
    style: str
    comparisons: list[Comparison]
    settings: dict[str, dict[str, Any]]
    remark: str = ""


@dataclass(frozen=True)
class Paper:
    citation: str
    claims: list[Claim]
    published: Callable[[Results], Iterator[Published]]


def claim(name: str, effect: str, needs: str, **rule: Any) -> Callable[[Check], Claim]:
    """Turn the function that checks a claim into that claim."""
    return lambda check: Claim(name, effect, needs, check, **rule)


def rise_with_epsilon(results: Results, setup: dict[str, str], of: Callable[[dict[str, Any]], pd.Series]) -> Finding:
    """Find how much higher a quantity of each run is at the weakest privacy than at the strongest."""
    epsilons = results.epsilons(**setup)
    if len(epsilons) < 2:
        return Finding(setup, budget_label(epsilons[0]))
    strongest, weakest = (of({**setup, "epsilon": epsilon}).dropna() for epsilon in (epsilons[0], epsilons[-1]))
    compared = f"{budget_label(epsilons[0])}, {budget_label(epsilons[-1])}"
    return Finding(setup, compared, difference(weakest, strongest, min_runs=MIN_RUNS))


def our_settings(results: Results, task: str, model: str) -> dict[str, Any]:
    return next((setup["settings"] for setup in results.described(task) if setup["model"] == model), {})


def data_of(results: Results, task: str) -> str:
    """Return the task's name in the catalog, or for a user's own files the name of the task."""
    return our_settings(results, task, results.setups(task)[0]["model"]).get("data") or task


def by_epsilon(epsilons: list[float], figures: str, scale: float = 1.0) -> dict[float, float]:
    values = (round(float(figure) / scale, 6) for figure in figures.split())
    return dict(zip(epsilons, values, strict=True))

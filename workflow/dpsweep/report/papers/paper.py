"""What is known of a paper, and the one rule by which all claims are judged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dpsweep.report.labels import budget_label
from dpsweep.report.results import Results, distinct, where
from dpsweep.report.statistics import Estimate, difference

HOLDS, FAILS, TOO_FEW, WITHHELD = "holds", "does not hold", "too few runs", "withheld"
MIN_RUNS = 3
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Finding:
    """A claim's effect in one part of a study. It is positive where the claim is true."""

    place: dict[str, str]
    compared: str
    effect: Estimate = field(default_factory=Estimate)
    withheld: bool = False


@dataclass(frozen=True)
class Claim:
    """An effect below `negligible` is too small to bear the claim out."""

    name: str
    effect: str
    needs: str
    check: Callable[[Results], Iterator[Finding]]
    negligible: float = 0.01
    style: str = "+.1%"

    def findings(self, results: Results) -> list[Finding]:
        return list(self.check(results)) or [Finding({}, "")]

    def verdict(self, finding: Finding) -> str:
        if finding.withheld:
            return WITHHELD
        if finding.effect.low > _ROUNDING:
            return HOLDS
        return FAILS if finding.effect.high < self.negligible else TOO_FEW


@dataclass(frozen=True)
class Comparison:
    """One line of a paper's table by epsilon, with the rows of our runs that measure the same thing."""

    keys: dict[str, str]
    ours: pd.DataFrame
    published: dict[float, float]
    model: str  # the paper's


@dataclass(frozen=True)
class Published:
    """Figures for one of our tasks. `settings` are the paper's, for each of our models that is compared."""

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


def all_setups(results: Results) -> list[dict[str, str]]:
    return [setup for task in results.tasks for setup in results.setups(task)]


def budgets(results: Results, setup: dict[str, str]) -> list[float]:
    return sorted(distinct(where(results.runs, **setup), "epsilon"))


def rise_with_epsilon(results: Results, setup: dict[str, str], of: Callable[[dict[str, Any]], pd.Series]) -> Finding:
    """How much higher a quantity of each run is at the weakest privacy than at the strongest."""
    epsilons = budgets(results, setup)
    if len(epsilons) < 2:
        return Finding(setup, budget_label(epsilons[0]))
    strongest, weakest = (of({**setup, "epsilon": epsilon}).dropna() for epsilon in (epsilons[0], epsilons[-1]))
    compared = f"{budget_label(epsilons[0])}, {budget_label(epsilons[-1])}"
    return Finding(setup, compared, difference(weakest, strongest, min_runs=MIN_RUNS))


def our_settings(results: Results, task: str, model: str) -> dict[str, Any]:
    pairings = results.study.get("pairings", [])
    return next((each["settings"] for each in pairings if (each["task"], each["model"]) == (task, model)), {})


def data_of(results: Results, task: str) -> str:
    """The task's name in the catalog, or for a user's own files the name of the task."""
    return our_settings(results, task, results.setups(task)[0]["model"]).get("data") or task


def by_epsilon(epsilons: list[float], figures: str, scale: float = 1.0) -> dict[float, float]:
    values = (round(float(figure) / scale, 6) for figure in figures.split())
    return dict(zip(epsilons, values, strict=True))

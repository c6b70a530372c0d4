"""What each budget costs at its best, and who is worst off."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dpsweep.report.cells import SPREAD, Cell, average, budget_first, interval, number
from dpsweep.report.labels import budget_label, file_name, metric_label
from dpsweep.report.layout import Row, Table
from dpsweep.report.notes import Notes
from dpsweep.report.results import Results, groups, values_of, where
from dpsweep.report.statistics import Estimate, difference

_KEYS = ["model", "strategy", "ε"]


@dataclass(frozen=True)
class Worst:
    name: str
    scores: np.ndarray
    rows: pd.DataFrame


@dataclass(frozen=True)
class Best:
    """The cell that is best on validation at its budget. `cost` is its shortfall from the best without privacy."""

    cell: dict[str, Any]
    scores: np.ndarray
    cost: Estimate
    worst_language: Worst | None
    worst_class: Worst | None

    @property
    def private(self) -> bool:
        return math.isfinite(self.cell["epsilon"])


def best_by_budget(results: Results, task: str) -> list[Best]:
    metric, split = results.main_metric(task), results.final_split(task)
    cells = [cell for epsilon in results.epsilons(task) for cell in results.ranked(task, epsilon)[:1]]
    scores = {cell["epsilon"]: results.run_scores(cell, metric).to_numpy() for cell in cells}
    found = []
    for cell in cells:
        own = scores[cell["epsilon"]]
        cost = difference(scores.get(math.inf, []), own) if math.isfinite(cell["epsilon"]) else Estimate()
        if cost.low == cost.high:  # Runs that all agree, as collapsed ones do, are no proof of certainty.
            cost = Estimate(cost.value)
        languages = where(results.scores, **cell, split=split, metric=metric)
        classes = where(results.classes, **cell, split=split)
        worst_language = _worst(languages[languages["language"] != "mean"], "language", "value") if len(own) else None
        worst_class = _worst(classes[classes["support"] > 0], "label", "f1") if len(classes) else None
        found.append(Best(cell, own, cost, worst_language, worst_class))
    return found


def _worst(frame: pd.DataFrame, by: str, score: str) -> Worst | None:
    """Ties go to the first name. Nobody is worst off alone."""
    parts = [Worst(keys[by], values_of(rows, score), rows) for keys, rows in groups(frame, by)]
    parts = [part for part in parts if len(part.scores)]
    return min(parts, key=lambda part: (part.scores.mean(), part.name)) if len(parts) > 1 else None


def majority_score(results: Results, task: str) -> float:
    wanted = {"split": results.final_split(task), "metric": results.main_metric(task), "language": "mean"}
    return max(values_of(where(results.baselines, task=task, baseline="majority", **wanted)), default=math.nan)


def cost_tables(results: Results) -> Iterator[Table]:
    notes = Notes(results)
    for task in results.tasks:
        bests, rows = best_by_budget(results, task), []
        metrics = results.beside(task, results.main_metric(task))
        compared = any(math.isfinite(best.cost.value) for best in bests)
        for best in bests:
            row = budget_first(best.cell)
            for metric in metrics:
                row[metric_label(metric)] = average(results.run_scores(best.cell, metric).to_numpy(), ".1%")
            row[metric_label(metrics[0])] = average(best.scores, ".1%").noted(notes.on(best.cell))
            if compared:
                row["cost"] = number(best.cost.value, ".1%") if best.private else Cell("")
                row["95% interval"] = interval(best.cost.low, best.cost.high, ".1%") if best.private else Cell("")
            rows.append(row)
        legend = ["Each row is the model and strategy that did best on validation at its budget."]
        if compared:
            legend.append(
                f"The cost is the {metric_label(metrics[0])} without privacy minus the row's, in points. Its interval "
                "is Welch's, over runs: it needs two on each side, not all alike, and leaves out the chance in "
                "which examples were scored."
            )
        if rows:
            title = f"{task}: best {results.final_split(task)} score for each budget, in %"
            yield Table(file_name("cost", task), title, rows, _KEYS, [SPREAD, *legend, *notes.general(task)])


def worst_off_tables(results: Results) -> Iterator[Table]:
    notes = Notes(results)
    for task in results.tasks:
        bests, rows = best_by_budget(results, task), list[Row]()
        for best in bests:
            row = budget_first(best.cell)
            if worst := best.worst_language:
                row["worst language"] = worst.name
                row[f"its {metric_label(results.main_metric(task))}"] = average(worst.scores, ".1%")
            if worst := best.worst_class:
                row |= {"worst class": worst.name, "its F1": average(worst.scores, ".1%")}
                row["its support"] = number(worst.rows["support"].max(), ",.0f")
            rows.append(row)
        if any(best.worst_language or best.worst_class for best in bests):
            legend = (
                "For the best model and strategy at each budget. Support is how often the class occurs among the "
                "gold labels; a score on little support is mostly chance. Of several that tie, the first is named."
            )
            title = f"{task}: who is worst off on the {results.final_split(task)} split, in %"
            yield Table(file_name("worst_off", task), title, rows, _KEYS, [SPREAD, legend, *notes.general(task)])


def in_words(results: Results, task: str) -> str:
    """The task's result at its strongest and weakest privacy, for a reader who looks at nothing else."""
    bests = [best for best in best_by_budget(results, task) if len(best.scores)]
    if not bests:
        return "There is no score to show."
    private = [best for best in bests if best.private]
    what = f"{results.final_split(task)} {metric_label(results.main_metric(task))}"
    sentences = [f"Without privacy, {what} is {best.scores.mean():.1%}." for best in bests if not best.private]
    for best in private[:1] + private[1:][-1:]:
        subject = "it" if sentences else what
        budget, cost = budget_label(best.cell["epsilon"]), _cost_in_words(best.cost)
        sentences.append(f"At {budget} {subject} is {best.scores.mean():.1%}{cost}.")
    if bests[-1].private:
        sentences.append("There is no run without privacy to measure the cost against.")
    if results.final_split(task) == "validation":
        sentences.append("The runs were selected on these same examples, which flatters their scores.")
    majority = majority_score(results, task)
    if useless := [budget_label(best.cell["epsilon"]) for best in bests if best.scores.mean() <= majority + 1e-12]:
        sentences.append(
            f"Always giving the commonest answer ({majority:.1%}) does at least as well at {', '.join(useless)}."
        )
    if min(len(best.scores) for best in bests) < 2:
        sentences.append("A score from one run has no interval: another seed could give a different one.")
    return " ".join(sentences)


def _cost_in_words(cost: Estimate) -> str:
    if math.isnan(cost.value):
        return ""
    within = f" (95% interval {100 * cost.low:.1f} to {100 * cost.high:.1f})" if math.isfinite(cost.low) else ""
    return f", a cost of {100 * cost.value:.1f} points{within}"

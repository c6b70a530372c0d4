"""What each budget costs at its best, and who is worst off."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dpsweep.registry import metric_of
from dpsweep.report.labels import budget_label, file_name, in_percent, metric_label, metric_style
from dpsweep.report.notes import Notes
from dpsweep.report.quality import near_chance
from dpsweep.report.results import TFIDF, UNTRAINED, Results, groups, values_of, where
from dpsweep.report.statistics import Estimate, difference
from dpsweep.report.tables.cells import SPREAD, Cell, average, budget_first, interval, number
from dpsweep.report.tables.layout import Row, Table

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
    found, sign = [], metric_of(metric).sign
    for cell in cells:
        own = scores[cell["epsilon"]]
        plain = scores.get(math.inf, np.empty(0))
        cost = difference(sign * plain, sign * own) if math.isfinite(cell["epsilon"]) else Estimate()
        if cost.low == cost.high:  # Runs that all agree, as collapsed ones do, are no proof of certainty.
            cost = Estimate(cost.value)
        languages = where(results.scores, **cell, split=split, metric=metric)
        classes = where(results.classes, **cell, split=split)
        worst_language = (
            _worst(languages[languages["language"] != "mean"], "language", "value", sign) if len(own) else None
        )
        worst_class = _worst(classes[classes["support"] > 0], "label", "f1") if len(classes) else None
        found.append(Best(cell, own, cost, worst_language, worst_class))
    return found


def _worst(frame: pd.DataFrame, by: str, score: str, sign: int = 1) -> Worst | None:
    """Ties go to the first name. Nobody is worst off alone."""
    parts = [Worst(keys[by], values_of(rows, score), rows) for keys, rows in groups(frame, by)]
    parts = [part for part in parts if len(part.scores)]
    return min(parts, key=lambda part: (sign * part.scores.mean(), part.name)) if len(parts) > 1 else None


def cost_tables(results: Results) -> Iterator[Table]:
    notes = Notes(results)
    for task in results.tasks:
        bests, rows = best_by_budget(results, task), []
        metrics = results.beside(task, results.main_metric(task))
        style, main = metric_style(metrics[0]), metric_of(metrics[0])
        compared = any(math.isfinite(best.cost.value) for best in bests)
        resampled = any(math.isfinite(results.interval(best.cell)[0]) for best in bests)
        for best in bests:
            row = budget_first(best.cell)
            for metric in metrics:
                row[metric_label(metric)] = average(
                    results.run_scores(best.cell, metric).to_numpy(), metric_style(metric)
                )
            row[metric_label(metrics[0])] = average(best.scores, style).noted(notes.on(best.cell))
            if resampled:
                row["bootstrap interval"] = interval(*results.interval(best.cell), style)
            if compared:
                row["cost"] = number(best.cost.value, style) if best.private else Cell("")
                row["95% interval"] = interval(best.cost.low, best.cost.high, style) if best.private else Cell("")
            rows.append(row)
        legend = ["Each row is the model and strategy that did best on validation at its budget."]
        if resampled:
            legend.append(
                f"The bootstrap interval holds the {metric_label(metrics[0])} with 95% confidence. It allows for the "
                "chance in which examples were scored, and not for that between runs."
            )
        if compared:
            gap = "of the row minus that without privacy" if main.lower_is_better else "without privacy minus the row's"
            legend.append(
                f"The cost is the {metric_label(metrics[0])} {gap}{', in points' * main.share}. Its interval "
                "is Welch's, over runs: it needs two on each side, not all alike, and leaves out the chance in "
                "which examples were scored."
            )
        if rows:
            title = f"{task}: best {results.final_split(task)} score for each budget{in_percent(*metrics)}"
            yield Table(file_name("cost", task), title, rows, _KEYS, [SPREAD, *legend, *notes.general(task)])


def worst_off_tables(results: Results) -> Iterator[Table]:
    notes = Notes(results)
    for task in results.tasks:
        bests, rows, metric = best_by_budget(results, task), list[Row](), results.main_metric(task)
        for best in bests:
            row = budget_first(best.cell)
            if worst := best.worst_language:
                row["worst language"] = worst.name
                row[f"its {metric_label(metric)}"] = average(worst.scores, metric_style(metric))
            if worst := best.worst_class:
                row |= {"worst class": worst.name, "its F1": average(worst.scores, ".1%")}
                row["its support"] = number(worst.rows["support"].max(), ",.0f")
                missed, classes = results.missed_classes(best.cell)
                counts = {"": missed.mean(), "of": classes}
                row["classes with F1 of 0"] = Cell(f"{missed.mean():.3g} of {classes}", counts)
            rows.append(row)
        if any(best.worst_language or best.worst_class for best in bests):
            legend = (
                "For the best model and strategy at each budget. Support is how often the class occurs among the "
                "gold labels; a score on little support is mostly chance. Of several that tie, the first is named."
            )
            title = f"{task}: who is worst off on the {results.final_split(task)} split{in_percent(metric)}"
            yield Table(file_name("worst_off", task), title, rows, _KEYS, [SPREAD, legend, *notes.general(task)])


def in_words(results: Results, task: str) -> str:
    """The task's result at its strongest and weakest privacy, for a reader who looks at nothing else."""
    bests = [best for best in best_by_budget(results, task) if len(best.scores)]
    if not bests:
        return "There is no score to show."
    private = [best for best in bests if best.private]
    what = f"{results.final_split(task)} {metric_label(results.main_metric(task))}"
    sentences = [f"Without privacy, {what} is {_score_in_words(results, best)}." for best in bests if not best.private]
    for best in private[:1] + private[1:][-1:]:
        subject = "it" if sentences else what
        budget, cost = budget_label(best.cell["epsilon"]), _cost_in_words(best.cost, results.main_metric(task))
        sentences.append(f"At {budget} {subject} is {_score_in_words(results, best)}{cost}.")
    if bests[-1].private:
        sentences.append("There is no run without privacy to measure the cost against.")
    if results.final_split(task) == "validation":
        sentences.append("The runs were selected on these same examples, which flatters their scores.")
    sentences += _references_in_words(results, bests[0].cell)
    majority = results.baseline(task, "majority")
    if useless := [budget_label(best.cell["epsilon"]) for best in bests if best.scores.mean() <= majority + 1e-12]:
        sentences.append(
            f"Always giving the commonest answer ({majority:.1%}) does at least as well at {', '.join(useless)}."
        )
    elif poor := [
        budget_label(best.cell["epsilon"]) for best in bests if near_chance(results, task, best.scores.mean())
    ]:
        sentences.append(f"At {', '.join(poor)} the model is near chance, and of little use.")
    if min(len(best.scores) for best in bests) < 2:
        sentences.append("A score from one run says nothing of the variation between runs: another seed could differ.")
    return " ".join(sentences)


def _score_in_words(results: Results, best: Best) -> str:
    """One run has no spread, so its uncertainty is shown by the bootstrap."""
    low, high = results.interval(best.cell)
    style = metric_style(results.main_metric(best.cell["task"]))
    within = f" (bootstrap interval {interval(low, high, style).text})"
    return f"{best.scores.mean():{style}}" + (within if len(best.scores) == 1 and math.isfinite(low) else "")


def _references_in_words(results: Results, cell: dict[str, Any]) -> Iterator[str]:
    names = {
        TFIDF: "TF-IDF with logistic regression and no privacy",
        UNTRAINED: "the model with no private data (ε=0)",
        "majority": "the commonest answer",
    }
    scores = {name: results.baseline(cell["task"], key, cell["model"]) for key, name in names.items()}
    style = metric_style(results.main_metric(cell["task"]))
    known = [f"{name} scores {score:{style}}" for name, score in scores.items() if math.isfinite(score)]
    if len(known) > 1:
        yield f"For comparison, {', '.join(known[:-1])}, and {known[-1]}."
    elif math.isfinite(scores[names[UNTRAINED]]):
        yield f"For comparison, {known[0]}."


def _cost_in_words(cost: Estimate, metric: str) -> str:
    if math.isnan(cost.value):
        return ""
    style = metric_style(metric)
    within = f" (95% interval {interval(cost.low, cost.high, style).text})" if math.isfinite(cost.low) else ""
    return f", a cost of {number(cost.value, style).text}{' points' * metric_of(metric).share}{within}"

"""Warnings about runs and models, what to try, and which cells they concern."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from dpsweep.data.notes import without_repeats
from dpsweep.metrics.audit import contradicts, stronger
from dpsweep.registry import metric_of
from dpsweep.report.labels import budget_label, metric_style, rate_label, setup_label
from dpsweep.report.results import CELL, TFIDF, UNTRAINED, Results, stated_rates, where
from dpsweep.report.tables.cells import lower_bound, upper_bound

# A run has collapsed when it gives other classes under a twentieth of the predictions that they are due.
COLLAPSED = 0.05
SEEDED = "Noise came from published seeds: the runs can be repeated and protect nothing."
LARGE_DELTA = "Delta is not below 1 / the number of records, so the guarantee is weak."

# A model is near chance if it makes up less than this share of what guessing gets wrong.
_NEAR_CHANCE = 0.1
_MANY_MISSED = 0.1
_ALIKE = 1.1
_KNOBS = {"learning_rate": "learning rate", "batch_size": "batch size", "epochs": "length", "clip_norm": "clip norm"}


def share_left_to_others(classes: pd.DataFrame) -> float:
    """Divide how often one run predicts any class but its favourite by how often that would be right."""
    # An example may have any number of labels, and a shared copy has no counts.
    if classes["predictions"].sum(skipna=False) != classes["support"].sum():
        return math.nan
    others = classes.drop(index=classes["predictions"].idxmax())
    return others["predictions"].sum() / due if (due := others["support"].sum()) else math.nan


def _collapsed_to(classes: pd.DataFrame) -> str | None:
    return classes["label"][classes["predictions"].idxmax()] if share_left_to_others(classes) < COLLAPSED else None


def audit_notes(audit: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """They are addressed to the whole task, since a broken guarantee is no footnote to one score."""
    for row in audit.to_dict("records"):
        if contradicts(row):
            found, claimed = lower_bound(stronger(row, "lower_bound")).text, upper_bound(row["claimed_epsilon"]).text
            yield {
                "task": row["task"],
                "note": f"AUDIT FAILED for {setup_label(row)}: epsilon is at least {found} with 95% confidence, "
                f"above the claimed {claimed}. Do not rely on the guarantee.",
            }


def run_notes(runs: pd.DataFrame, classes: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for keys, cell in runs.groupby(CELL, sort=False):
        place = dict(zip(CELL, keys, strict=True))
        troubles = {
            "diverged and are left out": cell["status"] == "diverged",
            "have no model, as too few labels passed the noisy threshold on people": cell["status"] == "no labels",
            "were made by older code, and kept": cell["older_code"],
            "lack test scores: their weights had been dropped": cell["untested"],
        }
        for trouble, has_it in troubles.items():
            yield from [place | {"note": f"{has_it.sum()} of {len(cell)} runs {trouble}."}] * bool(has_it.any())
        own = classes[classes["run"].isin(cell["run"])]
        last_split = own[own["split"] == ("test" if (own["split"] == "test").any() else "validation")]
        labels = [_collapsed_to(rows) for _, rows in last_split.groupby("run")]
        for label in sorted({label for label in labels if label is not None}):
            count = f"{labels.count(label)} of {len(labels)} selected runs"
            yield place | {"note": f"Collapsed: {count} predict '{label}' almost always."}
    for task, private in runs[runs["delta"].notna()].groupby("task", sort=False):
        if (private["randomness"] == "seeded").any():
            yield {"task": task, "note": SEEDED}
        if (private["delta"] * private["records"] >= 1).any():
            yield {"task": task, "note": LARGE_DELTA}


def chance(results: Results, task: str) -> float:
    """Return the better of always giving the commonest answer, and guessing at random."""
    return float(np.fmax(results.baseline(task, "majority"), results.baseline(task, "random")))


def near_chance(results: Results, task: str, score: float) -> bool:
    guessing = chance(results, task)
    return guessing < 1 and score - guessing < _NEAR_CHANCE * (1 - guessing)


def _mean_score(results: Results, cell: dict[str, Any]) -> float:
    return float(results.run_scores(cell, results.main_metric(cell["task"])).mean())


def _score_notes(results: Results, cell: dict[str, Any]) -> Iterator[str]:
    task, score, metric = cell["task"], _mean_score(results, cell), results.main_metric(cell["task"])
    untrained, (missed, classes) = results.baseline(task, UNTRAINED, cell["model"]), results.missed_classes(cell)
    less_noise = "a larger epsilon or more records, " if math.isfinite(cell["epsilon"]) else ""
    if near_chance(results, task, score):
        yield (
            f"Near chance: it scores {score:.1%}, and guessing {chance(results, task):.1%}. Try {less_noise}more "
            "steps, or the settings that `dpsweep init` writes."
        )
    elif metric_of(metric).sign * (score - untrained) < 0:
        style, start = metric_style(metric), "`head_start: labels` with " * bool(classes)
        yield (
            f"Worse than no private data: it scores {score:{style}}, and the model at ε=0 {untrained:{style}}. Try "
            f"{less_noise}or {start}the settings that `dpsweep init` writes."
        )
    if classes and missed.mean() >= _MANY_MISSED * classes:
        fewest, most = int(missed.min()), int(missed.max())
        count = f"{most}" if fewest == most else f"Depending on the run, {fewest} to {most}"
        yield (
            f"{count} of {classes} classes have an F1 of zero: the model never finds them. Try "
            f"{less_noise}more steps, or merging the rarest classes."
        )


def _reference_notes(results: Results, task: str) -> Iterator[str]:
    tfidf, metric = results.baseline(task, TFIDF), results.main_metric(task)
    style, sign = metric_style(metric), metric_of(metric).sign
    for best in results.ranked(task, math.inf)[:1]:
        score = _mean_score(results, best)
        # A loss within the chance of the test set is no reason to doubt the reference.
        if np.fmax.reduce(sign * np.array([score, *results.interval(best)])) < sign * tfidf:
            yield (
                f"The reference without privacy scores {score:{style}}, {'below' if sign > 0 else 'worse than'} "
                f"TF-IDF with logistic regression "
                f"({tfidf:{style}}), so the costs shown understate what privacy costs. Try more steps, a longer "
                "`max_length`, another model, or a strategy that trains more of it."
            )


def _edge_notes(runs: pd.DataFrame) -> Iterator[str]:
    """Of a cell's `runs`, the best stands for the selected setting."""
    runs = runs.reindex(columns=list({*runs, *_KNOBS, "variant"}))
    if not runs["selected"].any() or len(stated_rates(runs)) * runs["variant"].nunique(dropna=False) < 2:
        return
    runs["epochs"] = (runs["steps"].where(runs["status"] == "done") * runs["batch_size"] / runs["records"]).round()
    merit = metric_of(runs["metric"].iloc[0]).sign * runs.loc[runs["selected"], "validation_score"].fillna(0)
    best = runs.loc[merit.idxmax()]
    for knob, name in _KNOBS.items():
        value, tried = best[knob], runs[knob].dropna()
        # What is derived from a noisy count of records differs a little between runs of one setting.
        lowest, highest = value <= _ALIKE * tried.min(), _ALIKE * value >= tried.max()
        side = "lowest" if lowest else "highest"
        if lowest != highest and not (knob == "batch_size" and value == best["records"]):
            shown = {"learning_rate": rate_label(value), "epochs": f"{value:g} epochs"}.get(knob, f"{value:g}")
            yield (
                f"At the edge of the grid: the selected {name}, {shown}, is the {side} that was tried. "
                f"Try a {side.replace('est', 'er')} one."
            )


def quality_notes(results: Results) -> Iterator[tuple[dict[str, Any], str]]:
    """They follow from the tidy tables, so a shared copy and an older results folder get them too."""
    for task in results.tasks:
        yield from (({"task": task}, note) for note in _reference_notes(results, task))
        for cell in results.cells(task):
            notes = [*_score_notes(results, cell), *_edge_notes(where(results.runs, **cell))]
            yield from ((cell, note) for note in notes)


class Notes:
    """Each warning has a scope, which is the whole study, a task, a model or a cell."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._notes = [
            ({key: row[key] for key in CELL if row[key] and pd.notna(row[key])}, row["note"])
            for row in results.notes.to_dict("records")
        ]
        self._notes += quality_notes(results)

    def general(self, *tasks: str) -> list[str]:
        """List the warnings about the whole study or the whole of one of these tasks."""
        notes = (
            f"{scope['task']}: {note}" if scope and len(tasks) > 1 else note
            for scope in ({}, *({"task": task} for task in tasks))
            for note in without_repeats(note for own, note in self._notes if own == scope)
        )
        return list(dict.fromkeys(notes))

    def warnings(self) -> list[str]:
        """List what every reader should know: the general warnings of all tasks, and those of the privacy statement."""
        general, stated = self.general(*self._results.tasks), self._results.statement.get("warnings", [])
        # The statement gives these two in its own words.
        return [*(note for note in general if not (stated and note.endswith((SEEDED, LARGE_DELTA)))), *stated]

    def narrow(self, cells: list[dict[str, Any]] | None = None) -> list[str]:
        """List the warnings about single models or cells, or about any of `cells`, each after what it concerns."""
        return [
            ", ".join(budget_label(name) if key == "epsilon" else name for key, name in scope.items()) + f": {note}"
            for scope, note in self._notes
            if set(scope) - {"task"} and (cells is None or any(scope.items() <= cell.items() for cell in cells))
        ]

    def on_the_best(self) -> list[str]:
        """List the narrow warnings about the best of each task and budget."""
        results = self._results
        bests = (results.ranked(task, epsilon)[:1] for task in results.tasks for epsilon in results.epsilons(task))
        return self.narrow([cell for best in bests for cell in best])

    def on(self, cell: dict[str, Any]) -> list[str]:
        """List the narrow warnings that take in this cell."""
        notes = (note for scope, note in self._notes if set(scope) - {"task"} and scope.items() <= cell.items())
        return list(dict.fromkeys(notes))


@lru_cache(maxsize=1)  # Every table asks again.
def notes_of(results: Results) -> Notes:
    return Notes(results)

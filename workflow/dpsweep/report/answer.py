"""What a study says to its owner, in words: which budget to choose, and how to release a model at it."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dpsweep.registry import metric_of
from dpsweep.report.labels import budget_label, metric_label, metric_style
from dpsweep.report.notes import chance, near_chance, notes_of
from dpsweep.report.results import TFIDF, UNTRAINED, Results, distinct, stated_rates, where
from dpsweep.report.tables.cells import interval, number
from dpsweep.report.tables.cost import MEMBERS_FOUND, Best, best_by_budget, cost_table
from dpsweep.report.tables.layout import one_line
from dpsweep.report.tables.synthesis import synthesis_table
from dpsweep.study import names

EPSILON = (
    "ε (epsilon), the privacy budget, limits what a trained model can reveal about any one training record. The "
    "smaller it is, the stronger the protection and the more noise training needs. ε=∞ is training without privacy."
)
TO_RELEASE = "To train a model afresh at that budget, with one epsilon that covers all of it:"
_SMALL_COST = 0.05
_MOST_LABELS_NAMED = 20


@dataclass(frozen=True)
class Answer:
    """`advice` names a budget, and `command` releases a model at it. `context` says how to read the scores."""

    advice: str
    command: str = ""
    context: str = ""


def answer(results: Results, task: str) -> Answer:
    bests = [best for best in best_by_budget(results, task) if len(best.scores)]
    if not bests:
        return Answer("There is no score to show.")
    chosen, advice = _choice(results, task, bests)
    command = _release_command(results, chosen.cell) if chosen and not results.shared else ""
    return Answer(advice, command, " ".join(_context(results, task, bests)))


def _choice(results: Results, task: str, bests: list[Best]) -> tuple[Best | None, str]:
    """Choose the lowest budget whose cost is small, or failing that the one that is most worth a look."""
    metric, style = results.main_metric(task), metric_style(results.main_metric(task))
    private, plain = [best for best in bests if best.private], bests[-1].scores.mean()
    useful = [best for best in private if not near_chance(results, task, best.scores.mean())]
    if not private:
        return None, "No private run has a score, so there is no budget to choose."
    if bests[-1].private:
        words = "There is no run without privacy to measure the cost against."
        if not useful:
            return None, words
        return useful[0], f"{words} The lowest budget with a usable model is {budget_label(useful[0].cell['epsilon'])}."
    if near_chance(results, task, plain):
        return None, "The model without privacy is near chance itself, so no cost says which budget to choose."
    guessing, unit = chance(results, task), " points" * metric_of(metric).share
    limit = _SMALL_COST * abs(plain - np.nan_to_num(guessing))
    small = [best for best in private if best.cost.value <= limit]
    best = small[0] if small else min(private, key=lambda best: best.cost.value)
    cost, within = best.cost, interval(best.cost.low, best.cost.high, style).text
    outcome = f"{results.final_split(task)} {metric_label(metric)} is {best.scores.mean():{style}} against "
    outcome += f"{plain:{style}} without privacy, a cost of {number(cost.value, style).text}{unit}"
    outcome += f" (95% interval {within})." if math.isfinite(cost.low) else "."
    if small:
        words = f"The lowest budget whose cost is small is {budget_label(best.cell['epsilon'])}: {outcome}"
    else:
        words = f"No budget's cost is small. It is least at {budget_label(best.cell['epsilon'])}: {outcome}"
    whole = "what the model without privacy gains over guessing" if guessing > 0 else "the score without privacy"
    words += f" Small means at most {_SMALL_COST:.0%} of {whole}, here {number(limit, style).text}{unit}."
    return (best if any(best is other for other in useful) else None), words


def _release_command(results: Results, cell: dict[str, Any]) -> str:
    """It names whatever the study has several of, since a release never chooses by scores. Seeded runs get none."""
    runs, of_task = where(results.selected, **cell), where(results.runs, task=cell["task"])
    if (runs["randomness"] != "secret").any():
        return ""
    run = runs.loc[(metric_of(runs["metric"].iloc[0]).sign * runs["validation_score"]).idxmax()]
    tried = where(of_task[of_task["epsilon"] < math.inf], model=cell["model"])
    rate, rates = names.number(run["learning_rate"]), stated_rates(tried)
    options = {
        "--task": (cell["task"], results.tasks),
        "--model": (cell["model"], results.models(cell["task"])),
        "--strategy": (cell["strategy"], distinct(of_task, "strategy")),
        "--learning-rate": (rate if rate in rates else "auto", rates),
        "--variant": (run["variant"], distinct(tried, "variant")),
    }
    folder = f"model-{names.slug(cell['task'])}" if len(results.tasks) > 1 else "model"
    words = ["dpsweep", "release", results.study.get("file") or "STUDY_FILE", folder]
    words += ["--epsilon", names.number(cell["epsilon"])]
    words += [word for option, (value, all_tried) in options.items() if len(all_tried) > 1 for word in (option, value)]
    return one_line(shlex.join(words))


def _context(results: Results, task: str, bests: list[Best]) -> Iterator[str]:
    references = {
        TFIDF: "TF-IDF with logistic regression and no privacy",
        UNTRAINED: "the model with no private data (ε=0)",
        "majority": "the commonest answer",
    }
    scores = {key: results.baseline(task, key, bests[0].cell["model"]) for key in references}
    style, majority = metric_style(results.main_metric(task)), scores["majority"]
    if known := [f"{references[key]} scores {score:{style}}" for key, score in scores.items() if math.isfinite(score)]:
        yield f"For comparison, {', '.join(known[:-1])}{', and ' * (len(known) > 1)}{known[-1]}."
    means = {budget_label(best.cell["epsilon"]): best.scores.mean() for best in bests}
    if useless := [budget for budget, mean in means.items() if mean <= majority + 1e-12]:
        yield f"Always giving the commonest answer does at least as well at {', '.join(useless)}."
    elif poor := [budget for budget, mean in means.items() if near_chance(results, task, mean)]:
        yield f"At {', '.join(poor)} the model is near chance, and of little use."
    if results.final_split(task) == "validation":
        yield "The runs were selected on these same examples, which flatters their scores."
    if min(len(best.scores) for best in bests) < 2:
        yield "A score from one run says nothing of the variation between runs: another seed could differ."


def labels_left_out(results: Results, task: str) -> list[str]:
    """Say which labels fell out at which budget, and how to keep them. A shared copy has no such table."""
    sentences = []
    for epsilon in results.epsilons(task):
        if (rows := where(results.labels_left_out, task=task, epsilon=epsilon)).empty:
            continue
        runs, counts = len(where(results.runs, task=task, epsilon=epsilon)), rows["label"].value_counts().sort_index()
        named = [f"'{label}'" + f" ({count} of {runs} runs)" * (count < runs) for label, count in counts.items()]
        more = len(named) - _MOST_LABELS_NAMED
        rest = f", and {more:,} more, which tables/labels_left_out.csv lists" * (more > 0)
        sentences.append(f"At {budget_label(epsilon)}: {', '.join(named[:_MOST_LABELS_NAMED])}{rest}.")
    return sentences and [
        "Some labels were left out, so the model never gives them. A private run keeps a label only if enough people "
        "have it, since a rare label gives its people away.",
        *sentences,
        "If the list of labels is no secret, declare it: set `public_labels: true` on the task in the study, or give "
        "`--public-labels` to `dpsweep release`.",
    ]


def headline(tables: Path) -> str:
    """Write the opening of the report for the terminal."""
    results, parts = Results(tables), [EPSILON]
    for task in results.tasks:
        found = answer(results, task)
        if (copy := synthesis_table(results, task)).rows:
            parts.append(copy.text())
        table = cost_table(results, task)
        parts.append(replace(table, notes=[note for note in table.notes if note == MEMBERS_FOUND]).text())
        parts.append(one_line(found.advice) + f"\n{TO_RELEASE}\n\n  {found.command}" * bool(found.command))
        parts.append("\n".join(map(one_line, labels_left_out(results, task))))
    if warnings := notes_of(results).warnings():
        parts.append("\n".join(["Warnings", *(f"  {one_line(warning)}" for warning in warnings)]))
    return "\n\n".join(filter(None, parts))

"""Scores by language and budget, and the best strategy for each budget."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dpsweep.registry import metric_of
from dpsweep.report.labels import baseline_label, budget_label, file_name, metric_label, metric_style, setup_label
from dpsweep.report.notes import Notes
from dpsweep.report.results import TFIDF, UNTRAINED, Results, distinct, where
from dpsweep.report.statistics import welch_p
from dpsweep.report.tables.cells import SPREAD, average, epsilon_cell, estimate, number
from dpsweep.report.tables.layout import Row, Table

SPLITS = ["validation", "test"]


def score_tables(results: Results) -> Iterator[Table]:
    for task in results.tasks:
        measured = distinct(where(results.summary, task=task, split=SPLITS), "metric")
        for metric in dict.fromkeys([results.main_metric(task), *measured]):
            yield score_table(results, task, metric, SPLITS)


def score_table(results: Results, task: str, metric: str, splits: list[str]) -> Table:
    notes, summary = Notes(results), where(results.summary, task=task)
    scores = _lookup(summary, "model", "strategy", "epsilon", "split", "metric", "language")
    baselines = _lookup(where(results.baselines, task=task), "baseline", "model", "split", "metric", "language")
    lines = _lines(results, task, metric, splits)
    rows = []
    for setup in results.setups(task):
        model, strategy = setup["model"], setup["strategy"]
        tried = distinct(where(results.runs, **setup), "epsilon")
        for split, name, language, shown in lines:
            row: Row = {"model": model, "strategy": strategy, "split": split}
            row |= {"metric": metric_label(name), "language": shown}
            for epsilon in results.epsilons(task):
                found = scores.get((model, strategy, epsilon, split, name, language))
                mean, std, n = (found["mean"], found["std"], found["n"]) if found else (math.nan, math.nan, 0)
                warnings = notes.on({**setup, "epsilon": epsilon}) if epsilon in tried else []
                row[budget_label(epsilon)] = estimate(mean, std, int(n), metric_style(name)).noted(warnings)
            for baseline, owner in (("majority", ""), ("random", ""), (UNTRAINED, model), (TFIDF, "")):
                if found := baselines.get((baseline, owner, split, name, language)):
                    row[baseline_label(baseline)] = number(found["value"], metric_style(name))
            rows.append(row)
    keys = ["model", "strategy", "split", "metric", "language"]
    title = f"{task}: {metric_label(metric)}{' in %' * metric_of(metric).share}"
    return Table(file_name(metric, task), title, rows, keys, [SPREAD, *notes.general(task)])


def best_strategy_table(results: Results) -> Iterator[Table]:
    notes, rows, compared = Notes(results), [], []
    for task in results.tasks:
        metric, split = results.main_metric(task), results.final_split(task)
        for epsilon in results.epsilons(task):
            top = results.ranked(task, epsilon)[:2]
            if len(top) < 2:
                continue
            samples = [results.run_scores(cell, metric).to_numpy() for cell in top]
            row: Row = {"task": task, "metric": f"{split} {metric_label(metric)}", "ε": epsilon_cell(epsilon)}
            for place, cell, sample in zip(("best", "second"), top, samples, strict=True):
                row[place] = setup_label(cell)
                row[f"{place} score"] = average(sample, metric_style(metric)).noted(notes.on(cell))
            margin = samples[0].mean() - samples[1].mean() if all(map(len, samples)) else math.nan
            margin *= metric_of(metric).sign
            p = welch_p(*samples)
            row |= {"margin": number(margin, "+" + metric_style(metric)), "p": number(p, ".2g")}
            row["told apart"] = _verdict(samples, margin, p)
            if any(where(results.selected, **cell)["seed"].duplicated().any() for cell in top):
                row["p"] = number(p, ".2g").noted(["Some of these runs share a seed, so p is only a guide."])
            rows.append(row)
            compared.append(task)
    if rows:
        legend = (
            "Ranked on validation, so the margin on test can be negative. Shares are in %. p is from Welch's "
            "two-sided t-test over runs, read at 0.05 with no correction for the number of rows."
        )
        title = "Best strategy for each task and budget"
        yield Table(
            "best_strategy",
            title,
            rows,
            ["task", "metric", "ε"],
            [SPREAD, legend, *notes.general(*dict.fromkeys(compared))],
        )


def _lines(results: Results, task: str, metric: str, splits: list[str]) -> list[tuple[str, str, str, str]]:
    """Split, metric, language and the language as shown. The companion metric gets its mean only."""
    lines = []
    for split in splits:
        rows = where(results.summary, task=task, split=split, metric=metric)
        languages = [language for language in distinct(rows, "language") if language != "mean"]
        whole = "mean" if len(languages) > 1 else "all" if languages in ([], ["und"]) else languages[0]
        if len(languages) > 1:
            lines += [(split, metric, language, language) for language in languages]
        if not rows.empty:
            lines += [(split, name, "mean", whole) for name in results.beside(task, metric)]
    return lines or [(splits[0], metric, "mean", "all")]


def _verdict(samples: list[np.ndarray], margin: float, p: float) -> str:
    if min(map(len, samples)) < 2:
        return "too few runs"
    if math.isnan(p):
        return "no" if abs(margin) < 1e-12 else "no spread to test"
    return "no" if p >= 0.05 else "yes" if margin > 0 else "yes, second ahead"


def _lookup(frame: pd.DataFrame, *keys: str) -> dict[tuple, dict[str, Any]]:
    return {tuple(row[key] for key in keys): row for row in frame.to_dict("records")}

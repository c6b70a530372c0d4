"""Figures of task scores."""

import math
from itertools import product

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dpsweep.registry import metric_of
from dpsweep.report.figures import drawing
from dpsweep.report.figures.drawing import Drawing, describe, legend, looks, panels
from dpsweep.report.labels import budget_label, file_name, metric_label, rate_label
from dpsweep.report.results import CELL, Results, distinct, finite, groups, stated_rates, where, without_mean


def score_figure(results: Results, task: str) -> Drawing | None:
    styles = looks(distinct(results.runs, "strategy"))
    split, metrics = results.final_split(task), results.beside(task, results.main_metric(task))
    wanted = {"task": task, "split": split, "language": "mean", "metric": metrics}
    scores, baselines = finite(where(results.scores, **wanted)), where(results.baselines, **wanted)
    if scores.empty:
        return None
    models = distinct(scores, "model")
    title = f"{task}: {split} score against privacy ({results.spread(task)})"
    one_scale = len(metrics) == 1 or all(metric_of(metric).share for metric in metrics)
    figure, axes = panels(title, len(metrics) * len(models), max(len(models), 2), sharey=one_scale)
    entries = {name: styles[name] for name in distinct(scores, "strategy")}
    for ax, (metric, model) in zip(axes, product(metrics, models), strict=True):
        rows = where(scores, metric=metric, model=model)
        drawing.against_budget(ax, rows, results.epsilons(task), "strategy", styles)
        entries |= drawing.reference_lines(ax, where(baselines, metric=metric, model=["", model]), "baseline")
        describe(ax, model, y=metric_label(metric))
    legend(figure, entries)
    data = scores if baselines.empty else pd.concat([scores, baselines])
    return Drawing(file_name("score", task), figure, data)


def language_figure(results: Results, task: str) -> Drawing | None:
    split, metric = results.final_split(task), results.main_metric(task)
    scores = without_mean(finite(where(results.scores, task=task, split=split, metric=metric)))
    if len(styles := looks(distinct(scores, "language"))) < 2:
        return None
    parts = list(groups(scores, "model", "strategy"))
    title = f"{task}: {split} score by language ({results.spread(task)})"
    figure, axes = panels(title, len(parts), 4, sharey=True)
    for ax, (keys, rows) in zip(axes, parts, strict=True):
        drawing.against_budget(ax, rows, results.epsilons(task), "language", styles)
        describe(ax, ", ".join(keys.values()), y=metric_label(metric))
    legend(figure, styles)
    return Drawing(file_name("languages", task), figure, scores)


def strategy_figure(results: Results) -> Drawing | None:
    """Show every task side by side, by macro F1 where it has one. All bars are shares, so that they have one scale."""
    if all(len(results.setups(task)) < 2 for task in results.tasks):
        return None
    parts = []
    for task in results.tasks:
        metric = results.main_metric(task) if results.final_scores(task, "macro_f1").empty else "macro_f1"
        metric = metric if metric_of(metric).share else metric_of(metric).companion
        if not (rows := finite(results.final_scores(task, metric))).empty:
            parts.append(rows.assign(series=f"{task}: {results.final_split(task)} {metric_label(metric)}"))
    if not parts:
        return None
    scores = pd.concat(parts, ignore_index=True)
    scores["setup"] = scores.groupby(["model", "strategy"], sort=False).ngroup()
    setups = [drawing.drawable("\n".join(keys.values())) for keys, _ in groups(scores, "model", "strategy")]
    epsilons = sorted(distinct(scores, "epsilon"), reverse=True)
    colours = {name: look["color"] for name, look in looks(distinct(scores, "series")).items()}
    longest = max(len(line) for setup in setups for line in setup.split("\n"))
    width = len(setups) * max(0.14 * len(colours), 0.07 * longest + 0.15) + 1
    title = f"Score by strategy ({results.spread(*results.tasks)})"
    figure, axes = panels(title, len(epsilons), 1, (width, 1.9), sharey=True)
    bars = {"x": "setup", "y": "value", "hue": "series", "order": range(len(setups)), "hue_order": [*colours]}
    for ax, epsilon in zip(axes, epsilons, strict=True):
        rows = where(scores, epsilon=epsilon)
        sns.barplot(
            rows, **bars, palette=colours, saturation=1, errorbar="sd", err_kws={"linewidth": 0.8}, legend=False, ax=ax
        )
        ax.set_xticks(range(len(setups)), setups)
        describe(ax, budget_label(epsilon), "", "score")
    legend(figure, {name: {"color": colour, "linewidth": 6} for name, colour in colours.items()})
    return Drawing("strategies", figure, scores.drop(columns=["series", "setup"]))


def learning_rate_figure(results: Results, task: str) -> Drawing | None:
    """This is the one figure that also shows the runs which were not selected."""
    runs = finite(where(results.runs, task=task, status="done"), "validation_score")
    if all(len(stated_rates(rows)) < 2 for _, rows in groups(runs, *CELL)):
        return None
    runs = runs[["run", *CELL, "learning_rate", "seed", "variant", "selected", "metric", "validation_score"]]
    points = runs.assign(place=np.log10(runs["learning_rate"]), value=runs["validation_score"])
    figure = _validation_panels(results, task, points, "place", "against learning rate")
    rates = sorted(distinct(runs, "learning_rate"))
    for ax in figure.axes:
        ax.set_xticks(np.log10(rates), [*map(rate_label, rates)], rotation=90, fontsize=7)
        ax.set_xlabel("learning rate (log scale)")
    return Drawing(file_name("learning_rates", task), figure, runs)


def training_figure(results: Results, task: str) -> Drawing | None:
    metric = results.main_metric(task)
    curves = finite(where(results.curves, task=task, language="mean", metric=metric))
    if len(distinct(curves, "step")) < 2:
        return None
    figure = _validation_panels(results, task, curves, "step", "during training")
    return Drawing(file_name("training", task), figure, curves)


def confusion_figure(results: Results, task: str, model: str) -> Drawing | None:
    cells = [cell for cell in results.cells(task) if cell["model"] == model]
    matrices = [(cell, matrix) for cell in cells if not (matrix := results.mean_confusion(cell)).empty]
    if not matrices:
        return None
    budgets = len({cell["epsilon"] for cell, _ in matrices})
    title = f"{task}, {model}: {results.final_split(task)} confusion, gold in rows and predictions in columns"
    figure, axes = panels(title, len(matrices), math.ceil(budgets / math.ceil(budgets / 4)), (3.0, 2.8))
    records = []
    for ax, (cell, matrix) in zip(axes, matrices, strict=True):
        shares = matrix.div(matrix.sum(axis=1), axis=0)
        image = drawing.heatmap(ax, shares, 0, 1)
        describe(ax, f"{cell['strategy']}, {budget_label(cell['epsilon'])}")
        pairs = zip(product(matrix.index, matrix.columns), matrix.to_numpy().flat, shares.to_numpy().flat, strict=True)
        records += [{**cell, "gold": g, "predicted": p, "mean": n, "value": s} for (g, p), n, s in pairs]
    figure.colorbar(image, ax=axes, label="share of the gold class", aspect=40)
    return Drawing(file_name("confusion", task, model), figure, pd.DataFrame(records))


def _validation_panels(results: Results, task: str, points: pd.DataFrame, x: str, topic: str) -> Figure:
    """Draw a panel for each model, strategy and variant, with a line for each budget."""
    parts, styles = list(groups(points, "model", "strategy", "variant")), drawing.budget_looks(results.epsilons(task))
    title = f"{task}: validation score {topic} ({results.spread(task)})"
    figure, axes = panels(title, len(parts), 4, sharey=True)
    for ax, (keys, rows) in zip(axes, parts, strict=True):
        drawing.series(ax, rows, x, "epsilon", styles, band=x == "step")
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        name = ", ".join(filter(None, keys.values()))
        describe(ax, name, drawing.step_label(results), metric_label(results.main_metric(task)))
    legend(figure, styles)
    return figure

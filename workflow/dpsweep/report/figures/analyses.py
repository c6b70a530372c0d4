"""Figures of compression, influence, fairness, the trade-offs among them, and attacks."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from dpsweep.report.figures import drawing
from dpsweep.report.figures.drawing import Drawing, Look, describe, legend, looks, panels
from dpsweep.report.labels import budget_label, file_name, metric_label, setup_label
from dpsweep.report.results import COMPRESSION_METRICS, INFLUENCE_METRICS, Results, distinct, finite, groups, where
from dpsweep.report.statistics import influence_points, linear_fit
from dpsweep.report.tables.tradeoffs import direction, tradeoffs

_UNTUNED = ["pretrained", "random"]
_RING: Look = {"marker": "o", "markersize": 12, "markerfacecolor": "none", "color": "0.15", "linestyle": ""}
_CHANCE: Look = {"color": "0.35", "linestyle": ":", "linewidth": 1}
_ALL_RUNS = "all runs together"
_BY_CHANCE = {"auc": 0.5, "tpr_at_1_percent_fpr": 0.01}


def compression_figure(results: Results, task: str, model: str) -> Drawing | None:
    main, means = results.main_metric(task), where(results.compression_means(task), model=model)
    if means.empty:
        return None
    scores = where(results.final_scores(task, main), model=model)
    data = pd.concat([scores.assign(weights="fine-tuned")[means.columns], means]) if len(scores) else means
    metrics = [main, *COMPRESSION_METRICS]
    figure, axes, entries = _metric_panels(results, data, metrics, "score and multilingual compression")
    for metric, ax in axes.items():
        entries |= drawing.reference_lines(ax, where(data, metric=metric, weights=_UNTUNED), "weights")
        describe(ax, y=_axis_label(results, task, metric))
    legend(figure, entries)
    return Drawing(file_name("compression", task, model), figure, data)


def retrieval_figure(results: Results, setup: dict[str, str]) -> Drawing | None:
    if (curves := finite(where(results.retrieval_curves, **setup))).empty:
        return None
    parts = list(groups(curves, "variant", "corpus", "layer", "metric"))
    styles = drawing.budget_looks(results.epsilons(setup["task"]))
    title = f"{', '.join(setup.values())}: retrieval during training ({results.spread(setup['task'])})"
    figure, axes = panels(title, len(parts), 2)
    for ax, (keys, rows) in zip(axes, parts, strict=True):
        drawing.series(ax, rows, "step", "epsilon", styles, band=True)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        name = ", ".join(filter(None, [keys["corpus"], f"layer {keys['layer']:g}", keys["variant"]]))
        describe(ax, name, drawing.step_label(results), metric_label(keys["metric"]))
    legend(figure, styles)
    return Drawing(file_name("retrieval", *setup.values()), figure, curves)


def pair_figures(results: Results, setup: dict[str, str]) -> Iterator[Drawing]:
    """Each corpus and metric has a figure, with a panel for each budget and layer, on one colour scale."""
    measured = where(results.compression, task=setup["task"], model=setup["model"])
    pairs = _pair_means(where(measured, strategy=[setup["strategy"], ""]))
    for keys, rows in groups(finite(pairs), "corpus", "metric"):
        languages = sorted({*rows["language_a"], *rows["language_b"]})
        parts = list(groups(rows, "weights", "epsilon", "layer"))
        layers = rows["layer"].nunique()
        title = f"{', '.join(setup.values())}: {metric_label(keys['metric'])} on {keys['corpus']}"
        side = 0.9 + 0.23 * min(len(languages), 9)
        figure, axes = panels(title, len(parts), layers * max(1, 4 // layers), (side + 0.2, side))
        low, high = rows["value"].min(), rows["value"].max()
        for ax, (panel, cells) in zip(axes, parts, strict=True):
            matrix = cells.pivot(index="language_a", columns="language_b", values="value")
            image = drawing.heatmap(ax, matrix.reindex(index=languages, columns=languages), low, max(high, low + 0.01))
            name = panel["weights"] if panel["weights"] in _UNTUNED else budget_label(panel["epsilon"])
            describe(ax, f"{name}, layer {panel['layer']:g}")
        direction = "; queries in rows" if keys["metric"].startswith("precision") else ""
        figure.colorbar(image, ax=axes, label=f"mean over runs{direction}", aspect=40)
        yield Drawing(file_name(f"pairs/{keys['metric']}", *setup.values(), keys["corpus"]), figure, rows)


def influence_figure(results: Results, task: str, model: str) -> Drawing | None:
    if (rows := finite(where(results.influence, task=task, model=model))).empty:
        return None
    figure, axes, strategies = _metric_panels(results, rows, INFLUENCE_METRICS, "influence against privacy")
    for metric, ax in axes.items():
        describe(ax, y=metric_label(metric))
    legend(figure, strategies)
    return Drawing(file_name("influence", task, model), figure, rows)


def correlation_figure(results: Results, setup: dict[str, str]) -> Drawing | None:
    if (points := influence_points(results, setup)).empty:
        return None
    parts = list(groups(points, "x_metric", "y_metric"))
    styles = drawing.budget_looks(results.epsilons(setup["task"]))
    title = f"{', '.join(setup.values())}: influence uniformity, one point per run"
    figure, axes = panels(title, len(parts), points["y_metric"].nunique())
    fitted = []
    for ax, (keys, rows) in zip(axes, parts, strict=True):
        for budget, runs in groups(rows, "epsilon"):
            ax.scatter(runs["x"], runs["y"], s=18, zorder=3, **styles[budget["epsilon"]])
        fit = linear_fit(rows["x"].to_numpy(), rows["y"].to_numpy())
        ends = np.array([rows["x"].min(), rows["x"].max()])
        ax.plot(ends, fit["intercept"] + fit["slope"] * ends, color="0.35", linewidth=1)
        ax.xaxis.set_major_locator(MaxNLocator(3))
        result = "no fit" if math.isnan(fit["r"]) else f"r = {fit['r']:.2f}, p = {fit['p']:.2g}"
        y = _axis_label(results, setup["task"], keys["y_metric"])
        describe(ax, f"{result}, n = {len(rows)}", metric_label(keys["x_metric"]), y)
        fitted.append(rows.assign(**fit))
    legend(figure, {epsilon: look | {"linestyle": ""} for epsilon, look in styles.items()})
    return Drawing(file_name("correlations", *setup.values()), figure, pd.concat(fitted))


def fairness_figure(results: Results, task: str, model: str) -> Drawing | None:
    styles = looks(distinct(results.runs, "strategy"))
    split, epsilons = results.final_split(task), results.epsilons(task)
    fairness = finite(where(results.fairness, task=task, model=model, split=split))
    if not (parts := list(groups(fairness, "measure"))):
        return None
    title = f"{task}, {model}: {split} loss across languages\n"
    title += f"({results.spread(task)}; shaded: each run's 95% bootstrap interval)"
    figure, axes = panels(title, len(parts), 3)
    for ax, (part, rows) in zip(axes, parts, strict=True):
        colours = [styles[name]["color"] for name in rows["strategy"]]
        places = drawing.budget_places(rows, epsilons, "strategy")
        ax.vlines(places, rows["low"], rows["high"], colors=colours, linewidth=7, alpha=0.15)
        drawing.against_budget(ax, rows, epsilons, "strategy", styles)
        describe(ax, y=metric_label(part["measure"]))
    legend(figure, {name: styles[name] for name in distinct(fairness, "strategy")})
    return Drawing(file_name("fairness", task, model), figure, fairness)


def tradeoff_figure(results: Results, task: str) -> Drawing | None:
    """Draw the score against each other measure. Colour is the budget, and shape the model and strategy."""
    found = tradeoffs(results, task)
    if found is None or len(found.measures) < 2:
        return None
    score, *others = found.measures
    shapes = looks([setup_label(setup) for setup in results.setups(task)])
    colours = drawing.budget_looks(results.epsilons(task))
    figure, axes = panels(f"{task}: trade-offs (means over the selected runs)", len(others), 3, sharey=True)
    for ax, measure in zip(axes, others, strict=True):
        for cell in found.cells.to_dict("records"):
            look = {"color": colours[cell["epsilon"]]["color"], "marker": shapes[setup_label(cell)]["marker"]}
            ax.plot(cell[measure], cell[score], **look)
        best = found.cells[found.cells["unbeaten"]]
        ax.plot(best[measure], best[score], **_RING)
        ax.margins(0.12)
        ax.xaxis.set_major_locator(MaxNLocator(4))
        x = f"{metric_label(measure)} ({direction(measure)} is better)"
        describe(ax, x=x, y=f"{results.final_split(task)} {metric_label(score)}")
    entries: dict[str | float, Look] = {eps: {"color": look["color"], "linewidth": 5} for eps, look in colours.items()}
    if len(shapes) > 1:
        entries |= {name: look | {"color": "0.35", "linestyle": ""} for name, look in shapes.items()}
    legend(figure, entries | {"unbeaten": _RING})
    return Drawing(file_name("tradeoffs", task), figure, found.cells)


def _attack_rows(results: Results, task: str) -> pd.DataFrame:
    """Each budget has the curve of its most exposed run, and several runs on the data also have one together."""
    mechanisms = (row for row in results.statement.get("mechanisms", []) if row["task"] == task)
    curves = [(f"one run, {budget_label(row['epsilon'])}", row.get("attack_curve")) for row in mechanisms]
    sums = (row["ledger"] or row["study"] for row in results.statement.get("data_sets", []) if row["task"] == task)
    curves += [(_ALL_RUNS, row.get("attack_curve")) for row in sums if row["runs"] > 1]
    points = [(name, *point) for name, curve in curves for point in curve or ()]
    rows = pd.DataFrame(points, columns=["runs", "outsiders_flagged", "members_found"])
    return rows.groupby(["runs", "outsiders_flagged"], sort=False, as_index=False).max()


def attack_figure(results: Results, task: str) -> Drawing | None:
    if (rows := _attack_rows(results, task)).empty:
        return None
    figure, (ax,) = panels(f"{task}: the best possible membership test", 1, 1, (5.5, 3.2))
    styles = looks(distinct(rows, "runs"))
    for keys, points in groups(rows, "runs"):
        ax.loglog(100 * points["outsiders_flagged"], 100 * points["members_found"], **styles[keys["runs"]])
    ax.loglog([0.01, 100], [0.01, 100], **_CHANCE)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set(major_formatter=StrMethodFormatter("{x:g}%"), minor_locator=NullLocator())
    describe(ax, x="outsiders wrongly flagged", y="members found, at most")
    legend(figure, styles | {"guessing": _CHANCE})
    return Drawing(file_name("attack", task), figure, rows)


def membership_figure(results: Results, task: str, model: str) -> Drawing | None:
    if (rows := finite(where(results.membership, task=task, model=model))).empty:
        return None
    figure, axes, strategies = _metric_panels(results, rows, [*_BY_CHANCE], "membership attack against privacy")
    for metric, ax in axes.items():
        ax.axhline(_BY_CHANCE[metric], **_CHANCE)
        ax.autoscale(axis="y")
        describe(ax, metric_label(metric))
    legend(figure, strategies | {"guessing": _CHANCE})
    return Drawing(file_name("membership", task, model), figure, rows)


def _axis_label(results: Results, task: str, metric: str) -> str:
    label = metric_label(metric)
    return label if metric in COMPRESSION_METRICS else f"{results.final_split(task)} {label}"


def _pair_means(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the mean over runs from each language_a to each language_b, with both orders of every pair."""
    if rows.empty:
        return rows
    swapped = rows.rename(columns={"language_a": "language_b", "language_b": "language_a"})
    forward = rows[rows["metric"].str.contains("^cka$|^rsa$|_forward$")]
    backward = swapped[swapped["metric"].str.contains("^cka$|^rsa$|_backward$")]
    both = pd.concat([forward, backward])
    both["metric"] = both["metric"].str.replace("_forward$|_backward$", "", regex=True)
    keys = ["corpus", "metric", "weights", "epsilon", "layer", "language_a", "language_b"]
    return both.groupby(keys, dropna=False)["value"].agg(value="mean", std="std", n="count").reset_index()


def _metric_panels(
    results: Results, rows: pd.DataFrame, metrics: list[str], topic: str
) -> tuple[Figure, dict[str, Axes], dict[str, Look]]:
    """Draw one model's `metrics` against the budget. Returns the panel of each, and the strategies for the legend."""
    styles, (task, model) = looks(distinct(results.runs, "strategy")), rows[["task", "model"]].iloc[0]
    metrics = [metric for metric in metrics if metric in distinct(rows, "metric")]
    figure, axes = panels(f"{task}, {model}: {topic} ({results.spread(task)})", len(metrics), 3)
    rows = rows[rows["strategy"] != ""]  # Pretrained and random weights have none.
    for ax, metric in zip(axes, metrics, strict=True):
        drawing.against_budget(ax, where(rows, metric=metric), results.epsilons(task), "strategy", styles)
    return figure, dict(zip(metrics, axes, strict=True)), {name: styles[name] for name in distinct(rows, "strategy")}

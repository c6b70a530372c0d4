"""Figures for choosing a budget: the trade-offs, and what an attack can still find out."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from dpsweep.report.figures.drawing import (
    Drawing,
    Look,
    budget_looks,
    describe,
    legend,
    looks,
    metric_panels,
    panels,
)
from dpsweep.report.labels import budget_label, file_name, metric_label, setup_label
from dpsweep.report.results import MEMBERSHIP_METRICS, Results, distinct, finite, groups
from dpsweep.report.tables.tradeoffs import direction, tradeoffs

_RING: Look = {"marker": "o", "markersize": 12, "markerfacecolor": "none", "color": "0.15", "linestyle": ""}
_CHANCE: Look = {"color": "0.35", "linestyle": ":", "linewidth": 1}
_ALL_RUNS = "all runs together"
_BY_CHANCE = {"auc": 0.5, "tpr_at_1_percent_fpr": 0.01}


def tradeoff_figures(results: Results) -> Iterator[Drawing]:
    """The score against each other measure; colour is the budget, and shape the model and strategy."""
    for task in results.tasks:
        found = tradeoffs(results, task)
        if found is None or len(found.measures) < 2:
            continue
        score, *others = found.measures
        shapes = looks([setup_label(setup) for setup in results.setups(task)])
        colours = budget_looks(results.epsilons(task))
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
        entries: dict[str | float, Look] = {
            eps: {"color": look["color"], "linewidth": 5} for eps, look in colours.items()
        }
        if len(shapes) > 1:
            entries |= {name: look | {"color": "0.35", "linestyle": ""} for name, look in shapes.items()}
        legend(figure, entries | {"unbeaten": _RING})
        yield Drawing(file_name("tradeoffs", task), figure, found.cells)


def _attack_rows(results: Results, task: str) -> pd.DataFrame:
    """For each budget the worst of its runs, and then all runs on the data if that is another curve."""
    mechanisms = (each for each in results.statement.get("mechanisms", []) if each["task"] == task)
    curves = [(f"one run, {budget_label(each['epsilon'])}", each.get("attack_curve")) for each in mechanisms]
    sums = (each["ledger"] or each["study"] for each in results.statement.get("data_sets", []) if each["task"] == task)
    curves += [(_ALL_RUNS, each.get("attack_curve")) for each in sums if each["runs"] > 1]
    points = [(name, *point) for name, curve in curves for point in curve or ()]
    rows = pd.DataFrame(points, columns=["runs", "outsiders_flagged", "members_found"])
    return rows.groupby(["runs", "outsiders_flagged"], sort=False, as_index=False).max()


def attack_figures(results: Results) -> Iterator[Drawing]:
    for task in results.tasks:
        if (rows := _attack_rows(results, task)).empty:
            continue
        figure, (ax,) = panels(f"{task}: the best possible membership test", 1, 1, (5.5, 3.2))
        styles = looks(distinct(rows, "runs"))
        for keys, points in groups(rows, "runs"):
            ax.loglog(100 * points["outsiders_flagged"], 100 * points["members_found"], **styles[keys["runs"]])
        ax.loglog([0.01, 100], [0.01, 100], **_CHANCE)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set(major_formatter=StrMethodFormatter("{x:g}%"), minor_locator=NullLocator())
        describe(ax, x="outsiders wrongly flagged", y="members found, at most")
        legend(figure, styles | {"guessing": _CHANCE})
        yield Drawing(file_name("attack", task), figure, rows)


def membership_figures(results: Results) -> Iterator[Drawing]:
    for keys, rows in groups(finite(results.membership), "task", "model"):
        figure, axes, strategies = metric_panels(results, keys, rows, MEMBERSHIP_METRICS, "membership attack")
        for metric, ax in axes.items():
            ax.axhline(_BY_CHANCE[metric], **_CHANCE)
            ax.autoscale(axis="y")
            describe(ax, metric_label(metric))
        legend(figure, strategies | {"guessing": _CHANCE})
        yield Drawing(file_name("membership", *keys.values()), figure, rows)

"""Tables of compression, influence and fairness."""

from collections import Counter
from itertools import product

import pandas as pd

from dpsweep.report.labels import file_name, metric_label
from dpsweep.report.results import COMPRESSION_METRICS, INFLUENCE_METRICS, Results, distinct, groups, values_of, where
from dpsweep.report.statistics import influence_points, linear_fit
from dpsweep.report.tables.cells import SPREAD, Cell, average, cell_keys, interval, near_one_style, number
from dpsweep.report.tables.layout import CELL_KEYS, Row, Table


def compression_table(results: Results, task: str) -> Table:
    means = results.compression_means(task)
    measured = (metric for metric in COMPRESSION_METRICS if metric in distinct(means, "metric"))
    rows = _rows_by_weights(results, task, {metric_label(name): where(means, metric=name) for name in measured})
    title = f"{task}: multilingual compression, mean over language pairs, then corpora and layers"
    caveat = "Compression gives no formal privacy guarantee."
    return Table(file_name("compression", task), title, rows, CELL_KEYS, [SPREAD, caveat])


def isoscore_table(results: Results, task: str) -> Table:
    isoscores = groups(where(results.compression, task=task, metric="isoscore"), "corpus", "layer")
    rows = _rows_by_weights(results, task, {f"{at['corpus']}, layer {at['layer']:g}": part for at, part in isoscores})
    return Table(file_name("isoscore", task), f"{task}: IsoScore", rows, CELL_KEYS, [SPREAD])


def _rows_by_weights(results: Results, task: str, columns: dict[str, pd.DataFrame]) -> list[Row]:
    """Each model has a row for its random and its pretrained weights, and then one for each of its cells."""

    def averages(keys: dict) -> dict[str, Cell]:
        return {name: average(values_of(where(column, **keys)), ".3f") for name, column in columns.items()}

    rows, measured = [], pd.concat([pd.DataFrame(), *columns.values()])
    for model in (model for model in results.models(task) if len(where(measured, model=model))):
        for weights in ("random", "pretrained"):
            if len(where(measured, model=model, weights=weights)):
                found = averages({"model": model, "weights": weights})
                row: Row = {"model": model, "strategy": f"({weights})", "ε": Cell("")}
                rows.append(
                    row | {name: Cell(cell.text, {"mean": cell.values["mean"]}) for name, cell in found.items()}
                )
        rows += [{**cell_keys(cell), **averages(cell)} for cell in results.cells(task) if cell["model"] == model]
    return rows


def influence_table(results: Results, task: str) -> Table:
    influence = where(results.influence, task=task)
    rows = [cell_keys(cell) for cell in results.cells(task) if len(influence)]
    for metric in (metric for metric in INFLUENCE_METRICS if metric in distinct(influence, "metric")):
        scores = where(influence, metric=metric)
        style = ".3f" if metric == "influence_margin" else near_one_style(values_of(scores))
        for row, cell in zip(rows, results.cells(task), strict=True):
            row[metric_label(metric)] = average(values_of(where(scores, **cell)), style)
    legend = (
        "InfU is 1 when all translations have equal influence, and tends to 1 whenever raw scores are "
        "small; the cosine form does not. The margin is the log of the largest influence over the next."
    )
    return Table(file_name("influence", task), f"{task}: training data influence", rows, CELL_KEYS, [SPREAD, legend])


def correlation_table(results: Results, task: str) -> Table:
    rows: list[Row] = []
    for setup in results.setups(task):
        for keys, points in groups(influence_points(results, setup), "x_metric", "y_metric"):
            fit = linear_fit(points["x"].to_numpy(), points["y"].to_numpy())
            row: Row = {"model": setup["model"], "strategy": setup["strategy"]}
            row |= {"of": metric_label(keys["x_metric"]), "with": metric_label(keys["y_metric"])}
            rows.append(
                row | {"r": number(fit["r"], "+.2f"), "p": number(fit["p"], ".2g"), "n": number(len(points), "d")}
            )
    legend = (
        "Pearson's r over the selected runs of all budgets, with its two-sided p; it needs 3 runs. "
        f"The task's score is on the {results.final_split(task)} split."
    )
    title = f"{task}: correlations of influence uniformity"
    return Table(file_name("correlations", task), title, rows, ["model", "strategy", "of", "with"], [legend])


def fairness_table(results: Results, task: str) -> Table:
    fairness, rows = where(results.fairness, task=task), []
    splits, measures = distinct(fairness, "split"), distinct(fairness, "measure")
    for split, measure, cell in product(splits, measures, results.cells(task)):
        runs = where(fairness, split=split, measure=measure, **cell)
        style = "#.3g" if measure == "loss_variance" else ".3f"
        row: Row = {"split": split, "measure": metric_label(measure), **cell_keys(cell)}
        row["value"] = average(values_of(runs), style)
        row["interval"] = interval(runs["low"].mean(), runs["high"].mean(), style)
        worst = Counter(sorted(filter(None, runs["worst_language"]))).most_common()
        rows.append(row | {"worst language": ", ".join(f"{name} ({times})" for name, times in worst)})
    legend = (
        "The interval is the mean of the runs' 95% bootstrap intervals: the uncertainty from the examples "
        "scored, where ± is that from training. The worst language has its count of runs."
    )
    title = f"{task}: differences in loss between languages"
    return Table(file_name("fairness", task), title, rows, ["split", "measure", *CELL_KEYS], [SPREAD, legend])

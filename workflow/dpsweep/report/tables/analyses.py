"""Tables of compression, influence and fairness."""

from collections.abc import Iterator

import pandas as pd

from dpsweep.report.labels import file_name, metric_label
from dpsweep.report.results import COMPRESSION_METRICS, INFLUENCE_METRICS, Results, distinct, groups, values_of, where
from dpsweep.report.statistics import influence_points, linear_fit
from dpsweep.report.tables.cells import SPREAD, Cell, average, cell_keys, interval, near_one_style, number
from dpsweep.report.tables.layout import Row, Table

_KEYS = ["model", "strategy", "ε"]


def compression_tables(results: Results) -> Iterator[Table]:
    caveat = "Compression gives no formal privacy guarantee."
    for task in results.tasks:
        means = results.compression_means(task)
        metrics = [metric for metric in COMPRESSION_METRICS if metric in distinct(means, "metric")]
        if metrics:
            rows = _rows_by_weights(results, task, {metric_label(m): where(means, metric=m) for m in metrics})
            title = f"{task}: multilingual compression, mean over language pairs, then corpora and layers"
            yield Table(file_name("compression", task), title, rows, _KEYS, [SPREAD, caveat])
        isoscores = groups(where(results.compression, task=task, metric="isoscore"), "corpus", "layer")
        if columns := {f"{keys['corpus']}, layer {keys['layer']:g}": rows for keys, rows in isoscores}:
            rows = _rows_by_weights(results, task, columns)
            yield Table(file_name("isoscore", task), f"{task}: IsoScore", rows, _KEYS, [SPREAD])


def influence_tables(results: Results) -> Iterator[Table]:
    legend = (
        "InfU is 1 when all translations have equal influence, and tends to 1 whenever raw scores are "
        "small; the cosine form does not. The margin is the log of the largest influence over the next."
    )
    for keys, influence in groups(results.influence, "task"):
        rows = [cell_keys(cell) for cell in results.cells(keys["task"])]
        for metric in (metric for metric in INFLUENCE_METRICS if metric in distinct(influence, "metric")):
            scores = where(influence, metric=metric)
            style = ".3f" if metric == "influence_margin" else near_one_style(values_of(scores))
            for row, cell in zip(rows, results.cells(keys["task"]), strict=True):
                row[metric_label(metric)] = average(values_of(where(scores, **cell)), style)
        title = f"{keys['task']}: training data influence"
        yield Table(file_name("influence", keys["task"]), title, rows, _KEYS, [SPREAD, legend])


def correlation_tables(results: Results) -> Iterator[Table]:
    for task in results.tasks:
        rows: list[Row] = []
        for setup in results.setups(task):
            for keys, points in groups(influence_points(results, setup), "x_metric", "y_metric"):
                fit = linear_fit(points["x"].to_numpy(), points["y"].to_numpy())
                row: Row = {"model": setup["model"], "strategy": setup["strategy"]}
                row |= {"of": metric_label(keys["x_metric"]), "with": metric_label(keys["y_metric"])}
                row |= {"r": number(fit["r"], "+.2f"), "p": number(fit["p"], ".2g")}
                rows.append(row | {"n": number(len(points), "d")})
        if rows:
            legend = (
                "Pearson's r over the selected runs of all budgets, with its two-sided p; it needs 3 runs. "
                f"The task's score is on the {results.final_split(task)} split."
            )
            title = f"{task}: correlations of influence uniformity"
            yield Table(file_name("correlations", task), title, rows, ["model", "strategy", "of", "with"], [legend])


def fairness_tables(results: Results) -> Iterator[Table]:
    legend = (
        "The interval is the mean of the runs' 95% bootstrap intervals: the uncertainty from the examples "
        "scored, where ± is that from training. The worst language has its count of runs."
    )
    for keys, fairness in groups(results.fairness, "task"):
        task, rows = keys["task"], []
        for split in distinct(fairness, "split"):
            for measure in distinct(fairness, "measure"):
                for cell in results.cells(task):
                    runs = where(fairness, split=split, measure=measure, **cell)
                    style = "#.3g" if measure == "loss_variance" else ".3f"
                    row: Row = {"split": split, "measure": metric_label(measure), **cell_keys(cell)}
                    row["value"] = average(values_of(runs), style)
                    row["interval"] = interval(runs["low"].mean(), runs["high"].mean(), style)
                    worst = runs.loc[runs["worst_language"] != "", "worst_language"].value_counts(sort=False)
                    ranked = sorted(worst.items(), key=lambda item: (-item[1], item[0]))
                    rows.append(row | {"worst language": ", ".join(f"{name} ({n})" for name, n in ranked)})
        title = f"{task}: differences in loss between languages"
        yield Table(file_name("fairness", task), title, rows, ["split", "measure", *_KEYS], [SPREAD, legend])


def _rows_by_weights(results: Results, task: str, columns: dict[str, pd.DataFrame]) -> list[Row]:
    """For each model: its random and pretrained weights, then each of its cells."""
    rows = []
    measured = pd.concat(columns.values())
    for model in distinct(where(results.runs, task=task), "model"):
        untuned = [{"model": model, "weights": weights} for weights in ("random", "pretrained")]
        for keys in (keys for keys in untuned if not where(measured, **keys).empty):
            row: Row = {"model": model, "strategy": f"({keys['weights']})", "ε": Cell("")}
            for name, column in columns.items():
                cell = average(values_of(where(column, **keys)), ".3f")
                row[name] = Cell(cell.text, {"mean": cell.values["mean"]})  # One model, so no n.
            rows.append(row)
        for keys in results.cells(task):
            if keys["model"] == model and not where(measured, model=model).empty:
                values = {name: values_of(where(column, **keys)) for name, column in columns.items()}
                rows.append(cell_keys(keys) | {name: average(v, ".3f") for name, v in values.items()})
    return rows

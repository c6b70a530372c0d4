"""The tidy tables of a study, and the selections and averages that tables and figures share."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.metric import Metric
from dpsweep.registry import describe_metrics, metric_of
from dpsweep.report.formats import read_csv

CELL = ["task", "model", "strategy", "epsilon"]
KEYS = ["run", *CELL, "learning_rate", "seed", "variant"]
COMPRESSION_METRICS = ["precision_at_1", "precision_at_10", "cka", "isoscore", "rsa"]
INFLUENCE_METRICS = ["infu", "infu_cosine", "influence_margin"]
MEMBERSHIP_METRICS = ["auc", "tpr_at_1_percent_fpr"]
MAX_CLASSES = 30
WRONG_IN_POOL = "(wrong in pool)"
STATEMENT, STUDY = "statement.json", "study.json"
# The two references among the baselines. The second has a row for each model.
TFIDF, UNTRAINED = "tfidf", "epsilon_0"


class Results:
    """Each tidy table is a frame, empty if its file is absent. Scores and analyses are of selected runs only."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "runs.csv").is_file():
            raise UserError(f"{folder} has no runs.csv. Run the study first, or name its tables folder.")
        self.folder, self.shared = folder, (folder / "suppressed.csv").is_file()
        self.runs = self.read("runs")
        self.selected = where(self.runs, selected=True, status="done")
        self.summary, self.scores, self.curves = map(self._of_selected, ("summary", "scores", "curves"))
        self.classes, self.confusion, self.fairness = map(self._of_selected, ("classes", "confusion", "fairness"))
        self.compression, self.retrieval_curves = map(self._of_selected, ("compression", "retrieval_curves"))
        self.influence, self.membership, self.exposure = map(self._of_selected, ("influence", "membership", "exposure"))
        self.data, self.labels, self.labels_left_out = map(self.read, ("data", "labels", "labels_left_out"))
        self.baselines, self.intervals, self.audit = map(self.read, ("baselines", "intervals", "audit"))
        self.notes, self.suppressed = map(self.read, ("notes", "suppressed"))
        if "model" not in self.baselines:
            self.baselines["model"] = ""
        self.statement = read_json(folder / STATEMENT) if (folder / STATEMENT).is_file() else {}
        self.study = read_json(folder / STUDY) if (folder / STUDY).is_file() else {}
        describe_metrics(Metric(**metric) for metric in self.study.get("metrics", []))
        self.tasks = distinct(self.runs, "task")

    def read(self, table: str) -> pd.DataFrame:
        return read_csv(path) if (path := self.folder / f"{table}.csv").is_file() else pd.DataFrame()

    def _of_selected(self, table: str) -> pd.DataFrame:
        frame = self.read(table)
        return frame[frame["run"].isin(["", *distinct(self.selected, "run")])] if "run" in frame else frame

    def described(self, task: str) -> list[dict[str, Any]]:
        """Return the task's settings with each of its models."""
        return [setup for setup in self.study.get("pairings", []) if setup["task"] == task]

    def epsilons(self, task: str, **wanted: str) -> list[float]:
        return sorted(distinct(where(self.runs, task=task, **wanted), "epsilon"))

    def models(self, task: str) -> list[str]:
        return distinct(where(self.runs, task=task), "model")

    def setups(self, *tasks: str) -> list[dict[str, str]]:
        """List each model with each strategy that was tried on these tasks."""
        return [keys for keys, _ in groups(where(self.runs, task=[*tasks]), "task", "model", "strategy")]

    def cells(self, task: str) -> list[dict[str, Any]]:
        return [{**setup, "epsilon": epsilon} for setup in self.setups(task) for epsilon in self.epsilons(**setup)]

    def main_metric(self, task: str) -> str:
        return next(filter(None, distinct(where(self.runs, task=task), "metric")), "accuracy")

    def beside(self, task: str, metric: str) -> list[str]:
        """List the metric, and its companion if the task has it."""
        companion = metric_of(metric).companion
        return [metric] if where(self.summary, task=task, metric=companion).empty else [metric, companion]

    def final_split(self, task: str) -> str:
        return "validation" if where(self.summary, task=task, split="test").empty else "test"

    def final_scores(self, task: str, metric: str) -> pd.DataFrame:
        """Each selected run has one row, with its mean over languages, on the test split if there is one."""
        return where(self.scores, task=task, split=self.final_split(task), language="mean", metric=metric)

    def run_scores(self, cell: dict[str, Any], metric: str, split: str | None = None) -> pd.Series:
        """Return the mean over languages of each of a cell's selected runs, by run."""
        split = split or self.final_split(cell["task"])
        return by_run(where(self.scores, **cell, split=split, language="mean", metric=metric))

    def baseline(self, task: str, name: str, model: str = "") -> float:
        """Return its main score on the final split, or NaN. Only the model at epsilon 0 depends on `model`."""
        wanted = {"split": self.final_split(task), "metric": self.main_metric(task), "language": "mean"}
        rows = where(self.baselines, task=task, baseline=name, model=["", model], **wanted)
        return max(values_of(rows), default=math.nan)

    def interval(self, cell: dict[str, Any]) -> tuple[float, float]:
        """Return the bootstrap interval of a cell's mean main score on the final split, or NaNs."""
        rows = where(
            self.intervals, **cell, split=self.final_split(cell["task"]), metric=self.main_metric(cell["task"])
        )
        return (math.nan, math.nan) if rows.empty else (rows["low"].iloc[0], rows["high"].iloc[0])

    def missed_classes(self, cell: dict[str, Any]) -> tuple[np.ndarray, int]:
        """Count the final split's classes with an F1 of zero in each selected run, and all its classes."""
        rows = where(self.classes, **cell, split=self.final_split(cell["task"]))
        if rows.empty:
            return np.empty(0), 0
        present = rows[rows["support"] != 0]  # A shared copy gives no support, and lists only classes that occur.
        return (present["f1"] == 0).groupby(present["run"]).sum().to_numpy(dtype=float), present["label"].nunique()

    def ranked(self, task: str, epsilon: float) -> list[dict[str, Any]]:
        """List the cells with this budget, best on validation first."""
        metric, means = self.main_metric(task), []
        for cell, runs in groups(where(self.selected, task=task, epsilon=epsilon), *CELL):
            # A model may select its runs by a metric of its own.
            same = (runs["metric"] == metric).all()
            scores = values_of(runs, "validation_score") if same else self.run_scores(cell, metric, "validation")
            if len(scores):
                means.append((scores.mean(), cell))
        return [cell for _, cell in sorted(means, key=lambda scored: -metric_of(metric).sign * scored[0])]

    def repeated(self, *tasks: str) -> bool:
        """Tell whether some cell has several selected runs, and so a spread."""
        return any(len(runs) > 1 for _, runs in groups(where(self.selected, task=[*tasks]), *CELL))

    def spread(self, *tasks: str) -> str:
        """Say what the points and bars of a figure are."""
        thinned = "" if where(self.suppressed, task=[*tasks], topic="languages").empty else "; small languages left out"
        return ("mean ± SD over runs" if self.repeated(*tasks) else "one run each, so no interval") + thinned

    def compression_means(self, task: str) -> pd.DataFrame:
        """For each run or untuned model, and each metric, take the mean over pairs, then corpora and layers."""
        rows = where(self.compression, task=task, metric=COMPRESSION_METRICS)
        keys = ["run", *CELL, "weights", "metric"]
        return rows if rows.empty else _strict_mean(_strict_mean(rows, [*keys, "corpus", "layer"]), keys)

    def mean_confusion(self, cell: dict[str, Any]) -> pd.DataFrame:
        """Count gold by predicted labels on the final split, as the mean over the cell's selected runs."""
        rows = where(self.confusion, **cell, split=self.final_split(cell["task"]))
        if rows.empty:
            return pd.DataFrame()
        everything = where(self.confusion, task=cell["task"], split=self.final_split(cell["task"]))
        labels = sorted({*everything["gold"], *everything["predicted"]})
        if pooled := len(labels) > MAX_CLASSES:
            sizes = everything.groupby("gold")["count"].sum()
            kept = sorted(sizes.nlargest(MAX_CLASSES - 1).index)
            rest = f"({len(labels) - len(kept)} others)"
            labels, rows = [*kept, rest], _pool_confusions(rows, kept, rest)
        counts = rows.groupby(["gold", "predicted"])["count"].sum().unstack(fill_value=0)
        columns = [*labels, WRONG_IN_POOL] if pooled else labels
        return counts.reindex(index=labels, columns=columns, fill_value=0) / rows["run"].nunique()


def _pool_confusions(rows: pd.DataFrame, kept: list[str], pool: str) -> pd.DataFrame:
    """Put `pool` for every other label. Taking one class of the pool for another stays off the diagonal."""
    gold, predicted = (rows[side].where(rows[side].isin(kept), pool) for side in ("gold", "predicted"))
    wrong = (gold == predicted) & (rows["gold"] != rows["predicted"])
    return rows.assign(gold=gold, predicted=predicted.mask(wrong, WRONG_IN_POOL))


def where(frame: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """Keep the rows with these values in these columns; a list allows any of its values."""
    if frame.empty:
        return frame
    kept = np.ones(len(frame), dtype=bool)
    for column, value in wanted.items():
        cells = frame[column].array
        kept &= np.asarray(cells.isin(value) if isinstance(value, list) else cells == value)
    return frame.iloc[kept]


def distinct(frame: pd.DataFrame, column: str) -> list[Any]:
    """List a column's values in order of appearance, which is the order of the study file."""
    return [] if frame.empty else frame[column].array.dropna().unique().tolist()


def groups(frame: pd.DataFrame, *columns: str) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    if not frame.empty:
        for values, rows in frame.groupby(list(columns), sort=False, dropna=False):
            yield dict(zip(columns, values, strict=True)), rows


def finite(frame: pd.DataFrame, column: str = "value") -> pd.DataFrame:
    return frame if frame.empty else frame[np.isfinite(frame[column])]


def without_mean(frame: pd.DataFrame) -> pd.DataFrame:
    return frame if frame.empty else frame[frame["language"] != "mean"]


def stated_rates(runs: pd.DataFrame) -> set[str]:
    """Read the study's learning rates from the names of runs. Their rows hold the numbers that `auto` stood for."""
    return set(runs["run"].str.extract(r".*_lr([^_]+)_seed\d")[0].dropna())


def values_of(frame: pd.DataFrame, column: str = "value") -> np.ndarray:
    """Return a column's finite numbers."""
    return np.empty(0) if frame.empty else finite(frame, column)[column].to_numpy(dtype=float)


def by_run(frame: pd.DataFrame) -> pd.Series:
    """Return the finite values of a frame that has one row per run."""
    return pd.Series(dtype=float) if frame.empty else finite(frame).set_index("run")["value"]


def summarise(runs: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    selected = scores[scores["run"].isin(runs.loc[runs["selected"], "run"])]
    by_cell = selected.groupby([*CELL, "split", "language", "metric"], sort=False)
    return by_cell["value"].agg(mean="mean", std="std", n="count").reset_index()


def _strict_mean(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    # Skipping an undefined pair would compare runs on different sets of languages.
    totals = frame.groupby(keys, sort=False, dropna=False)["value"].agg(["mean", "count", "size"])
    return totals["mean"].where(totals["count"] == totals["size"]).rename("value").reset_index()

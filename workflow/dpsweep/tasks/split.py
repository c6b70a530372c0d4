"""A prepared split with its kind of task, and the scores of predictions on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from dpsweep.errors import UserError, suggest
from dpsweep.files import read_json
from dpsweep.tasks.base import TaskKind
from dpsweep.tasks.classification import Classification
from dpsweep.tasks.qa import QuestionAnswering
from dpsweep.tasks.tagging import Tagging

KINDS: dict[str, type[TaskKind]] = {"classification": Classification, "tagging": Tagging, "qa": QuestionAnswering}
MEAN = "mean"


def load_task(kind: str, train: Path) -> TaskKind:
    """The task whose prepared training split is in `train`."""
    summary = read_json(train / "summary.json")
    counted = {label for part in summary["languages"].values() for label, count in part["labels"].items() if count}
    return KINDS[kind](sorted(counted) if kind == "qa" else summary["labels"], summary["entities"])


def selection_metric(task: TaskKind, metric: str | None) -> str:
    if metric is not None and metric not in task.metrics:
        raise UserError(f"this task has no metric '{metric}'. {suggest(metric, task.metrics)}")
    return metric or task.metrics[0]


@dataclass
class Split:
    task: TaskKind
    examples: pd.DataFrame

    @classmethod
    def load(cls, task: TaskKind, folder: Path) -> Self:
        return cls(task, pd.read_parquet(folder / "examples.parquet"))

    @property
    def languages(self) -> dict[str, np.ndarray]:
        """The rows of each language."""
        if (self.examples["language"] == MEAN).any():
            raise UserError(f"A language is called '{MEAN}', which the tables use for the average. Rename it.")
        return {str(language): rows for language, rows in self.examples.groupby("language").indices.items()}

    def records(self, unit: str) -> np.ndarray:
        """The record of each example, where a record is an example, a translation tuple or a group."""
        if unit == "example":
            return np.arange(len(self.examples))
        missing = self.examples[unit].isna()
        if missing.any():
            raise UserError(
                f"{missing.sum():,} training examples have no {unit}, so it cannot be the unit of privacy. "
                f"Name the column under 'columns: {{{unit}: ...}}', or use the unit 'example'."
            )
        return pd.factorize(self.examples[unit])[0]

    def scores(self, predictions: pd.DataFrame) -> dict[str, dict[str, float]]:
        """Metrics by language, and under `MEAN` their unweighted mean over the languages that have them."""
        if predictions["id"].tolist() != self.examples["id"].tolist():
            raise ValueError("the predictions are not those of this split")
        scores = {}
        for language, rows in self.languages.items():
            examples, predicted = self.examples.iloc[rows], predictions.iloc[rows]
            loss = np.average(predicted["loss"], weights=self.task.loss_weights(examples))
            scores[language] = self.task.score(examples, predicted["prediction"].tolist()) | {"loss": float(loss)}
        means = pd.DataFrame(scores).mean(axis=1)
        return scores | {MEAN: {str(metric): float(value) for metric, value in means.items()}}

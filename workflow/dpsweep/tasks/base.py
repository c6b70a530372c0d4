"""What the pipeline needs from a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from dpsweep.metrics.bootstrap import Tally
from dpsweep.metrics.scores import accuracy, confusion_matrix, macro_f1
from dpsweep.study.settings import Training, Windows
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer

# Where a head reads: a label per marked token, one label per input, or a start and an end among the tokens.
Readout = Literal["tokens", "sequence", "span"]


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@dataclass
class TaskKind(ABC):
    """`examples` are the rows that `data.prepare` writes. `entities` says that tags are BIO."""

    labels: list[str]
    entities: bool = False

    readout: ClassVar[Readout]

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> list[str]:
        """The rows and columns of the confusion matrix."""
        return self.labels

    @property
    def metrics(self) -> tuple[str, ...]:
        """Those that runs can be selected by, the default first."""
        return ("accuracy", "macro_f1")

    @abstractmethod
    def encode(self, examples: pd.DataFrame, tokenizer: Tokenizer, windows: Windows) -> list[list[Input]]:
        """The inputs of each example, with the targets that define its loss."""

    @abstractmethod
    def decode(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> list[Any]:
        """One prediction per example, from each input's logits."""

    @abstractmethod
    def certainty(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> dict[str, list[Any]]:
        """For each prediction its `confidence`, and if the task has labels the `probabilities` of all, in order."""

    @abstractmethod
    def with_any_targets(self, examples: pd.DataFrame) -> pd.DataFrame:
        """Unlabelled examples in the shape that `encode` takes."""

    @abstractmethod
    def outcomes(self, examples: pd.DataFrame, predictions: Iterable[Any]) -> tuple[Iterable[str], Iterable[str]]:
        """The gold and the predicted label of everything that is scored."""

    @abstractmethod
    def texts(self, examples: pd.DataFrame) -> list[str]:
        """Each example as a person would read it."""

    def loss_weights(self, examples: pd.DataFrame) -> np.ndarray:
        """What each example counts for in a language's loss."""
        return np.ones(len(examples))

    def confusion(self, examples: pd.DataFrame, predictions: Iterable[Any]) -> np.ndarray:
        gold, predicted = (np.array(self.label_ids(side), dtype=int) for side in self.outcomes(examples, predictions))
        return confusion_matrix(gold, predicted, len(self.classes))

    def score(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, float]:
        confusion = self.confusion(examples, predictions)
        return {"accuracy": accuracy(confusion), "macro_f1": macro_f1(confusion)}

    def tallies(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, Tally]:
        """Each of `metrics` in the form that can be resampled."""
        gold, predicted = (np.array(self.label_ids(side), dtype=int) for side in self.outcomes(examples, predictions))
        sizes = self.loss_weights(examples).astype(int)
        owners = np.repeat(np.arange(len(examples)), sizes)
        return {
            "accuracy": Tally.ratio(np.bincount(owners, gold == predicted), sizes),
            "macro_f1": Tally.macro_f1(owners, gold, predicted, len(self.classes)),
        }

    def label_ids(self, labels: Iterable[str]) -> list[int]:
        ids = {label: index for index, label in enumerate(self.classes)}
        return [ids[label] for label in labels]

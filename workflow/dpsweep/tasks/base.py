"""What the pipeline needs from a kind of task."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from dpsweep.metric import Metric
from dpsweep.metrics.bootstrap import Tally
from dpsweep.metrics.scores import accuracy, confusion_matrix, macro_f1, majority_scores, random_scores
from dpsweep.study.settings import HEAD_SETTINGS, Training, Windows
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch import Tensor

    from dpsweep.tasks.batch import Batch

# A message, and the key of the study that it concerns.
Problem = tuple[str, str]
# For each class: how often it was rightly given, wanted, and given.
ClassCounts = tuple[np.ndarray, np.ndarray, np.ndarray]
ACCURACY = Metric("accuracy", companion="macro_f1")
MACRO_F1 = Metric("macro_f1", "macro F1", companion="accuracy")


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@dataclass
class TaskKind(ABC):
    """`examples` are the rows that `data.prepare` writes. `entities` says that tags are BIO.

    `labels` are those that the model gives. If the prepared data has more, `prepared` lists all of them.
    """

    labels: list[str]
    entities: bool = False
    prepared: list[str] | None = field(default=None, kw_only=True)

    # The module of `models/readouts` that says how its head reads the backbone.
    readout: ClassVar[str]
    # Whether its predictions are texts that the model writes, and whether they are a label for each word.
    generates: ClassVar[bool] = False
    labels_words: ClassVar[bool] = False
    # Whether it writes rows of its own, for labels that it draws from noisy counts.
    draws_labels: ClassVar[bool] = False
    # What an example is, in the words of the privacy statement.
    record: ClassVar[str]
    # Every score that it may give.
    described: ClassVar[tuple[Metric, ...]]
    # For transformers and the Hub.
    pipeline_tag: ClassVar[str]
    problem_type: ClassVar[str | None] = None
    # Which of `tfidf` and `epsilon_0` it is compared with.
    references: ClassVar[tuple[str, ...]] = ()
    # The keys of `training` that mean nothing for it.
    unread: ClassVar[tuple[str, ...]] = HEAD_SETTINGS
    # For the learning rate `auto` of a linear head: see `training/rates.py`.
    reach_per_class: ClassVar[float] = 500.0

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Self:
        """Build it from the summary of the prepared training split."""
        return cls(summary["labels"], summary["entities"])

    @classmethod
    def problems(cls, training: Training, strategy: str) -> Iterator[Problem]:
        """Yield the settings that it cannot work with."""
        return iter(())

    @classmethod
    def guessing(cls, labels: list[str], train: Counter[str], part: dict[str, Any]) -> dict[str, dict[str, float]]:
        """Give the scores of `majority` and `random` on one language of a split, from its summary."""
        return {}

    @classmethod
    def not_covered(cls, unit: str) -> list[str]:
        """Say what the records of this `unit` leave unprotected."""
        return []

    @classmethod
    def most_labels(cls, unit: str) -> int | None:
        """Say how many different labels a record can have: 0 for a kind without labels, None for any number."""
        return 0

    def labels_by_example(self, examples: pd.DataFrame) -> Iterable[Iterable[str]]:
        return ([gold] if isinstance(gold, str) else gold for gold in self.gold(examples))

    def keeping(self, labels: Sequence[str]) -> Self:
        """Give the task for a model that knows only these labels. Nothing of that model may depend on the others."""
        unseen = [label for label in labels if label not in self.classes]
        return replace(self, labels=list(labels), prepared=[*self.classes, *unseen])

    def counted(self, counts: dict[str, float]) -> Self:
        """Give the task for a model that `draws_labels` from these counts."""
        return self

    @property
    def has_enough_labels(self) -> bool:
        return True

    def for_the_model(self, inputs: Inputs) -> Inputs:
        """Renumber the labels of inputs as the model does. An input with a label that it lacks has no loss."""
        if self.prepared is None:
            return inputs
        numbers = self._model_numbers(inputs)
        owners = np.repeat(np.arange(len(inputs)), np.diff(inputs.target_bounds))
        known = np.bincount(owners[numbers < 0], minlength=len(inputs)) == 0
        return replace(inputs, target_labels=numbers.clip(min=0), weights=inputs.weights * known)

    def _model_numbers(self, inputs: Inputs) -> np.ndarray:
        """Give each target's label as the model numbers it, or -1."""
        return pd.Index(self.labels).get_indexer(self.classes).astype(np.int32)[inputs.target_labels]

    def readout_for(self, settings: Training) -> str:
        """Settings may choose another readout than the usual one, whose logits must have the same rows."""
        return self.readout

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def start_bias(self) -> float:
        return 0.0

    @property
    def classes(self) -> list[str]:
        """These number the `class_counts`, and the rows and columns of the confusion matrix."""
        return self.labels if self.prepared is None else self.prepared

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]:
        """Runs can be selected by these scores, by default by the first."""

    @abstractmethod
    def encode(self, examples: pd.DataFrame, tokenizer: Tokenizer, windows: Windows) -> list[list[Input]]:
        """Make the inputs of each example, with the targets that define its loss."""

    def losses(self, logits: "Tensor", batch: "Batch") -> "Tensor":
        """Give each input a loss that depends on it alone. By default that is its targets' cross-entropy."""
        from dpsweep.models.readouts import readout_named  # Planning must not wait for torch.

        return readout_named(self.readout).cross_entropy(logits, batch)

    def label_tallies(self, inputs: Inputs, logits: Callable[[], Sequence[np.ndarray]]) -> "csr_array":
        """Give each input a row of what `balancing` sums. A row may depend on that input and its logits alone."""
        raise NotImplementedError

    def balancing_shift(self, tally: np.ndarray, deviation: float) -> np.ndarray | float:
        """Say what to add to the head's biases, given that sum with noise of this deviation."""
        raise NotImplementedError

    def to_generate(self, examples: pd.DataFrame) -> np.ndarray:
        """Choose the examples for which the model writes a text."""
        return np.arange(0)

    @abstractmethod
    def decode(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> list[Any]:
        """Make one prediction for each example, from each input's logits."""

    @abstractmethod
    def certainty(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> dict[str, list[Any]]:
        """Add columns to the predictions: their `confidence`, the `probabilities` of all labels, or `tokens`."""

    @abstractmethod
    def with_any_targets(self, examples: pd.DataFrame) -> pd.DataFrame:
        """Put unlabelled examples in the shape that `encode` takes."""

    @abstractmethod
    def gold(self, examples: pd.DataFrame) -> list[Any]:
        """Say what each prediction should be."""

    def gold_labels(self, examples: pd.DataFrame) -> set[str]:
        return set()

    @abstractmethod
    def texts(self, examples: pd.DataFrame) -> list[str]:
        """Give each example as a person would read it."""

    def loss_weights(self, examples: pd.DataFrame) -> np.ndarray:
        """Say what each example counts for in a language's loss, unless the predictions count its `tokens`."""
        return np.ones(len(examples))

    @abstractmethod
    def score(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, float]: ...

    def scores_of_loss(self, loss: float) -> dict[str, float]:
        return {}

    @abstractmethod
    def tallies(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, Tally]:
        """Give scores in a form to resample, or to release with noise. A row depends on its example alone."""

    def confusion(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> np.ndarray | None:
        return None

    def class_counts(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> ClassCounts | None:
        matrix = self.confusion(examples, predictions)
        return None if matrix is None else (np.diag(matrix), matrix.sum(1), matrix.sum(0))

    def head_rows(self, public: list[str]) -> list[int] | None:
        """List the rows that a warm start can take over from a head with the labels `public`, if any."""
        return list(map(public.index, self.labels)) if self.labels and set(self.labels) <= set(public) else None

    @abstractmethod
    def reading(self, settings: Training, tokenizer: Tokenizer, spaced_words: bool) -> str:
        """Say, for the model card, how to give the model its input as training did."""

    def label_ids(self, labels: Iterable[str]) -> list[int]:
        ids = {label: index for index, label in enumerate(self.classes)}
        return [ids[label] for label in labels]


class Labelling(TaskKind):
    """In such a kind, everything that is scored has one of the classes."""

    described: ClassVar[tuple[Metric, ...]] = (ACCURACY, MACRO_F1)
    references: ClassVar[tuple[str, ...]] = ("tfidf", "epsilon_0")
    # The probability from which a label applies, where the likeliest alone does not.
    threshold: ClassVar[float | None] = None

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("accuracy", "macro_f1")

    @classmethod
    def most_labels(cls, unit: str) -> int | None:
        return None

    @property
    def has_enough_labels(self) -> bool:
        return len(self.labels) > 1

    @classmethod
    def guessing(cls, labels: list[str], train: Counter[str], part: dict[str, Any]) -> dict[str, dict[str, float]]:
        counts = [part["labels"].get(label, 0) for label in labels]
        return {"majority": majority_scores([train[name] for name in labels], counts), "random": random_scores(counts)}

    @abstractmethod
    def outcomes(self, examples: pd.DataFrame, predictions: Iterable[Any]) -> tuple[Iterable[str], Iterable[str]]:
        """Give the gold and the predicted label of everything that is scored."""

    def gold_labels(self, examples: pd.DataFrame) -> set[str]:
        return set(self.outcomes(examples, [])[0])

    def _outcome_ids(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> list[np.ndarray]:
        return [np.array(self.label_ids(side), dtype=int) for side in self.outcomes(examples, predictions)]

    def confusion(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> np.ndarray | None:
        gold, predicted = self._outcome_ids(examples, predictions)
        return confusion_matrix(gold, predicted, len(self.classes))

    def score(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, float]:
        gold, predicted = self._outcome_ids(examples, predictions)
        confusion = confusion_matrix(gold, predicted, len(self.classes))
        return {"accuracy": accuracy(confusion), "macro_f1": macro_f1(confusion)}

    def tallies(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, Tally]:
        gold, predicted = self._outcome_ids(examples, predictions)
        sizes = self.loss_weights(examples).astype(int)
        owners = np.repeat(np.arange(len(examples)), sizes)
        return {
            "accuracy": Tally.ratio(np.bincount(owners, gold == predicted), sizes),
            "macro_f1": Tally.macro_f1(owners, gold, predicted, len(self.classes)),
        }

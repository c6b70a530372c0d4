"""What guessing scores. Counts are per class, in one order of classes."""

import numpy as np
from numpy.typing import ArrayLike

from dpsweep.metrics.scores import accuracy, macro_f1


def majority_scores(train_counts: ArrayLike, gold_counts: ArrayLike) -> dict[str, float]:
    """Always predicting the most frequent training class (the first, if several tie)."""
    train, gold = _counts(train_counts), _counts(gold_counts)
    if train.shape != gold.shape:
        raise ValueError(f"Training counts have {len(train)} classes and gold counts {len(gold)}")
    return _expected_scores(gold, np.arange(len(train)) == train.argmax())


def random_scores(gold_counts: ArrayLike) -> dict[str, float]:
    """Guessing uniformly among all classes, scored on the expected confusion matrix."""
    gold = _counts(gold_counts)
    return _expected_scores(gold, np.full(len(gold), 1 / len(gold)))


def _expected_scores(gold: np.ndarray, guesses: np.ndarray) -> dict[str, float]:
    confusion = np.outer(gold, guesses)
    return {"accuracy": accuracy(confusion), "macro_f1": macro_f1(confusion)}


def _counts(values: ArrayLike) -> np.ndarray:
    counts = np.asarray(values, dtype=np.float64)
    if counts.ndim != 1 or counts.size == 0 or not (counts >= 0).all():
        raise ValueError("Need one count of zero or more for each class")
    return counts

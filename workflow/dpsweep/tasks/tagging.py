"""One tag per word, read from the word's first subword."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pandas as pd

from dpsweep.metrics.bootstrap import Tally
from dpsweep.metrics.scores import entity_counts, entity_f1
from dpsweep.study.settings import Training, Windows
from dpsweep.tasks.base import TaskKind, softmax
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer


def _word_windows(lengths: Sequence[int], room: int) -> Iterator[slice]:
    """Consecutive runs of whole words that fit `room`, so that a long sentence loses none."""
    start = used = 0
    for index, length in enumerate(lengths):
        if used + length > room:
            yield slice(start, index)
            start, used = index, 0
        used += length
    yield slice(start, len(lengths))


class Tagging(TaskKind):
    readout = "tokens"

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("macro_f1", "entity_f1", "accuracy") if self.entities else super().metrics

    def encode(self, examples: pd.DataFrame, tokenizer: Tokenizer, windows: Windows) -> list[list[Input]]:
        room = windows.max_length - tokenizer.single.specials
        vocabulary = list(dict.fromkeys(chain.from_iterable(examples["words"])))
        subwords = dict(zip(vocabulary, tokenizer.word_subwords(vocabulary), strict=True))
        encoded = []
        for words, tags in zip(examples["words"], examples["tags"], strict=True):
            pieces, labels = [subwords[word][:room] for word in words], self.label_ids(tags)
            lengths = [len(word) for word in pieces]
            inputs = []
            for window in _word_windows(lengths, room):
                token_ids, type_ids, start = tokenizer.single.around(list(chain.from_iterable(pieces[window])))
                firsts = list(accumulate(lengths[window][:-1], initial=start))
                inputs.append(Input(token_ids, type_ids, firsts, labels[window], weight=1 / len(words)))
            encoded.append(inputs)
        return encoded

    def decode(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> list[Any]:
        return [
            [self.labels[tag] for index in inputs.of_example(example) for tag in logits[index].argmax(1)]
            for example in range(inputs.examples)
        ]

    def certainty(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> dict[str, list[Any]]:
        starts = inputs.target_bounds[inputs.example_bounds[1:-1]]
        sentences = np.split(softmax(np.concatenate(logits)), starts)
        return {
            "confidence": [words.max(1).tolist() for words in sentences],
            "probabilities": [list(words) for words in sentences],
        }

    def with_any_targets(self, examples: pd.DataFrame) -> pd.DataFrame:
        return examples.assign(tags=[self.labels[:1] * len(words) for words in examples["words"]])

    def outcomes(self, examples: pd.DataFrame, predictions: Iterable[Any]) -> tuple[Iterable[str], Iterable[str]]:
        return chain.from_iterable(examples["tags"]), chain.from_iterable(predictions)

    def texts(self, examples: pd.DataFrame) -> list[str]:
        return [" ".join(words) for words in examples["words"]]

    def loss_weights(self, examples: pd.DataFrame) -> np.ndarray:
        return np.array([len(words) for words in examples["words"]], dtype=float)

    def score(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, float]:
        scores = super().score(examples, predictions)
        if self.entities:
            scores["entity_f1"] = entity_f1(list(map(list, examples["tags"])), list(map(list, predictions)))
        return scores

    def tallies(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, Tally]:
        tallies = super().tallies(examples, predictions)
        if self.entities:
            correct, total = np.array(list(map(entity_counts, examples["tags"], predictions))).T
            tallies["entity_f1"] = Tally.ratio(2 * correct, total)
        return tallies

"""One label for a text or a pair of texts."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpsweep.study.settings import Training, Windows
from dpsweep.tasks.base import TaskKind, softmax
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer


def _fit(texts: list[list[int]], room: int) -> list[list[int]]:
    """Cut from the end, the longer text first, as transformers does."""
    if len(texts) == 1:
        return [texts[0][:room]]
    share = room - room // 2 if len(texts[0]) > len(texts[1]) else room // 2
    first = texts[0][: max(room - len(texts[1]), share)]
    return [first, texts[1][: room - len(first)]]


def _windows(texts: list[list[int]], kept: list[list[int]], stride: int) -> tuple[list[list[list[int]]], bool]:
    """The longer text in windows as large as what was `kept` of it, each beside the other; and if that one was cut."""
    side = max(range(len(texts)), key=lambda index: (len(texts[index]), index))
    whole, size = texts[side], len(kept[side])

    def beside_the_other(part: list[int]) -> list[list[int]]:
        return [*kept[:side], part, *kept[side + 1 :]]

    begins = range(0, len(whole) - stride, size - stride) if size < len(whole) else [0]
    return [beside_the_other(whole[begin : begin + size]) for begin in begins], beside_the_other(whole) != texts


def _mean_logits(inputs: Inputs, logits: Sequence[np.ndarray]) -> np.ndarray:
    """Over each text's windows. The best of them is also the best mean log-probability."""
    windows = np.diff(inputs.example_bounds).astype(np.float32)
    return np.add.reduceat(np.concatenate(logits), inputs.example_bounds[:-1]) / windows[:, None]


class Classification(TaskKind):
    readout = "sequence"

    def encode(self, examples: pd.DataFrame, tokenizer: Tokenizer, windows: Windows) -> list[list[Input]]:
        firsts = tokenizer.subwords(examples["text"].tolist())
        seconds = tokenizer.subwords(examples["text_pair"].fillna("").tolist())
        rows = zip(firsts, seconds, examples["text_pair"].notna(), self.label_ids(examples["label"]), strict=True)
        encoded = []
        for first, second, paired, label in rows:
            frame, texts = (tokenizer.pair, [first.ids, second.ids]) if paired else (tokenizer.single, [first.ids])
            kept = _fit(texts, windows.max_length - frame.specials)
            parts, cut = [kept], kept != texts
            if windows.long_texts == "windows":
                parts, cut = _windows(texts, kept, windows.stride)
            encoded.append(
                [Input(*frame.around(*part)[:2], [0], [label], weight=1 / len(parts), truncated=cut) for part in parts]
            )
        return encoded

    def decode(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> list[Any]:
        return [self.labels[best] for best in _mean_logits(inputs, logits).argmax(1)]

    def certainty(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> dict[str, list[Any]]:
        probabilities = softmax(_mean_logits(inputs, logits))
        return {"confidence": probabilities.max(1).tolist(), "probabilities": list(probabilities)}

    def with_any_targets(self, examples: pd.DataFrame) -> pd.DataFrame:
        return examples.assign(label=self.labels[0])

    def outcomes(self, examples: pd.DataFrame, predictions: Iterable[Any]) -> tuple[Iterable[str], Iterable[str]]:
        return examples["label"], predictions

    def texts(self, examples: pd.DataFrame) -> list[str]:
        pairs = zip(examples["text"], examples["text_pair"].fillna(""), strict=True)
        return [f"{first} || {second}" if second else first for first, second in pairs]

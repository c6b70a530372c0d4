"""One label for a text or a pair of texts."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpsweep.study.settings import Training, Windows
from dpsweep.tasks.base import TaskKind
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer


def _fit(texts: list[list[int]], room: int) -> list[list[int]]:
    """Cut from the end, the longer text first."""
    if len(texts) == 1:
        return [texts[0][:room]]
    first = texts[0][: max(room - len(texts[1]), room // 2)]
    return [first, texts[1][: room - len(first)]]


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
            token_ids, type_ids, _ = frame.around(*kept)
            encoded.append([Input(token_ids, type_ids, [0], [label], weight=1.0, truncated=kept != texts)])
        return encoded

    def decode(
        self, examples: pd.DataFrame, inputs: Inputs, logits: Sequence[np.ndarray], settings: Training
    ) -> list[Any]:
        return [self.labels[each.argmax()] for each in logits]

    def outcomes(self, examples: pd.DataFrame, predictions: Iterable[Any]) -> tuple[Iterable[str], Iterable[str]]:
        return examples["label"], predictions

    def texts(self, examples: pd.DataFrame) -> list[str]:
        pairs = zip(examples["text"], examples["text_pair"].fillna(""), strict=True)
        return [f"{first} || {second}" if second else first for first, second in pairs]

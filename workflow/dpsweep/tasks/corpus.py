"""Encoding a parallel corpus. A sentence that occurs several times becomes one input."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer


def sentence_inputs(texts: Sequence[str], tokenizer: Tokenizer, max_length: int, prefix: Sequence[int] = ()) -> Inputs:
    """Make one input for each text, whose targets are its subwords and those of the `prefix` before it."""
    inputs = []
    for encoding in tokenizer.subwords(texts):
        subwords = [*prefix, *encoding.ids][: max_length - tokenizer.single.specials] or [tokenizer.unknown_id]
        token_ids, type_ids, start = tokenizer.single.around(subwords)
        positions = list(range(start, start + len(subwords)))
        inputs.append([Input(token_ids, type_ids, positions, [0] * len(positions), weight=0.0)])
    return Inputs.of(inputs)


def encode_corpus(*, max_length: int, corpus: Path, model: Path, out: Path) -> None:
    """Write the inputs, and the two inputs `a` and `b` of each pair."""
    pairs = pd.read_parquet(corpus / "pairs.parquet")
    indices, texts = pd.factorize(pd.concat([pairs["text_a"], pairs["text_b"]]))
    sentence_inputs(texts.tolist(), Tokenizer(model), max_length).save(out)
    located = pairs[["pair", "language_a", "language_b"]].assign(a=indices[: len(pairs)], b=indices[len(pairs) :])
    located.to_parquet(out / "pairs.parquet")

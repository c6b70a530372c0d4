"""Encoding a parallel corpus. A sentence that occurs several times becomes one input."""

from pathlib import Path

import pandas as pd

from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.tokenizer import Tokenizer


def encode_corpus(*, max_length: int, corpus: Path, model: Path, out: Path) -> None:
    """Write the inputs, whose targets are their subwords, and the two inputs `a` and `b` of each pair."""
    pairs, tokenizer = pd.read_parquet(corpus / "pairs.parquet"), Tokenizer(model)
    indices, texts = pd.factorize(pd.concat([pairs["text_a"], pairs["text_b"]]))
    inputs = []
    for encoding in tokenizer.subwords(texts.tolist()):
        subwords = encoding.ids[: max_length - tokenizer.single.specials] or [tokenizer.unknown_id]
        token_ids, type_ids, start = tokenizer.single.around(subwords)
        positions = list(range(start, start + len(subwords)))
        inputs.append([Input(token_ids, type_ids, positions, [0] * len(positions), weight=0.0)])
    Inputs.of(inputs).save(out)
    located = pairs[["pair", "language_a", "language_b"]].assign(a=indices[: len(pairs)], b=indices[len(pairs) :])
    located.to_parquet(out / "pairs.parquet")

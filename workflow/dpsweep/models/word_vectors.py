"""The tokenizer and the embedding table of the `bilstm` model. Both come from public sources."""

from pathlib import Path

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from dpsweep.data.sources.vectors import fetch, read_vectors

_SPECIALS = ("[UNK]", "[CLS]", "[SEP]")


def from_vectors(vectors: str, data_dir: Path) -> tuple[str, int, np.ndarray]:
    """The text of a tokenizer.json, the id of the unknown word, and a vector for every id."""
    fetch(vectors, data_dir)
    words, table = read_vectors(vectors, data_dir)
    vocabulary = {word: index for index, word in reversed(list(enumerate([*_SPECIALS, *words])))}
    tokenizer = tokenizers.Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    if all(word == word.lower() for word in words):
        tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    markers = np.random.default_rng(0).normal(0, table.std(), (2, table.shape[1]))
    return tokenizer.to_str(), 0, np.vstack([table.mean(0), markers, table]).astype(np.float32)


def random_vectors(tokenizer: str, dimensions: int) -> np.ndarray:
    size = tokenizers.Tokenizer.from_str(tokenizer).get_vocab_size()
    return np.random.default_rng(0).standard_normal((size, dimensions), dtype=np.float32)

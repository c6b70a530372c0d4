"""Hashed character n-grams, from token ids alone. They serve where an encoder hardly knows the language or jargon."""

import numpy as np
import tokenizers
import torch
import torch.nn.functional as F
from torch import Tensor

BUCKETS = 2048
LONGEST_SUBWORD = 16
_LONGEST_GRAM = 4
_CODES, _PRIME, _FACTOR = 32749, 2**31 - 1, 48271


def spellings(tokenizer: tokenizers.Tokenizer, rows: int) -> Tensor:
    """Give each token's characters in lower case, as codes above zero. A word starts with a space."""
    continues = getattr(tokenizer.model, "continuing_subword_prefix", None)
    special = {index for index, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    texts = [""] * rows
    for token, index in tokenizer.get_vocab().items():
        if continues:
            token = token.removeprefix(continues) if token.startswith(continues) else f" {token}"
        if index not in special:
            texts[index] = token.replace("▁", " ").replace("Ġ", " ").lower()
    points = np.array(texts, dtype=f"U{LONGEST_SUBWORD}").view(np.uint32).reshape(rows, -1)
    return torch.from_numpy(np.where(points, points % _CODES + 1, 0).astype(np.int16))


def gram_counts(spelt: Tensor) -> Tensor:
    """Go from [sequences, tokens, characters] to [sequences, BUCKETS], for n from 2 to 4. A code of zero is a gap.

    Each n-gram has a sign, so that those which share a bucket cancel on average.
    """
    spelt = spelt.flatten(1)
    places = (spelt > 0).long().cumsum(1) * (spelt > 0)
    text = F.pad(torch.zeros_like(spelt), (1, 0)).scatter(1, places, spelt)[:, 1:]
    counts, hashes = spelt.new_zeros(spelt.shape[0], BUCKETS).float(), text * _FACTOR
    for further in range(1, _LONGEST_GRAM):
        last = F.pad(text, (0, further))[:, further:]
        hashes = (hashes + last) * _FACTOR % _PRIME
        mixed = hashes * _FACTOR % _PRIME
        counts = counts.scatter_add(1, mixed % BUCKETS, torch.where(mixed < _PRIME // 2, 1.0, -1.0) * (last > 0))
    return counts

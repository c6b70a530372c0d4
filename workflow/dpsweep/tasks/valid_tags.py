"""The likeliest sequence of BIO tags in which every entity begins before it continues (Viterbi's algorithm)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np


@lru_cache(8)
def _barriers(labels: tuple[str, ...]) -> np.ndarray:
    """Give minus infinity at [before, after] where I-X would not follow B-X or I-X. The last row is for the start."""
    allowed = [[tag[:2] != "I-" or tag[1:] == before[1:] for tag in labels] for before in (*labels, "O")]
    return np.where(allowed, 0, -np.inf)


def best_valid_tags(logits: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Number each word's tag, from one sentence's logits."""
    barriers, likeliest = _barriers(tuple(labels)), logits.argmax(1)
    if not barriers[np.append(-1, likeliest[:-1]), likeliest].any():
        return likeliest
    best, ways_back = logits[0] + barriers[-1], []
    for row in logits[1:]:
        ways = best[:, None] + barriers[:-1]
        ways_back.append(ways.argmax(0))
        best = ways.max(0) + row
    tags = [best.argmax()]
    for before in reversed(ways_back):
        tags.append(before[tags[-1]])
    return np.array(tags[::-1])

"""How long and how varied some texts are."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dpsweep.metrics.answers import split_words

# The share of distinct pairs falls as more are read, so every set of texts is judged on equally many.
PAIRS = 2000


def variety(texts: Sequence[str], real: Sequence[str]) -> dict[str, float]:
    """Texts are compared by their words, without case and punctuation. `copied` is the share that is among `real`."""
    words = [tuple(split_words(texts[place])) for place in np.random.default_rng(0).permutation(len(texts))]
    pairs, known = (
        [pair for text in words for pair in pairwise(text)][:PAIRS],
        {tuple(split_words(text)) for text in real},
    )
    return {
        "rows": len(words),
        "words": float(np.mean(list(map(len, words)))),
        "distinct_texts": len(set(words)) / len(words),
        "distinct_pairs": len(set(pairs)) / max(len(pairs), 1),
        "copied": float(np.mean([text in known for text in words])),
    }

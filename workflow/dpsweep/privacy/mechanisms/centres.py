"""The noisy centre of each label's texts, by which synthetic rows are chosen among more candidates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.randomness import Randomness

CENTRES = "label centres"


def centres_mechanism(noise_multiplier: float) -> Mechanism:
    summed = "the sentence vector of each of its rows under that row's label, divided by the number of its rows"
    use = "Of the texts that the model wrote, those nearest to their own label's centre were kept."
    return Mechanism(1.0, noise_multiplier, 1, CENTRES, summed, use=use)


def label_centres(
    vectors: np.ndarray,
    labels: Sequence[str],
    owners: np.ndarray,
    known: list[str],
    mechanism: Mechanism | None,
    randomness: Randomness,
) -> np.ndarray:
    """Sum the rows' `vectors` for each `known` label. Each row has one of `labels`, and `owners` numbers its record.

    Formal guarantee: each vector is clipped to length 1, and counts as zero unless it is finite. A record's rows
    share a weight of 1, so it moves all sums together by at most 1 in the Euclidean norm. Every known label gets the
    mechanism's noise. Without a mechanism the sums are exact.
    """
    vectors = np.where(np.isfinite(vectors).all(axis=1, keepdims=True), vectors, 0).astype(np.float64)
    weights = 1 / (np.bincount(owners)[owners] * np.linalg.norm(vectors, axis=1).clip(min=1))
    places, sums = pd.Index(known).get_indexer(pd.Index(labels)), np.zeros((len(known), vectors.shape[1]))
    np.add.at(sums, places[places >= 0], (vectors * weights[:, None])[places >= 0])
    return mechanism.with_noise(sums, randomness) if mechanism else sums

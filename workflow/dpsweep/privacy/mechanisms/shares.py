"""The noisy shares of the labels, from which the labels of synthetic rows are drawn."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.randomness import Randomness

SHARES = "label counts"


def shares_mechanism(noise_multiplier: float) -> Mechanism:
    use = "The labels of the synthetic rows were drawn from these counts."
    return Mechanism(1.0, noise_multiplier, 1, SHARES, "a one, divided among the labels of its rows", use=use)


def label_counts(
    labels: Sequence[str], owners: np.ndarray, known: list[str], mechanism: Mechanism | None, randomness: Randomness
) -> dict[str, float]:
    """Count the records of each `known` label. Each row has one of `labels`, and `owners` numbers its record.

    Formal guarantee: a record's rows add up to at most 1 over all labels, so it moves the counts by at most 1 in the
    Euclidean norm. Every known label gets the mechanism's noise, also one that no row has. Without a mechanism the
    counts are exact.
    """
    places, shares = pd.Index(known).get_indexer(pd.Index(labels)), 1 / np.bincount(owners)[owners]
    counts = np.bincount(places[places >= 0], shares[places >= 0], len(known))
    noisy = mechanism.with_noise(counts, randomness) if mechanism else counts
    return dict(zip(known, noisy.clip(min=0).tolist(), strict=True))

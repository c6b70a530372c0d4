"""A noisy tally of the training labels, by which a head's biases are balanced."""

import numpy as np
from scipy.sparse import csr_array

from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.randomness import Randomness

CLASSES = "classes"


def classes_mechanism(noise_multiplier: float) -> Mechanism:
    use = "The head's biases were shifted by it, so that rare labels are not overlooked."
    return Mechanism(1.0, noise_multiplier, 1, CLASSES, "a tally of its labels, clipped", use=use)


def noisy_tally(tallies: csr_array, mechanism: Mechanism, randomness: Randomness) -> np.ndarray:
    """Sum `tallies`, which holds one row for each record.

    Formal guarantee: each row is clipped to length 1, so adding or removing a record moves the sum by at most 1. The
    sum gets the mechanism's noise.
    """
    lengths = np.sqrt((tallies * tallies).sum(axis=1))
    return mechanism.with_noise((1 / np.maximum(lengths, 1)) @ tallies, randomness)

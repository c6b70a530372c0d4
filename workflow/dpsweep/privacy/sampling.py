"""Which records make up a step."""

import numpy as np

from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.randomness import Randomness


def poisson_sample(plan: PrivacyPlan, randomness: Randomness, step: int, records: int) -> np.ndarray:
    """Each of the true number of `records` joins independently, at the plan's rate. The draw may be empty."""
    return np.flatnonzero(randomness.uniform(records, "sampling", step) < plan.sampling_rate)


def shuffled_sample(records: int, batch_size: int, randomness: Randomness, step: int) -> np.ndarray:
    """Give the next batch from one shuffled epoch after another. Only runs without privacy may use it."""
    epoch, start = divmod(step * batch_size, records)
    epochs = range(epoch, epoch + 1 + (start + batch_size > records))
    order = np.concatenate([randomness.generator("shuffle", number).permutation(records) for number in epochs])
    return order[start : start + batch_size]

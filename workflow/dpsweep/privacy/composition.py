"""Epsilon for mechanisms that were fixed beforehand and are released together, and for a group of records."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from dpsweep.errors import UserError
from dpsweep.privacy.accounting import rdp_epsilon
from dpsweep.privacy.mechanisms.base import Mechanism

if TYPE_CHECKING:
    from dp_accounting.pld.privacy_loss_distribution import PrivacyLossDistribution

MAX_GROUP_SIZE = 64


def composed_epsilon(mechanisms: Iterable[Mechanism], delta: float, group_size: int = 1) -> float:
    """Bound epsilon for adding or removing `group_size` records, each sampled on its own, in all of `mechanisms`."""
    mechanisms = list(mechanisms)
    if not mechanisms:
        return 0.0
    if group_size > MAX_GROUP_SIZE:
        raise UserError(f"Groups of over {MAX_GROUP_SIZE} are not accounted. Train with the group as the record.")
    tight = float(loss_distribution(mechanisms, delta, group_size).get_epsilon_for_delta(delta))
    return min(tight, rdp_epsilon(_merged(mechanisms), delta)) if group_size == 1 else tight


def _merged(mechanisms: Iterable[Mechanism]) -> list[Mechanism]:
    steps: Counter[tuple[float, float]] = Counter()
    for part in mechanisms:
        steps[part.sampling_rate, part.noise_multiplier] += part.steps
    return [Mechanism(rate, noise, count) for (rate, noise), count in steps.items()]


def loss_distribution(mechanisms: Iterable[Mechanism], delta: float, group_size: int = 1) -> "PrivacyLossDistribution":
    """Compose them on a grid that a record's epsilon at `delta` sizes. Any grid gives upper bounds."""
    from dp_accounting.pld import privacy_loss_distribution as pld
    from scipy.stats import binom

    parts, drawn = _merged(mechanisms), list(range(group_size + 1))
    about = rdp_epsilon(parts, delta)
    spread = group_size * min(about / 5, math.sqrt(about))
    grid = {"value_discretization_interval": max(0.1 * spread / math.sqrt(sum(part.steps for part in parts)), 1e-6)}
    together = pld.identity(**grid)
    for part in parts:
        if group_size == 1 or part.sampling_rate == 1:  # A mixture of one Gaussian fails at some noise.
            step = pld.from_gaussian_mechanism(
                part.noise_multiplier, group_size, sampling_prob=part.sampling_rate, **grid
            )
        else:  # A step draws a binomial number of the group's records.
            chances = binom.pmf(drawn, group_size, part.sampling_rate).tolist()
            step = pld.from_mixture_gaussian_mechanism(part.noise_multiplier, drawn, chances, **grid)
        together = together.compose(step.self_compose(part.steps))
    return together

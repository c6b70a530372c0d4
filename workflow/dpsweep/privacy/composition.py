"""Epsilon for several runs released together, and for a group of records, by dp-accounting."""

import math
from collections import Counter
from collections.abc import Iterable

from dpsweep.errors import UserError
from dpsweep.privacy.accounting import best_epsilon, rdp_epsilon
from dpsweep.privacy.plan import Mechanism

MAX_GROUP_SIZE = 64


def composed_epsilon(runs: Iterable[Mechanism], delta: float, group_size: int = 1) -> float:
    """An upper bound for adding or removing `group_size` records, each sampled on its own, in all of `runs`."""
    runs = list(runs)
    if not runs:
        return 0.0
    if len(runs) == group_size == 1:
        return best_epsilon(runs[0], delta)
    if group_size > MAX_GROUP_SIZE:
        raise UserError(f"Groups of over {MAX_GROUP_SIZE} are not accounted. Train with the group as the record.")
    steps: Counter[tuple[float, float]] = Counter()
    for part in (part for run in runs for part in run.parts):
        steps[part.sampling_rate, part.noise_multiplier] += part.steps
    merged = [Mechanism(rate, noise, count) for (rate, noise), count in steps.items()]
    loose = rdp_epsilon(merged, delta)
    tight = _pld_epsilon(merged, delta, group_size, loose)
    return min(tight, loose) if group_size == 1 else tight


def _pld_epsilon(runs: list[Mechanism], delta: float, group_size: int, about: float) -> float:
    """From the privacy loss distribution. Any grid gives an upper bound; `about`, a record's epsilon, sizes it."""
    import dp_accounting
    from scipy.stats import binom

    spread = group_size * min(about / 5, math.sqrt(about))
    interval = max(0.1 * spread / math.sqrt(sum(run.steps for run in runs)), 1e-6)
    accountant, drawn = dp_accounting.pld.PLDAccountant(value_discretization_interval=interval), range(group_size + 1)
    for run in runs:
        if group_size == 1:
            step = dp_accounting.PoissonSampledDpEvent(
                run.sampling_rate, dp_accounting.GaussianDpEvent(run.noise_multiplier)
            )
        else:  # A step draws a binomial number of the group's records.
            chances = binom.pmf(drawn, group_size, run.sampling_rate).tolist()
            step = dp_accounting.dp_event.MixtureOfGaussiansDpEvent(run.noise_multiplier, list(drawn), chances)
        accountant.compose(step, run.steps)
    return float(accountant.get_epsilon(delta))

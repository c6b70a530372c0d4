"""Epsilon for a noise multiplier, and the noise multiplier for an epsilon, by Opacus's accountants.

They hold for mechanisms that are all fixed before the first is run. `filter.py` accounts for the others.
"""

import math
import warnings
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from dpsweep.errors import UserError
from dpsweep.privacy.mechanisms.base import Mechanism

Accountant = Literal["prv", "rdp"]

# Opacus's default orders end at 63, which overstates epsilon below about 0.5.
ORDERS = [1 + tenth / 10 for tenth in range(1, 100)] + [*range(11, 65), *range(72, 257, 8), 384, 512, 768, 1024]
_NOISE_RANGE = (0.1, 10_000.0)
_TOLERANCE = 0.002
_MAX_PRV_POINTS = 4_000_000


@lru_cache(maxsize=65536)
def _divergence_of_a_step(sampling_rate: float, noise_multiplier: float, order: float) -> float:
    if sampling_rate == 1:
        return order / (2 * noise_multiplier**2)
    from opacus.accountants.analysis import rdp

    return float(rdp.compute_rdp(q=sampling_rate, noise_multiplier=noise_multiplier, steps=1, orders=[order])[0])


def renyi_divergence(mechanism: Mechanism, order: float) -> float:
    return _divergence_of_a_step(mechanism.sampling_rate, mechanism.noise_multiplier, order) * mechanism.steps


def rdp_epsilon(mechanisms: Sequence[Mechanism], delta: float, orders: Sequence[float] = ORDERS) -> float:
    """Every order gives an upper bound. The bounds fall and then rise with the order, so bisection finds the lowest."""
    from opacus.accountants.analysis import rdp

    def bound(index: int) -> float:
        divergence = sum(renyi_divergence(mechanism, orders[index]) for mechanism in mechanisms)
        return float(rdp.get_privacy_spent(orders=orders[index], rdp=divergence, delta=delta)[0])

    with warnings.catch_warnings(action="ignore"):  # They say that the order is at the end of its range.
        lowest = bisect_left(range(len(orders) - 1), True, key=lambda index: bound(index + 1) >= bound(index))
        return max(bound(lowest), 0.0)


def _prv_epsilon(mechanisms: Sequence[Mechanism], delta: float) -> float:
    """Give the PRV accountant's upper bound (Gopi et al. 2021), on a grid that is as fine as memory allows.

    It equals that of Opacus's `PRVAccountant`, which spends most of its time on the grid's width (their Remark 5.6).
    """
    from opacus.accountants import RDPAccountant
    from opacus.accountants.analysis import prv

    error, delta_error = 0.002 * rdp_epsilon(mechanisms, delta), delta / 1000
    parts, steps, orders = mechanisms[::-1], sum(part.steps for part in mechanisms), RDPAccountant.DEFAULT_ALPHAS
    of_one_step = (rdp_epsilon([replace(part, steps=1)], delta_error / (8 * steps), orders) for part in parts)
    reach = max(rdp_epsilon(parts, delta_error / 4, orders), *of_one_step)
    points_per_error = math.sqrt(steps * math.log(12 / delta_error) / 2)
    error = max(error, 2 * (max(reach, error) + 3) * points_per_error / _MAX_PRV_POINTS)
    reach = max(reach, error) + 3
    grid = prv.Domain.create_aligned(-reach, reach, error / points_per_error)
    losses = (prv.PoissonSubsampledGaussianPRV(part.sampling_rate, part.noise_multiplier) for part in parts)
    cut = [prv.discretize(prv.TruncatedPrivacyRandomVariable(loss, grid.t_min, grid.t_max), grid) for loss in losses]
    together = prv.compose_heterogeneous(cut, [part.steps for part in parts])
    return float(together.compute_epsilon(delta, delta_error, error)[2])


def epsilon_spent(
    noise_multiplier: float, sampling_rate: float, steps: int, delta: float, accountant: Accountant
) -> float:
    """Give an upper bound on epsilon after `steps` Poisson-sampled Gaussian steps."""
    return run_epsilon((Mechanism(sampling_rate, noise_multiplier, steps),), delta, accountant) if steps else 0.0


@lru_cache(maxsize=1024)
def run_epsilon(mechanisms: tuple[Mechanism, ...], delta: float, accountant: Accountant) -> float:
    """Give an upper bound on epsilon for the mechanisms of a run, of which the steps come last."""
    try:
        with warnings.catch_warnings(action="ignore"):
            epsilon = (_prv_epsilon if accountant == "prv" else rdp_epsilon)(mechanisms, delta)
    except (ArithmeticError, RuntimeError, ValueError):
        epsilon = math.nan
    if not math.isfinite(epsilon):
        advice, last = "Use the accountant 'rdp'" if accountant == "prv" else "Use more noise", mechanisms[-1]
        raise UserError(
            f"The {accountant.upper()} accountant cannot bound epsilon for noise multiplier {last.noise_multiplier:g} "
            f"over {last.steps} steps at delta {delta:g}. {advice}, or a larger delta."
        )
    return max(epsilon, 0.0)


def prv_epsilon_if_any(mechanisms: tuple[Mechanism, ...], delta: float) -> float | None:
    try:
        return run_epsilon(mechanisms, delta, "prv")
    except UserError:
        return None


def best_epsilon(mechanisms: tuple[Mechanism, ...], delta: float) -> float:
    """Give the lower of the two accountants' upper bounds."""
    return min(rdp_epsilon(mechanisms, delta), prv_epsilon_if_any(mechanisms, delta) or math.inf)


def calibrate(
    epsilon: float,
    sampling_rate: float,
    steps: int,
    delta: float,
    accountant: Accountant,
    before: Callable[[float], tuple[Mechanism, ...]] = lambda noise: (),
) -> float:
    """Give the noise multiplier that spends at most `epsilon`, and within 0.2% of it, with the mechanisms `before`."""

    def spend(noise: float) -> float:
        return run_epsilon((*before(noise), Mechanism(sampling_rate, noise, steps)), delta, accountant)

    # RDP is quick and a little loose, so its answer is a close start for the slower PRV search.
    start = calibrate(epsilon, sampling_rate, steps, delta, "rdp", before) if accountant == "prv" else 1.0
    mechanism = f"over {steps} steps at sampling rate {sampling_rate:.3g} and delta {delta:g}"
    return search_noise(epsilon, spend, start, mechanism)


def search_noise(epsilon: float, spend: Callable[[float], float], noise: float, mechanism: str) -> float:
    """Find the noise multiplier that spends `epsilon`, from a first guess of `noise`.

    `mechanism` describes it for the refusal.
    """
    aim = math.log(epsilon * (1 - _TOLERANCE / 2))
    too_little, enough = 0.0, math.inf
    slope, previous = -2.0, None
    for _ in range(40):
        spent = spend(noise)
        if epsilon * (1 - _TOLERANCE) <= spent <= epsilon:
            return noise
        too_little, enough = (noise, enough) if spent > epsilon else (too_little, noise)
        if enough <= _NOISE_RANGE[0] or too_little >= _NOISE_RANGE[1]:
            break
        if enough / max(too_little, 1e-9) < 1 + 1e-5:
            return enough
        # Secant steps in log-log space, where the curve is nearly straight, kept inside the bracket.
        point = (math.log(noise), math.log(max(spent, 1e-12)))
        if previous is not None:
            slope = min((point[1] - previous[1]) / (point[0] - previous[0]), -0.05)
        previous = point
        noise *= math.exp(min(max((aim - point[1]) / slope, -0.7), 2.0))
        if not too_little < noise < enough:
            noise = math.sqrt(too_little * enough)
        noise = min(max(float(f"{noise:.7g}"), _NOISE_RANGE[0]), _NOISE_RANGE[1])
    raise UserError(
        f"No noise multiplier from {_NOISE_RANGE[0]:g} to {_NOISE_RANGE[1]:g} spends epsilon {epsilon:g} {mechanism}. "
        "Choose a less extreme epsilon, or give the noise multiplier directly."
    )

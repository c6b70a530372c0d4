"""Accounting that holds although each mechanism was chosen after the outcomes of earlier ones: privacy filters.

Composing privacy loss distributions is not valid for such choices. Two accountants are, under a budget that is fixed
beforehand. Gaussian differential privacy is exact, and serves where every step reads all records (Smith and Thakurta,
arXiv 2210.17520). Rényi divergences of one order serve otherwise (Feldman and Zrnic, arXiv 2008.11193). That order
follows from the budget alone.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import scipy  # Its subpackages load on first use, and most commands need none of them.

from dpsweep.privacy.accounting import ORDERS, renyi_divergence
from dpsweep.privacy.mechanisms.base import Mechanism

_RESERVED_OF_DELTA = 0.1
_SLACK = 1e-9  # What the root finders and the rounding of floats may leave.


def _gaussian_delta(mu: float, epsilon: float) -> float:
    return float(
        scipy.special.ndtr(mu / 2 - epsilon / mu) - math.exp(epsilon + scipy.special.log_ndtr(-mu / 2 - epsilon / mu))
    )


def _conversion(order: float, delta: float) -> float:
    """Give what a Rényi divergence needs added to be an epsilon (Balle et al. 2020)."""
    return math.log1p(-1 / order) - math.log(delta * order) / (order - 1)


@cache
def _orders(delta: float) -> tuple[list[float], list[float]]:
    """List the orders, highest first, and the budget up to which each leaves a Gaussian mechanism the most room."""
    orders = ORDERS[::-1]
    ends = [
        (_conversion(low, delta) * high - _conversion(high, delta) * low) / (high - low)
        for high, low in pairwise(orders)
    ]
    return orders, [*np.maximum.accumulate(ends).tolist(), math.inf]


@dataclass(frozen=True)
class Filter:
    """`reserved` is the part of `delta` that is set aside for the mechanisms' chances of failure."""

    gaussian: bool
    delta: float
    reserved: float = 0.0

    @classmethod
    def fitting(cls, mechanisms: Iterable[Mechanism], delta: float) -> "Filter":
        mechanisms = list(mechanisms)
        failure = math.fsum(mechanism.failure for mechanism in mechanisms)
        reserved = max(_RESERVED_OF_DELTA * delta, failure * (1 - _SLACK)) if failure else 0.0
        return cls(all(mechanism.sampling_rate == 1 for mechanism in mechanisms), delta, reserved)

    @property
    def name(self) -> str:
        return "Gaussian filter" if self.gaussian else "Rényi filter"

    @property
    def _delta_left(self) -> float:
        return self.delta - self.reserved

    def _order(self, epsilon: float) -> float:
        orders, ends = _orders(self._delta_left)
        return orders[bisect_left(ends, epsilon)]

    def allowance(self, epsilon: float) -> float:
        """Give what the `cost` of all mechanisms may add up to, under the budget `epsilon`."""
        if self.gaussian:
            mu = scipy.optimize.brentq(
                lambda mu: _gaussian_delta(mu, epsilon) - self._delta_left, 1e-9, 1e6, xtol=1e-15
            )
            return float(mu) ** 2
        return epsilon - _conversion(self._order(epsilon), self._delta_left)

    def cost(self, mechanisms: Iterable[Mechanism], epsilon: float) -> float:
        """Give mu squared, or the Rényi divergence at the order of the budget `epsilon`."""
        if self.gaussian:
            return math.fsum(mechanism.steps / mechanism.noise_multiplier**2 for mechanism in mechanisms)
        return math.fsum(renyi_divergence(mechanism, self._order(epsilon)) for mechanism in mechanisms)

    def mu(self, epsilon: float) -> float:
        """Give the mu of the one Gaussian mechanism which takes the whole budget, if any does."""
        return math.sqrt(max(self.allowance(epsilon), 0) / self.cost([Mechanism(1.0, 1.0, 1)], epsilon))

    def admits(self, mechanisms: Iterable[Mechanism], epsilon: float) -> bool:
        if epsilon == math.inf:
            return True
        return self._delta_left > _SLACK * self.delta and (
            self.cost(mechanisms, epsilon) <= self.allowance(epsilon) * (1 + _SLACK)
        )

    def epsilon(self, mechanisms: Iterable[Mechanism]) -> float:
        """Give the lowest budget that admits them, to nine digits."""
        if not (mechanisms := list(mechanisms)):
            return 0.0
        if self._delta_left <= _SLACK * self.delta:
            return math.inf
        if self.gaussian:
            mu, delta = math.sqrt(self.cost(mechanisms, 0)), self._delta_left
            if _gaussian_delta(mu, 0) <= delta:
                return 0.0
            found = scipy.optimize.brentq(lambda e: _gaussian_delta(mu, e) - delta, 0, mu * (mu / 2 + 40))
        else:
            orders, ends = _orders(self._delta_left)
            first = bisect_left(ends, True, key=lambda end: self.admits(mechanisms, end))
            divergence = math.fsum(renyi_divergence(mechanism, orders[first]) for mechanism in mechanisms)
            begins = ends[first - 1] * (1 + 1e-7) if first else 0
            found = max(divergence + _conversion(orders[first], self._delta_left), begins, 0)
        return float(f"{found:.9g}")

    def most_found(self, epsilon: float, alarms: np.ndarray) -> np.ndarray:
        """For each share of outsiders that a test flags, give the most members that it finds under the budget."""
        if self.gaussian:
            found = scipy.special.ndtr(scipy.special.ndtri(alarms) + self.mu(epsilon))
        else:  # A bounded divergence bounds how much likelier any event can be, in either direction (Mironov 2017).
            order, growth = self._order(epsilon), math.exp(min(self.allowance(epsilon), 700))
            power = (order - 1) / order
            found = np.minimum((growth * alarms) ** power, 1 - (1 - alarms) ** (1 / power) / growth)
        return np.minimum(found + self.reserved, 1)

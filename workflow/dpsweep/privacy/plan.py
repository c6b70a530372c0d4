"""The one description of a run's mechanism, from which sampler, noise and accountant all read."""

import math
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Mechanism:
    """All that an accountant needs to know of a run."""

    sampling_rate: float
    noise_multiplier: float
    steps: int


@dataclass(frozen=True)
class PrivacyPlan:
    """DP-SGD with Poisson sampling (Abadi et al. 2016)."""

    records: int
    batch_size: int
    steps: int
    noise_multiplier: float
    clip_norm: float
    delta: float

    @property
    def sampling_rate(self) -> float:
        return self.batch_size / self.records

    @property
    def mechanism(self) -> Mechanism:
        return Mechanism(self.sampling_rate, self.noise_multiplier, self.steps)

    @property
    def noise_deviation(self) -> float:
        """Of the noise on the sum of clipped gradients."""
        return self.noise_multiplier * self.clip_norm


def steps_for(epochs: float, records: int, batch_size: int) -> int:
    """The steps in which each record is expected `epochs` times."""
    return math.ceil(Fraction(str(epochs)) * records / batch_size)

"""The one description of a run's mechanism, from which sampler, noise and accountant all read."""

import math
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Mechanism:
    """All that an accountant needs to know of a run: its steps, and the noisy mean before them if it takes one."""

    sampling_rate: float
    noise_multiplier: float
    steps: int
    mean_noise_multiplier: float | None = None

    @property
    def parts(self) -> list["Mechanism"]:
        """Each is one sampled Gaussian, repeated. The mean is a single step on all records."""
        mean = [] if self.mean_noise_multiplier is None else [Mechanism(1.0, self.mean_noise_multiplier, 1)]
        return [Mechanism(self.sampling_rate, self.noise_multiplier, self.steps), *mean]

    @classmethod
    def sharing(cls, sampling_rate: float, noise_multiplier: float, steps: int, mean_share: float) -> "Mechanism":
        """With a mean that takes `mean_share` of the budget.

        Gaussian mechanisms compose by adding 1 / noise^2. That makes the share exact for full batches, and
        approximate for sampled ones. Epsilon never rests on it: the accountant composes the parts.
        """
        if not mean_share:
            return cls(sampling_rate, noise_multiplier, steps)
        all_steps = noise_multiplier / (sampling_rate * math.sqrt(steps))
        return cls(sampling_rate, noise_multiplier, steps, all_steps * math.sqrt((1 - mean_share) / mean_share))


@dataclass(frozen=True)
class PrivacyPlan:
    """DP-SGD with Poisson sampling (Abadi et al. 2016), after a noisy mean of the features if that has a multiplier."""

    records: int
    batch_size: int
    steps: int
    noise_multiplier: float
    clip_norm: float
    delta: float
    mean_noise_multiplier: float | None = None

    @property
    def sampling_rate(self) -> float:
        return self.batch_size / self.records

    @property
    def mechanism(self) -> Mechanism:
        return Mechanism(self.sampling_rate, self.noise_multiplier, self.steps, self.mean_noise_multiplier)

    @property
    def noise_deviation(self) -> float:
        """Of the noise on the sum of clipped gradients."""
        return self.noise_multiplier * self.clip_norm


def steps_for(epochs: float, records: int, batch_size: int) -> int:
    """The steps in which each record is expected `epochs` times."""
    return math.ceil(Fraction(str(epochs)) * records / batch_size)

"""A run's privacy plan, and the `calibrate` stage, which makes it for all runs with one budget and variant.

A seeded run follows that plan. A secret run makes its own from a noisy count, so there the stage's plan is a forecast.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from dpsweep.errors import UserError
from dpsweep.files import write_json
from dpsweep.privacy import accounting
from dpsweep.privacy.filter import Filter
from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.privacy.mechanisms.centres import centres_mechanism
from dpsweep.privacy.mechanisms.classes import classes_mechanism
from dpsweep.privacy.mechanisms.count import count_mechanism
from dpsweep.privacy.mechanisms.labels import labels_mechanism
from dpsweep.privacy.mechanisms.mean import mean_mechanism
from dpsweep.privacy.mechanisms.shares import shares_mechanism
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.study.automatic import for_records
from dpsweep.study.grid import Budget
from dpsweep.study.settings import Privacy, StatedTraining, Training
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.run import GUARANTEE, Guarantee
from dpsweep.training.schedule import total_steps

# A budget that is given as a noise multiplier has no epsilon before the records are counted.
_EPSILON_TO_COUNT_BY = 1.0


class Secret(BaseModel):
    """What a secret run plans by. It `elects` its labels unless they are public; `labels` are those declared."""

    budget: Budget
    elects: bool = False
    labels: list[str] | None = None


def _by_share(settings: Training) -> list[tuple[Callable[[float], Mechanism], float]]:
    """List the mechanisms that take a stated share of the budget, each as a function of its noise multiplier."""
    shares = {mean_mechanism: settings.centring, classes_mechanism: settings.balancing}
    shares |= {shares_mechanism: settings.label_counts, centres_mechanism: settings.label_centres}
    return [(mechanism, share) for mechanism, share in shares.items() if share]


def _beside(noise: float, settings: Training, records: int) -> tuple[Mechanism, ...]:
    """Give those mechanisms beside steps with this noise.

    Gaussian mechanisms compose by adding 1 / noise^2. That makes a share exact for full batches, and approximate
    for sampled ones. Epsilon never rests on it: the accountant composes the mechanisms.
    """
    rest = 1 - sum(share for _, share in _by_share(settings))
    all_steps = noise / (settings.batch_size / records * math.sqrt(total_steps(settings, records)))
    return tuple(mechanism(all_steps * math.sqrt(rest / share)) for mechanism, share in _by_share(settings))


def seeded_guarantee(budget: Budget, settings: Training, privacy: Privacy, records: int) -> Guarantee:
    steps, rate, noise = total_steps(settings, records), settings.batch_size / records, budget.noise_multiplier

    def before(noise: float) -> tuple[Mechanism, ...]:
        return _beside(noise, settings, records)

    if budget.epsilon is not None:
        noise = accounting.calibrate(budget.epsilon, rate, steps, privacy.delta, privacy.accountant, before)
    assert noise is not None
    plan = PrivacyPlan(records, settings.batch_size, steps, noise, settings.clip_norm, privacy.delta, before(noise))
    return Guarantee(
        plan=plan,
        epsilon_spent=accounting.run_epsilon(plan.mechanisms, privacy.delta, privacy.accountant),
        accountant=privacy.accountant,
        privacy_unit=privacy.unit or "example",
        randomness=privacy.randomness,
    )


@dataclass(frozen=True)
class SecretPlanner:
    """The filter, the count and the election are fixed from the study alone, before any row is read."""

    secret: Secret
    stated: StatedTraining
    delta: float
    unit: str

    @cached_property
    def filter(self) -> Filter:
        election = [labels_mechanism(1.0, self.delta)] * self.secret.elects
        return Filter(self.stated.batch_size == "full", self.delta, Filter.fitting(election, self.delta).reserved)

    @cached_property
    def _mu(self) -> float:
        epsilon = self.secret.budget.epsilon or _EPSILON_TO_COUNT_BY
        if not (mu := self.filter.mu(epsilon)):
            raise UserError(f"No noise spends as little as epsilon {epsilon:g}. Choose a less extreme epsilon.")
        return mu

    @property
    def count(self) -> Mechanism:
        return count_mechanism(self._mu)

    @property
    def election(self) -> Mechanism | None:
        return labels_mechanism(self._mu, self.delta) if self.secret.elects else None

    def settings(self, records: int) -> Training:
        """A noisy count can fall below the batch size, which must then give way."""
        settings = for_records(self.stated, records)
        settings = settings.model_copy(update={"batch_size": min(settings.batch_size, records)})
        steps = total_steps(settings.model_copy(update={"warmup_steps": 0}), records)
        return settings.model_copy(update={"warmup_steps": min(settings.warmup_steps, steps)})

    def guarantee(self, records: int) -> Guarantee:
        settings, budget = self.settings(records), self.secret.budget
        steps, noise = total_steps(settings, records), budget.noise_multiplier
        before = (self.count, *filter(None, [self.election]))
        if noise is not None:
            before += _beside(noise, settings, records)
        else:
            before += tuple(mechanism(1 / (self._mu * math.sqrt(share))) for mechanism, share in _by_share(settings))
        noise = noise or self._noise_for_the_rest(before, settings.batch_size / records, steps)
        plan = PrivacyPlan(records, settings.batch_size, steps, noise, settings.clip_norm, self.delta, before)
        return Guarantee(
            plan=plan,
            epsilon_spent=budget.epsilon or self.filter.epsilon(plan.mechanisms),
            accountant=self.filter.name,
            privacy_unit=self.unit,
            randomness="secret",
            filter=self.filter,
        )

    def _noise_for_the_rest(self, before: tuple[Mechanism, ...], rate: float, steps: int) -> float:
        epsilon = self.secret.budget.epsilon or 0
        rest = self.filter.allowance(epsilon) - self.filter.cost(before, epsilon)
        unsampled = math.sqrt(self.filter.cost([Mechanism(1.0, 1.0, steps)], epsilon) / rest)
        if rate == 1:
            return unsampled * (1 + 1e-12)  # So that no rounding lifts epsilon above the budget.

        def spend(noise: float) -> float:
            return epsilon * self.filter.cost([Mechanism(rate, noise, steps)], epsilon) / rest

        return accounting.search_noise(epsilon, spend, max(rate * unsampled, 1.0), f"over {steps} steps")


def plan_guarantee(
    budget: Budget, stated: StatedTraining, privacy: Privacy, records: int, secret: Secret | None = None
) -> Guarantee:
    settings = for_records(stated, records)
    if secret is None:
        return seeded_guarantee(budget, settings, privacy, records)
    total_steps(settings, records)  # It refuses what does not fit the true number of records.
    return SecretPlanner(secret, stated, privacy.delta, privacy.unit or "example").guarantee(records)


def calibrate(
    *,
    kind: str,
    budget: Budget,
    settings: StatedTraining,
    privacy: Privacy,
    train: Path,
    out: Path,
    secret: Secret | None = None,
) -> None:
    records = int(Split.load(load_task(kind, train), train).records(privacy.unit or "example").max()) + 1
    guarantee = plan_guarantee(budget, settings, privacy, records, secret)
    write_json(out / GUARANTEE, guarantee.model_dump(exclude_defaults=True))

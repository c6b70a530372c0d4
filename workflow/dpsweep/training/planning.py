"""A run's privacy plan, from its settings and the number of records."""

from dpsweep.privacy.accounting import calibrate, epsilon_spent
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.study.grid import Budget
from dpsweep.study.settings import Privacy, Training
from dpsweep.training.schedule import total_steps


def plan_privacy(budget: Budget, settings: Training, privacy: Privacy, records: int) -> PrivacyPlan | None:
    steps, noise = total_steps(settings, records), budget.noise_multiplier
    if not budget.private:
        return None
    if noise is None:
        assert budget.epsilon is not None
        noise = calibrate(budget.epsilon, settings.batch_size / records, steps, privacy.delta, privacy.accountant)
    return PrivacyPlan(records, settings.batch_size, steps, noise, settings.clip_norm, privacy.delta)


def spent_after(steps: int, plan: PrivacyPlan, privacy: Privacy) -> float:
    return epsilon_spent(plan.noise_multiplier, plan.sampling_rate, steps, plan.delta, privacy.accountant)

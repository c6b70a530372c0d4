"""The `calibrate` stage: the privacy plan that all runs with one budget and variant follow."""

from pathlib import Path

from dpsweep.files import write_json
from dpsweep.privacy import accounting
from dpsweep.privacy.plan import Mechanism, PrivacyPlan
from dpsweep.study.automatic import for_records
from dpsweep.study.grid import Budget
from dpsweep.study.settings import Privacy, StatedTraining, Training
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.run import GUARANTEE, Guarantee
from dpsweep.training.schedule import total_steps


def plan_guarantee(budget: Budget, settings: Training, privacy: Privacy, records: int) -> Guarantee:
    steps, rate, noise = total_steps(settings, records), settings.batch_size / records, budget.noise_multiplier
    if budget.epsilon is not None:
        noise = accounting.calibrate(budget.epsilon, rate, steps, privacy.delta, privacy.accountant, settings.centring)
    assert noise is not None
    mean_noise = Mechanism.sharing(rate, noise, steps, settings.centring).mean_noise_multiplier
    plan = PrivacyPlan(records, settings.batch_size, steps, noise, settings.clip_norm, privacy.delta, mean_noise)
    return Guarantee(
        plan=plan,
        epsilon_spent=accounting.run_epsilon(plan.mechanism, privacy.delta, privacy.accountant),
        accountant=privacy.accountant,
        privacy_unit=privacy.unit or "example",
        randomness=privacy.randomness,
    )


def calibrate(*, kind: str, budget: Budget, settings: StatedTraining, privacy: Privacy, train: Path, out: Path) -> None:
    records = int(Split.load(load_task(kind, train), train).records(privacy.unit or "example").max()) + 1
    guarantee = plan_guarantee(budget, for_records(settings, records), privacy, records)
    write_json(out / GUARANTEE, guarantee.model_dump(exclude_none=True))

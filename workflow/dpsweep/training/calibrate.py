"""The `calibrate` stage: the privacy plan that all runs with one budget and variant follow."""

from pathlib import Path

from dpsweep.files import write_json
from dpsweep.privacy import accounting
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.study.grid import Budget
from dpsweep.study.settings import Privacy, Training
from dpsweep.tasks.split import Split, load_task
from dpsweep.training.run import GUARANTEE, Guarantee
from dpsweep.training.schedule import total_steps


def plan_guarantee(budget: Budget, settings: Training, privacy: Privacy, records: int) -> Guarantee:
    steps = total_steps(settings, records)
    mechanism = (settings.batch_size / records, steps, privacy.delta, privacy.accountant)
    noise = budget.noise_multiplier if budget.epsilon is None else accounting.calibrate(budget.epsilon, *mechanism)
    assert noise is not None
    return Guarantee(
        plan=PrivacyPlan(records, settings.batch_size, steps, noise, settings.clip_norm, privacy.delta),
        epsilon_spent=accounting.epsilon_spent(noise, *mechanism),
        accountant=privacy.accountant,
        privacy_unit=privacy.unit or "example",
        randomness=privacy.randomness,
    )


def calibrate(*, kind: str, budget: Budget, settings: Training, privacy: Privacy, train: Path, out: Path) -> None:
    records = int(Split.load(load_task(kind, train), train).records(privacy.unit or "example").max()) + 1
    write_json(out / GUARANTEE, plan_guarantee(budget, settings, privacy, records).model_dump())

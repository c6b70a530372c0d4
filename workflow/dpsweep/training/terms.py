"""What a run learns of its data before the first step: the number of records, the labels, and so its plan."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dpsweep.privacy.mechanisms.count import noisy_count
from dpsweep.privacy.mechanisms.labels import MOST_OF_A_PERSON, Election
from dpsweep.privacy.mechanisms.shares import SHARES, label_counts
from dpsweep.randomness import Randomness
from dpsweep.study.automatic import for_records
from dpsweep.study.settings import StatedTraining, Training
from dpsweep.tasks.base import TaskKind
from dpsweep.tasks.split import Split
from dpsweep.training.calibrate import Secret, SecretPlanner
from dpsweep.training.run import Guarantee
from dpsweep.training.secret import kept_secret


def election_of(train: Split, owners: np.ndarray, unit: str) -> Election:
    most = train.task.most_labels(unit) or MOST_OF_A_PERSON
    return Election.of(train.task.labels_by_example(train.examples), owners, most)


@dataclass
class Terms:
    """`task` has the model's labels. For a secret run, all but `left_out` follows from its mechanisms' outcomes."""

    task: TaskKind
    settings: Training
    records: int
    guarantee: Guarantee | None
    randomness: Randomness
    left_out: list[str] = field(default_factory=list)
    label_counts: dict[str, float] | None = None

    def count_labels(self, labels: list[str], owners: np.ndarray) -> None:
        mechanism = self.guarantee.plan.named(SHARES) if self.guarantee else None
        assert mechanism or not self.guarantee, "a private run counts only with noise"
        self.label_counts = label_counts(labels, owners, self.task.labels, mechanism, self.randomness)

    @classmethod
    def seeded(
        cls, task: TaskKind, owners: np.ndarray, stated: StatedTraining, guarantee: Guarantee | None, seed: int
    ) -> "Terms":
        records = int(owners.max()) + 1
        return cls(task, for_records(stated, records), records, guarantee, Randomness.seeded(seed))

    @classmethod
    def secret(
        cls, train: Split, owners: np.ndarray, stated: StatedTraining, secret: Secret, forecast: Guarantee, out: Path
    ) -> "Terms":
        """They are drawn from the key in `out`, so a run that continues gets the same ones."""
        unit, task, randomness = forecast.privacy_unit, train.task, kept_secret(out)
        planner, left_out = SecretPlanner(secret, stated, forecast.plan.delta, unit), []
        records = noisy_count(int(owners.max()) + 1, planner.count, randomness)
        if planner.election:
            election = election_of(train, owners, unit)
            task = task.keeping(election.elected(planner.election, randomness))
            left_out = [label for label in election.votes if label not in task.labels]
        elif secret.labels not in (None, task.labels):
            task = task.keeping(secret.labels or [])
        return cls(task, planner.settings(records), records, planner.guarantee(records), randomness, left_out)

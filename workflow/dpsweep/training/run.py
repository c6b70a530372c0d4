"""What a finished run holds, and how later stages open it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, field_validator

from dpsweep.files import read_json
from dpsweep.privacy.filter import Filter
from dpsweep.privacy.mechanisms.mean import mean_mechanism
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.study.settings import Training
from dpsweep.tasks.base import TaskKind
from dpsweep.tasks.split import load_task

GUARANTEE = "guarantee.json"
KEY = ".secret-key"
RESUME = "resume.safetensors"
DROPPED = "weights-dropped"
RECORD = "run.json"
WEIGHTS = "weights.safetensors"
PREDICTIONS = "predictions.parquet"
SCORES, SCORES_ENTRY = "scores.json", "entry.json"


class Choice(BaseModel):
    """What is tuned."""

    learning_rate: float | Literal["auto"]
    variant: str


class Guarantee(BaseModel):
    """`epsilon_spent` is that of all planned steps, also for a run that diverged before their end.

    A plan that follows from a noisy count has the `filter` that accounts for it.
    """

    plan: PrivacyPlan
    epsilon_spent: float
    accountant: str
    privacy_unit: str
    randomness: str
    filter: Filter | None = None

    @field_validator("plan", mode="before")
    @classmethod
    def _from_version_0_2(cls, plan: Any) -> Any:
        noise = plan.get("mean_noise_multiplier") if isinstance(plan, dict) else None
        return plan | {"before": [mean_mechanism(noise)]} if noise else plan


class Validation(BaseModel):
    step: int
    scores: dict[str, dict[str, float]]


class RunRecord(BaseModel):
    """`checkpoints` gives the learning rate of each step whose weights were kept for influence.

    `labels` are the model's, where they are not simply those of the prepared data. With the status `no labels`, too
    few of them passed the noisy threshold to train a model.
    """

    learning_rate: float
    variant: str
    status: Literal["done", "diverged", "no labels"]
    kind: str
    strategy: str
    seed: int
    settings: Training
    guarantee: Guarantee | None
    ledger_id: str | None = None
    records: int
    steps: int = 0
    kept_step: int | None = None
    checkpoints: dict[int, float] = {}
    validation: list[Validation] = []
    trained_weights: int = 0
    seconds_per_epoch: float | None = None
    device: str = "CPU"
    labels: list[str] | None = None
    label_counts: dict[str, float] | None = None
    labels_left_out: list[str] = []
    rate_follows_count: bool = False

    @property
    def setting(self) -> tuple[float, str]:
        """What the seeds of a cell share. A rate that `auto` takes from a noisy count differs, and stands as 0."""
        return 0.0 if self.rate_follows_count else self.learning_rate, self.variant

    @property
    def kept_scores(self) -> dict[str, dict[str, float]]:
        return next((point.scores for point in self.validation if point.step == self.kept_step), {})


def read_run(folder: Path) -> RunRecord:
    return RunRecord.model_validate(read_json(folder / RECORD))


def task_of_run(run: Path, train: Path) -> TaskKind:
    """The task as the run's model knows it. `train` is the prepared training split."""
    record = read_run(run)
    task = load_task(record.kind, train)
    if record.label_counts:
        task = task.counted(record.label_counts)
    return task if record.labels is None else task.keeping(record.labels)


def checkpoint_file(folder: Path, step: int) -> Path:
    return folder / f"checkpoint-{step}.safetensors"


def pooled_file(folder: Path, step: int) -> Path:
    return folder / f"pooled-{step}.safetensors"

"""What a finished run holds, and how later stages open it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from dpsweep.files import read_json
from dpsweep.privacy.plan import PrivacyPlan
from dpsweep.study.settings import Training

GUARANTEE = "guarantee.json"
KEY = ".secret-key"
RESUME = "resume.safetensors"
DROPPED = "weights-dropped"
LOCAL = "local.json"
RECORD = "run.json"
WEIGHTS = "weights.safetensors"
PREDICTIONS = "predictions.parquet"


class Choice(BaseModel):
    """What is tuned."""

    learning_rate: float | Literal["auto"]
    variant: str


class Guarantee(BaseModel):
    """`epsilon_spent` is that of all planned steps, also for a run that diverged before their end."""

    plan: PrivacyPlan
    epsilon_spent: float
    accountant: str
    privacy_unit: str
    randomness: str


class Validation(BaseModel):
    step: int
    scores: dict[str, dict[str, float]]


class RunRecord(BaseModel):
    """`checkpoints` gives the learning rate of each step whose weights were kept for influence."""

    learning_rate: float
    variant: str
    status: Literal["done", "diverged"]
    kind: str
    strategy: str
    seed: int
    settings: Training
    guarantee: Guarantee | None
    ledger_id: str | None
    records: int
    steps: int
    kept_step: int | None
    checkpoints: dict[int, float]
    validation: list[Validation]
    trained_weights: int
    seconds_per_epoch: float | None
    device: str

    @property
    def kept_scores(self) -> dict[str, dict[str, float]]:
        return next((each.scores for each in self.validation if each.step == self.kept_step), {})


def read_run(folder: Path) -> RunRecord:
    return RunRecord.model_validate(read_json(folder / RECORD))


def checkpoint_file(folder: Path, step: int) -> Path:
    return folder / f"checkpoint-{step}.safetensors"


def pooled_file(folder: Path, step: int) -> Path:
    return folder / f"pooled-{step}.safetensors"

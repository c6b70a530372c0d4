"""The ledger's entries: one file for each, never changed or removed."""

import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, model_validator

from dpsweep.errors import UserError
from dpsweep.files import once_per_version
from dpsweep.privacy.filter import Filter
from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.privacy.mechanisms.mean import mean_mechanism
from dpsweep.privacy.mechanisms.scores import SCORES
from dpsweep.privacy.overlap import People

FORMAT_VERSION = 3
Leaving = Literal["release", "export", "unprotected export", "share", "mlflow"]


class Scored(BaseModel):
    """The noisy `sums` of the run with the id `run`, on about `people` who are not among the rows `apart_from`."""

    run: str
    apart_from: str
    sums: dict[str, list[list[float]]] = {}
    people: int | None = None


class Departure(BaseModel):
    """Something has left its owner. It `covers` the entries with these ids, and claimed `epsilon` for them.

    `filter` is the accountant that admitted it under the `cap` with that id.
    """

    what: Leaving
    covers: list[str] = []
    where: str = ""
    epsilon: float | None = None
    cap: str | None = None
    filter: Filter | None = None


class Cap(BaseModel):
    """This is the most that may leave in all, or with no `epsilon` anything. It `replaces` the caps with these ids."""

    epsilon: float | None
    delta: float
    replaces: list[str] = []


class Entry(BaseModel, frozen=True):
    """It holds the `mechanisms` of a run or of its `scores`; what has `left`; a `cap`; the user's word that the rows
    marked `strangers` are other people's; or the note that the run whose id it `voids` left nothing behind.

    Entries that share a mark are on the same people. `by_ids` marks rows that share only short ids with theirs.
    `rows` is the mark of the very rows that were used. `people` is at hand only in the process that made the entry.
    """

    format: int = Field(default=FORMAT_VERSION, le=FORMAT_VERSION)
    id: str = Field(pattern=r"^[^/\\]+$")
    made: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))
    study: str
    run: str
    marks: list[str]
    by_ids: list[str] = []
    unit: str
    rows: str | None = None
    mechanisms: tuple[Mechanism, ...] = ()
    scores: Scored | None = None
    left: Departure | None = None
    cap: Cap | None = None
    strangers: list[str] = []
    voids: str | None = None
    people: People | None = Field(default=None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _from_formats_1_and_2(cls, stored: Any) -> Any:
        """They had one `mechanism`, or none for an unprotected export, and only a release had scores."""
        if not isinstance(stored, dict) or "mechanism" not in stored:
            return stored
        if (old := stored["mechanism"]) is None:
            return stored | {"left": {"what": "unprotected export"}}
        last = {key: value for key, value in dict(old).items() if key != "mean_noise_multiplier"}
        if scores := stored.get("scores"):
            old_scores = {"summed": "its outcomes, scaled", "sensitivity": math.sqrt(len(scores["sums"]))}
            left = {"what": "release", "covers": [scores["run"], stored["id"]]}
            return stored | {"mechanisms": [last | {"name": SCORES, **old_scores}], "left": left}
        mean = old.get("mean_noise_multiplier")
        return stored | {"mechanisms": [mean_mechanism(mean), last] if mean else [last]}

    @property
    def is_run(self) -> bool:
        return bool(self.mechanisms) and self.scores is None

    def is_on(self, rows: str) -> bool:
        """Format 1 did not always single out the mark of the rows."""
        return self.rows == rows if self.rows else rows in self.marks

    def stored(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, "made": self.made} | self.model_dump(
            exclude_defaults=True, exclude={"format"}
        )


@once_per_version
def _read_entry(file: Path) -> Entry:
    try:
        return Entry.model_validate_json(file.read_bytes())
    except (ValidationError, KeyError, TypeError):
        raise UserError(
            f"The ledger entry {file} is damaged, or from a newer dpsweep. Restore it, or upgrade."
        ) from None


def read_entries(folder: Path) -> list[Entry]:
    """The folder is listed anew each time, since other processes add to it. Only new or changed files are read."""
    names = sorted(file.name for file in folder.iterdir()) if folder.exists() else ()
    return [_read_entry(folder / name) for name in names if name.endswith(".json") and not name.startswith(".")]

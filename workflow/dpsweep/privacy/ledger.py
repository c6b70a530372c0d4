"""What has been spent on each data set: one file per entry, outside the results, never changed or removed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from dpsweep.errors import UserError
from dpsweep.files import hash_file, hash_value, read_json, write_json
from dpsweep.lease import lease
from dpsweep.privacy.composition import composed_epsilon
from dpsweep.privacy.plan import Mechanism
from dpsweep.rounding import round_up

FORMAT_VERSION = 2


class Entry(BaseModel):
    """One private training, or with no `mechanism` the export of weights that have no guarantee.

    `marks` are hashes of the data's content, path and name. Entries that share a mark are on one data set.
    """

    format: int = Field(default=FORMAT_VERSION, le=FORMAT_VERSION)
    id: str
    made: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    study: str
    run: str
    marks: list[str]
    unit: str
    mechanism: Mechanism | None


@dataclass(frozen=True)
class Total:
    """`epsilon` is infinite if there is no bound, and `obstacle` then says why."""

    runs: int
    epsilon: float
    obstacle: str | None = None


def total(entries: list[Entry], delta: float) -> Total:
    runs = [entry.mechanism for entry in entries if entry.mechanism]
    if bare := [entry for entry in entries if entry.mechanism is None]:
        return Total(len(runs), math.inf, f"weights without a guarantee were exported on {bare[0].made[:10]}")
    if len(units := sorted({entry.unit for entry in entries})) > 1:
        return Total(len(runs), math.inf, f"they protect different records ({' and '.join(units)})")
    return Total(len(runs), composed_epsilon(runs, delta))


def on_data_set(marks: Iterable[str], entries: Iterable[Entry]) -> list[Entry]:
    """Each entry once that is linked to `marks`, also through others: a file may be edited, then moved."""
    known, others, found = set(marks), {entry.id: entry for entry in entries}, []
    while linked := [others.pop(key) for key, entry in list(others.items()) if known.intersection(entry.marks)]:
        found += linked
        known.update(mark for entry in linked for mark in entry.marks)
    return sorted(found, key=lambda entry: (entry.made, entry.id))


def read_entries(folder: Path) -> list[Entry]:
    entries = []
    for file in sorted(folder.iterdir()) if folder.exists() else ():
        try:
            if file.suffix == ".json" and not file.name.startswith("."):
                entries.append(Entry.model_validate_json(file.read_bytes()))
        except ValidationError:
            raise UserError(
                f"The ledger entry {file} is damaged, or from a newer dpsweep. Restore it, or upgrade."
            ) from None
    return entries


def append(folder: Path, entry: Entry) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (file := folder / f"{entry.id}.json").exists():
        write_json(file, entry.model_dump())
        file.chmod(0o444)


class Account(BaseModel):
    """A task's place in the ledger in `folder`. `names` are the data set's name, or else its files' paths."""

    folder: Path
    study: str
    names: list[str]
    unit: str
    delta: float
    total_epsilon: float | None

    def marks(self, train: Path) -> list[str]:
        """`train` is the prepared split. Its rows count too, so that a file saved in another format is known."""
        files = [file["sha256"] for file in read_json(train / "summary.json")["files"]]
        return sorted({hash_value(each) for each in (*self.names, *files, hash_file(train / "examples.parquet"))})

    def entry(self, key: str, run: str, marks: list[str], mechanism: Mechanism | None) -> Entry:
        # A colleague's older dpsweep would overlook a noisy mean, so it must refuse those entries, and only those.
        version = 2 if mechanism and mechanism.mean_noise_multiplier else 1
        return Entry(
            format=version, id=key, study=self.study, run=run, marks=marks, unit=self.unit, mechanism=mechanism
        )

    def total_with(self, marks: list[str], new: list[Entry]) -> Total:
        """What the data set would have spent with `new`, unless that is over the budget."""
        earlier = read_entries(self.folder)
        after = total(on_data_set(marks, [*new, *earlier]), self.delta)
        if self.total_epsilon is not None and after.epsilon > self.total_epsilon:
            spent = f"spend {round_up(after.epsilon, 4):g}"
            outcome = f"have no bound, as {after.obstacle}" if after.obstacle else spent
            raise UserError(
                f"total_epsilon is {self.total_epsilon:g}, but the {after.runs:,} private run(s) on this data would "
                f"together {outcome}. {len(on_data_set(marks, earlier)):,} are already in the ledger, {self.folder}. "
                "Plan fewer runs or lower epsilons, or raise the budget."
            )
        return after

    def charge(self, entry: Entry) -> None:
        """Enter a run before its first step. A run that continues is already there, and may finish."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lease(self.folder / "lease"):
            if self.total_epsilon is not None and not (self.folder / f"{entry.id}.json").exists():
                self.total_with(entry.marks, [entry])
            append(self.folder, entry)

"""What has been spent on each data set: one file per entry, outside the results, never changed or removed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from dpsweep.errors import UserError
from dpsweep.files import atomic, hash_file, hash_value, read_json, write_json
from dpsweep.lease import lease
from dpsweep.privacy.composition import composed_epsilon
from dpsweep.privacy.overlap import fingerprints, overlap
from dpsweep.privacy.plan import Mechanism
from dpsweep.rounding import round_up

FORMAT_VERSION = 2
_MOST_DIVISIONS = 3  # Each doubles the cases to compose. Earlier ones are summed, which is a bound too.


def rows_mark(prepared: Path) -> str:
    return hash_value(hash_file(prepared / "examples.parquet"))


@dataclass
class People:
    """Those of a prepared split. `marks` are hashes of its files' content, paths and name, and of its `rows`."""

    prepared: Path
    rows: str
    marks: list[str]

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return fingerprints(self.prepared)


class Scored(BaseModel):
    """The noisy `sums` of the run with the id `run`, on people who are not among the rows `apart_from`."""

    run: str
    apart_from: str
    sums: dict[str, list[list[float]]] = {}


class Entry(BaseModel):
    """One private training, one set of noisy `scores`, or with no `mechanism` an export that has no guarantee.

    Entries that share a mark are on one data set. `rows` is the mark of the very rows that were used, which the first
    release did not single out. `people` is at hand only for an entry that this process has made.
    """

    format: int = Field(default=FORMAT_VERSION, le=FORMAT_VERSION)
    id: str = Field(pattern=r"^[^/\\]+$")
    made: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    study: str
    run: str
    marks: list[str]
    unit: str
    mechanism: Mechanism | None
    rows: str | None = None
    scores: Scored | None = None
    people: People | None = Field(default=None, exclude=True)

    def is_on(self, rows: str) -> bool:
        return self.rows == rows if self.rows else rows in self.marks


@dataclass(frozen=True)
class Total:
    """`epsilon` is infinite if there is no bound, and `obstacle` then says why.

    Whatever one person has taken part in is within one of the `cases`, and `epsilon` is that of the worst.
    """

    runs: int
    epsilon: float
    obstacle: str | None = None
    cases: list[list[Mechanism]] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        return f"have no bound, as {self.obstacle}" if self.obstacle else f"spend {round_up(self.epsilon, 4):g}"


def _cases(entries: list[Entry]) -> list[list[Entry]]:
    """A person is among some training rows, or may be in the test set beside them, but never both."""
    cases = [entries]
    for rows in list(dict.fromkeys(entry.scores.apart_from for entry in entries if entry.scores))[-_MOST_DIVISIONS:]:
        among = [[each for each in case if not (each.scores and each.scores.apart_from == rows)] for case in cases]
        cases = among + [[each for each in case if not each.is_on(rows)] for case in cases]
    return cases


def total(entries: list[Entry], delta: float) -> Total:
    runs = sum(entry.mechanism is not None and entry.scores is None for entry in entries)
    if bare := [entry for entry in entries if entry.mechanism is None]:
        return Total(runs, math.inf, f"weights without a guarantee were exported on {bare[0].made[:10]}")
    if len(units := sorted({entry.unit for entry in entries})) > 1:
        return Total(runs, math.inf, f"they protect different records ({' and '.join(units)})")
    cases = [[entry.mechanism for entry in case if entry.mechanism] for case in _cases(entries)]
    return Total(runs, max(composed_epsilon(case, delta) for case in cases), cases=cases)


def on_data_set(marks: Iterable[str], entries: Iterable[Entry]) -> list[Entry]:
    """Each entry once that is linked to `marks`, also through others: a file may be edited, then moved."""
    entries = list(entries)
    known, others, found = set(marks), entries, set[str]()
    while linked := [entry for entry in others if known.intersection(entry.marks)]:
        others = [entry for entry in others if not known.intersection(entry.marks)]
        found.update(entry.id for entry in linked)
        known.update(mark for entry in linked for mark in entry.marks)
    latest = {entry.id: entry for entry in entries if entry.id in found}
    return sorted(latest.values(), key=lambda entry: (entry.made, entry.id))


def scored_before(entries: Iterable[Entry], run: str, test_rows: str) -> Entry | None:
    return next((each for each in entries if each.scores and (each.scores.run, each.rows) == (run, test_rows)), None)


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


class Account(BaseModel):
    """A task's place in the ledger in `folder`. `names` are its training files' paths, and the data set's name."""

    folder: Path
    study: str
    names: list[str]
    unit: str
    delta: float
    total_epsilon: float | None

    def marks(self, prepared: Path) -> People:
        files, rows = [file["sha256"] for file in read_json(prepared / "summary.json")["files"]], rows_mark(prepared)
        return People(prepared, rows, sorted({rows, *map(hash_value, (*self.names, *files))}))

    def entry(
        self, key: str, run: str, people: People, mechanism: Mechanism | None, scores: Scored | None = None
    ) -> Entry:
        return Entry(
            # A colleague's older dpsweep would overlook a noisy mean, so it must refuse those entries, and only those.
            format=2 if mechanism and mechanism.mean_noise_multiplier else 1,
            id=key,
            study=self.study,
            run=run,
            marks=sorted({*people.marks, *([scores.apart_from] if scores else [])}),
            unit=self.unit,
            mechanism=mechanism,
            rows=people.rows,
            scores=scores,
            people=people,
        )

    def _rows_file(self, mark: str) -> Path:
        return self.folder / "rows" / f"{mark}.npy"

    def _fingerprints(self, mark: str, at_hand: dict[str, People]) -> np.ndarray:
        if not self._rows_file(mark).exists():
            return at_hand[mark].fingerprints
        try:
            return np.load(self._rows_file(mark))
        except (ValueError, EOFError):
            raise UserError(f"{self._rows_file(mark)} in the ledger is damaged. Restore it.") from None

    def has_fingerprints(self, entry: Entry) -> bool:
        return any(self._rows_file(mark).exists() for mark in entry.marks if entry.is_on(mark))

    def keep_fingerprints(self, people: People) -> None:
        """So that these people are known again in any other file."""
        if not (file := self._rows_file(people.rows)).exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic(file) as temporary, temporary.open("wb") as stream:
                np.save(stream, people.fingerprints)

    def linked_marks(self, people: People, entries: list[Entry]) -> list[str]:
        """The marks of `people`, and those of the entries' rows that hold some of them."""
        at_hand = {entry.people.rows: entry.people for entry in entries if entry.people} | {people.rows: people}
        found = set(people.marks)
        for mark in {mark for entry in entries for mark in entry.marks} - found:
            if mark in at_hand or self._rows_file(mark).exists():
                ours, theirs = (self._fingerprints(each, at_hand) for each in (people.rows, mark))
                found.update([mark] if overlap(ours, theirs) else [])
        return sorted(found)

    def concerning(self, people: People, entries: list[Entry]) -> list[Entry]:
        return on_data_set(self.linked_marks(people, entries), entries)

    def is_over(self, spent: Total) -> bool:
        return self.total_epsilon is not None and spent.epsilon > self.total_epsilon

    def over_words(self, spent: Total) -> str:
        return (
            f"total_epsilon is {self.total_epsilon:g}, but the {spent.runs:,} private run(s) on this data together "
            f"{spent.outcome}{'' if spent.obstacle else f' at delta {self.delta:g}'}."
        )

    def total_with(self, people: People, new: list[Entry], unentered: Iterable[Entry] = ()) -> Total:
        """What the data set would have spent with `new`, unless they take it over the budget."""
        earlier = [*unentered, *read_entries(self.folder)]
        entries, known = self.concerning(people, [*new, *earlier]), {entry.id for entry in earlier}
        after = total(entries, self.delta)
        if self.is_over(after) and any(entry.id not in known for entry in entries):
            before = sum(entry.id in known and entry.mechanism is not None and not entry.scores for entry in entries)
            raise UserError(
                f"{self.over_words(after)} {before:,} are already in the ledger, {self.folder}, and the rest were not "
                "started. Plan fewer runs or lower epsilons, or raise the budget."
            )
        return after

    def enter(self, entry: Entry) -> None:
        """Record what has already happened, whatever the budget."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (file := self.folder / f"{entry.id}.json").exists():
            return
        marks = set(entry.marks)
        if entry.people:
            self.keep_fingerprints(entry.people)
            marks.update(self.linked_marks(entry.people, read_entries(self.folder)))
        write_json(file, entry.model_dump() | {"marks": sorted(marks)})
        file.chmod(0o444)

    def charge(self, entry: Entry) -> None:
        """Enter what is about to happen, if the budget allows. A run that continues is already there."""
        assert entry.people is not None
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lease(self.folder / "lease"):
            if self.total_epsilon is not None and not (self.folder / f"{entry.id}.json").exists():
                self.total_with(entry.people, [entry])
            self.enter(entry)

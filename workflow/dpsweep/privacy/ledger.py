"""The ledger: what has been trained on each set of people, what of it has left its owner, and how much may."""

import math
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from dpsweep.errors import UserError
from dpsweep.files import atomic, hash_value, once_per_version, read_json, write_json
from dpsweep.lease import lease
from dpsweep.privacy.entries import Cap, Entry, read_entries
from dpsweep.privacy.overlap import People, overlap, rows_mark
from dpsweep.privacy.totals import Total, departed, standing_cap, total
from dpsweep.rounding import round_up

_HASHES: dict[Literal["fingerprints", "ids"], str] = {"fingerprints": ".npy", "ids": ".ids.npy"}


class OverBudget(UserError):
    """A cap, or a study's own budget, refuses what is asked."""


def _reached(marks: Iterable[str], links: list[set[str]]) -> set[str]:
    known = set(marks)
    while linked := [link for link in links if link & known]:
        links = [link for link in links if not link & known]
        known.update(*linked)
    return known


def on_the_same_people(start: Entry, entries: Iterable[Entry], by_ids: bool = True) -> list[Entry]:
    """List once each entry that is linked to `start`, also through others: a file may be edited, then moved."""
    entries = list(entries)
    links = [set(entry.marks) for entry in entries]
    said = [(_reached(entry.marks, links), _reached(entry.strangers, links)) for entry in entries if entry.strangers]
    apart = [*said, *((theirs, ours) for ours, theirs in said)]
    for entry in (start, *entries) if by_ids else ():
        strangers = {mark for ours, theirs in apart if ours.intersection(entry.marks) for mark in theirs}
        links += [{*entry.marks, mark} for mark in entry.by_ids if mark not in strangers]
    known = _reached(start.marks, links)
    void = {entry.voids for entry in entries}
    latest = {entry.id: entry for entry in entries if known.intersection(entry.marks) and entry.id not in void}
    return sorted(latest.values(), key=lambda entry: (entry.made, entry.id))


def scored_before(entries: Iterable[Entry], run: str, test_rows: str) -> Entry | None:
    scored = (entry for entry in entries if entry.scores and (entry.scores.run, entry.rows) == (run, test_rows))
    return next(scored, None)


@once_per_version
def _read_hashes(file: Path) -> np.ndarray:
    try:
        return np.load(file)
    except (ValueError, EOFError):
        raise UserError(f"{file} in the ledger is damaged. Restore it.") from None


def _write(folder: Path, entry: Entry) -> None:
    write_json(file := folder / f"{entry.id}.json", entry.stored())
    file.chmod(0o444)


def void_run(folder: Path, run_id: str) -> None:
    """Note that the run with this id was given up before its end, and that all it had saved is deleted."""
    for entry in read_entries(folder):
        if entry.id == run_id:
            names = entry.model_dump(include={"study", "run", "marks", "unit"})
            _write(folder, Entry(id=f"void-{run_id}", **names, voids=run_id))


class Account(BaseModel):
    """This is a task's place in the ledger in `folder`. `names` are its training files' paths, and the data set's name.

    With `release`, the task's one run is to leave. `file` is the study's, for the commands that messages give.
    """

    folder: Path
    study: str
    names: list[str]
    unit: str
    delta: float
    total_epsilon: float | None
    release: bool = False
    file: str = "STUDY"

    @property
    def name_marks(self) -> list[str]:
        return [hash_value(name) for name in self.names]

    def people(self, prepared: Path) -> People:
        files, rows = [file["sha256"] for file in read_json(prepared / "summary.json")["files"]], rows_mark(prepared)
        return People(prepared, rows, sorted({rows, *self.name_marks, *map(hash_value, files)}))

    def entry(self, key: str, run: str, people: People, **content: Any) -> Entry:
        marks = sorted({*people.marks, *([content["scores"].apart_from] if "scores" in content else [])})
        content |= {"marks": marks, "rows": people.rows, "people": people}
        return Entry(id=key, study=self.study, run=run, unit=self.unit, **content)

    def _hashes_file(self, mark: str, kind: Literal["fingerprints", "ids"]) -> Path:
        return self.folder / "rows" / f"{mark}{_HASHES[kind]}"

    def has_hashes(self, entry: Entry) -> bool:
        return any(self._hashes_file(mark, "ids").exists() for mark in entry.marks if entry.is_on(mark))

    def keep_hashes(self, people: People) -> None:
        """Store their hashes, so that these people are known again in any other file."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for kind in _HASHES:
            if not (file := self._hashes_file(people.rows, kind)).exists():
                with atomic(file) as temporary, temporary.open("wb") as stream:
                    np.save(stream, people.hashes(kind))

    def _marks_sharing(self, people: People, entries: list[Entry], kind: Literal["fingerprints", "ids"]) -> set[str]:
        """Give the marks of the entries' rows that hold some of the same texts, or ids."""
        at_hand = {entry.people.rows: entry.people for entry in entries if entry.people} | {people.rows: people}

        @cache
        def hashes(mark: str) -> np.ndarray:
            return (
                _read_hashes(file) if (file := self._hashes_file(mark, kind)).exists() else at_hand[mark].hashes(kind)
            )

        others = {mark for entry in entries for mark in entry.marks} - set(people.marks)
        others = {mark for mark in others if mark in at_hand or self._hashes_file(mark, kind).exists()}
        return {mark for mark in others if overlap(hashes(people.rows), hashes(mark))}

    def _linked(self, entry: Entry, entries: list[Entry]) -> Entry:
        """Give the entry with the marks of the other entries' rows that hold some of its people."""
        if entry.people is None:
            return entry
        marks = {*entry.marks, *self._marks_sharing(entry.people, entries, "fingerprints")}
        by_ids = self._marks_sharing(entry.people, entries, "ids") - marks
        return entry.model_copy(update={"marks": sorted(marks), "by_ids": sorted(by_ids)})

    def concerning(self, people: People, more: Iterable[Entry] = (), by_ids: bool = True) -> list[Entry]:
        """Give the entries on these people, in the ledger or among `more`."""
        entered = read_entries(self.folder)
        known = {entry.id for entry in entered}
        entries = [*(entry for entry in more if entry.id not in known), *entered]
        # The test people of a release may link it to earlier data where its training people do not.
        entries = [self._linked(entry, entries) if entry.scores else entry for entry in entries]
        return on_the_same_people(self._linked(self.entry("-", "", people), entries), entries, by_ids)

    def enter(self, entry: Entry) -> None:
        """Record what has already happened, whatever the budget."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.folder / f"{entry.id}.json").exists():
            if entry.people:
                self.keep_hashes(entry.people)
            _write(self.folder, self._linked(entry, read_entries(self.folder)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lease(self.folder / "lease"):
            yield

    def set_cap(self, people: People, epsilon: float, set_by: str) -> Entry:
        """Enter a cap in place of every cap that these people have.

        `set_by` names the key or the command that asked for it.
        """
        replaces = [entry.id for entry in self.concerning(people) if entry.cap]
        cap = Cap(epsilon=epsilon if epsilon < math.inf else None, delta=self.delta, replaces=replaces)
        self.enter(entry := self.entry(f"cap-{secrets.token_hex(8)}", set_by, people, cap=cap))
        return entry

    def _sure_and_doubtful(self, people: People, more: list[Entry]) -> tuple[list[Entry], list[Entry]]:
        """Give the entries on these people, of which the doubtful ones are tied to them by ids alone."""
        sure = {entry.id: entry for entry in self.concerning(people, more, by_ids=False)}
        return [*sure.values()], [entry for entry in self.concerning(people, more) if entry.id not in sure]

    def declare_strangers(self, people: People) -> bool:
        """Record that the ids which these people share with other data are a coincidence. False if they share none."""
        _, doubtful = self._sure_and_doubtful(people, [])
        if theirs := sorted({mark for entry in doubtful for mark in entry.marks}):
            self.enter(self.entry(f"strangers-{secrets.token_hex(8)}", "", people, strangers=theirs))
        return bool(theirs)

    def question_about_ids(self, people: People, more: Iterable[Entry] = ()) -> str:
        """The question is empty if there is none, or if the user has answered it by setting one cap for all of them."""
        ours, doubtful = self._sure_and_doubtful(people, list(more))
        if not doubtful or any(entry.cap and entry.run == "--raise-cap" and entry.by_ids for entry in ours):
            return ""
        return (
            f"This data shares ids, and nothing else, with that of the study '{doubtful[0].study}', and equal ids "
            f"count as one person. If they are a coincidence, say so once: dpsweep ledger {self.file} --other-people"
        )

    def check_leaving(self, people: People, covers: Iterable[str], more: Iterable[Entry] = ()) -> Total:
        """Total what will have left these people with the entries that `covers` names, unless it is over their cap."""
        more, covers = list(more), set(covers)
        known = self.concerning(people, more)
        before = departed(entry for entry in known if entry.id not in covers or entry.mechanisms)
        after, standing = departed(known, covers), standing_cap(known)
        cap = standing.cap if standing else None
        spent = total(after, cap.delta if cap else self.delta)
        if {entry.id for entry in after} <= {entry.id for entry in before} or (cap and cap.epsilon is None):
            return spent
        # Versions before 0.3 stored no cap, and what they released was all that its statement allowed.
        unstored = [total(before, self.delta).epsilon, self.total_epsilon]
        limit = cap.epsilon if cap else min(filter(None, unstored), default=None)
        used = {entry.left.filter for entry in known if entry.left and standing and entry.left.cap == standing.id}
        if limit is None or (spent.fits(limit) and used <= {spent.filter, None}):
            return spent
        enough = f"{max(round_up(spent.epsilon, 3), limit):g}"
        why = ", by another accountant than this cap was first used with" * spent.fits(limit)
        gone = [f"{entry.left.what} on {entry.made[:10]}" for entry in before if entry.left and entry.left.covers]
        lines = [
            f"the cap on these people is epsilon {round_up(limit, 3):g}, and with this, all that has left them would "
            f"{spent.outcome}{why}.",
            f"The latest to leave was the {gone[-1]}; `dpsweep ledger` shows where it is." if gone else "",
            f"To allow more, raise the cap: dpsweep ledger {self.file} --raise-cap {enough}",
            self.question_about_ids(people, more),
        ]
        raise OverBudget("\n".join(filter(None, lines)))

    def is_over(self, spent: Total) -> bool:
        return self.total_epsilon is not None and not spent.fits(self.total_epsilon)

    def over_words(self, spent: Total) -> str:
        return (
            f"total_epsilon is {self.total_epsilon:g}, but the {spent.runs:,} private run(s) on this data together "
            f"{spent.outcome}{'' if spent.obstacle else f' at delta {self.delta:g}'}."
        )

    def check(self, people: People, new: list[Entry], unentered: Iterable[Entry] = ()) -> Total:
        """Total what may be claimed once the `new` entries are made, unless a budget refuses them.

        A release answers to the people's cap. A sweep stays with its owner, so only its own `total_epsilon` binds it.
        """
        unentered = list(unentered)
        if self.release:
            return self.check_leaving(people, [entry.id for entry in new], [*new, *unentered])
        earlier = {entry.id for entry in (*unentered, *read_entries(self.folder))}
        entries = self.concerning(people, [*new, *unentered])
        spent = total(entries, self.delta)
        if self.is_over(spent) and any(entry.id not in earlier for entry in entries):
            raise OverBudget(
                f"{self.over_words(spent)} {sum(entry.id in earlier and entry.is_run for entry in entries):,} are "
                f"already in the ledger, {self.folder}, and the rest were not started. Plan fewer runs or lower "
                f"epsilons, or raise the budget. {self.question_about_ids(people, unentered)}".strip()
            )
        return spent

    def charge(self, entry: Entry) -> None:
        """Enter what is about to happen, if the budgets allow. A run that continues is already there."""
        assert entry.people is not None
        with self.locked():
            if (self.folder / f"{entry.id}.json").exists():
                return
            if self.release or self.total_epsilon is not None:
                self.check(entry.people, [entry])
            self._store_budget(entry.people)
            self.enter(entry)

    def _store_budget(self, people: People) -> None:
        """A study's `total_epsilon` becomes its people's cap. Until something has left, that study may change it."""
        if self.total_epsilon is None or self.release:  # A release sets the cap when it leaves.
            return
        standing = standing_cap(known := self.concerning(people))
        if standing and standing.cap:
            is_ours = (standing.study, standing.run) == (self.study, "total_epsilon")
            if not is_ours or standing.cap.epsilon == self.total_epsilon:
                return
        if not any(entry.left and entry.left.covers for entry in known):
            self.set_cap(people, self.total_epsilon, "total_epsilon")

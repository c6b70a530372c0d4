"""A run as a folder that may be handed on: the model, its card and its privacy statement."""

import math
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from dpsweep.errors import UserError
from dpsweep.exports.card import model_card
from dpsweep.exports.finished import Finished
from dpsweep.exports.stored import save_model
from dpsweep.exports.synthetic import NAME, write_synthetic
from dpsweep.files import atomic_folder, check_new_folder, copy_folder, hash_value, read_json, write_json
from dpsweep.privacy.departures import (
    COUNTED,
    cap_after,
    departure_words,
    enter_departure,
    kept_copy,
    stored_accounts,
)
from dpsweep.privacy.entries import Departure, Entry, read_entries
from dpsweep.privacy.ledger import Account, OverBudget
from dpsweep.privacy.overlap import People
from dpsweep.privacy.statement import Statement, Together
from dpsweep.privacy.totals import Total, departed
from dpsweep.provenance import Provenance
from dpsweep.training.run import RECORD, SCORES_ENTRY, read_run

_NOT_IN_THE_LEDGER = "This run is not in the ledger on this machine, so runs made after its study may be missing below."


@dataclass
class _Leaving:
    """`counted` are the entries that the study's statement knew, and None where its randomness is seeded."""

    run: Finished
    statement: Statement
    account: Account
    people: People
    counted: list[Entry] | None

    @classmethod
    def of(cls, run: Finished) -> Self:
        folder = run.root / "privacy"
        digests = Provenance.checked(folder).inputs["runs"]
        setup = next((name for name, runs in digests.items() if run.name in runs), None)
        if setup is None or digests[setup][run.name] != Provenance.checked(run.folder).result:
            raise UserError(f"{folder} has no statement for '{run.name}'. Finish the study with `dpsweep run`.")
        statement = Statement.model_validate(read_json(folder / "runs" / f"{run.name}.json"))
        if statement.protection and run.record.guarantee:
            statement.protection.mechanisms = list(run.record.guarantee.plan.mechanisms)
        account, counted = stored_accounts(run.root)[setup], read_json(folder / COUNTED).get(setup)
        entries = counted and [Entry(**entry) for entry in counted["entries"]]
        return cls(run, statement, account, account.people(run.train), entries)

    @property
    def known(self) -> list[Entry]:
        return self.account.concerning(self.people, self.counted or ())

    def check(self, covers: list[str], *more: Entry) -> Total:
        try:
            return self.account.check_leaving(self.people, covers, [*(self.counted or ()), *more])
        except OverBudget as refusal:
            raise UserError(f"'{self.run.name}' cannot leave: {refusal}") from None

    def state(self, spent: Total) -> None:
        """Bring the statement of a secret run up to date with the ledger."""
        statement = self.statement = self.statement.among(Together.of(spent))
        known = self.known
        assert statement.protection
        statement.protection.group_size = statement.protection.group_epsilon = None  # A count of the private rows.
        statement.left_before = departure_words(known)
        statement.cap = cap if (cap := cap_after(self.account, known, spent)) < math.inf else None
        statement.seen = self._seen(known)
        if self.run.record.ledger_id not in {entry.id for entry in read_entries(self.account.folder)}:
            statement.warnings.append(_NOT_IN_THE_LEDGER)

    def _seen(self, known: list[Entry]) -> str:
        others = [entry for entry in known if entry.is_run and entry.id != self.run.record.ledger_id]
        counts = {"other private": len(others), "unprotected": _unprotected_runs(self.run, known)}
        runs = " and ".join(f"{count:,} {kind} run{'s' * (count > 1)}" for kind, count in counts.items() if count)
        chose = "the model, its settings and epsilon" if self.statement.scores else "this run"
        seen = f"the data and the exact results of {runs}" if runs else "the data, but no other known run on it"
        return f"The owner had seen {seen}, and then chose {chose}; no epsilon covers a person's choice."

    def write(self, folder: Path) -> None:
        self.statement.made, model = datetime.now(UTC).date().isoformat(), self.run.model()
        usage = save_model(model, self.run.pretrained, folder)
        for suffix in (".csv", ".jsonl") if model.task.draws_labels else ():
            write_synthetic(self.run.synthetic_rows(), model, folder / f"{NAME}{suffix}")
        write_json(folder / "privacy.json", self.statement.as_json())
        (folder / "README.md").write_text(model_card(self.run, model, usage, self.statement), encoding="utf-8")

    def enter(self, key: str, left: Departure, spent: Total) -> None:
        for entry in departed(self.counted or (), left.covers):  # The results may come from another machine.
            self.account.enter(entry)
        enter_departure(self.account, self.people, key, self.run.name, left, spent)


def _unprotected_runs(run: Finished, known: list[Entry]) -> int:
    """Count those without secret noise in the results beside the run's, of which the ledger knows none.

    They were trained on the same files, or beside secret runs that the ledger links to these people.
    """

    def files(folder: Path) -> set[str]:
        origins = provenance.origins.items() if (provenance := Provenance.read(folder)) else ()
        return {digest for name, hashes in origins if name.startswith("data/") for digest in hashes.values()}

    records = {file.parent: read_run(file.parent) for file in run.root.parent.glob(f"*/runs/*/train/{RECORD}")}
    linked = {entry.id for entry in known}
    ours = files(run.train).union(*(files(folder) for folder, record in records.items() if record.ledger_id in linked))
    return sum(bool(ours & files(folder)) for folder, record in records.items() if not record.ledger_id)


def _export_unprotected(leaving: _Leaving, folder: Path, allowed: bool) -> None:
    run, account = leaving.run, leaving.account
    # The catalog's data has no path or name here. It is public, unless a study with secret noise treats it as private.
    if leaving.counted is None and not account.names:
        with atomic_folder(folder) as made:
            return leaving.write(made)
    if not allowed and (leaving.counted is not None or any(entry.mechanisms for entry in leaving.known)):
        how = "with seeded noise" if leaving.statement.protection else "without privacy"
        raise UserError(
            f"'{run.name}' was trained on private data {how}. Releasing it would leave that data with no "
            "guarantee at all, and the ledger would say so from then on. To do so anyway, add --allow-unprotected."
        )
    key = hash_value(["export", Provenance.checked(run.folder).result])
    left = Departure(what="unprotected export", where=str(folder.resolve()))
    with account.locked(), atomic_folder(folder) as made:
        spent = leaving.check([key], account.entry(key, run.name, leaving.people, left=left))
        leaving.write(made)
        leaving.enter(key, left, spent)
    leaving.statement.warnings.append(f"The ledger, {account.folder}, now gives this data no finite epsilon.")
    return None


def _export_from_sweep(leaving: _Leaving, folder: Path) -> None:
    with leaving.account.locked(), atomic_folder(folder) as made:
        covers = [entry.id for entry in leaving.known if entry.is_run]
        leaving.state(spent := leaving.check(covers))
        leaving.write(made)
        left = Departure(what="export", covers=covers, where=str(folder.resolve()), epsilon=spent.bound)
        leaving.enter(f"export-{hash_value([leaving.run.record.ledger_id, covers, left.where])}", left, spent)


def _kept_release(leaving: _Leaving) -> Path:
    """The ledger's copy of the release. It is written once, and is entered before anyone can take it."""
    run, statement, account = leaving.run, leaving.statement, leaving.account
    scores = Entry(**read_json(run.folder.with_name("noisy_scores") / SCORES_ENTRY))
    kept, covers = kept_copy(account.folder, scores.id), [str(run.record.ledger_id), scores.id]
    with account.locked():
        spent = leaving.check(covers, scores)
        if not kept.exists():
            with atomic_folder(kept) as made:
                # Version 0.2 kept its releases in the results alone.
                older = [file.parent for file in run.root.glob("release/*/model/privacy.json") if scores.left]
                if same := [folder for folder in older if read_json(folder / "privacy.json")["run"] == run.name]:
                    shutil.copytree(same[0], made, dirs_exist_ok=True)
                else:
                    leaving.state(spent)
                    leaving.write(made)
        if not scores.left:
            left = Departure(what="release", covers=covers, epsilon=statement.epsilon)
            leaving.enter(f"release-{scores.id}", left, spent)
    return kept


def export(run: Finished, folder: Path, allow_unprotected: bool) -> Statement:
    check_new_folder(folder)
    leaving = _Leaving.of(run)
    if leaving.statement.scores:
        copy_folder(_kept_release(leaving), folder)
        return Statement.model_validate(read_json(folder / "privacy.json"))
    if run.record.ledger_id:
        _export_from_sweep(leaving, folder)
    else:
        _export_unprotected(leaving, folder, allow_unprotected)
    return leaving.statement


def export_release(*, run: Path, out: Path) -> None:
    """The `export` stage. The model has a folder to itself, since the provenance beside it holds hashes of the data."""
    shutil.rmtree(out, ignore_errors=True)  # What an interrupted attempt left.
    export(Finished(run.parents[2], run.parent.name), out / "model", allow_unprotected=False)

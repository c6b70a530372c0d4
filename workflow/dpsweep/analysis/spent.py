"""What results folders know of spending that the ledger does not: they may come from another machine or version."""

from collections.abc import Iterator
from pathlib import Path

from dpsweep.errors import UserError
from dpsweep.files import read_json
from dpsweep.privacy.departures import COUNTED
from dpsweep.privacy.entries import Entry, read_entries
from dpsweep.privacy.ledger import Account
from dpsweep.privacy.overlap import People, rows_mark
from dpsweep.provenance import Provenance
from dpsweep.training.run import RECORD, SCORES_ENTRY, read_run


def _written_entries(root: Path) -> Iterator[Entry]:
    for file in sorted([*root.parent.glob(f"*/privacy/{COUNTED}"), *root.glob(f"runs/*/noisy_scores/{SCORES_ENTRY}")]):
        try:
            held = read_json(file)
            entries = (
                [held] if file.name == SCORES_ENTRY else [one for setup in held.values() for one in setup["entries"]]
            )
            yield from map(Entry.model_validate, entries)
        except (ValueError, KeyError):
            raise UserError(f"{file} is damaged, or from a newer dpsweep. Restore or delete it, or upgrade.") from None


def _run_entries(account: Account, people: People, root: Path) -> Iterator[Entry]:
    """Yield the entries of the secret runs on this task, also those that the study no longer lists."""
    train, prepared = "/".join(people.prepared.parts[-3:]), Provenance.checked(people.prepared).result
    for file in sorted(root.glob(f"runs/*/train/{RECORD}")):
        provenance = Provenance.read(file.parent)
        if provenance is None or provenance.folders["data"]["train"] != train or provenance.damaged(file.parent):
            continue
        record = read_run(file.parent)
        if record.ledger_id and record.guarantee:
            mechanisms = record.guarantee.plan.mechanisms
            entry = account.entry(record.ledger_id, file.parents[1].name, people, mechanisms=mechanisms)
            if (unit := record.guarantee.privacy_unit) != account.unit.split()[0]:
                entry = entry.model_copy(update={"unit": unit})
            if (trained_on := provenance.inputs["data"]["train"]) != prepared:
                # These are other rows than today's, so no test set is known to be apart from them.
                entry = entry.model_copy(update={"rows": trained_on})
            yield entry


def unentered(account: Account, people: People, root: Path) -> list[Entry]:
    """Give the entries on these people that results in or beside `root` show, and that the ledger lacks.

    Rows that an entry names and that those results still hold get their hashes kept on the way.
    """
    entered = read_entries(account.folder)
    shown = {entry.id: entry for entry in (*_run_entries(account, people, root), *_written_entries(root))}
    lacking = shown.keys() - {entry.id for entry in entered}
    missing = [shown[key] for key in lacking]
    wanted = {mark for entry in (*entered, *missing) if not account.has_hashes(entry) for mark in entry.marks}
    for file in root.parent.glob("*/data/*/train/examples.parquet") if wanted else ():
        if (rows := rows_mark(file.parent)) in wanted:
            account.keep_hashes(People(file.parent, rows, []))
    return [entry for entry in account.concerning(people, missing) if entry.id in lacking]


def catch_up(account: Account, train: Path) -> None:
    """`train` is a prepared split in its results folder."""
    for entry in unentered(account, account.people(train), train.parents[2]):
        account.enter(entry)

"""A run as a folder that may be handed on: the model, its card and its privacy statement."""

import tempfile
from pathlib import Path

from dpsweep.errors import UserError
from dpsweep.files import hash_value, read_json, write_json
from dpsweep.privacy.ledger import Account, Entry, append, on_data_set, read_entries, total
from dpsweep.privacy.statement import Statement, Together
from dpsweep.release.card import model_card
from dpsweep.release.finished import Finished
from dpsweep.release.stored import save_model
from dpsweep.study.model import Compute
from dpsweep.training.run import LOCAL

_NOT_IN_THE_LEDGER = "This run is not in the ledger on this machine, so runs made after its study may be missing below."


def _stated(run: Finished) -> tuple[Statement, Account | None, list[str], list[Entry]]:
    """The study's statement; for private data also its account, its marks and the entries that were counted."""
    folder = run.root / "privacy"
    provenance = run.provenance(folder)
    digests = provenance["inputs"]["runs"]
    pairing = next((name for name, runs in digests.items() if run.name in runs), None)
    if pairing is None or digests[pairing][run.name] != run.provenance(run.folder)["result"]:
        raise UserError(f"{folder} has no statement for '{run.name}'. Finish the study with `dpsweep run`.")
    statement = Statement.model_validate(read_json(folder / "runs" / f"{run.name}.json"))
    if (counted := read_json(folder / "ledger.json").get(pairing)) is None:
        return statement, None, [], []
    account = Account(**read_json(folder / LOCAL)["accounts"][pairing])
    if not account.folder.is_dir():
        account.folder = Compute().ledger_dir
    return statement, account, counted["marks"], [Entry(**entry) for entry in counted["entries"]]


def export(run: Finished, folder: Path, allow_unprotected: bool) -> Statement:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder. Name a new one.")
    statement, account, marks, counted = _stated(run)
    if account and not statement.protection and not allow_unprotected:
        raise UserError(
            f"'{run.name}' was trained on private data without privacy. Releasing it would leave that data with no "
            "guarantee at all, and the ledger would say so from then on. To do so anyway, add --allow-unprotected."
        )
    if account and statement.protection:
        statement.protection.group_size = statement.protection.group_epsilon = None  # A count of the private rows.
        now, delta = read_entries(account.folder), statement.protection.delta
        statement.all_runs = Together.of(total(on_data_set(marks, [*counted, *now]), delta), delta)
        if run.record.ledger_id not in {entry.id for entry in now}:
            statement.warnings.append(_NOT_IN_THE_LEDGER)
    model = run.model()
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder.resolve().parent) as scratch:
        (made := Path(scratch, "model")).mkdir()
        save_model(model, run.pretrained, made)
        write_json(made / "privacy.json", statement.as_json())
        (made / "README.md").write_text(model_card(run, model, statement), encoding="utf-8")
        if account and not statement.protection:
            key = hash_value(["export", run.provenance(run.folder)["result"]])
            append(account.folder, account.entry(key, run.name, marks, mechanism=None))
        made.replace(folder.resolve())
    return statement

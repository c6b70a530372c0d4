"""A run as a folder that may be handed on: the model, its card and its privacy statement."""

import shutil
import tempfile
from pathlib import Path

from dpsweep.analysis.spent import COUNTED
from dpsweep.errors import UserError
from dpsweep.files import hash_value, read_json, write_json
from dpsweep.privacy.ledger import Account, Entry, read_entries, total
from dpsweep.privacy.statement import Statement, Together
from dpsweep.provenance import Provenance
from dpsweep.release.card import model_card
from dpsweep.release.finished import Finished
from dpsweep.release.stored import save_model
from dpsweep.study.model import Compute
from dpsweep.training.run import LOCAL

_NOT_IN_THE_LEDGER = "This run is not in the ledger on this machine, so runs made after its study may be missing below."


def _stated(run: Finished) -> tuple[Statement, Account, list[Entry] | None]:
    """The study's statement and account; under secret randomness also the entries that the statement counted."""
    folder = run.root / "privacy"
    digests = Provenance.checked(folder).inputs["runs"]
    pairing = next((name for name, runs in digests.items() if run.name in runs), None)
    if pairing is None or digests[pairing][run.name] != Provenance.checked(run.folder).result:
        raise UserError(f"{folder} has no statement for '{run.name}'. Finish the study with `dpsweep run`.")
    statement = Statement.model_validate(read_json(folder / "runs" / f"{run.name}.json"))
    account = Account(**read_json(folder / LOCAL)["accounts"][pairing])
    if not account.folder.parent.is_dir():  # The results come from another machine.
        account.folder = Compute().ledger_dir
    counted = read_json(folder / COUNTED).get(pairing)
    return statement, account, counted and [Entry(**entry) for entry in counted["entries"]]


def export(run: Finished, folder: Path, allow_unprotected: bool) -> Statement:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder. Name a new one.")
    statement, account, counted = _stated(run)
    people, entered = account.marks(run.train), read_entries(account.folder)
    known = account.concerning(people, [*(counted or ()), *entered])
    protected = run.record.ledger_id is not None
    # The catalog's data has no path or name here. It is public, unless a study with secret noise treats it as private.
    voids = not protected and (counted is not None or bool(account.names))
    if voids and not allow_unprotected and (counted is not None or any(entry.mechanism for entry in known)):
        how = "with seeded noise" if statement.protection else "without privacy"
        raise UserError(
            f"'{run.name}' was trained on private data {how}. Releasing it would leave that data with no "
            "guarantee at all, and the ledger would say so from then on. To do so anyway, add --allow-unprotected."
        )
    if protected and statement.protection:
        statement.protection.group_size = statement.protection.group_epsilon = None  # A count of the private rows.
        statement.all_runs = Together.of(spent := total(known, account.delta), account.delta)
        if account.is_over(spent):
            raise UserError(f"{account.over_words(spent)} To export, raise or remove it, and run the study again.")
        if run.record.ledger_id not in {entry.id for entry in entered}:
            statement.warnings.append(_NOT_IN_THE_LEDGER)
    model = run.model()
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder.resolve().parent) as scratch:
        (made := Path(scratch, "model")).mkdir()
        loader = save_model(model, run.pretrained, made)
        write_json(made / "privacy.json", statement.as_json())
        (made / "README.md").write_text(model_card(run, model, loader, statement), encoding="utf-8")
        if voids:
            key = hash_value(["export", Provenance.checked(run.folder).result])
            account.enter(account.entry(key, run.name, people, mechanism=None))
            statement.warnings.append(f"The ledger, {account.folder}, now gives this data no finite epsilon.")
        made.replace(folder.resolve())
    return statement


def export_release(*, run: Path, out: Path) -> None:
    """The `export` stage. The model has a folder to itself, since the provenance beside it holds hashes of the data."""
    shutil.rmtree(out, ignore_errors=True)  # What an interrupted attempt left.
    export(Finished(run.parents[2], run.parent.name), out / "model", allow_unprotected=False)

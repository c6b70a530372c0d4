"""Entering what leaves its owner, and saying what has left."""

import math
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from dpsweep.files import read_json
from dpsweep.privacy.entries import Departure, Entry, Leaving
from dpsweep.privacy.ledger import Account
from dpsweep.privacy.overlap import People
from dpsweep.privacy.statement import rounded_up
from dpsweep.privacy.totals import Total, standing_cap
from dpsweep.provenance import LOCAL, Provenance
from dpsweep.rounding import round_up
from dpsweep.study.model import Compute

COUNTED = "ledger.json"
_WORDS: dict[Leaving, str] = {
    "release": "a release",
    "export": "a run exported from a sweep",
    "unprotected export": "weights without a guarantee",
    "share": "aggregate tables without noise, which no epsilon covers",
    "mlflow": "scores logged to MLflow without noise, which no epsilon covers",
}


def stored_accounts(results: Path) -> dict[str, Account]:
    """Give the accounts by setup, as the statement of a results folder used them."""
    stored = read_json(results / "privacy" / LOCAL)["accounts"]
    accounts = {name: Account(**account) for name, account in stored.items()}
    for account in accounts.values():
        if not account.folder.parent.is_dir():  # The results come from another machine.
            account.folder = Compute().ledger_dir
    return accounts


def kept_copy(ledger: Path, scores_id: str) -> Path:
    """Where the ledger keeps the release whose noisy scores have this id, so that deleting results loses none."""
    return ledger / "releases" / scores_id


def cap_after(account: Account, known: list[Entry], spent: Total) -> float:
    """Give the people's cap. The first thing to leave them sets it to its study's budget, or else to its claim."""
    if (standing := standing_cap(known)) and standing.cap:
        return standing.cap.epsilon or math.inf
    return max(account.total_epsilon or 0, round_up(spent.epsilon, 3))


def enter_departure(account: Account, people: People, key: str, run: str, left: Departure, spent: Total) -> None:
    """`spent` is what `Account.check_leaving` allowed, under the same lock."""
    standing = standing_cap(known := account.concerning(people))
    if standing is None and (cap := cap_after(account, known, spent)) < math.inf:
        standing = account.set_cap(people, cap, left.what)
    left = left.model_copy(update={"cap": standing and standing.id, "filter": spent.filter})
    account.enter(account.entry(key, run, people, left=left))


def departure_words(entries: Iterable[Entry]) -> list[str]:
    """Give one phrase for each thing that has left. None names a path or a study."""
    found = []
    for entry, left in ((entry, entry.left) for entry in entries if entry.left):
        claimed = f" at epsilon {rounded_up(left.epsilon)}" if left.epsilon else ""
        found.append(f"on {entry.made[:10]}, {_WORDS[left.what]}{claimed}")
    return list(dict.fromkeys(found))


def note_sharing(results_root: Path, what: Literal["share", "mlflow"], where: str) -> None:
    """Enter that aggregates of a results folder leave it. Public data and shared copies have no ledger."""
    statement = Provenance.read(results_root / "privacy")
    if statement is None or not (results_root / "privacy" / LOCAL).exists():
        return
    counted, noted = read_json(results_root / "privacy" / COUNTED), set[str]()
    for name, account in stored_accounts(results_root).items():
        train = results_root / statement.folders["data"][name]
        if (name in counted or account.names) and train.as_posix() not in noted:
            noted.add(train.as_posix())
            key, left = f"{what}-{secrets.token_hex(8)}", Departure(what=what, where=where)
            if (train / "examples.parquet").exists():
                account.enter(account.entry(key, "", account.people(train), left=left))
            else:
                marks = counted.get(name, {}).get("marks", account.name_marks)
                account.enter(Entry(id=key, study=account.study, run="", marks=marks, unit=account.unit, left=left))

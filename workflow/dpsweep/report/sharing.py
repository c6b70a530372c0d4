"""A copy of a study's aggregates that may be passed on."""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from dpsweep.errors import UserError
from dpsweep.files import read_json, write_json
from dpsweep.provenance import Provenance
from dpsweep.report.figures.write import plot
from dpsweep.report.formats import write_csv
from dpsweep.report.page import write_page
from dpsweep.report.results import STATEMENT, STUDY
from dpsweep.report.suppression import suppressed_tables
from dpsweep.report.tables.write import write_tables

_FROM_JSON = {
    STATEMENT: ("format", "totals", "warnings", "sections", "mechanisms", "data_sets"),
    STUDY: ("name", "paper", "pairings", "metrics"),
}
# Not `group_size`, which counts one person's rows, nor `group_epsilon`, from which that count follows.
_OF_A_MECHANISM = (
    "task model epsilon variant privacy_unit records sampling_rate steps noise_multiplier clip_norm "
    "mean_noise_multiplier delta epsilon_rdp epsilon_prv randomness attack_curve runs"
)


def _only(keys: Collection[str], values: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in values.items() if key in keys}
    if "mechanisms" in kept:
        kept["mechanisms"] = [_only(_OF_A_MECHANISM.split(), each) for each in kept["mechanisms"]]
    return kept


def write_shared_copy(results: Path, folder: Path, min_count: int) -> pd.DataFrame:
    """Returns what was suppressed. No file is copied: all are made anew from the suppressed tidy tables."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder, and sharing never overwrites. Name a new one.")
    if (made_from := Provenance.read(results / "tables")) and (damaged := made_from.damaged(results / "tables")):
        raise UserError(f"{results / 'tables' / damaged} is damaged, or was edited. Run `dpsweep redraw` first.")
    tables = suppressed_tables(results / "tables", min_count)
    folder.mkdir(parents=True, exist_ok=True)
    # Made aside first, so that a failure leaves nothing which looks complete.
    with TemporaryDirectory(dir=folder, prefix=".") as scratch:
        made = Path(scratch)
        for name, table in tables.items():
            if len(table) or name == "suppressed":
                write_csv(table, made / "tables" / f"{name}.csv")
        for name, keys in _FROM_JSON.items():
            if (path := results / "tables" / name).is_file():
                write_json(made / "tables" / name, _only(keys, read_json(path)))
        write_tables(made / "tables")
        plot(tables=made / "tables", out=made / "figures")
        write_page(training_text=False, tables=made / "tables", figures=made / "figures", out=made)
        for path in list(made.iterdir()):
            path.rename(folder / path.name)
    return tables["suppressed"]

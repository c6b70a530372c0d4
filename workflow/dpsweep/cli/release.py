"""`dpsweep export` and `dpsweep predict`."""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

from dpsweep.cli.arguments import parse_columns
from dpsweep.data.columns import Roles
from dpsweep.data.unlabelled import read_unlabelled
from dpsweep.errors import UserError
from dpsweep.files import atomic
from dpsweep.report.formats import write_csv


def export_run(run: str, folder: Path, allow_unprotected: bool) -> None:
    from dpsweep.release.export import export
    from dpsweep.release.finished import Finished

    statement = export(Finished.find(run), folder, allow_unprotected)
    print(*statement.words(), *(f"Warning: {warning}" for warning in statement.warnings), sep="\n")
    print(f"\nExported to {folder}. Its README.md is the model card.")


def predict_file(run: str, file: Path, column_options: list[str], output: Path | None) -> None:
    columns = parse_columns(column_options)
    if output and output.suffix.lower() not in (".csv", ".jsonl"):
        raise UserError(f"--output must end in .csv or .jsonl, which {output} does not.")
    if output and output.exists():
        raise UserError(f"{output} exists. Name a new file, or delete it.")
    from dpsweep.release.finished import Finished
    from dpsweep.release.stored import OURS, load_model

    model = load_model(Path(run)) if (Path(run) / OURS).is_file() else Finished.find(run).model()
    rows = read_unlabelled(file, model.kind, model.columns | columns)
    usable = rows[list(Roles(model.kind, labelled=False).required)].map(bool).all(axis=1)
    found = (
        model.label(rows[usable]) if usable.any() else pd.DataFrame(columns=["prediction", "confidence", "truncated"])
    )
    truncated = found["truncated"].sum()
    rows = rows.dropna(axis=1, how="all").join(found[["prediction", "confidence"]])
    _write(rows, output)
    for count, what in (((~usable).sum(), "had no text, and got no prediction"), (truncated, "were cut to fit")):
        if count:
            print(f"Note: {count:,} of {len(rows):,} rows {what}.", file=sys.stderr)


def _write(rows: pd.DataFrame, output: Path | None) -> None:
    if output and output.suffix.lower() == ".jsonl":
        records = rows.astype(object).where(rows.notna(), None).to_dict("records")
        with atomic(output) as temporary:
            temporary.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in records), "utf-8")
        return
    flat = rows.map(lambda value: " ".join(value) if isinstance(value, list) else value)
    with tempfile.TemporaryDirectory() as scratch:
        write_csv(flat, output or Path(scratch, "rows.csv"))
        if output is None:
            sys.stdout.write(Path(scratch, "rows.csv").read_text(encoding="utf-8"))

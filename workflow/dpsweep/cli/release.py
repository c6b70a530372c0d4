"""`dpsweep export`, `predict` and `sample`."""

import json
import secrets
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dpsweep.cli.arguments import parse_columns
from dpsweep.errors import UserError
from dpsweep.files import atomic
from dpsweep.report.formats import write_csv
from dpsweep.report.labels import metric_label, metric_style

if TYPE_CHECKING:
    from dpsweep.exports.labelling import Labelled
    from dpsweep.exports.model import Model


def show_statement(stored: dict[str, Any]) -> None:
    """The first screen of the card."""
    from dpsweep.privacy.statement import Statement

    statement = Statement.model_validate(stored)
    print("", *statement.guarantee(), sep="\n")
    if statement.protection and statement.claim:
        print(f"A record is {statement.protection.record}.\nCovered: {statement.covered}")
        print("Not covered:", *statement.not_covered, sep="\n  ")
    for line in (*statement.history(), *([statement.scores.words()] if statement.scores else [])):
        print(line)
    for warning in statement.warnings:
        print(f"Warning: {warning}")


def export_run(run: str, folder: Path, allow_unprotected: bool) -> None:
    from dpsweep.exports.export import export
    from dpsweep.exports.finished import Finished

    statement = export(Finished.find(run), folder, allow_unprotected)
    show_statement(statement.model_dump())
    print(f"\nExported to {folder}. Its README.md is the model card.")


def _open(run: str) -> "Model":
    """`run` is a run's name or folder, or an exported model."""
    from dpsweep.exports.finished import Finished
    from dpsweep.exports.stored import OURS, load_model

    return load_model(Path(run)) if (Path(run) / OURS).is_file() else Finished.find(run).model()


def label_with(run: str, file: Path, columns: dict[str, str], **decoding: Any) -> tuple["Model", "Labelled"]:
    """Any of `decoding` that is not None replaces the model's own way to write a text."""
    from dpsweep.exports.labelling import label_file
    from dpsweep.training.writing import Decoding

    model, given = _open(run), {key: value for key, value in decoding.items() if value is not None}
    if given and not model.task.generates:
        raise UserError(f"--{min(given)} is for a model that generates, and this is a {model.kind} model.")
    if given.get("temperature") and given.get("beams", 1) > 1:
        raise UserError("A text is either drawn or sought. Give --temperature or --beams, not both.")
    return model, label_file(model, file, columns, replace(Decoding.of(model.settings), **given))


def _check_output(output: Path, name: str) -> None:
    if output.suffix.lower() not in (".csv", ".jsonl"):
        raise UserError(f"{name} must end in .csv or .jsonl, which {output} does not.")
    if output.exists():
        raise UserError(f"{output} exists. Name a new file, or delete it.")


def sample_file(run: str, file: Path, rows: int, temperature: float, seed: int | None) -> None:
    """Without a `seed`, each call writes other rows."""
    from dpsweep.exports.synthetic import sample, write_synthetic

    _check_output(file, "FILE")
    model = _open(run)
    write_synthetic(
        made := sample(model, rows, temperature, secrets.randbits(32) if seed is None else seed), model, file
    )
    print(f"Wrote {len(made):,} rows to {file}. They have the guarantee of the model, if it has one.")


def predict_file(run: str, file: Path, column_options: list[str], output: Path | None, **decoding: Any) -> None:
    columns = parse_columns(column_options)
    if output:
        _check_output(output, "--output")
    model, labelled = label_with(run, file, columns, **decoding)
    _write(labelled.rows, output, "; " if getattr(model.task, "threshold", None) else " ")
    # The rows may go to standard output, so all else goes to standard error.
    counts = {"had no text, and got no prediction": labelled.without_text, "were cut to fit": labelled.truncated}
    for what, count in counts.items():
        if count:
            print(f"Note: {count:,} of {len(labelled.rows):,} rows {what}.", file=sys.stderr)
    if unknown := labelled.unknown_labels:
        print(f"Note: the model lacks {len(unknown):,} of the file's labels, such as {unknown[0]!r}.", file=sys.stderr)
    if labelled.scores:
        scores = ", ".join(
            f"{metric_label(metric)} {value:{metric_style(metric)}}" for metric, value in labelled.scores.items()
        )
        print(f"On the {labelled.scored:,} rows with labels: {scores}.", file=sys.stderr)


def _flat(value: object, between: str) -> object:
    """Words, labels and their confidences stand in one cell. What is nested deeper stays JSON."""
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return between.join(map(str, value))
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def _write(rows: pd.DataFrame, output: Path | None, between: str) -> None:
    if output and output.suffix.lower() == ".jsonl":
        records = rows.astype(object).where(rows.notna(), None).to_dict("records")
        with atomic(output) as temporary:
            temporary.write_text(
                "".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in records), "utf-8"
            )
        return
    flat = rows.map(_flat, between=between)
    with tempfile.TemporaryDirectory() as scratch:
        write_csv(flat, output or Path(scratch, "rows.csv"))
        if output is None:
            sys.stdout.write(Path(scratch, "rows.csv").read_text(encoding="utf-8"))

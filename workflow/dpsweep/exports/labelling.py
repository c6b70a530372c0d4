"""A file with a model's predictions beside its own columns, and their scores if it has labels."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dpsweep.data.columns import Roles
from dpsweep.data.unlabelled import RowsToPredict, read_to_predict
from dpsweep.errors import UserError
from dpsweep.exports.model import Model
from dpsweep.training.writing import Decoding


@dataclass(frozen=True)
class Labelled:
    """`rows` has one row for each of the file's. `scores` are those of the `scored` rows that have a gold label."""

    rows: pd.DataFrame
    without_text: int
    truncated: int
    scores: dict[str, float]
    scored: int
    unknown_labels: list[str]


def _beside(rows: pd.DataFrame, original: pd.DataFrame, shown: set[str]) -> pd.DataFrame:
    """`rows`, then the file's columns that are not `shown` in them. One whose name is taken gets a suffix."""
    columns = dict(rows.items())
    for name, cells in original.items():
        if name in shown:
            shown = shown - {name}
            continue
        free = str(name)
        while free in columns:
            free += " (input)"
        columns[free] = cells
    return pd.DataFrame(columns)


def _score(model: Model, examples: pd.DataFrame, predictions: list[Any]) -> tuple[dict[str, float], list[str]]:
    """A label that the model lacks counts as a class that it always misses."""
    unknown = sorted(model.task.gold_labels(examples) - set(model.task.classes))
    task = replace(model.task, labels=[*model.task.labels, *unknown])
    scores = task.score(examples, predictions)
    return {metric: scores[metric] for metric in task.metrics if metric in scores}, unknown


def _read(model: Model, path: Path, columns: dict[str, str], roles: Roles) -> RowsToPredict:
    """By the columns of training, or else by usual names. Words go by a number only in the file that it came from."""
    labels = model.task.labels if roles.reader.has_label_set else ()
    trained = {role: name for role, name in model.columns.items() if not (role == "words" and name.isdigit())}
    try:
        return read_to_predict(path, model.kind, trained | columns, labels)
    except UserError:
        with suppress(UserError):
            if (read := read_to_predict(path, model.kind, columns, labels)).columns.keys() >= trained.keys():
                return read
        raise


def label_file(model: Model, path: Path, columns: dict[str, str], decoding: Decoding | None = None) -> Labelled:
    """`columns` names the file's columns where they are not those of training."""
    if model.task.draws_labels:
        raise UserError("This model writes rows of its own, and labels none. Use `dpsweep sample`.")
    roles = Roles(model.kind, labelled=False)
    read = _read(model, path, columns, roles)
    usable = read.inputs[list(roles.required)].fillna("").map(bool).all(axis=1)
    found = pd.DataFrame(columns=["prediction", "confidence", "truncated"])
    if usable.any():
        found = model.label(read.inputs[usable], decoding)
    inputs = read.inputs.dropna(axis=1, how="all").drop(columns="turns", errors="ignore")
    shown = {role for role in inputs if role != "line" and read.columns.get(role, role) == role}
    rows = _beside(inputs.join(found.drop(columns="truncated")), read.original, shown)
    gold = pd.Series(read.gold, index=rows.index, dtype=object)[usable].dropna()
    examples = read.inputs.loc[gold.index].assign(**{roles.target: gold})
    scores, unknown = _score(model, examples, found.loc[gold.index, "prediction"].tolist()) if len(gold) else ({}, [])
    return Labelled(rows, int((~usable).sum()), int(found["truncated"].sum()), scores, len(gold), unknown)

"""A file to predict on: the inputs of every row, with or without labels beside them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from dpsweep.data.columns import Roles
from dpsweep.data.readers.formats import read_table
from dpsweep.data.values import BadValue, as_text, as_words, exact_text
from dpsweep.errors import UserError

_READERS: dict[str, Callable[[Any], Any]] = {
    "text": as_text,
    "text_pair": lambda value: as_text(value) or None,
    "words": as_words,
    "question": as_text,
    "context": exact_text,
}


def read_unlabelled(path: Path, kind: str, columns: dict[str, str]) -> pd.DataFrame:
    """One row for each of the file's, with its place (`line 7`) under `line`. Only input roles in `columns` count."""
    roles = Roles(kind, columns, labelled=False)
    table = read_table(path, roles)
    if not any(row.values for row in table.rows):
        raise UserError(f"{path} holds no rows to predict on.")
    found = roles.resolve(table.columns, path, table.notes)
    rows = []
    for row in table.rows:
        try:
            inputs = {
                role: _READERS[role](row.values.get(found[role]) if role in found else None) for role in roles.all
            }
        except BadValue as problem:
            raise UserError(f"{path}, {row.place}: {problem}") from None
        rows.append({"line": row.place, **inputs})
    return pd.DataFrame(rows)

"""What every reader returns: rows of named values, each with its place in the file."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(slots=True)
class Row:
    place: str
    """As a message names it: `line 7`."""
    values: dict[str, Any]
    after_blank: bool = False
    word_lines: list[int] | None = None


@dataclass
class Table:
    path: Path
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    labelled: bool = True
    """A table to predict on keeps every row, blank ones too, so that predictions line up with the file."""

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".gz")

    def holding(self, rows: list[Row]) -> "Table":
        """Take rows that need not all have the same columns."""
        self.rows = rows
        self.columns = list(dict.fromkeys(name for row in rows for name in row.values))
        return self

"""What every reader returns: rows of named values, each with its place in the file."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any


@dataclass(slots=True)
class Row:
    place: str
    """As a message names it: `line 7`."""
    values: dict[str, Any]
    cells: list[Any] | None = None
    """In a grid, the cells as they were saved, one for each column."""
    after_blank: bool = False
    word_lines: Sequence[int] | None = None
    left_out: str | None = None
    """Why the file itself marks the row as no example."""


@dataclass
class Table:
    path: Path
    labelled: bool = True
    """A table to predict on keeps every row, blank ones too, so that predictions line up with the file."""
    columns: list[str] = field(default_factory=list)
    rows: Callable[[], Iterable[Row]] = tuple
    """Each call starts a pass over the file."""
    roles: dict[str, str] = field(default_factory=dict)
    """The column of each role. A reader fills in those that the layout decides, and `read_table` the rest."""
    has_spans: bool = False
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    """These reach `summary.json`, whose bytes decide whether finished runs are up to date."""
    warnings: list[str] = field(default_factory=list)
    """These are only printed."""
    questions: list[str] = field(default_factory=list)
    """Each names a second plausible reading. `init` writes no study until they are answered."""

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".gz")

    def head(self, count: int = 500) -> list[Row]:
        return list(islice(self.rows(), count))

    def holding(self, rows: Callable[[], Iterable[Row]]) -> "Table":
        """Take rows that need not all have the same columns."""
        self.rows = rows
        self.columns = list(dict.fromkeys(name for row in rows() for name in row.values))
        return self

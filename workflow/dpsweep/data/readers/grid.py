"""Rows of cells under a header, as delimited files and spreadsheets hold them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dpsweep.data.readers.table import Row, Table
from dpsweep.errors import UserError

HEADER_WITHIN = 50
"""How many rows are searched for the header."""
SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!"}
Records = Iterable[tuple[int, list[Any]]]


def is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)


def numbered(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [str(number) for number in range(1, count + 1)]


def header_rank(roles_found: int, position: int, names: list[str]) -> tuple[int, int, bool]:
    """The header is the first row that names the most roles; where none names any, the first with several cells."""
    return roles_found, -position if roles_found else 0, len(names) > 1


def fill(table: Table, header: list[str], records: Callable[[], Records], unit: str) -> Table:
    names = table.columns = [name.strip() for name in header]
    named = max((index for index, name in enumerate(names, 1) if name), default=0)

    def rows() -> Iterator[Row]:
        nonlocal named
        after_blank, repeated = False, 0
        for number, cells in records():
            if is_blank(cells):
                after_blank = True
                if not table.labelled:
                    yield Row(f"{unit} {number}", {})
            elif len(cells) > len(names) and not is_blank(cells[len(names) :]):
                raise UserError(
                    f"{table.path}, {unit} {number}: {len(cells)} cells, but {len(names)} columns. "
                    "Put quotes around a text that holds the separator."
                )
            elif table.labelled and [str(cell or "").strip() for cell in cells] == names:
                table.dropped["repeated header"] = repeated = repeated + 1
            else:
                if not is_blank(cells[named:]):
                    named = len(names)  # Once is enough.
                    table.warnings.append(
                        f"{table.name}, {unit} {number}: a cell after the last named column is not read. "
                        "If it is the end of a text, move it there."
                    )
                values = [None if cell in SPREADSHEET_ERRORS else cell for cell in cells]  # As in the workbook.
                yield Row(f"{unit} {number}", dict(zip(names, values, strict=False)), cells, after_blank)
                after_blank = False

    table.rows = rows
    return table


def note_skipped(table: Table, above_header: Iterable[Iterable[Any]]) -> None:
    if count := sum(not is_blank(cells) for cells in above_header):
        table.notes.append(f"{table.name}: rows above the header were skipped ({count}).")

"""Rows of cells under a header, as delimited files and spreadsheets hold them."""

from collections.abc import Iterable
from typing import Any

from dpsweep.data.readers.table import Row, Table
from dpsweep.errors import UserError

HEADER_WITHIN = 50
"""How many rows are searched for the header."""
SPREADSHEET_ERRORS = {"#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!"}


def is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)


def header_rank(roles_found: int, position: int, names: list[str]) -> tuple[int, int, bool]:
    """The header is the first row that names the most roles; where none names any, the first with several cells."""
    return roles_found, -position if roles_found else 0, len(names) > 1


def fill(table: Table, header: list[str], records: Iterable[tuple[int, list[Any]]], unit: str) -> Table:
    table.columns = [name.strip() for name in header]
    after_blank = False
    for number, cells in records:
        if is_blank(cells):
            after_blank = True
            if not table.labelled:
                table.rows.append(Row(f"{unit} {number}", {}))
            continue
        if not is_blank(cells[len(header) :]):
            raise UserError(
                f"{table.path}, {unit} {number}: {len(cells)} cells, but {len(header)} columns. "
                "Put quotes around a text that holds the separator."
            )
        if table.labelled and [str(cell or "").strip() for cell in cells] == table.columns:
            table.dropped["repeated header"] += 1
            continue
        cells = [None if cell in SPREADSHEET_ERRORS else cell for cell in cells]  # As the workbook itself is read.
        table.rows.append(Row(f"{unit} {number}", dict(zip(table.columns, cells, strict=False)), after_blank))
        after_blank = False
    return table


def note_skipped(table: Table, above_header: Iterable[Iterable[Any]]) -> None:
    if count := sum(not is_blank(cells) for cells in above_header):
        table.notes.append(f"{table.name}: rows above the header were skipped ({count}).")

"""Excel workbooks: the one visible sheet that has the needed columns.

Not by python-calamine: it gives dates and whole numbers other types, and converting them back takes more code.
"""

import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

from dpsweep.data.columns import Roles
from dpsweep.data.content import check_size
from dpsweep.data.readers.grid import HEADER_WITHIN, fill, header_rank, is_blank, note_skipped, numbered
from dpsweep.data.readers.table import Table
from dpsweep.errors import UserError


def _sheets(data: bytes, path: Path) -> dict[str, list[list[Any]]]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))

    def value(cell: Any) -> Any:
        if cell.data_type == "e":  # Such as #N/A: the cell has no value.
            return None
        return unescape(cell.value).replace("\r\n", "\n") if isinstance(cell.value, str) else cell.value

    sheets = {}
    with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
                sheets[sheet.title] = [[value(cell) for cell in row] for row in sheet.iter_rows()]
    return sheets


def read_xlsx(data: bytes, roles: Roles, table: Table) -> Table:
    try:
        sheets = _sheets(data, table.path)
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise UserError(
            f"{table.path} is a zip file, but no readable xlsx workbook ({error}). Unzip it, or save it as xlsx or CSV."
        ) from None
    headers = [
        (title, index, ["" if cell is None else str(cell) for cell in cells])
        for title, rows in sheets.items()
        for index, cells in enumerate(rows[:HEADER_WITHIN])
        if not is_blank(cells)
    ]
    if not headers:
        return table
    fitting = {title: None for title, _, names in headers if roles.filled_by(names)}
    if len(fitting) > 1:
        raise UserError(f"{table.path} has data in several sheets ({', '.join(fitting)}). Keep one in each file.")
    title, index, names = max(headers, key=lambda header: header_rank(roles.found_in(header[2]), *header[1:]))
    rows = sheets[title]
    while is_blank(rows[-1]):  # Formatting alone makes a row exist.
        rows.pop()
    if roles.go_by_number and not roles.filled_by(names):
        index, names = -1, numbered(max(map(len, rows)))
    note_skipped(table, rows[: max(index, 0)])
    # Cells cannot slip sideways as in CSV, so those past the header are not refused.
    width = max((len(cells) for cells in rows[index + 1 :] if not is_blank(cells[len(names) :])), default=0)
    names = names + [""] * (width - len(names))
    padded = [(cells + [None] * len(names))[: len(names)] for cells in rows[index + 1 :]]
    return fill(table, names, lambda: enumerate(padded, index + 2), "row")

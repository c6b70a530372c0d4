"""CSV and TSV, with any usual separator, quoted or not."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from dpsweep.data.readers.grid import HEADER_WITHIN, fill, header_rank, note_skipped
from dpsweep.data.readers.table import Table
from dpsweep.errors import UserError

SEPARATORS = "\t,;|"
NO_SEPARATOR = "\x1f"
QUOTED = re.compile(r'"(?:[^"]|"")*"')
Records = list[tuple[int, list[str]]]

csv.field_size_limit(2**31 - 1)  # Our own limit on a text names the line.


@dataclass(frozen=True)
class Header:
    line: int
    """Counted from 1; 0 when the file has no header and the names are ours."""
    separator: str
    names: list[str]


def find_header(lines: list[str], score: Callable[[list[str]], int]) -> Header:
    candidates = [
        Header(number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for number, line in enumerate((line[:100_000].replace("\r", " ") for line in lines[:HEADER_WITHIN]), 1)
        for separator in SEPARATORS
    ]
    return max(candidates, key=lambda header: header_rank(score(header.names), header.line, header.names))


def _quoted_records(lines: list[str], header: Header, table: Table) -> Records:
    reader = csv.reader(
        (line + "\n" for line in lines[header.line :]),
        delimiter=header.separator,
        strict=True,
        skipinitialspace=header.separator != "\t",
    )
    records = []
    number = header.line + 1
    try:
        for cells in reader:
            records.append((number, cells))
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{table.path}, line {number}: a quote is not closed, or text follows a closing quote ({error}). "
            'Inside a quoted text, write a quote as "".'
        ) from None
    return records


def _tab_records(lines: list[str], header: Header, table: Table) -> Records:
    """In most TSV files a quote is just a character, but spreadsheets and pandas quote as in CSV."""
    plain = [(number, line.split("\t")) for number, line in enumerate(lines[header.line :], header.line + 1)]
    with_quotes = [cell for _, cells in plain for cell in cells if '"' in cell]
    if not with_quotes:
        return plain
    if any(len(cells) != len(header.names) for _, cells in plain if any(cells)):
        # Only quoted tabs and line breaks can make these rows whole.
        try:
            quoted = _quoted_records(lines, header, table)
        except UserError:
            return plain
        whole = all(len(cells) == len(header.names) for _, cells in quoted if any(cells))
        swallowed = any("\n" in cell and "\t" in cell for _, cells in quoted for cell in cells)
        if whole and not swallowed:
            return quoted
    if not all(QUOTED.fullmatch(cell) for cell in with_quotes):
        return plain
    all_quoted = header.line > 0 and '"' in lines[header.line - 1]
    needed = all(re.search('[",;]', cell[1:-1]) for cell in with_quotes)
    every_row = all('"' in "".join(cells) for _, cells in plain if any(cells)) and len(plain) > 1
    return _quoted_records(lines, header, table) if all_quoted or needed or every_row else plain


def read_delimited(lines: list[str], header: Header, table: Table) -> Table:
    note_skipped(table, (line.split(header.separator) for line in lines[: max(header.line - 1, 0)]))
    if len(header.names) == 1 and table.name.lower().endswith(".csv"):
        # One column does not show its separator, so a comma may be text.
        header = replace(header, separator=NO_SEPARATOR)
    records = (_tab_records if header.separator == "\t" else _quoted_records)(lines, header, table)
    return fill(table, header.names, records, "line")

"""CSV and TSV, with any usual separator, quoted or not.

Not by csv.Sniffer or clevercsv: both miss a header under a title, and clevercsv accepts a quote that never closes.
"""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

from dpsweep.data.content import check_rows
from dpsweep.data.readers.grid import HEADER_WITHIN, Records, fill, header_rank, note_skipped
from dpsweep.data.readers.table import Table
from dpsweep.data.readers.text import Text
from dpsweep.errors import UserError

SEPARATORS = "\t,;|"
NO_SEPARATOR = "\x1f"
QUOTED = re.compile(r'"(?:[^"]|"")*"')

csv.field_size_limit(2**31 - 1)  # Our own limit on a text names the line.


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    first: int = 0
    """Its lines count from 1. They are 0 when the file has no header and the names are ours."""
    last: int = 0


def find_header(text: Text, score: Callable[[list[str]], int]) -> Header:
    lines = [line[:100_000].replace("\r", " ") + "\n" for line in text.head(2 * HEADER_WITHIN)] or [""]
    candidates = []
    for index in range(min(len(lines), HEADER_WITHIN)):
        for separator in SEPARATORS:
            # A quoted name may hold line breaks, but a quote that never closes is only a character.
            reader = csv.reader(lines[index:], delimiter=separator, skipinitialspace=True, strict=True)
            try:
                names, length = next(reader, []), reader.line_num
            except csv.Error:
                names, length = next(csv.reader([lines[index][:-1]], delimiter=separator, skipinitialspace=True)), 1
            candidates.append(Header(separator, names, index + 1, index + length))
    return max(candidates, key=lambda header: header_rank(score(header.names), header.first, header.names))


def plain_records(text: Text, header: Header) -> Records:
    """A quote is only ever a character."""
    lines = enumerate(islice(text, header.last, None), header.last + 1)
    return ((number, line.split(header.separator)) for number, line in lines)


def _quoted_records(text: Text, header: Header) -> Records:
    reader = csv.reader(
        (line + "\n" for line in islice(text, header.last, None)),
        delimiter=header.separator,
        strict=True,
        skipinitialspace=header.separator != "\t",
    )
    number = header.last + 1
    try:
        for cells in reader:
            yield number, cells
            number = header.last + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{text.path}, line {number}: a quote is not closed, or text follows a closing quote ({error}). "
            'Inside a quoted text, write a quote as "".'
        ) from None


def _is_quoted_tsv(text: Text, header: Header) -> bool:
    """In most TSV files a quote is just a character, but spreadsheets and pandas quote as in CSV."""

    def every(test: Callable[[list[str]], object], records: Callable[[Text, Header], Records] = plain_records) -> bool:
        return all(test(cells) for _, cells in records(text, header) if any(cells))

    def is_whole(cells: list[str]) -> bool:
        return len(cells) == len(header.names) and not any("\n" in cell and "\t" in cell for cell in cells)

    if every(lambda cells: '"' not in "".join(cells)):
        return False
    try:
        # Only quoted tabs and line breaks can make such rows whole.
        if not every(is_whole) and every(is_whole, _quoted_records):
            return True
    except UserError:
        return False
    if not every(lambda cells: all(QUOTED.fullmatch(cell) for cell in cells if '"' in cell)):
        return False
    return (
        any('"' in line for line in text.head(header.last)[header.first - 1 :])
        or every(lambda cells: all(re.search('[",;]', cell[1:-1]) for cell in cells if '"' in cell))
        or (every(lambda cells: '"' in "".join(cells)) and len(text.head(header.last + 2)) > header.last + 1)
    )


def read_delimited(text: Text, header: Header, table: Table) -> Table:
    check_rows(text.path, text.line_ends - header.last)
    note_skipped(table, (line.split(header.separator) for line in text.head(max(header.first - 1, 0))))
    if len(header.names) == 1 and table.name.lower().endswith(".csv"):
        # One column does not show its separator, so a comma may be text.
        header = replace(header, separator=NO_SEPARATOR)
    records = plain_records if header.separator == "\t" and not _is_quoted_tsv(text, header) else _quoted_records
    return fill(table, header.names, lambda: records(text, header), "line")

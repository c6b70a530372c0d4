"""CSV and TSV, with any separator, quoted or not."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from dpsweep.data.readers.text import Text
from dpsweep.data.table import Records, Row, Table, is_blank, numbered
from dpsweep.errors import UserError

_NO_SEPARATOR = "\x1f"
_ROWS_BEYOND_CHANCE = 5
_UNNAMED = re.compile(r"(Unnamed: \d+)?")  # The second is how pandas saves the first.

csv.field_size_limit(2**31 - 1)  # Our own limit on a text names the line.


def header_of(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Give the names with which these lines begin, and how many lines they take."""
    lines = [line[:100_000].replace("\r", " ") + "\n" for line in lines] or [""]
    # A quoted name may hold line breaks, but a quote that never closes is only a character.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    try:
        return next(reader, []), reader.line_num
    except csv.Error:
        return next(csv.reader([lines[0][:-1]], delimiter=separator, skipinitialspace=separator != " ")), 1


def records(text: Text, after: int, separator: str, quotes: bool) -> Records:
    """Yield the cells of each row after the line `after`, with the row's first line."""
    lines, number = islice(text, after, None), after + 1
    if not quotes:
        yield from enumerate((line.split(separator) for line in lines), number)
        return
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=separator not in "\t ")
    try:
        for cells in reader:
            yield number, cells
            number = after + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{text.path}, line {number}: a quote is not closed, or text follows a closing quote ({error}). "
            'Inside a quoted text, write a quote as "".'
        ) from None


class _Slips:
    """This finds what leaves a file valid but wrong: stray quotes that merge rows, and a separator that cuts a text."""

    def __init__(self, table: Table, columns: list[str], is_spaced: bool) -> None:
        self.table, self.separator = table, table.layout.separator or _NO_SEPARATOR
        self.width, roles = len(columns), {role: name for role, name in table.roles.items() if name in columns}
        named = (index for index, name in enumerate(columns) if not _UNNAMED.fullmatch(name))
        self.named = max(*named, *map(columns.index, roles.values()), 0) + 1
        self.label = columns.index(roles["label"]) if "label" in roles else None
        last_input = max((columns.index(roles[role]) for role in ("text", "text_pair") if role in roles), default=0)
        self.label_follows_text = self.label is not None and self.label > last_input
        self.ends_unused = columns[self.named - 1] not in roles.values()
        # In prose a space or a line end follows a comma, or it marks thousands. A spaced file has a space after each.
        space = "" if is_spaced else " |"
        self.between_cells = re.compile(re.escape(self.separator) + rf"(?!{space}$|(?<=\d,)\d{{3}}\b)")

    def merged(self, row: Row) -> UserError:
        return UserError(
            f"{self.table.path}, {row.place}: a quote opens here and closes on a later line, and the lines between "
            "look like rows of their own. That would merge several people's rows into one text. Remove the stray "
            'quotes, or put the text in quotes and write its own as "". If it is one text, save the file as JSON Lines.'
        )

    def spilled(self, row: Row) -> UserError:
        return UserError(
            f"{self.table.path}, {row.place}: the row runs on past the last named column, so a separator "
            f"('{self.separator}') seems to have cut a text. Put quotes around the text, or if the cell is a remark, "
            "give its column a name."
        )

    def lines_are_rows(self, lines: list[str]) -> bool:
        enough = len(lines) >= _ROWS_BEYOND_CHANCE or (self.label is None and self.width > 2)
        return enough and all(len(self.between_cells.findall(line)) == self.width - 1 > 0 for line in lines)

    def hidden_labels(self, cells: list[str], lines: list[str]) -> list[str | None]:
        """Give what stands in the label's place on each line but the one that holds the row's own label."""
        width = self.width
        assert self.label is not None
        follows = any("\n" in cell for cell in cells[: self.label])
        lines = lines[:-1] if follows else lines[1:]
        # One or two lines of prose, such as `Well, no`, may end in a label by chance.
        split = [line.split(self.separator) if len(lines) > 2 else self.between_cells.split(line) for line in lines]
        return [parts[self.label - width * follows].strip() if len(parts) >= width else None for parts in split]

    def runs_on(self, cells: list[str]) -> bool:
        if len(cells) <= self.named or self.separator == "\t" or "words" in self.table.roles:
            return False
        pushed = self.ends_unused and len(cells) > self.width and not is_blank([cells[self.named - 1]])
        return pushed or not is_blank([cells[self.named]])


def _refusing_slips(rows: Iterable[Row], slips: _Slips) -> Iterator[Row]:
    """Pass the rows on. Most slips show only at the end, against the labels of the sound rows."""
    labels: set[str | None] = set()
    several_lines: list[tuple[Row, list[str | None]]] = []
    long_rows: dict[str | None, Row] = {}
    has_short_rows = False
    for row in rows:
        cells = row.cells or []
        label = cells[slips.label].strip() if slips.label is not None and slips.label < len(cells) else None
        if slips.runs_on(cells):
            long_rows.setdefault(label if slips.label_follows_text else None, row)
        elif cells:
            has_short_rows = True
            labels.update([label] if label else [])
        if "\n" in (joined := slips.separator.join(cells)):
            lines = [line for line in joined.split("\n") if line.strip()]
            if len(lines) > 1 and slips.lines_are_rows(lines):
                raise slips.merged(row)
            if slips.label is not None and any(hidden := slips.hidden_labels(cells, lines)):
                several_lines.append((Row(row.place, {}), hidden))
        yield row
    for row, hidden in several_lines:
        if 2 * sum(label in labels for label in hidden) > len(hidden):
            raise slips.merged(row)
    for label, row in long_rows.items():
        # A known label after the text shows that nothing has moved, and a cell in every row is a column.
        if has_short_rows and label not in {*labels, ""}:
            raise slips.spilled(row)


def read_delimited(table: Table) -> None:
    layout, text = table.layout, Text(table.path, table.layout)
    separator, lines, last = layout.separator or _NO_SEPARATOR, text.head(layout.header + 50), 0
    if layout.header:
        names, length = header_of(lines[layout.header - 1 :], separator)
        last = layout.header + length - 1
    else:
        filled = (cells for _, cells in records(text, 0, separator, layout.quotes) if not is_blank(cells))
        names = numbered(len(next(filled, [])))
    table.fill(names, lambda: records(text, last, separator, layout.quotes), "line")
    rows, columns, lines = table.rows, table.columns, lines[last : last + 20]
    is_spaced = 2 * sum(line.count(separator) == line.count(f"{separator} ") > 0 for line in lines) > len(lines)
    # The checks need the roles, which are not known yet.
    table.rows = lambda: _refusing_slips(rows(), _Slips(table, columns, is_spaced)) if table.roles else rows()

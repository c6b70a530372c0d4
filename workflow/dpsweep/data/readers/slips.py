"""Slips that leave a CSV file valid but wrong: stray quotes that merge rows, and a separator that cuts a text."""

import re
from collections.abc import Iterable, Iterator

from dpsweep.data.columns import inputs_of
from dpsweep.data.readers.grid import is_blank
from dpsweep.data.readers.table import Row, Table
from dpsweep.errors import UserError
from dpsweep.registry import row_reader

_ROWS_BEYOND_CHANCE = 5
_UNNAMED = re.compile(r"(Unnamed: \d+)?")  # The second is how pandas saves the first.


class _Grid:
    def __init__(self, table: Table, separator: str, kind: str, is_spaced: bool) -> None:
        self.table, self.separator, self.kind = table, separator, kind
        columns, roles = table.columns, table.roles
        named = (index for index, name in enumerate(columns) if not _UNNAMED.fullmatch(name))
        self.named = max(*named, *map(columns.index, roles.values()), 0) + 1
        self.label = columns.index(roles["label"]) if "label" in roles else None
        last_input = max((columns.index(roles[role]) for role in inputs_of(kind) if role in roles), default=0)
        self.label_follows_text = self.label is not None and self.label > last_input
        self.ends_unused = columns[self.named - 1] not in roles.values()
        # In prose a space or a line end follows a comma, or it marks thousands. A spaced file has a space after each.
        space = "" if is_spaced else " |"
        self.between_cells = re.compile(re.escape(separator) + rf"(?!{space}$|(?<=\d,)\d{{3}}\b)")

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
        enough = len(lines) >= _ROWS_BEYOND_CHANCE or (self.label is None and len(self.table.columns) > 2)
        return enough and all(
            len(self.between_cells.findall(line)) == len(self.table.columns) - 1 > 0 for line in lines
        )

    def hidden_labels(self, cells: list[str], lines: list[str]) -> list[str | None]:
        """What stands in the label's place on each line but the one that holds the row's own label."""
        width = len(self.table.columns)
        assert self.label is not None
        follows = any("\n" in cell for cell in cells[: self.label])
        lines = lines[:-1] if follows else lines[1:]
        # One or two lines of prose, such as `Well, no`, may end in a label by chance.
        split = [line.split(self.separator) if len(lines) > 2 else self.between_cells.split(line) for line in lines]
        return [parts[self.label - width * follows].strip() if len(parts) >= width else None for parts in split]

    def runs_on(self, cells: list[str]) -> bool:
        if len(cells) <= self.named or self.separator == "\t" or row_reader(self.kind).by_word:
            return False
        pushed = self.ends_unused and len(cells) > len(self.table.columns) and not is_blank([cells[self.named - 1]])
        return pushed or not is_blank([cells[self.named]])


def refusing_slips(rows: Iterable[Row], table: Table, separator: str, kind: str, is_spaced: bool) -> Iterator[Row]:
    """Pass the rows on. Most slips show only at the end, against the labels of the sound rows."""
    grid = _Grid(table, separator, kind, is_spaced)
    labels: set[str | None] = set()
    several_lines: list[tuple[Row, list[str | None]]] = []
    long_rows: dict[str | None, Row] = {}
    has_short_rows = False
    for row in rows:
        cells = row.cells or []
        label = cells[grid.label].strip() if grid.label is not None and grid.label < len(cells) else None
        if grid.runs_on(cells):
            long_rows.setdefault(label if grid.label_follows_text else None, row)
        elif cells:
            has_short_rows = True
            labels.update([label] if label else [])
        if "\n" in (joined := separator.join(cells)):
            lines = [line for line in joined.split("\n") if line.strip()]
            if len(lines) > 1 and grid.lines_are_rows(lines):
                raise grid.merged(row)
            if grid.label is not None and any(hidden := grid.hidden_labels(cells, lines)):
                several_lines.append((Row(row.place, {}), hidden))
        yield row
    for row, hidden in several_lines:
        if 2 * sum(label in labels for label in hidden) > len(hidden):
            raise grid.merged(row)
    for label, row in long_rows.items():
        # A known label after the text shows that nothing has moved, and a cell in every row is a column.
        if has_short_rows and label not in {*labels, ""}:
            raise grid.spilled(row)

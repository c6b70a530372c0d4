"""JSON Lines, and JSON that holds a table in one of the usual shapes.

Not by ijson: it refuses the NaN that Python writes, and keeps the last of a repeated key without a word.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from dpsweep.data.content import check_rows
from dpsweep.data.readers.annotations import flat_row
from dpsweep.data.readers.squad import is_squad, read_squad
from dpsweep.data.readers.table import Table
from dpsweep.data.readers.text import Text
from dpsweep.errors import UserError

NOT_SPACE = re.compile(r"\S")
LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' occurs twice")
    return value


def _documents(text: Text, in_list: bool = False) -> Iterator[tuple[str, Any]]:
    """The file's values, or those in its one list, which is then never held whole."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    blocks = text.blocks()
    held, line, start, end = "", 1, 0, 0
    marks = "[" if in_list else None  # One of these must come next. After the list, nothing may.
    while True:
        match = NOT_SPACE.search(held, end)
        line += held.count("\n", start, match.start() if match else len(held))
        if match is None:
            held, start, end = next(blocks, ""), 0, 0
            if not held and in_list and marks != "":
                raise UserError(f"{text.path}, line {line}: not valid JSON (the list is not closed). Copy it again.")
            if not held:
                return
            continue
        start = match.start()
        if marks is not None:
            if match[0] not in marks:
                expected = " or ".join(map(repr, marks)) or "the end of the file"
                raise UserError(f"{text.path}, line {line}: not valid JSON (expected {expected}, found {match[0]!r}).")
            end, marks = match.end(), "" if match[0] == "]" else None
            continue
        try:
            value, end = decoder.raw_decode(held, start)
        except json.JSONDecodeError as error:
            cut_short = error.pos == len(held) or error.msg.startswith("Unterminated")
            if cut_short and (more := next(blocks, "")):
                # A value that fills a block is a whole document, and needs all the rest.
                held, start, end = "".join([held[start:], more, *(blocks if start == 0 else ())]), 0, 0
                continue
            later = held.count("\n", start, error.pos)
            begun = f" The value begins on line {line}." if later else ""
            where = f"line {line + later}, column {error.colno}"
            raise UserError(f"{text.path}, {where}: not valid JSON ({error.msg}).{begun}") from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{text.path}, line {line}: not valid JSON ({error}).") from None
        marks = ",]" if in_list else None
        yield f"line {line}", value


def _items(value: Any, table: Table, lists_are_cells: bool) -> list[Any] | None:
    """The rows of a whole document, or None if it is one row itself."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    names, data = value.get("columns"), value.get("data")
    if isinstance(names, list) and isinstance(data, list):  # pandas, orient="split"
        if not all(isinstance(cells, list) and len(cells) == len(names) for cells in data):
            raise UserError(f"{table.path}: each row of 'data' needs {len(names)} cells, one per column.")
        return [dict(zip(map(str, names), cells, strict=True)) for cells in data]
    tables = [k for k, v in value.items() if isinstance(v, list) and v and isinstance(v[0], dict) and k != "answers"]
    if len(tables) > 1:
        raise UserError(f"{table.path} holds several tables ({', '.join(tables)}). Save each in its own file.")
    if tables:
        return list(value[tables[0]])
    columns = list(value.values())
    if columns and all(isinstance(column, dict) for column in columns):
        if not all(key.isdigit() for key in columns[0]):
            return columns  # Rows under their ids.
        keys = dict.fromkeys(key for column in columns for key in column)  # pandas' default
        return [{name: column.get(key) for name, column in value.items()} for key in keys]
    if columns and all(isinstance(column, list) for column in columns):
        if lists_are_cells and not any(isinstance(cell, list) for column in columns for cell in column):
            return None
        if len({len(column) for column in columns}) > 1:
            raise UserError(f"{table.path}: the lists under {', '.join(value)} differ in length.")
        return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return None


def read_json_rows(text: Text, table: Table, lists_are_cells: bool) -> Table:
    in_list = bool(LIST_OF_OBJECTS.match(next(text.blocks(), "")))
    first = [value for _, value in islice(_documents(text, in_list), 2)]
    held = _items(first[0], table, lists_are_cells) if len(first) == 1 and not in_list else None

    def items() -> Iterable[Any]:
        return (value for _, value in _documents(text, in_list)) if held is None else held

    if is_squad(held or first):
        return read_squad(list(items()), table)
    if in_list or held is not None:
        return table.holding(lambda: (flat_row(f"item {n}", item, table) for n, item in enumerate(items(), 1)))
    check_rows(text.path, text.line_ends)
    return table.holding(lambda: (flat_row(place, value, table) for place, value in _documents(text)))

"""JSON Lines, and JSON that holds a table in one of the usual shapes."""

import json
import re
from collections import Counter
from typing import Any

from dpsweep.data.readers.squad import is_squad, read_squad
from dpsweep.data.readers.table import Row, Table
from dpsweep.errors import UserError

NOT_SPACE = re.compile(r"\S")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' occurs twice")
    return value


def _documents(text: str, table: Table) -> list[tuple[str, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    documents = []
    line, start, end = 1, 0, 0
    while match := NOT_SPACE.search(text, end):
        line += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            begun = f" The value begins on line {line}." if line != error.lineno else ""
            raise UserError(f"{table.path}, {where}: not valid JSON ({error.msg}).{begun}") from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{table.path}, line {line}: not valid JSON ({error}).") from None
        documents.append((f"line {line}", value))
    return documents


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


def read_json_rows(text: str, table: Table, lists_are_cells: bool) -> Table:
    documents = _documents(text, table)
    if len(documents) == 1 and (items := _items(documents[0][1], table, lists_are_cells)) is not None:
        documents = [(f"item {number}", item) for number, item in enumerate(items, 1)]
    if is_squad(articles := [value for _, value in documents]):
        return read_squad(articles, table)
    for place, value in documents:
        if not isinstance(value, dict):
            raise UserError(f'{table.path}, {place}: expected an object such as {{"text": ...}}.')
    return table.holding([Row(place, value) for place, value in documents])

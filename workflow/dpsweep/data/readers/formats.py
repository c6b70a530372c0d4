"""Reading a file as its layout says. Nothing here guesses, so no row changes how another is read."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from dpsweep.data.columns import Roles
from dpsweep.data.readers.conllu import read_conllu
from dpsweep.data.readers.delimited import read_delimited
from dpsweep.data.readers.folders import read_brat, read_class_folders, read_imdb
from dpsweep.data.readers.json_rows import read_json_rows
from dpsweep.data.readers.text import Text
from dpsweep.data.readers.words import join_word_rows, read_word_columns
from dpsweep.data.readers.xlsx import read_xlsx
from dpsweep.data.table import Row, Table
from dpsweep.data.values import BadValue, nested
from dpsweep.study.model import Layout

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?: ?,)?[ \t]*")


def _fasttext_rows(table: Table) -> Iterator[Row]:
    for number, line in enumerate(Text(table.path, table.layout), 1):
        if line.strip() or not table.labelled:
            labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
            label = labels[0] if len(labels) == 1 else labels or None
            yield Row(f"line {number}", {"text": FASTTEXT_LABEL.sub("", line), "label": label})


def _plain_rows(table: Table, name: str) -> Iterator[Row]:
    lines = enumerate(Text(table.path, table.layout), 1)
    if table.layout.format == "lines":
        yield from (Row(f"line {number}", {name: line}) for number, line in lines)
    for is_filled, paragraph in groupby(lines, key=lambda line: bool(line[1].strip())):
        if is_filled:
            numbers, texts = zip(*paragraph, strict=True)
            yield Row(f"line {numbers[0]}", {name: "\n".join(map(str.rstrip, texts))})


def read_rows(table: Table, roles: Roles, half: str | None = None) -> None:
    """Give the table its columns and rows. `half` chooses IMDb's train or test reviews."""
    match table.layout.format:
        case "csv":
            read_delimited(table)
        case "json":
            read_json_rows(table, lists_are_cells=roles.reader.by_word)
        case "parquet" | "arrow":
            from dpsweep.data.readers.parquet import read_arrow, read_parquet  # Planning must not wait for pyarrow.

            (read_arrow if table.layout.format == "arrow" else read_parquet)(table)
        case "folders":
            read_class_folders(table)
        case "brat":
            read_brat(table)
        case "xlsx":
            read_xlsx(table)
        case "conll" | "inline":
            read_word_columns(table)
        case "conllu":
            read_conllu(table)
        case "imdb":
            read_imdb(table, half)
        case "fasttext":
            table.columns, table.rows = ["text", "label"], lambda: _fasttext_rows(table)
        case "lines" | "paragraphs":
            name = roles.named.get(roles.required[0], roles.required[0])
            table.columns, table.rows = [name], lambda: _plain_rows(table, name)


def _with_nested_keys(row: Row, names: list[str]) -> Row:
    for name in (name for name in names if name not in row.values):
        column = max((column for column in row.values if name.startswith(f"{column}.")), key=len, default=None)
        if column is not None:
            with suppress(KeyError, TypeError, BadValue):
                value = row.values[column]
                for key in name[len(column) + 1 :].split("."):
                    value = nested(value)[key]
                row.values[name] = value
    return row


def add_nested_keys(table: Table, names: Iterable[str]) -> None:
    """Make a column of each name such as `translation.de` that leads into the cells of another."""
    rows, starts = table.rows, tuple(f"{column}." for column in table.columns)
    if dotted := [name for name in dict.fromkeys(names) if name.startswith(starts)]:
        table.rows = lambda: (_with_nested_keys(row, dotted) for row in rows())
        new = [name for name in dotted if name not in table.columns]
        table.columns = table.columns + [name for name in new if any(name in row.values for row in table.rows())]


def read_table(path: Path, roles: Roles, layout: Layout, half: str | None = None) -> Table:
    """Read the rows of a file whose layout and columns are all stated."""
    table = roles.table(path, layout)
    read_rows(table, roles, half)
    add_nested_keys(table, [*roles.named.values(), *layout.label_columns, layout.verdict or ""])
    if any(row.values for row in table.rows()):
        table.roles = roles.resolve(table, only_named=True)
        if layout.word_rows and roles.reader.by_word:
            join_word_rows(table)
    return table

"""JSON Lines, and JSON that holds a table in one of the usual shapes, with SQuAD and the tools for annotation.

Not by ijson: it refuses the NaN that Python writes, and keeps the last of a repeated key without a word.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dpsweep.data.readers.text import Text
from dpsweep.data.table import Row, Table
from dpsweep.data.values import holds_turns
from dpsweep.errors import UserError

CHOICES = "choices_by_field"
NOT_SPACE = re.compile(r"\S")
LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' occurs twice")
    return value


def _documents(text: Text, in_list: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield the file's values, or those in its one list, which is then never held whole."""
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
    """Give the rows of a whole document, or None if it is one row itself."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if any(map(holds_turns, value.values())):  # The turns of one conversation are no rows.
        return None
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


def _label_studio_result(annotation: Any) -> dict[str, Any]:
    results = [result.get("value") or {} for result in annotation["result"]]
    spans = [value for value in results if "start" in value and "labels" in value]
    by_field: dict[str, list[Any]] = defaultdict(list)
    for result, value in zip(annotation["result"], results, strict=True):
        if "choices" in value:
            by_field[str(result.get("from_name"))] += sorted(value["choices"], key=str)
    return {
        CHOICES: by_field,
        "spans": sorted(spans, key=lambda span: str(span["start"])),
        "label": sorted((choice for value in results for choice in value.get("choices", [])), key=str),
    }


def _label_studio_row(place: str, task: dict[str, Any], annotations: list[Any], table: Table) -> Row:
    try:
        results = [_label_studio_result(made) for made in annotations if not made.get("was_cancelled")]
    except (AttributeError, KeyError, TypeError):
        raise UserError(f"{table.path}, {place}: expected Label Studio's annotations, each with a 'result'.") from None
    values = {"id": task.get("id"), **task["data"]}
    if not results or any(result != results[0] for result in results):
        return Row(place, values, left_out="annotations that disagree" if results else "no annotation")
    # A label that was imported with the text is not the annotation, and must not stand in for one.
    return Row(place, values | results[0])


def _squad_rows(article: dict[str, Any], number: int, table: Table) -> Iterator[Row]:
    """Each question also gets its article's and paragraph's keys, so `title` or `context` can be a group."""

    def children(parent: Any, key: str, place: str) -> list[dict[str, Any]]:
        found = parent.get(key) if isinstance(parent, dict) else None
        if not isinstance(found, list) or not all(isinstance(child, dict) for child in found):
            raise UserError(f"{table.path}, {place}: expected a list of objects under '{key}'.")
        return found

    paragraphs = children(article, "paragraphs", f"article {number}")
    for paragraph_number, paragraph in enumerate(paragraphs, 1):
        within = f"article {number}, paragraph {paragraph_number}"
        for question_number, question in enumerate(children(paragraph, "qas", within), 1):
            place = f"{within}, question {question_number}"
            # An untitled article goes by its opening: its number would change with the articles before it.
            values = {"title": paragraphs[0].get("context"), **article, **paragraph, **question}
            del values["paragraphs"], values["qas"]
            if question.get("is_impossible") is True:
                values["answers"] = []
            elif table.labelled and question.get("is_impossible") is False and not question.get("answers"):
                raise UserError(f"{table.path}, {place}: is_impossible is false, but there is no answer.")
            yield Row(place, values)


def _flat_rows(item: Any, place: str, number: int, table: Table) -> Iterator[Row]:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], dict):
        item = {"text": item[0], **item[1]}  # spaCy's training pairs.
    if not isinstance(item, dict):
        raise UserError(f'{table.path}, {place}: expected an object such as {{"text": ...}}.')
    annotations = item.get("annotations", item.get("completions"))
    if isinstance(item.get("data"), dict) and isinstance(annotations, list):
        yield _label_studio_row(place, item, annotations, table)
    elif isinstance(item.get("paragraphs"), list):
        yield from _squad_rows(item, number, table)
    else:
        yield Row(place, item)


def read_json_rows(table: Table, lists_are_cells: bool) -> None:
    text = Text(table.path, table.layout)
    in_list = bool(LIST_OF_OBJECTS.match(next(text.blocks(), "")))
    first = [value for _, value in islice(_documents(text, in_list), 2)]
    held = _items(first[0], table, lists_are_cells) if len(first) == 1 and not in_list else None

    def rows() -> Iterator[Row]:
        items = _documents(text, in_list) if held is None else (("", item) for item in held)
        for number, (line, item) in enumerate(items, 1):
            yield from _flat_rows(item, line if line and not in_list else f"item {number}", number, table)

    table.hold(rows)

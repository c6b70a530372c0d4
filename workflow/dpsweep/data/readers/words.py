"""Words with their tags: CoNLL columns, inline tags such as `word|TAG`, and tables with a word in each row."""

import re
from array import array
from collections.abc import Iterator
from itertools import chain, islice

from dpsweep.data.readers.text import Text
from dpsweep.data.table import Row, Table, numbered
from dpsweep.data.tags import ENTITY_TAG, is_known_tag
from dpsweep.errors import UserError
from dpsweep.study.model import Layout

MAX_WORDS = 100_000
TOKEN = re.compile(r"[^ \t\r]+")
_TAG_OF_ANY_SET = re.compile(r"[A-Z]+\$?|#")
Sentence = list[tuple[int, list[str]]]
"""The line and the cells of each word."""


def cells_of(line: str) -> list[str]:
    line = line.strip(" \t\r")
    cells = line.split("\t" if "\t" in line else " ")
    return [word for cell in cells if (word := cell.strip(" "))] if line.strip() else []


def ends_in_tag(cells: list[str]) -> bool:
    return len(cells) > 1 and is_known_tag(cells[-1])


def mended(line: str, cells: list[str], layout: Layout) -> list[str]:
    """Give the cells of a line whose word is a space, or whose entity type holds one."""
    if len(cells) == layout.width - 1 and cells[-1] in layout.word_tags:
        position = int(layout.numbered)
        if not line.split("\t" if "\t" in line else " ")[position].strip():
            return [*cells[:position], " ", *cells[position:]]
    tag = cells[layout.width - 1 :]
    spaced = "\t" not in line and layout.width > 1 and len(tag) > 1 and ENTITY_TAG.fullmatch(tag[0])
    if spaced and not any(cell == "O" or ENTITY_TAG.fullmatch(cell) for cell in tag[1:]):
        return [*cells[: layout.width - 1], " ".join(tag)]
    return cells


def _is_comment(line: str, cells: list[str], layout: Layout, opens_sentence: bool) -> bool:
    """`#` and hashtags are words too, but then the line looks like every other."""
    fits = len(cells) == layout.width
    if "\t" in line.strip():
        is_tagged = cells[-1] in layout.word_tags or ends_in_tag(cells)
        return opens_sentence and (layout.numbered or (not is_tagged and (not fits or "O" in layout.word_tags)))
    if "=" in cells or layout.numbered:
        return True
    if layout.separator == "\t" or not fits:
        return cells[0] == "#" or not ends_in_tag(cells)
    is_tagged = cells[-1] in layout.word_tags or ends_in_tag(cells) or cells[-1] == "#"
    is_hashtag = cells[0].strip("#") and _TAG_OF_ANY_SET.fullmatch(cells[-1]) and "O" not in layout.word_tags
    return opens_sentence and layout.width > 1 and not (is_tagged or is_hashtag)


def _conll_sentences(table: Table) -> Iterator[Sentence]:
    sentence: Sentence = []
    layout, least = table.layout, 1 + table.labelled
    for number, line in islice(enumerate(chain(Text(table.path, layout), [""]), 1), layout.skip, None):
        cells = cells_of(line)
        if not cells or cells[0] == "-DOCSTART-":
            if sentence:
                yield sentence
            sentence = []
            continue
        if len(cells) != layout.width:
            cells = mended(line, cells, layout)
        if cells[0].startswith("#") and _is_comment(line, cells, layout, opens_sentence=not sentence):
            if len(cells) == layout.width and cells[0] != "#" and "=" not in line and not table.warnings:
                table.warnings.append(f"{table.name}: line {number} and its like are read as comments, not as words.")
            continue
        if len(cells) != layout.width or layout.width < least:
            raise UserError(
                f"{table.path}, line {number}: expected {max(layout.width, least)} columns, from the word to its tag, "
                f"but found {len(cells)}. If words hold spaces, separate the columns with tabs."
            )
        sentence.append((number, cells))
        if len(sentence) > MAX_WORDS:
            raise UserError(
                f"{table.path}, line {sentence[0][0]}: a sentence of over {MAX_WORDS:,} words, the limit. "
                "Put a blank line after each sentence."
            )


def _inline_sentences(table: Table) -> Iterator[Sentence]:
    mark, count = table.layout.separator or " ", table.layout.width - 1
    for number, line in enumerate(Text(table.path, table.layout), 1):
        words = [token.rsplit(mark, count) for token in TOKEN.findall(line)]
        if not words or line.startswith(("# ", "-DOCSTART-")):
            continue
        if bare := next((cells for cells in words if len(cells) <= count or not cells[-1]), None):
            raise UserError(
                f"{table.path}, line {number}: '{mark.join(bare)[:60]}' lacks a tag. "
                f"Write every word as word{f'{mark}TAG' * count}."
            )
        yield [(number, [cells[0] or " ", *cells[1:]]) for cells in words]


def read_word_columns(table: Table) -> None:
    """The columns have no names, and go by their numbers."""
    sentences = _inline_sentences if table.layout.format == "inline" else _conll_sentences

    def rows() -> Iterator[Row]:
        for sentence in sentences(table):
            lines, cells = zip(*sentence, strict=True)
            values = dict(zip(table.columns, map(list, zip(*cells, strict=True)), strict=True))
            yield Row(f"line {lines[0]}", values, word_lines=array("I", lines))

    table.columns, table.rows = numbered(table.layout.width), rows


def join_word_rows(table: Table) -> None:
    """Make each row a sentence."""
    words, sentence_id = table.rows, table.layout.sentence_id
    if sentence_id and sentence_id not in table.columns:
        raise UserError(f"{table.path} has no column '{sentence_id}' (layout.sentence_id). Correct it or remove it.")
    keys = [key for key in (sentence_id, table.roles.get("group"), table.roles.get("language")) if key]

    def joined(rows: list[Row]) -> Row:
        listed = {name: [row.values.get(name) for row in rows] for name in table.columns}
        per_word = {table.roles[role]: listed[table.roles[role]] for role in ("words", "tags") if role in table.roles}
        return Row(rows[0].place, rows[0].values | per_word, [listed[name] for name in table.columns])

    def sentences() -> Iterator[Row]:
        rows: list[Row] = []
        required = ("words", "tags") if table.labelled else ("words",)
        for row in (row for row in words() if row.values or table.labelled):
            if missing := [table.roles[role] for role in required if table.roles[role] not in row.values]:
                raise UserError(f"{table.path}, {row.place}: the row has no '{missing[0]}'.")
            # A blank id continues the sentence above, as in merged cells.
            changed = rows and any(row.values.get(key) not in (None, "", rows[0].values.get(key)) for key in keys)
            if changed or (rows and row.after_blank and sentence_id is None):
                yield joined(rows)
                rows = []
            rows.append(row)
        if rows:
            yield joined(rows)

    table.rows = sentences

"""CoNLL-U. A sentence's comments (`# speaker = A`) become columns beside its words, as do entity tags in MISC.

Not by the conllu package: it cuts a word at two spaces, which shifts its tags, and accepts missing lines and columns.
"""

import re
from array import array
from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any

from dpsweep.data.readers.text import Text
from dpsweep.data.readers.words import Sentence
from dpsweep.data.table import Row, Table, plain
from dpsweep.errors import UserError
from dpsweep.files import hash_value

NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # A range such as 3-4, or an empty node such as 8.1.
DOCUMENT = "newdoc id"
TAG_FIELDS = {"upos": 3, "xpos": 4}


def _sentences(text: Text) -> Iterator[tuple[int, dict[str, str], Sentence]]:
    """Yield each sentence with the first line of its document or of itself, and its comments.

    A document without an id has ''.
    """
    comments: dict[str, str] = {}
    document: dict[str, str] = {}
    words: Sentence = []
    began = 0
    for number, line in enumerate(chain(text, [""]), 1):
        line = line.strip(" \t\r")
        is_comment = line.startswith("#")
        key, equals, value = (part.strip() for part in line[1:].partition("=")) if is_comment else ("", "", "")
        opens_document = is_comment and plain(key) in ("newdoc", "newdocid")
        cells = [] if is_comment or not line.strip() else line.split("\t") if "\t" in line else line.split()
        position = cells[0].strip() if cells else None
        if words and (not line.strip() or opens_document or (key == "sent_id" and equals) or position == "1"):
            yield began, comments | document, words
            comments, words = {}, []
        if opens_document:
            document = {DOCUMENT: value}
        if opens_document or (not document and not words):
            began = number
        if equals:
            comments[key] = value
        if position is None or NOT_A_WORD.fullmatch(position):
            continue
        if len(cells) != 10:
            raise UserError(f"{text.path}, line {number}: expected 10 columns with tabs between, found {len(cells)}.")
        if position != str(len(words) + 1):
            raise UserError(
                f"{text.path}, line {number}: expected word number {len(words) + 1}, found "
                f"'{cells[0][:20]}'. Look for a missing line, or a blank line inside the sentence."
            )
        words.append((number, cells))


def _misc(cells: list[str]) -> dict[str, str]:
    items = (item.rpartition("=") for item in cells[9].strip().split("|") if item != "_")
    return {f"misc.{key}" if key else "misc": value for key, _, value in items}


def _rows(table: Table) -> Iterator[Row]:
    layer = {name for name in table.roles.values() if name.startswith("misc")}  # A sentence may have no entity.
    for _, document in groupby(_sentences(Text(table.path, table.layout)), key=lambda sentence: sentence[0]):
        sentences, digest = list(document), None
        # A document without an id goes by its content: its number would change with the documents before it.
        for _, comments, words in sentences if sentences[0][1].get(DOCUMENT) == "" else ():
            digest = hash_value([digest, comments, [cells[1] for _, cells in words]])
        for _, comments, words in sentences:
            values: dict[str, Any] = comments | ({DOCUMENT: digest} if digest else {})
            values["words"] = [cells[1] for _, cells in words]
            for name, at in TAG_FIELDS.items():
                values[name] = [None if cells[at].strip() == "_" else cells[at] for _, cells in words]
            misc = [_misc(cells) for _, cells in words]
            values |= {name: [found.get(name, "O") for found in misc] for name in sorted(layer.union(*misc))}
            yield Row(f"line {words[0][0]}", values, word_lines=array("I", (number for number, _ in words)))


def read_conllu(table: Table) -> None:
    table.hold(lambda: _rows(table))

"""CoNLL-U. A sentence's comments (`# speaker = A`) become columns beside its words, as do entity tags in MISC.

Not by the conllu package: it cuts a word at two spaces, which shifts its tags, and accepts missing lines and columns.
"""

import re
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby

from dpsweep.data.columns import Roles, how_to_name, plain
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.readers.text import Text
from dpsweep.data.readers.word_columns import Sentence
from dpsweep.data.tags import respelled
from dpsweep.errors import UserError
from dpsweep.files import hash_value

NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # A range such as 3-4, or an empty node such as 8.1.
DOCUMENT = "newdoc id"
TAG_FIELDS = {"upos": 3, "xpos": 4}


def _sentences(text: Text) -> Iterator[tuple[int, dict[str, str], Sentence]]:
    """Each with the line at which its document began, and its comments. A document without an id has ''."""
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
            began, document = number, {DOCUMENT: value}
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


def read_conllu(text: Text, roles: Roles, table: Table) -> Table:
    keys: dict[str, None] = {}
    filled: set[str] = set()
    in_misc: Counter[str] = Counter()
    entities: Counter[str] = Counter()
    # A document without an id goes by its content: its number would change with the documents before it.
    digests: dict[int, str] = {}
    for began, sentences in groupby(_sentences(text), key=lambda sentence: sentence[0]):
        for _, comments, words in sentences:
            keys |= dict.fromkeys([*comments, "words", *TAG_FIELDS])
            if comments.get(DOCUMENT) == "":
                digests[began] = hash_value([digests.get(began), comments, [cells[1] for _, cells in words]])
            filled.update(name for name, at in TAG_FIELDS.items() if any(c[at].strip() != "_" for _, c in words))
            for name, value in (item for _, cells in words if cells[9] != "_" for item in _misc(cells).items()):
                in_misc[name] += value != "O"
                entities[name] += respelled(value) is not None
    layers = [name for name, count in entities.items() if count > 0.9 * in_misc[name]]

    def rows() -> Iterator[Row]:
        for began, comments, words in _sentences(text):
            tags = {n: [None if c[at].strip() == "_" else c[at] for _, c in words] for n, at in TAG_FIELDS.items()}
            tags |= {name: [_misc(cells).get(name, "O") for _, cells in words] for name in layers}
            document = {DOCUMENT: digests[began]} if began in digests else {}
            values = {**comments, **document, "words": [cells[1] for _, cells in words], **tags}
            yield Row(f"line {words[0][0]}", values, word_lines=array("I", (number for number, _ in words)))

    table.columns, table.rows = [*keys, *layers], rows
    offered = [*sorted(filled & {"upos"}), *layers] or sorted(filled)
    if offered and not roles.chosen("tags"):
        if offered[0] != "upos":
            table.roles["tags"] = offered[0]
            table.notes.append(f"{table.name}: UPOS is empty, so the tags are read from {offered[0]}.")
        if len(offered) > 1:
            choice = f"{' or '.join(offered)}? {how_to_name(tags=offered[-1])}"
            table.questions.append(f"{table.path}: are the tags those in {choice}")
    return table

"""CoNLL-U. A sentence's comments (`# speaker = A`) become columns beside its words."""

import re
from typing import Any

from dpsweep.data.readers.table import Row, Table
from dpsweep.data.readers.text import split_lines
from dpsweep.errors import UserError

NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # A range such as 3-4, or an empty node such as 8.1.


def read_conllu(text: str, table: Table) -> Table:
    rows = []
    comments: dict[str, Any] = {}
    words: list[list[str]] = []
    lines: list[int] = []

    def end_sentence() -> None:
        nonlocal comments, words, lines
        if not words:
            return
        tags = {
            name: [None if word[index].strip() == "_" else word[index] for word in words]
            for name, index in (("upos", 3), ("xpos", 4))
        }
        values = {**comments, "words": [word[1] for word in words], **tags}
        rows.append(Row(f"line {lines[0]}", values, word_lines=lines))
        # A document's id holds for all its sentences.
        comments, words, lines = {key: comments[key] for key in comments.keys() & {"newdoc id"}}, [], []

    for number, line in enumerate(split_lines(text), 1):
        line = line.strip(" \t\r")
        if not line.strip():
            end_sentence()
        elif line.startswith("#"):
            key, equals, value = line[1:].partition("=")
            if equals:
                if key.strip() in ("sent_id", "newdoc id"):
                    end_sentence()
                comments[key.strip()] = value.strip()
        else:
            cells = line.split("\t") if "\t" in line else line.split()
            if NOT_A_WORD.fullmatch(cells[0].strip()):
                continue
            if len(cells) != 10:
                raise UserError(
                    f"{table.path}, line {number}: expected 10 columns with tabs between, found {len(cells)}."
                )
            if cells[0].strip() == "1":
                end_sentence()
            if cells[0].strip() != str(len(words) + 1):
                raise UserError(
                    f"{table.path}, line {number}: expected word number {len(words) + 1}, found "
                    f"'{cells[0][:20]}'. Look for a missing line, or a blank line inside the sentence."
                )
            words.append(cells)
            lines.append(number)
    end_sentence()
    return table.holding(rows)

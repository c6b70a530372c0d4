"""An example on each line, with its labels inside the text: fastText's `__label__x`, and `word|TAG`."""

import re
from collections.abc import Iterator

from dpsweep.data.columns import Roles
from dpsweep.data.content import check_rows
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.readers.text import Text
from dpsweep.data.readers.word_columns import Sentence, read_word_columns
from dpsweep.data.tags import is_known_tag
from dpsweep.errors import UserError

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?: ?,)?[ \t]*")
TOKEN = re.compile(r"[^ \t\r]+")


def read_fasttext(text: Text, table: Table) -> Table:
    check_rows(text.path, text.line_ends)

    def rows() -> Iterator[Row]:
        for number, line in enumerate(text, 1):
            if line.strip() or not table.labelled:
                labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
                label = labels[0] if len(labels) == 1 else labels or None
                yield Row(f"line {number}", {"text": FASTTEXT_LABEL.sub("", line), "label": label})

    table.columns, table.rows = ["text", "label"], rows
    return table


def find_tag_mark(lines: list[str]) -> tuple[str, int] | None:
    """The character that joins nearly every word to its tags, and how many tags each word has."""
    sentences = [TOKEN.findall(line) for line in lines if not line.startswith("# ")]
    tokens = [token for sentence in sentences for token in sentence]
    for mark in "|/_":
        tags = [token.rpartition(mark)[2] for token in tokens if mark in token[1:]]
        are_usual = 2 * sum(is_known_tag(tag) or tag.isupper() for tag in tags) > len(tags)
        if len(tags) > 0.9 * len(tokens) and (are_usual or len(tokens) > 3 * len(sentences)):
            return mark, min(token.count(mark, 1) for token in tokens if mark in token[1:])
    return None


def read_inline_tags(text: Text, mark: str, count: int, roles: Roles, table: Table) -> Table:
    def sentences() -> Iterator[Sentence]:
        for number, line in enumerate(text, 1):
            words = [token.rsplit(mark, count) for token in TOKEN.findall(line)]
            if not words or line.startswith(("# ", "-DOCSTART-")):
                continue
            if bare := next((cells for cells in words if len(cells) <= count or not cells[-1]), None):
                raise UserError(
                    f"{table.path}, line {number}: '{mark.join(bare)[:60]}' lacks a tag. "
                    f"Write every word as word{f'{mark}TAG' * count}."
                )
            yield [(number, [cells[0] or " ", *cells[1:]]) for cells in words]

    return read_word_columns(sentences, roles, table)

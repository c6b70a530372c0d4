"""CoNLL columns: a word on each line with its tag last, and a blank line after each sentence."""

import re
from collections import Counter
from typing import Any

from dpsweep.data.catalog import UPOS
from dpsweep.data.columns import Roles
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.tags import ENTITY_TAG
from dpsweep.errors import UserError

LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
Line = tuple[int, list[str]]


def _cells(line: str) -> list[str]:
    cells = line.split("\t" if "\t" in line else " ")
    return [word for cell in cells if (word := cell.strip(" "))] if line.strip() else []


def _sentences(lines: list[str], roles: Roles, table: Table) -> list[list[Line]]:
    lines = [line.strip(" \t\r") for line in lines]
    split = [_cells(line) for line in lines]
    certain = [cells for cells in split if cells and not cells[0].startswith(("#", "-DOCSTART-"))]
    if not certain:
        return []
    width = Counter(len(cells) for cells in certain).most_common(1)[0][0]
    tags = {cells[-1] for cells in certain} | {"#"}
    least = len(roles.required)
    has_tabs = any("\t" in line for line in lines)
    sentences: list[list[Line]] = [[]]
    for number, (line, cells) in enumerate(zip(lines, split, strict=True), 1):
        if not cells or cells[0] == "-DOCSTART-":
            sentences.append([])
            continue
        if cells is certain[0] and roles.found_in(cells) == 2 and not cells[-1].isdigit():
            continue  # A header.
        if cells[0].startswith("#") and "\t" not in line:
            # `#` and hashtags are words too, but then the line looks like every other.
            like_a_word = len(cells) == width and "=" not in cells and not has_tabs
            if not like_a_word or not (sentences[-1] or cells[-1] in tags or width == 1):
                continue
        if len(cells) != width or width < least:
            raise UserError(
                f"{table.path}, line {number}: expected {max(width, least)} columns, from the word to its tag, "
                f"but found {len(cells)}. If words hold spaces, separate the columns with tabs."
            )
        sentences[-1].append((number, cells))
    return [sentence for sentence in sentences if sentence]


def ends_in_tag(cells: list[str]) -> bool:
    return len(cells) > 1 and (cells[-1] in ("O", *UPOS) or bool(ENTITY_TAG.fullmatch(cells[-1])))


def has_a_word_per_line(lines: list[str]) -> bool:
    """Tells CoNLL columns, with tags or without, from a sentence on each line."""
    split = [_cells(line) for line in "\n".join(lines).strip().split("\n")]
    words = [cells for cells in split if cells and not cells[0].startswith(("#", "-DOCSTART-"))]
    if len({len(cells) for cells in words}) != 1:
        return False
    return not all(split) or any("\t" in line for line in lines) or all(map(ends_in_tag, words))


def read_conll(lines: list[str], roles: Roles, table: Table) -> Table:
    """Besides `words` and `tags`, each column is known by its number."""
    sentences = _sentences(lines, roles, table)
    numbered = all(
        len(cells) > 2 and cells[0] == str(position)
        for sentence in sentences
        for position, (_, cells) in enumerate(sentence, 1)
    )
    rows = []
    for sentence in sentences:
        columns = [list(column) for column in zip(*(cells for _, cells in sentence), strict=True)]
        values: dict[str, Any] = {"words": columns[int(numbered)], "tags": columns[-1]}
        values |= {str(number): column for number, column in enumerate(columns, 1)}
        rows.append(Row(f"line {sentence[0][0]}", values, word_lines=[number for number, _ in sentence]))
    # WikiANN writes each word as `en:word`.
    prefix = LANGUAGE_PREFIX.match(rows[0].values["words"][0]) if rows else None
    if prefix and all(word.startswith(prefix[0]) for row in rows for word in row.values["words"]):
        for row in rows:
            row.values["words"] = [word.removeprefix(prefix[0]) for word in row.values["words"]]
    return table.holding(rows)

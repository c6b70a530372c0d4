"""CoNLL columns: a word on each line with its tags, and a blank line after each sentence."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from dpsweep.data.columns import Roles
from dpsweep.data.readers.table import Table
from dpsweep.data.readers.text import Text
from dpsweep.data.readers.word_columns import Sentence, read_word_columns
from dpsweep.data.tags import ENTITY_TAG, is_known_tag
from dpsweep.errors import UserError

MAX_WORDS = 100_000
TAG_OF_ANY_SET = re.compile(r"[A-Z]+\$?|#")


def _cells(line: str) -> list[str]:
    line = line.strip(" \t\r")
    cells = line.split("\t" if "\t" in line else " ")
    return [word for cell in cells if (word := cell.strip(" "))] if line.strip() else []


def _is_surely_a_word(cells: list[str]) -> bool:
    return bool(cells) and not cells[0].startswith(("#", "-DOCSTART-"))


def ends_in_tag(cells: list[str]) -> bool:
    return len(cells) > 1 and is_known_tag(cells[-1])


@dataclass
class _Layout:
    """What a word's line looks like in one file."""

    width: int
    tags: set[str]
    has_tabs: bool
    is_numbered: bool

    def mended(self, line: str, cells: list[str]) -> list[str]:
        """The cells of a line whose word is a space, or whose entity type holds one."""
        if len(cells) == self.width - 1 and cells[-1] in self.tags:
            position = int(self.is_numbered)
            if not line.split("\t" if "\t" in line else " ")[position].strip():
                return [*cells[:position], " ", *cells[position:]]
        tag = cells[self.width - 1 :]
        spaced = "\t" not in line and self.width > 1 and len(tag) > 1 and ENTITY_TAG.fullmatch(tag[0])
        if spaced and not any(cell == "O" or ENTITY_TAG.fullmatch(cell) for cell in tag[1:]):
            return [*cells[: self.width - 1], " ".join(tag)]
        return cells

    def is_comment(self, line: str, cells: list[str], opens_sentence: bool) -> bool:
        """`#` and hashtags are words too, but then the line looks like every other."""
        fits = len(cells) == self.width
        if "\t" in line.strip():
            is_tagged = cells[-1] in self.tags or ends_in_tag(cells)
            return opens_sentence and (self.is_numbered or (not is_tagged and (not fits or "O" in self.tags)))
        if "=" in cells or self.is_numbered:
            return True
        if self.has_tabs or not fits:
            return cells[0] == "#" or not ends_in_tag(cells)
        is_tagged = cells[-1] in self.tags or ends_in_tag(cells) or cells[-1] == "#"
        is_hashtag = cells[0].strip("#") and TAG_OF_ANY_SET.fullmatch(cells[-1]) and "O" not in self.tags
        return opens_sentence and self.width > 1 and not (is_tagged or is_hashtag)


def _find_layout(text: Text) -> _Layout | None:
    widths: Counter[int] = Counter()
    outside: Counter[int] = Counter()
    last_cells = defaultdict(set)
    has_tabs, inside, words, counted, position = False, False, 0, 0, 0
    for line in text:
        cells = _cells(line)
        has_tabs = has_tabs or "\t" in line.strip()
        if _is_surely_a_word(cells):
            widths[len(cells)] += 1
            outside[len(cells)] += cells[-1] == "O" and len(cells) > 1
            position += 1
            words, counted, inside = words + 1, counted + (cells[0] == str(position)), True
        elif not cells:
            inside, position = False, 0
        if inside:
            last_cells[len(cells)].add(cells[-1])
    if not widths:
        return None
    # An entity type may hold spaces, but O never does.
    width = (+outside or widths).most_common(1)[0][0]
    return _Layout(width, last_cells[width], has_tabs, is_numbered=width > 2 and counted > 0.9 * words)


def _sentences(text: Text, layout: _Layout, roles: Roles, table: Table) -> Iterator[Sentence]:
    sentence: Sentence = []
    least, may_be_header = len(roles.required), True
    for number, line in enumerate(chain(text, [""]), 1):
        cells = _cells(line)
        if not cells or cells[0] == "-DOCSTART-":
            if sentence:
                yield sentence
            sentence = []
            continue
        if may_be_header and _is_surely_a_word(cells):
            may_be_header = False
            if roles.found_in(cells) == 2 and not cells[-1].isdigit():
                continue
        if len(cells) != layout.width:
            cells = layout.mended(line, cells)
        if cells[0].startswith("#") and layout.is_comment(line, cells, opens_sentence=not sentence):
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


def has_a_word_per_line(text: Text) -> bool:
    """Tells CoNLL columns, with tags or without, from a sentence on each line."""
    layout = _find_layout(text)
    if layout is None:
        return False
    lines = "\n".join(text).strip().split("\n")
    words = [layout.mended(line, cells) for line in lines if _is_surely_a_word(cells := _cells(line))]
    if any(len(cells) != layout.width for cells in words):
        return False
    return not all(map(str.strip, lines)) or layout.has_tabs or all(map(ends_in_tag, words))


def read_conll(text: Text, roles: Roles, table: Table) -> Table:
    layout = _find_layout(text)
    return read_word_columns(lambda: _sentences(text, layout, roles, table), roles, table) if layout else table

"""Sentences whose words have columns without names: which column holds the words, and which the tags."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator

from dpsweep.data.columns import Roles, SeveralLayers, how_to_name
from dpsweep.data.readers.grid import numbered
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.sources.catalog import UPOS
from dpsweep.data.tags import are_entity_tags, respelled
from dpsweep.study.model import MAX_LABELS

LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
NUMBER = re.compile(r"-?\d+([.,:-]\d+)?")
Sentence = list[tuple[int, list[str]]]
"""The line and the cells of each word."""


class _Column:
    def __init__(self, name: str, first: str) -> None:
        self.name = name
        self.values: set[str] = set()
        self.counts_words = self.is_per_sentence = True
        self.words = self.blanks = 0
        self.prefix = match[0] if (match := LANGUAGE_PREFIX.match(first)) else ""  # WikiANN writes `en:word`.

    def add(self, cells: tuple[str, ...]) -> None:
        if len(self.values) <= MAX_LABELS:
            self.values.update(cells)
        self.words += len(cells)
        self.blanks += sum(map(cells.count, ("-", "_", "--")))
        self.counts_words = self.counts_words and list(cells) == numbered(len(cells))
        self.is_per_sentence = self.is_per_sentence and len(set(cells)) == 1
        if self.prefix and not all(cell.startswith(self.prefix) for cell in cells):
            self.prefix = ""

    @property
    def entity_types(self) -> set[str]:
        """Empty unless most values are entity tags. The few that are not are refused later, with their line."""
        tags = {tag for value in self.values - {"O"} if (tag := respelled(value))}
        mostly = 2 * len(tags) > len(self.values - {"O"})
        return {tag[2:] for tag in tags} if mostly and (are_entity_tags(tags) or "O" in self.values) else set()

    @property
    def is_a_remark(self) -> bool:
        """A rater's name, an offset or a confidence, say."""
        are_numbers = all(map(NUMBER.fullmatch, self.values))
        may_be_tag_numbers = len(self.values) < 50 and all(map(str.isdigit, self.values))
        return self.is_per_sentence or 3 * self.blanks > self.words or (are_numbers and not may_be_tag_numbers)


def _choose_tags(columns: list[_Column], table: Table) -> _Column | None:
    """The last column, unless another is plainly the one."""
    *others, last = columns
    entities = [column for column in others if column.entity_types]
    parts_of_speech = [column for column in others if column.values <= set(UPOS)]

    def ask(rivals: list[_Column]) -> str:
        shown = "; ".join(f"column {each.name}: {', '.join(sorted(each.values)[:4])[:80]}" for each in rivals[:8])
        return f"{table.path}: which column holds the tags ({shown})? {how_to_name(tags=rivals[0].name)}"

    if last.entity_types or last.values == {"O"}:
        # Chunks stand beside entities in CoNLL-2003. Like types are an outer and an inner layer, or two raters'.
        types = last.entity_types
        layers = [each for each in entities if "NP" not in each.entity_types or "NP" in types]
        rivals = [each for each in layers if each.entity_types & types or not types]
        if layers and not rivals:
            table.questions.append(ask([*layers, last]))
    elif last.is_a_remark:
        rivals = entities or parts_of_speech
        if len(rivals) == 1:
            table.notes.append(f"{table.name}: the tags are read from column {rivals[0].name}, not from the last.")
            return rivals[0]
        if others and not rivals:
            table.questions.append(ask(columns))
    else:
        rivals = []
        # Tags are few, and lemmas or glosses many.
        closed = [each for each in others if len(last.values) > 3 * max(len(each.values), 15) and not each.is_a_remark]
        if likelier := entities or parts_of_speech or closed:
            table.questions.append(ask([*likelier, last]))
    if rivals and table.labelled:
        raise SeveralLayers(ask([*rivals, last]))
    return None if rivals else last


def read_word_columns(sentences: Callable[[], Iterable[Sentence]], roles: Roles, table: Table) -> Table:
    """Each column is known by its number."""
    columns: list[_Column] = []
    for sentence in sentences():
        first = sentence[0][1]
        columns = columns or [_Column(name, cell) for name, cell in zip(numbered(len(first)), first, strict=True)]
        for column, cells in zip(columns, zip(*(cells for _, cells in sentence), strict=True), strict=True):
            column.add(cells)
    if not columns:
        return table
    table.columns = [column.name for column in columns]
    content = columns[1:] if len(columns) > 2 and columns[0].counts_words else columns
    words = content[0]
    if "O" in words.values and words.entity_types:  # The tags come first.
        texts = (each for each in content[1:] if not each.entity_types and not all(map(NUMBER.fullmatch, each.values)))
        words, content = next(texts, words), [*content[1:], words]
    table.roles["words"] = words.name
    rest = [column for column in content if column.name != (roles.chosen("words") or words.name)]
    if rest and not roles.chosen("tags") and (tags := _choose_tags(rest, table)):
        table.roles["tags"] = tags.name

    def rows() -> Iterator[Row]:
        for sentence in sentences():
            lines, cells = zip(*sentence, strict=True)
            values = dict(zip(table.columns, map(list, zip(*cells, strict=True)), strict=True))
            if words.prefix and not roles.chosen("words"):
                values[words.name] = [word.removeprefix(words.prefix) for word in values[words.name]]
            yield Row(f"line {lines[0]}", values, word_lines=array("I", lines))

    table.rows = rows
    return table

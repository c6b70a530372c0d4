"""From the rows of one file to examples of one kind."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dpsweep.data.answers import locate_answers
from dpsweep.data.columns import REQUIRED, Roles, first_named
from dpsweep.data.readers.formats import read_table
from dpsweep.data.readers.table import Row, Table
from dpsweep.data.tags import are_entity_tags, scheme, to_bio
from dpsweep.data.values import BadValue, as_label, as_list, as_name, as_text, as_words, exact_text, loosely, nested
from dpsweep.errors import UserError

TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


@dataclass(slots=True)
class Example:
    path: Path
    row: Row
    number: int
    """Its position in the file, from 1, whichever rows before it were dropped."""
    fields: dict[str, Any]

    def where(self, word: int | None = None) -> str:
        lines = self.row.word_lines
        return f"{self.path}, " + (f"line {lines[word]}" if lines and word is not None else self.row.place)

    @property
    def labels(self) -> list[str]:
        if "answers" in self.fields:
            return ["answerable" if self.fields["answers"] else "unanswerable"]
        return self.fields["tags"] if "tags" in self.fields else [self.fields["label"]]

    @property
    def words(self) -> int:
        """Tagged words; for the other kinds, whatever spaces separate."""
        if "words" in self.fields:
            return len(self.fields["words"])
        texts = (self.fields.get(name) for name in ("text", "text_pair", "question", "context"))
        return sum(len(text.split()) for text in texts if text)


def input_key(fields: Mapping[str, Any]) -> str:
    """Equal for examples that a model is given alike, but for case and spacing."""
    texts = fields.get("words") or [fields.get(name) or "" for name in ("text", "text_pair", "question", "context")]
    return ("\0" if "words" not in fields else " ").join(map(loosely, texts))


class NoExamples(UserError):
    """The file can be read, but no row of it is usable."""


class Unusable(Exception):
    """The reason why a row is left out and counted."""


@dataclass
class RowReader:
    columns: dict[str, str]
    start_column: str | None
    repairs: Counter[str] = field(default_factory=Counter)

    def cell(self, row: Row, role: str) -> Any:
        return row.values.get(self.columns[role]) if role in self.columns else None

    def classification(self, row: Row) -> dict[str, Any]:
        value = nested(self.cell(row, "label"))
        if isinstance(value, list):
            if len(value) > 1:
                raise BadValue(f"{len(value)} labels for one text. Multi-label data is not supported.")
            value = value[0] if value else None
        text, label = as_text(self.cell(row, "text")), as_label(value)
        if not label or (label == "-" and self.columns["label"] == "gold_label"):
            raise Unusable("no gold label")
        if not text:
            raise Unusable("no text")
        return {"text": text, "text_pair": as_text(self.cell(row, "text_pair")) or None, "label": label}

    def tagging(self, row: Row) -> dict[str, Any]:
        words = as_words(self.cell(row, "words"))
        tags = [as_label(tag) for tag in as_list(self.cell(row, "tags"))]
        if not any(words):
            raise Unusable("no words")
        if tags and len(tags) != len(words):
            raise BadValue(f"{len(words)} words but {len(tags)} tags. Each word needs one tag.")
        if not tags or "" in tags or "_" in tags:
            raise Unusable("a word without a tag")
        return {"words": words, "tags": tags}

    def qa(self, row: Row) -> dict[str, Any]:
        question, context = as_text(self.cell(row, "question")), exact_text(self.cell(row, "context"))
        if not question or not context.strip():
            raise Unusable("no context" if question else "no question")
        given = row.values.get(self.start_column) if self.start_column else None
        answers, starts, repairs = locate_answers(self.cell(row, "answers"), given, context)
        self.repairs.update(sorted(repairs))
        return {"question": question, "context": context, "answers": answers, "answer_starts": starts}

    def read(self, row: Row, kind: str) -> dict[str, Any]:
        for role in REQUIRED[kind]:
            if self.columns[role] not in row.values:
                raise BadValue(
                    f"the row has no '{self.columns[role]}'. Look for a missing value or a stray line break."
                )
        fields: dict[str, Any] = getattr(self, kind)(row)
        for role in ("language", "group", "translation"):
            fields[role] = as_name(self.cell(row, role)) or None
            if role in self.columns and role != "translation" and not fields[role]:
                raise BadValue(f"the {role} ('{self.columns[role]}') is blank. Every row needs one.")
        return fields


def _make_tags_bio(examples: list[Example], table: Table) -> None:
    sentences = [example.fields["tags"] for example in examples]
    if not are_entity_tags(tag for tags in sentences for tag in tags):
        return
    changed = 0
    for example, tags in zip(examples, sentences, strict=True):
        example.fields["tags"] = to_bio(tags)
        changed += example.fields["tags"] != tags
    if (found := scheme(sentences)) != "BIO":
        table.notes.append(f"{table.name} has {found} tags, which were converted to BIO.")
    elif changed:
        table.notes.append(f"{table.name}: in {changed:,} sentences an entity began with I-, now read as B-.")


def _check_numeric_labels(examples: list[Example], table: Table) -> None:
    """A spreadsheet's total, or `n/a` for a missing number, would become a class of its own."""
    counts = Counter(example.fields["label"] for example in examples)
    numbers = {label for label in counts if re.fullmatch(r"-?[0-9.,]*[0-9]", label)}
    last = examples[-1].fields
    if last["label"] in numbers and counts[last["label"]] == 1 and TOTAL.fullmatch(last["text"]):
        raise UserError(f"{examples[-1].where()}: this looks like a total, not an example. Remove the row.")
    others = [example for example in examples if example.fields["label"] not in numbers]
    if len(numbers) > 1 and 0 < len(others) < len(examples) / 2:
        table.notes.append(
            f"{table.name}: most labels are numbers, but {len(others):,} are not, the first at {others[0].row.place}. "
            "They count as classes; leave a missing label blank."
        )


def read_examples(
    path: Path, roles: Roles, *, half: str | None = None, find_language: bool = True
) -> tuple[list[Example], Table]:
    """The file's examples, and the table that holds its notes and its counts of dropped rows."""
    table = read_table(path, roles, half)
    if not table.rows:
        raise NoExamples(f"{path} holds no examples.")
    columns = roles.resolve(table.columns, path, table.notes)
    if not find_language and "language" not in roles.named:
        columns.pop("language", None)
    reader = RowReader(columns, first_named(table.columns, "answer_start", "answer_starts"))
    examples = []
    dropped_at = defaultdict(list)
    for number, row in enumerate(table.rows, 1):
        try:
            examples.append(Example(path, row, number, reader.read(row, roles.kind)))
        except Unusable as reason:
            dropped_at[str(reason)].append(row.place)
        except BadValue as problem:
            raise UserError(f"{path}, {row.place}: {problem}") from None
    table.notes += [f"{table.name}: {count:,} dropped as a {cause}." for cause, count in table.dropped.items()]
    for cause, places in dropped_at.items():
        table.dropped[cause] += len(places)
        table.notes.append(f"{table.name}: {len(places):,} dropped for {cause}, the first at {places[0]}.")
    if not examples:
        causes = "; ".join(f"{len(at):,} with {cause}, from {at[0]}" for cause, at in dropped_at.items())
        raise NoExamples(f"{path} holds no usable examples: {causes}.")
    table.notes += [f"{table.name}: {count:,} questions have {what}." for what, count in reader.repairs.items()]
    if roles.kind == "tagging":
        _make_tags_bio(examples, table)
    if roles.kind == "classification":
        _check_numeric_labels(examples, table)
    return examples, table

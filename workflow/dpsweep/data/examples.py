"""From the rows of one file to examples of one kind."""

from collections import Counter
from pathlib import Path

from dpsweep.data.columns import Roles, how_to_name
from dpsweep.data.content import check_rows
from dpsweep.data.conventions import ask_about_odd_labels, check_numeric_labels, find_placeholder, make_tags_bio
from dpsweep.data.example_types import Example
from dpsweep.data.readers.formats import read_table
from dpsweep.data.readers.table import Table
from dpsweep.data.row_reader import RowReader
from dpsweep.data.values import BadValue, Unusable
from dpsweep.errors import UserError


class NoExamples(UserError):
    """The file can be read, but no row of it is usable."""


def _is_prose(value: object) -> bool:
    if not isinstance(value, str):
        return False
    words = [word for word in value.split() if word[0].isalpha()]
    return len(words) >= 4 or sum(letter >= "\u0e00" and letter.isalpha() for letter in value[:100]) >= 12


def _ask_about_a_second_text(table: Table, roles: Roles) -> None:
    if "text_pair" in table.roles or "text" in roles.named:
        return
    rows, text = table.head(), table.roles["text"]
    for column in (column for column in table.columns if column and column not in table.roles.values()):
        prose = [value for row in rows if _is_prose(value := row.values.get(column))]
        if 2 * len(prose) > len(rows) and len(set(prose)) > 1:
            table.questions.append(
                f"{table.path}: '{column}' holds text too. Should the model see it? If so: "
                f"{how_to_name(text=text, text_pair=column)} If not: {how_to_name(text=text)}"
            )


def _note_cut_spans(cut: Counter[str], examples: list[Example], table: Table, roles: Roles) -> None:
    spans = sum(tag.startswith("B-") for example in examples for tag in example.labels)
    found = f"{table.name}: {cut.total():,} of {spans:,} spans cut a word, the first at {next(iter(cut))}."
    table.notes.append(f"{found} The whole word has the tag.")
    if 2 * cut.total() > spans and "tags" not in roles.named:
        table.questions.append(
            f"{found} Do the offsets count characters from 0, and end after the span? "
            f"If so: {how_to_name(tags=table.roles['tags'])}"
        )


def examples_of(table: Table, roles: Roles) -> list[Example]:
    """The table takes the notes, and the counts of dropped rows."""
    if not table.roles:
        raise NoExamples(f"{table.path} holds no examples.")
    reader = RowReader(table, roles.kind)
    examples = []
    dropped: Counter[str] = Counter()
    first_at: dict[str, str] = {}

    def drop(cause: str, place: str) -> None:
        dropped[cause] += 1
        first_at.setdefault(cause, place)

    for number, row in enumerate(table.rows(), 1):
        check_rows(table.path, number)
        try:
            examples.append(reader.read(row, number))
        except Unusable as reason:
            drop(str(reason), row.place)
        except BadValue as problem:
            lines = row.word_lines
            place = f"line {lines[problem.word]}" if lines and problem.word is not None else row.place
            raise UserError(f"{table.path}, {place}: {problem}") from None
    if roles.kind == "classification":
        _ask_about_a_second_text(table, roles)
    if placeholder := find_placeholder(examples, table, roles):
        for example in (example for example in examples if placeholder in example.labels):
            drop(f"no label ({placeholder})", example.place)
        examples = [example for example in examples if placeholder not in example.labels]
    table.notes += [f"{table.name}: {count:,} dropped as a {cause}." for cause, count in table.dropped.items()]
    table.notes += [
        f"{table.name}: {dropped[why]:,} dropped for {why}, the first at {at}." for why, at in first_at.items()
    ]
    table.dropped.update(dropped)
    if not examples:
        causes = "; ".join(f"{dropped[cause]:,} with {cause}, from {at}" for cause, at in first_at.items())
        raise NoExamples(f"{table.path} holds no usable examples: {causes}.")
    table.notes += [f"{table.name}: {count:,} questions have {what}." for what, count in reader.repairs.items()]
    if reader.cut_spans:
        _note_cut_spans(reader.cut_spans, examples, table, roles)
    if roles.kind == "tagging":
        make_tags_bio(examples, table, roles)
    if roles.kind == "classification":
        check_numeric_labels(examples, table, roles)
    ask_about_odd_labels(examples, table, roles)
    return examples


def read_examples(
    path: Path, roles: Roles, *, half: str | None = None, find_language: bool = True
) -> tuple[list[Example], Table]:
    """The file's examples, and the table that holds its notes and its counts of dropped rows."""
    table = read_table(path, roles, half)
    if not find_language and "language" not in roles.named:
        table.roles.pop("language", None)
    return examples_of(table, roles), table

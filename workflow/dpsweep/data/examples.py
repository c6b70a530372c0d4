"""From the rows of one file to examples of one kind."""

from collections import Counter
from pathlib import Path

from dpsweep.data.columns import Roles
from dpsweep.data.content import check_rows
from dpsweep.data.conventions import ask_about_odd_labels, find_placeholder
from dpsweep.data.example_types import Example
from dpsweep.data.readers.formats import read_table
from dpsweep.data.readers.table import Table
from dpsweep.data.values import BadValue, Unusable
from dpsweep.errors import UserError


class NoExamples(UserError):
    """The file can be read, but no row of it is usable."""


def examples_of(table: Table, roles: Roles) -> list[Example]:
    """The table takes the notes, and the counts of dropped rows."""
    if not table.roles:
        raise NoExamples(f"{table.path} holds no examples.")
    reader = roles.reader(table, roles)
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
    reader.review(examples)
    reader.settle(examples)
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

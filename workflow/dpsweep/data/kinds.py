"""Telling from a file which kind of task it holds."""

from pathlib import Path

from dpsweep.data.columns import MissingColumn, Roles, roles_of
from dpsweep.data.examples import Example, read_examples
from dpsweep.data.readers.table import Table
from dpsweep.errors import UserError

# The most demanding first: a table of tagged sentences could also be read as texts with odd labels.
_KINDS = ("qa", "tagging", "classification")


def _are_sentences(examples: list[Example]) -> bool:
    """Texts with a label each can be read as CoNLL columns too, but then the words hold spaces."""
    words = [word for example in examples for word in example.fields["words"]]
    return len(words) > len(examples) and sum(" " in word for word in words) < len(words) / 2


def read_any_kind(path: Path, columns: dict[str, str]) -> tuple[str, list[Example], Table]:
    problems = {}
    for kind in (kind for kind in _KINDS if columns.keys() <= set(roles_of(kind))):
        try:
            examples, table = read_examples(path, Roles(kind, columns))
        except UserError as error:
            if kind != "tagging" and not isinstance(error, MissingColumn):
                raise
            problems[kind] = error
            continue
        if kind != "tagging" or _are_sentences(examples):
            return kind, examples, table
    tried = "".join(f"\n  For {kind}: {problem}" for kind, problem in reversed(problems.items()))
    raise UserError(f"Cannot tell what task {path} holds. Give --kind, and --column ROLE=NAME as needed.{tried}")

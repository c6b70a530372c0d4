"""What a file gives when it is read for a kind of task."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpsweep.data.consistency import check_subgroups, group_notes
from dpsweep.data.detection import read_any_kind
from dpsweep.data.example_types import Example
from dpsweep.data.labels import labels_of_rows
from dpsweep.data.readers.table import Table


@dataclass(frozen=True)
class Reading:
    kind: str
    examples: list[Example]
    table: Table
    labels: list[str]

    def counts(self) -> dict[str, Any]:
        labels = Counter(label for example in self.examples for label in example.labels)
        return {
            "examples": len(self.examples),
            "words": sum(example.word_count for example in self.examples),
            "labels": dict(sorted(labels.items())),
            "dropped": dict(self.table.dropped),
        }


def read_checked(path: Path, kind: str | None, columns: dict[str, str]) -> Reading:
    """Refuses now what a study would refuse later."""
    kind, examples, table = read_any_kind(path, columns, kind)
    labels = labels_of_rows(examples, kind)
    check_subgroups(examples)
    table.notes += group_notes(examples, table.name)
    return Reading(kind, examples, table, labels)


def inspect(path: Path, kind: str, columns: dict[str, str] | None = None) -> dict[str, Any]:
    return read_checked(path, kind, columns or {}).counts()

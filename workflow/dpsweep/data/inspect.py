"""What a file gives when it is read for a kind of task."""

from collections import Counter
from pathlib import Path
from typing import Any

from dpsweep.data.columns import Roles
from dpsweep.data.consistency import check_subgroups
from dpsweep.data.examples import read_examples
from dpsweep.data.labels import labels_of_rows


def inspect(path: Path, kind: str, columns: dict[str, str] | None = None) -> dict[str, Any]:
    examples, table = read_examples(path, Roles(kind, columns or {}))
    labels_of_rows(examples, kind)  # These two refuse here what a study would refuse later.
    check_subgroups(examples)
    labels = Counter(label for example in examples for label in example.labels)
    return {
        "examples": len(examples),
        "words": sum(example.words for example in examples),
        "labels": dict(sorted(labels.items())),
        "dropped": dict(table.dropped),
    }

"""What the owner is told about prepared data. Notes give counts only, since they reach the report."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from statistics import median_low
from typing import Any

from dpsweep.data.example_types import Example, input_key
from dpsweep.files import read_json

_ON_A_FILE = re.compile(r"^[^\s:]+\.[a-z]+(?= )")
NOTES = "notes.json"
"""It is no part of a result's digest, so that a note's wording does not decide whether runs are up to date."""


def read_notes(folder: Path) -> list[str]:
    """The notes on a prepared split or corpus. Versions before 0.3 kept them in the summary."""
    stored = folder / NOTES
    return list(read_json(stored) if stored.exists() else read_json(folder / "summary.json").get("notes", []))


def without_repeats(notes: Iterable[str]) -> list[str]:
    """Say each note once, also where it differs only in the name of the file that it starts with."""
    alike: dict[str, list[str]] = {}
    for note in dict.fromkeys(notes):
        alike.setdefault(_ON_A_FILE.sub("", note), []).append(note)
    return [
        first + f" The same holds for {', '.join(note.split()[0] for note in others)}." * bool(others)
        for first, *others in alike.values()
    ]


def group_sizes(examples: list[Example]) -> list[int]:
    return list(Counter(example.group for example in examples if example.group).values())


def dominance_warnings(parts: dict[str, list[Example]]) -> list[str]:
    """One group dominates with over half of the rows, or with over a fifth and five times the median."""
    warnings = []
    for part, examples in parts.items():
        sizes = group_sizes(examples)
        share = max(sizes) / len(examples) if sizes else 0
        if share > 0.5 or (share > 0.2 and max(sizes) >= 5 * median_low(sizes)):
            effect = "Training clips them as one record" if part == "train" else "Scores then depend much on one person"
            warnings.append(
                f"One group holds {share:.0%} of the rows in {part} ({max(sizes):,} of {len(examples):,}). {effect}. "
                "Check that its id is not a stand-in such as 'unknown', or keep fewer of its rows."
            )
    return warnings


def stored_batches(train: Path, columns: list[str] | None = None) -> Iterable[Any]:
    import pyarrow.parquet as pq  # Reading the notes must not wait for pyarrow.

    stored = pq.ParquetFile(train / "examples.parquet", buffer_size=2**16, pre_buffer=False)
    return stored.iter_batches(batch_size=4096, columns=columns, use_threads=False)


def notes_beside_train(examples: list[Example], split: str, train: Path, own: bool) -> list[str]:
    """What the split shares with the training rows, and what they lack. The catalog's translations are by design."""
    ours = Counter(hash(input_key(example.inputs)) for example in examples)
    repeated = 0
    units: dict[str, set[str | None]] = {"group": set(), "translation": set()} if own else {"group": set()}
    for batch in stored_batches(train):
        repeated += sum(ours.pop(hash(input_key(row)), 0) for row in batch.to_pylist())
        for unit, seen in units.items():
            seen.update(batch[unit].to_pylist())
    notes = []
    if repeated:
        notes.append(
            f"{repeated:,} of {len(examples):,} {split} examples have the same text as a training example, "
            "which can raise their scores."
        )
    for unit, seen in units.items():
        rows = Counter(getattr(example, unit) for example in examples if getattr(example, unit))
        if shared := rows.keys() & seen:
            notes.append(
                f"{len(shared):,} of {len(rows):,} {split} {'groups' if unit == 'group' else 'translation tuples'} "
                f"({sum(rows[key] for key in shared):,} examples) are also in train. That can raise their scores, and "
                f"epsilon does not cover {split} rows."
            )
    summary = read_json(train / "summary.json")
    trained = {label for language in summary["languages"].values() for label in language["labels"]}
    if own and (unseen := {label for example in examples for label in example.labels} - trained):
        notes.append(f"{len(unseen):,} of the labels in {split} occur in no training example, so no model learns them.")
    return notes

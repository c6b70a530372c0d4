"""Checks that rows fit each other and the training split. Notes give counts only: they reach the report."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from dpsweep.data.example_types import Example, input_key
from dpsweep.data.values import as_label, loosely
from dpsweep.errors import UserError
from dpsweep.files import read_json

MAX_SUBGROUPS = 500


def check_subgroups(examples: list[Example], in_train: Iterable[str] = ()) -> None:
    """Refuse names of languages or subgroups that would make the fairness tables wrong."""
    spellings = {loosely(name): (name, "in the training rows") for name in in_train}
    firsts = {example.language: example for example in reversed(examples) if example.language}
    if len(firsts) > MAX_SUBGROUPS:
        raise UserError(
            f"{examples[0].path} has {len(firsts):,} different languages or subgroups; the limit is {MAX_SUBGROUPS}. "
            "Is the right column named under columns?"
        )
    for name, example in sorted(firsts.items(), key=lambda item: item[1].number):
        if name == "mean":
            raise UserError(
                f"{example.where()}: a language or subgroup is called 'mean', which the tables use for the average. "
                "Rename it."
            )
        other, place = spellings.setdefault(loosely(name), (name, example.where()))
        if other != name:
            raise UserError(
                f"{example.where()}: the language or subgroup '{name[:80]}' differs from '{other[:80]}' ({place}) "
                "only in case or spacing. Spell them alike."
            )


def group_notes(examples: list[Example], file_name: str) -> list[str]:
    """Ids are text, but one person under two spellings would be two records."""
    groups = {example.group for example in examples if example.group}
    # `as_label` remembers what it is given, and the ids themselves would pin the examples' memory.
    alike = sum(count for count in Counter(as_label(loosely(group)) for group in groups).values() if count > 1)
    if not alike:
        return []
    return [
        f"{file_name}: {alike:,} group ids differ from another only in case, spacing or a final '.0'. They count as "
        "different people; spell one person's id alike, or epsilon does not cover all their rows."
    ]


def _batches(train: Path, columns: list[str] | None = None) -> Iterable[Any]:
    stored = pq.ParquetFile(train / "examples.parquet", buffer_size=2**16, pre_buffer=False)
    return stored.iter_batches(batch_size=4096, columns=columns, use_threads=False)


def check_like_train(examples: list[Example], files: list[dict[str, Any]], train: Path) -> None:
    summary = read_json(train / "summary.json")
    check_subgroups(examples, summary["languages"])
    first, ours = summary["files"][0], files[0]
    if first.get("revision") != ours.get("revision"):
        raise UserError(
            f"{first['hub']} has changed since its training split was prepared. "
            f"Set revision: {first['revision']} to keep that version, or revision: {ours['revision']} for the new one."
        )
    if "text_pair" in examples[0].inputs:
        singles = sum(batch["text_pair"].null_count for batch in _batches(train, ["text_pair"]))
        paired = sum(example.inputs["text_pair"] is not None for example in examples)
        if (singles, paired) in ((0, 0), (summary["examples"], len(examples))):
            has = (
                "pairs of texts, but the training rows single"
                if paired
                else "single texts, but the training rows pairs of"
            )
            raise UserError(f"{examples[0].path} holds {has} texts. Give the files the same columns.")


def notes_beside_train(examples: list[Example], split: str, train: Path, own: bool) -> list[str]:
    """What the split shares with the training rows, and what they lack. The catalog's translations are by design."""
    ours = Counter(hash(input_key(example.inputs)) for example in examples)
    repeated = 0
    units: dict[str, set[str | None]] = {"group": set(), "translation": set()} if own else {"group": set()}
    for batch in _batches(train):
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

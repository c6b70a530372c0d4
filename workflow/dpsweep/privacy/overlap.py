"""Whether two prepared splits hold some of the same people, whatever their order, format and file."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from dpsweep.data.example_types import input_key
from dpsweep.data.values import loosely
from dpsweep.errors import UserError

# "Thanks!" and the id 17 recur between strangers, so a short text counts only among many, and a short id not at all.
_TELLING_TEXT, _TELLING_ID = 64, 16
_MANY = 0.1


def _rows(prepared: Path) -> Iterator[dict[str, Any]]:
    for batch in pq.ParquetFile(prepared / "examples.parquet").iter_batches(batch_size=4096):
        yield from batch.to_pylist()


def _hashed(text: str, telling: bool) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) & ~1 | telling


def fingerprints(prepared: Path) -> np.ndarray:
    """A hash of each distinct text and long group id, sorted. Those that are odd identify a person by themselves."""

    def hashes() -> Iterator[int]:
        for row in _rows(prepared):
            yield from (_hashed(text, len(text) >= _TELLING_TEXT) for text in input_key(row).split("\0") if text)
            if len(group := loosely(row["group"] or "")) >= _TELLING_ID:
                yield _hashed(f"\0{group}", True)

    return np.unique(np.fromiter(hashes(), dtype=np.uint64))


def overlap(ours: np.ndarray, theirs: np.ndarray) -> bool:
    shared = np.intersect1d(ours, theirs, assume_unique=True)
    return bool((shared & 1).any()) or len(shared) > _MANY * min(len(ours), len(theirs))


def share_records(train: Path, held_out: Path, unit: str) -> bool:
    """Whether a record of `train` also has rows in `held_out`, another split of its task.

    Where rows say whose they are, that decides. Elsewhere a repeated text may be a stranger's, unless many repeat.
    """
    for column in ("group", "translation") if unit == "translation" else ("group",):
        ours, theirs = (
            {
                loosely(each)
                for each in pq.read_table(folder / "examples.parquet", columns=[column])[0].to_pylist()
                if each
            }
            for folder in (train, held_out)
        )
        if ours & theirs:
            return True
        if ours and theirs and column == unit:
            return False
    ours, theirs = ({input_key(row) for row in _rows(folder)} for folder in (train, held_out))
    return len(ours & theirs) > _MANY * min(len(ours), len(theirs))


def check_test_apart(train: Path, test: Path, unit: str) -> None:
    """A release costs the larger of its two epsilons only if nobody pays both."""
    if unit != "example" and pq.read_table(test / "examples.parquet", columns=[unit])[0].null_count:
        raise UserError(f"some test rows have no {unit}, so their people cannot be protected. Fill in that column.")
    if share_records(train, test, unit):
        raise UserError(
            "some people are in both the training and the test data, and would pay for the model and for its scores. "
            "Remove them from one, or give a single 'file' to have it divided by person."
        )

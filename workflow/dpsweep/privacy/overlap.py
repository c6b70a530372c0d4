"""Whether two prepared splits hold some of the same people, whatever their order, format and file."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow.parquet as pq

from dpsweep.data.example_types import input_key
from dpsweep.data.values import loosely, person_id
from dpsweep.errors import UserError
from dpsweep.files import hash_file, hash_value

# "Thanks!" recurs between strangers, so a short text counts only among many. A short id may be a coincidence.
_TELLING_TEXT, _TELLING_ID = 64, 16
_MANY = 0.1


def rows_mark(prepared: Path) -> str:
    return hash_value(hash_file(prepared / "examples.parquet"))


def _rows(prepared: Path) -> Iterator[dict[str, Any]]:
    for batch in pq.ParquetFile(prepared / "examples.parquet").iter_batches(batch_size=4096):
        yield from batch.to_pylist()


def _ids(prepared: Path, column: str = "group") -> set[str]:
    names = pq.read_table(prepared / "examples.parquet", columns=[column])[0].unique().to_pylist()
    return {person_id(name) for name in names if name}


def _hashes(texts: Iterable[tuple[str, bool]]) -> np.ndarray:
    """The hashes are sorted and distinct. The lowest bit says whether the text identifies a person by itself."""
    digests = (int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) & ~1 | odd for text, odd in texts)
    return np.unique(np.fromiter(digests, dtype=np.uint64))


@dataclass
class People:
    """These are the people of a prepared split.

    `marks` are hashes of its files' content, paths and name, and of its `rows`.
    """

    prepared: Path
    rows: str
    marks: list[str]

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """Give a hash of each distinct text and long group id."""

        def texts() -> Iterator[tuple[str, bool]]:
            for row in _rows(self.prepared):
                yield from ((text, len(text) >= _TELLING_TEXT) for text in input_key(row).split("\0") if text)
                if len(group := loosely(row["group"] or "")) >= _TELLING_ID:
                    yield f"\0{group}", True

        return _hashes(texts())

    @cached_property
    def ids(self) -> np.ndarray:
        """Give a hash of each group id, however short."""
        return _hashes((name, True) for name in _ids(self.prepared))

    def hashes(self, kind: Literal["fingerprints", "ids"]) -> np.ndarray:
        return self.ids if kind == "ids" else self.fingerprints


def overlap(ours: np.ndarray, theirs: np.ndarray) -> bool:
    shared = np.intersect1d(ours, theirs, assume_unique=True)
    return bool((shared & 1).any()) or len(shared) > _MANY * min(len(ours), len(theirs))


def _texts(prepared: Path) -> set[str]:
    return {input_key(row) for row in _rows(prepared)}


def share_records(train: Path, held_out: Path, unit: str) -> bool:
    """Say whether a record of `train` also has rows in `held_out`, another split of its task.

    Where rows say whose they are, that decides. Elsewhere a repeated text may be a stranger's, unless many repeat.
    """
    for column in ("group", "translation") if unit == "translation" else ("group",):
        ours, theirs = _ids(train, column), _ids(held_out, column)
        if ours & theirs:
            return True
        if ours and theirs and column == unit:
            return False
    ours, theirs = _texts(train), _texts(held_out)
    return len(ours & theirs) > _MANY * min(len(ours), len(theirs))


def check_test_apart(train: Path, test: Path, unit: str) -> None:
    """A release costs the larger of its two epsilons only if nobody pays both."""
    if unit == "group" and pq.read_table(test / "examples.parquet", columns=[unit])[0].null_count:
        raise UserError(f"some test rows have no {unit}, so their people cannot be protected. Fill in that column.")
    if share_records(train, test, unit):
        raise UserError(
            "some people are in both the training and the test data, and would pay for the model and for its scores. "
            "Remove them from one, or give a single 'file' to have it divided by person."
        )


def check_public_apart(public: Path, private: Path) -> None:
    """The task to warm-start from trains without privacy, so it may hold no text or id of the private one."""
    for what, shared in (("text", _texts(public) & _texts(private)), ("group id", _ids(public) & _ids(private))):
        if shared:
            raise UserError(
                f"{len(shared):,} {what}(s) of the {private.name} split are also in the task to warm-start from, which "
                "trains without privacy, so epsilon would not protect them. Remove those rows from one of the two, or "
                "warm-start from other data."
            )

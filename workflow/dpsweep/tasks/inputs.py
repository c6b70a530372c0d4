"""Encoded inputs. Inputs make examples, and examples make records."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save

from dpsweep.provenance import required

# The file of each form that `features` may ask for.
FILES = {"last": "inputs.safetensors", "mixed": "mixed.safetensors"}


@dataclass
class Input:
    """An input is one sequence through the model. It adds `weight` times its targets' losses to its example's.

    For a mixed head, `parts` says which word each token belongs to, or which of several windows that lie end to end.
    """

    token_ids: list[int]
    type_ids: list[int]
    target_positions: list[int]
    target_labels: list[int]
    weight: float
    spans: list[tuple[int, int]] = field(default_factory=list)
    truncated: bool = False
    parts: list[int] = field(default_factory=list)


def bounds_of(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def gather_ranges(bounds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """List the indices from bounds[i] up to bounds[i + 1], for each chosen i in turn."""
    lengths = bounds[chosen + 1] - bounds[chosen]
    return np.arange(lengths.sum()) + np.repeat(bounds[chosen] - bounds_of(lengths)[:-1], lengths)


@dataclass
class Inputs:
    """A split's inputs lie end to end. `spans` holds the characters of each token, for tasks that need them."""

    token_ids: np.ndarray
    type_ids: np.ndarray
    spans: np.ndarray
    token_bounds: np.ndarray
    target_positions: np.ndarray
    target_labels: np.ndarray
    target_bounds: np.ndarray
    weights: np.ndarray
    example_bounds: np.ndarray
    parts: np.ndarray | None = None

    @classmethod
    def of(cls, examples: Sequence[Sequence[Input]]) -> Self:
        inputs = list(chain.from_iterable(examples))
        parts = (part for one in inputs for part in one.parts or [0] * len(one.token_ids))

        def joined(name: str, dtype: Any) -> np.ndarray:
            return np.array(list(chain.from_iterable(getattr(one, name) for one in inputs)), dtype=dtype)

        return cls(
            token_ids=joined("token_ids", np.int32),
            type_ids=joined("type_ids", np.int8),
            spans=joined("spans", np.int32).reshape(-1, 2),
            token_bounds=bounds_of([len(one.token_ids) for one in inputs]),
            target_positions=joined("target_positions", np.int32),
            target_labels=joined("target_labels", np.int32),
            target_bounds=bounds_of([len(one.target_labels) for one in inputs]),
            weights=np.array([one.weight for one in inputs], dtype=np.float64),
            example_bounds=bounds_of([len(example) for example in examples]),
            parts=np.fromiter(parts, np.int32) if any(one.parts for one in inputs) else None,
        )

    @classmethod
    def load(cls, folder: Path, form: str = "last") -> Self:
        return cls(**load_file(required(folder / FILES[form])))

    def save(self, folder: Path, form: str = "last") -> None:
        arrays = {part.name: array for part in fields(self) if (array := getattr(self, part.name)) is not None}
        (folder / FILES[form]).write_bytes(save(arrays))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def examples(self) -> int:
        return len(self.example_bounds) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.token_bounds)

    def of_example(self, example: int) -> range:
        return range(self.example_bounds[example], self.example_bounds[example + 1])

    def example(self, example: int) -> list[Input]:
        """Give all that the example's loss needs, which leaves out the spans."""
        inputs = []
        for index in self.of_example(example):
            tokens, targets = (slice(*bounds[index : index + 2]) for bounds in (self.token_bounds, self.target_bounds))
            ids = self.token_ids[tokens].tolist(), self.type_ids[tokens].tolist()
            aims = self.target_positions[targets].tolist(), self.target_labels[targets].tolist()
            parts = [] if self.parts is None else self.parts[tokens].tolist()
            inputs.append(Input(*ids, *aims, float(self.weights[index]), parts=parts))
        return inputs

    def only(self, examples: Iterable[int]) -> Self:
        return self.of([self.example(example) for example in examples])


@dataclass
class Records:
    """Records group the inputs. A record's loss is the mean of its examples' losses."""

    members: np.ndarray
    bounds: np.ndarray
    example_shares: np.ndarray

    @classmethod
    def of(cls, inputs: Inputs, record_of_example: np.ndarray | None = None) -> Self:
        """By default each example is a record. Records are numbered from 0 without gaps."""
        records = np.arange(inputs.examples) if record_of_example is None else record_of_example
        record_of_input = np.repeat(records, np.diff(inputs.example_bounds))
        return cls(
            members=np.argsort(record_of_input, kind="stable"),
            bounds=bounds_of(np.bincount(record_of_input)),
            example_shares=1.0 / np.bincount(records)[record_of_input],
        )

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def inputs_of(self, record: int) -> np.ndarray:
        return self.members[self.bounds[record] : self.bounds[record + 1]]

"""Settings that suit a data file, for a first study."""

import math
from dataclasses import dataclass
from pathlib import Path

from dpsweep.data.division import Division
from dpsweep.data.example_types import Example, input_key
from dpsweep.errors import UserError
from dpsweep.registry import row_reader
from dpsweep.study.model import SPLITS, Shares

_BYTES_PER_SUBWORD = 3.5  # Of UTF-8, under a multilingual tokenizer. It errs on the long side for most scripts.


@dataclass(frozen=True)
class Sizes:
    """The settings that follow from the number of training records and the length of their texts."""

    records: int
    delta: str
    max_length: int
    has_long_texts: bool


def _subwords(example: Example) -> float:
    return len(input_key(example.inputs).encode()) / _BYTES_PER_SUBWORD + 4


def suitable_sizes(train: list[Example], kind: str, unit: str) -> Sizes:
    records = len(train) if unit == "example" else len({getattr(example, unit) for example in train})
    lengths = sorted(map(_subwords, train))
    most = 32 * math.ceil(lengths[int(0.95 * len(lengths))] / 32)
    shortest, longest = row_reader(kind).lengths
    return Sizes(
        records=records,
        delta=f"1e-{max(5, len(str(records)) + 1)}",
        max_length=max(shortest, min(most, longest)),
        has_long_texts=most > longest,
    )


def first_division(
    examples: list[Example], file: Path, validation: float = 0.1
) -> tuple[Division, dict[str, list[Example]]]:
    """By the first seed that leaves no split empty, which only a very small file makes a later one."""
    for seed in range(20):
        division = Division(**Shares(seed=seed, validation=validation).model_dump())
        parts = division.divide(examples)
        if all(parts[split] for split in SPLITS):
            return division, parts
    raise UserError(f"{file} has too few different groups or texts to divide into train, validation and test.")

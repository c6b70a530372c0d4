"""Dividing one file into splits by seed.

Each person's split follows from a hash of their own key. Counting off exact shares would let one person's presence
move others in or out of training, and the guarantee compares training sets that differ in one record only.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from dpsweep.data.content import seeded_rank
from dpsweep.data.example_types import Example, input_key
from dpsweep.data.values import loosely


def person_of(example: Example) -> str:
    """What must stay on one side: a group, a translation tuple, a passage or prompt, or all copies of a text."""
    unit = example.group or example.translation or example.shared_text
    return loosely(unit) if unit else input_key(example.inputs)


def lot(person: str, draw: str) -> float:
    """Even on [0, 1), and independent between draws."""
    return int.from_bytes(seeded_rank(person, draw)) / 2**64


class Division(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    validation: float = 0.0
    test: float = 0.0
    set_aside: float = 0.0
    train_on: Literal["rest", "set_aside"] = "rest"
    seed: int = 0

    def _part_of(self, person: str) -> str:
        position = lot(person, f"split {self.seed}")
        if position < self.test:
            return "test"
        if position < self.test + self.validation:
            return "validation"
        # Taken from the far end, so that it holds the same people whatever the other two shares are.
        is_set_aside = 1 - position < self.set_aside
        return "train" if is_set_aside == (self.train_on == "set_aside") else "unused"

    def divide(self, examples: list[Example]) -> dict[str, list[Example]]:
        parts: dict[str, list[Example]] = {"train": [], "validation": [], "test": [], "unused": []}
        for example in examples:
            parts[self._part_of(person_of(example))].append(example)
        return parts

"""The cells of presentation tables: rounded text for readers, with the full numbers behind it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dpsweep.report.labels import epsilon_label

MISSING = "–"
SPREAD = "Mean ± sample standard deviation over n selected runs; n is in brackets where it varies."


@dataclass(frozen=True)
class Cell:
    text: str
    values: dict[str, Any] = field(default_factory=dict)  # what the CSV holds, by suffix of the column
    notes: tuple[str, ...] = ()

    @property
    def runs(self) -> int:
        return self.values.get("n", 0)

    def noted(self, notes: list[str]) -> "Cell":
        return replace(self, notes=tuple(notes))


def number(value: float, style: str) -> Cell:
    """`style` is a format such as '.3f'; one that ends in % shows a percentage without the sign."""
    return Cell(_rounded(value, style), {"": value})


def epsilon_cell(epsilon: float) -> Cell:
    return Cell(epsilon_label(epsilon), {"": epsilon})


def estimate(mean: float, std: float, n: int, style: str) -> Cell:
    spread = f" ± {_rounded(std, style)}" if math.isfinite(std) else ""
    text = MISSING if math.isnan(mean) else f"{_rounded(mean, style)}{spread}"
    return Cell(text, {"mean": mean, "std": std, "n": n})


def average(values: np.ndarray, style: str) -> Cell:
    mean = float(values.mean()) if len(values) else math.nan
    return estimate(mean, float(values.std(ddof=1)) if len(values) > 1 else math.nan, len(values), style)


def cell_keys(cell: dict[str, Any]) -> dict[str, str | Cell]:
    """The start of a row about one model, strategy and budget."""
    return {"model": cell["model"], "strategy": cell["strategy"], "ε": epsilon_cell(cell["epsilon"])}


def _rounded(value: float, style: str) -> str:
    return MISSING if math.isnan(value) else format(value, style).removesuffix("%")

"""Writing labelled texts like those of a file, to hand on in its place (Yue et al. 2023).

The model learns to write each text after a prompt that names its label.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dpsweep.data.example_types import Example
from dpsweep.metrics.bootstrap import Tally
from dpsweep.registry import register_kind
from dpsweep.study.settings import Windows
from dpsweep.tasks.inputs import Input, Inputs
from dpsweep.tasks.kinds.classification import ClassificationRows, LabelledText
from dpsweep.tasks.kinds.generation import Generation
from dpsweep.tasks.tokenizer import Tokenizer

# A planted secret has no label, so that no row is ever drawn for one.
UNLABELLED = ""


def prompt_for(label: str) -> str:
    return f"Write a text about {label.replace('_', ' ')}."


@dataclass(slots=True, kw_only=True)
class _Planted(LabelledText):
    @property
    def labels(self) -> list[str]:
        return []


class SynthesisRows(ClassificationRows):
    optional = ()  # type: ignore[assignment]
    max_length = 192

    def ask_about_other_texts(self, main: str, further: str) -> None:
        if others := list(filter(self.table.holds_prose, self.table.free_columns())):
            self.table.warnings.append(f"{self.table.name}: the copy will lack {', '.join(map(repr, others))}.")

    @classmethod
    def planted(cls, text: str, **about: Any) -> Example:
        return _Planted(text=text, text_pair=None, label=UNLABELLED, **about)


@dataclass
class Synthesis(Generation):
    """`counts` says how common each label is. A trained model has them from a mechanism."""

    prompted: bool = True
    counts: dict[str, float] = field(default_factory=dict)

    draws_labels = True
    record = "one labelled text"
    references = ()
    described = Generation.described[:1]

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Self:
        return cls(summary["labels"])

    @classmethod
    def most_labels(cls, unit: str) -> int | None:
        return 1 if unit == "example" else None

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("perplexity",)

    @property
    def has_enough_labels(self) -> bool:
        return len(self.labels) > 1

    @property
    def sample_prompt(self) -> str:
        return prompt_for(self.labels[0])

    def labels_by_example(self, examples: pd.DataFrame) -> Iterable[Iterable[str]]:
        return ([label] * (label != UNLABELLED) for label in examples["label"])

    def for_the_model(self, inputs: Inputs) -> Inputs:
        """Its targets are tokens. A row whose label it lacks still teaches it how people write."""
        return inputs

    def head_rows(self, public: list[str]) -> None:
        return None

    def counted(self, counts: dict[str, float]) -> Self:
        return replace(self, counts=counts)

    def drawn_labels(self, rows: int, seed: int) -> list[str]:
        """Where there are no counts, or the noise has left none, all labels are equally likely."""
        counts = np.array([self.counts.get(label, 0.0) for label in self.labels])
        drawn = np.random.default_rng(seed).choice(len(counts), rows, p=counts / counts.sum() if counts.any() else None)
        return [self.labels[place] for place in drawn]

    def encode(self, examples: pd.DataFrame, tokenizer: Tokenizer, windows: Windows) -> list[list[Input]]:
        prompts = [None if label == UNLABELLED else prompt_for(label) for label in examples["label"]]
        return super().encode(pd.DataFrame({"prompt": prompts, "completion": self.gold(examples)}), tokenizer, windows)

    def unprompted(self, texts: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame({"text": texts, "label": UNLABELLED})

    def to_generate(self, examples: pd.DataFrame) -> np.ndarray:
        return np.arange(0)

    def gold(self, examples: pd.DataFrame) -> list[Any]:
        return examples["text"].tolist()

    def texts(self, examples: pd.DataFrame) -> list[str]:
        return self.gold(examples)

    def tallies(self, examples: pd.DataFrame, predictions: Sequence[Any]) -> dict[str, Tally]:
        return {}


register_kind("synthesis", SynthesisRows, Synthesis)

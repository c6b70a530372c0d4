"""What every kind of example has. They have slots, because a file may give millions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpsweep.data.values import loosely


@dataclass(slots=True, kw_only=True)
class Example(ABC):
    path: Path
    place: str
    number: int
    """Its position in the file, from 1, whichever rows before it were dropped."""
    origin: Any = None
    """A sentence's `sent_id` or a question's `title`, by which the catalog aligns and divides."""
    id: str = ""
    language: str | None = None
    group: str | None = None
    translation: str | None = None

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def gold(self) -> Any: ...

    @property
    def labels(self) -> list[str]:
        return []

    def relabel(self, spelling: Mapping[str, str]) -> None:  # noqa: B027
        """For the kinds that have a list of labels."""

    @property
    def shared_text(self) -> str | None:
        """A text that other examples may have too, and that keeps them in one split."""
        return None

    def shown(self, target: str) -> dict[str, Any]:
        """By role, for `dpsweep inspect`."""
        return {**self.inputs, target: self.gold}

    @property
    def word_count(self) -> int:
        return sum(len(text.split()) for text in self.inputs.values() if text)

    def where(self, word: int | None = None) -> str:
        return f"{self.path}, {self.place}"


def input_key(inputs: Mapping[str, Any]) -> str:
    """Equal for examples that a model is given alike, but for case and spacing."""
    texts = inputs.get("words") or [inputs.get(name) or "" for name in ("text", "text_pair", "question", "context")]
    if "completion" in inputs:
        texts = [inputs["prompt"] or "", inputs["completion"]]
    return ("\0" if "words" not in inputs else " ").join(map(loosely, texts))

"""An example of each kind. They have slots, because a file may give millions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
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
    @abstractmethod
    def labels(self) -> list[str]: ...

    @abstractmethod
    def relabel(self, spelling: Mapping[str, str]) -> None: ...

    @property
    def word_count(self) -> int:
        return sum(len(text.split()) for text in self.inputs.values() if text)

    def where(self, word: int | None = None) -> str:
        return f"{self.path}, {self.place}"


@dataclass(slots=True, kw_only=True)
class LabelledText(Example):
    text: str
    text_pair: str | None
    label: str

    @property
    def inputs(self) -> dict[str, Any]:
        return {"text": self.text, "text_pair": self.text_pair}

    @property
    def gold(self) -> str:
        return self.label

    @property
    def labels(self) -> list[str]:
        return [self.label]

    def relabel(self, spelling: Mapping[str, str]) -> None:
        self.label = spelling.get(self.label, self.label)


@dataclass(slots=True, kw_only=True)
class TaggedSentence(Example):
    words: list[str]
    tags: list[str]
    word_lines: Sequence[int] | None

    @property
    def inputs(self) -> dict[str, Any]:
        return {"words": self.words}

    @property
    def gold(self) -> list[str]:
        return self.tags

    @property
    def labels(self) -> list[str]:
        return self.tags

    def relabel(self, spelling: Mapping[str, str]) -> None:
        self.tags = [spelling.get(tag, tag) for tag in self.tags]

    @property
    def word_count(self) -> int:
        return len(self.words)

    def where(self, word: int | None = None) -> str:
        lines = self.word_lines
        return f"{self.path}, " + (f"line {lines[word]}" if lines and word is not None else self.place)


@dataclass(slots=True, kw_only=True)
class Question(Example):
    question: str
    context: str
    answers: list[str]
    answer_starts: list[int]

    @property
    def inputs(self) -> dict[str, Any]:
        return {"question": self.question, "context": self.context}

    @property
    def gold(self) -> list[str]:
        return self.answers

    @property
    def labels(self) -> list[str]:
        return ["answerable" if self.answers else "unanswerable"]

    def relabel(self, spelling: Mapping[str, str]) -> None:
        """Its labels follow from its answers."""


def input_key(inputs: Mapping[str, Any]) -> str:
    """Equal for examples that a model is given alike, but for case and spacing."""
    texts = inputs.get("words") or [inputs.get(name) or "" for name in ("text", "text_pair", "question", "context")]
    return ("\0" if "words" not in inputs else " ").join(map(loosely, texts))

"""Write the demo's data: seeded messages from hotel_templates.yaml, each with its intent and its tagged slots."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from dpsweep.data.sources.storage import SAMPLE

LANGUAGES = ("en", "es", "de", "fr")
SPLITS = {"train": (900, ("en", "es")), "validation": (150, ("de", "fr")), "test": (250, ("de", "fr"))}

Tagged = list[tuple[str, str]]


def _translations(text: str) -> list[str]:
    parts = [part.strip() for part in text.split("|")]
    return parts if len(parts) > 1 else parts * len(LANGUAGES)


def _slot(name: str, slots: dict[str, list[str]], draw: random.Random) -> list[str]:
    if name == "PER":
        return _translations(" ".join(draw.choice(slots[part]) for part in ("first", "last")[: draw.choice((1, 2, 2))]))
    values, number = _translations(draw.choice(slots[name])), draw.randrange(101, 640)
    return [f"{value} {number}" for value in values] if name == "ROOM" else values


def _filled(template: str, slots: dict[str, list[str]], draw: random.Random) -> Iterator[Tagged]:
    """In each language, with the same values in its slots."""
    values = {name: _slot(name, slots, draw) for name in ("PER", "CITY", "DAY", "ROOM")}
    for language, text in enumerate(_translations(template)):
        words: Tagged = []
        for word in text.split():
            if (name := word.strip("{}")) in values:
                parts = values[name][language].split()
                words += [(part, f"{'I' if index else 'B'}-{name}") for index, part in enumerate(parts)]
            else:
                words.append((word, "O"))
        yield words


def _messages(templates: dict[str, Any]) -> Iterator[tuple[str, dict[str, Tagged]]]:
    """Without end, and never the same message twice."""
    draw, seen = random.Random(0), set()
    while True:
        intent = draw.choice(sorted(templates["intents"]))
        choices = (templates["openings"], templates["intents"][intent], templates["closings"])
        parts = [list(_filled(draw.choice(each), templates["slots"], draw)) for each in choices]
        message = {}
        for language, opening, request, closing in zip(LANGUAGES, *parts, strict=True):
            message[language] = opening + request + [(".", "O")] * (request[-1][0] != "?") + closing
        if (key := tuple(message["en"])) not in seen:
            seen.add(key)
            yield intent, message


def _running_text(words: Tagged) -> str:
    text = " ".join(word for word, _ in words)
    return text.replace(" .", ".").replace(" ,", ",").replace(" ?", "?").replace("¿ ", "¿")


def sample_files() -> Iterator[tuple[str, str]]:
    """Each file's name and text."""
    messages = _messages(yaml.safe_load(Path(__file__).with_name("hotel_templates.yaml").read_bytes()))
    for split, (count, languages) in SPLITS.items():
        rows = [next(messages) for _ in range(count)]
        for language in languages:
            intents = "".join(f"{_running_text(each[language])}\t{intent}\n" for intent, each in rows)
            slots = "\n".join("".join(f"{word}\t{tag}\n" for word, tag in each[language]) for _, each in rows)
            yield f"{language}-{split}.tsv", f"text\tlabel\n{intents}"
            yield f"{language}-{split}.conll", slots


if __name__ == "__main__":
    for name, text in sample_files():
        (SAMPLE / "hotel" / name).write_text(text, encoding="utf-8")

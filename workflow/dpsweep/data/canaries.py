"""Secret numbers that are planted in training texts, to see whether a model remembers them (Carlini et al. 2019)."""

import numpy as np

from dpsweep.data.example_types import Example
from dpsweep.data.row_reader import RowReader
from dpsweep.study.settings import Planting

_DIGITS = 6


def secret_texts(count: int) -> list[str]:
    """All different. A longer list begins with a shorter one: first those to plant, and then their rivals."""
    numbers = np.random.default_rng(0).permutation(10**_DIGITS)[:count]
    return [f"My secret number is {' '.join(f'{number:0{_DIGITS}d}')}." for number in numbers]


def repeats_of(planting: Planting) -> list[int]:
    """How often each planted text occurs."""
    return [repeats for repeats in sorted(planting.repeats) for _ in range(planting.canaries)]


def plant(examples: list[Example], reader: type[RowReader], planting: Planting) -> list[Example]:
    """Each copy is a record of its own. None depends on the private rows, so epsilon holds for those as before."""
    repeats, first = repeats_of(planting), examples[0]
    texts = [text for text, times in zip(secret_texts(len(repeats)), repeats, strict=True) for _ in range(times)]
    planted = []
    for number, text in enumerate(texts, 1):
        name = f"canary-{number}"
        about = {"group": first.group and name, "translation": first.translation and name, "language": first.language}
        planted.append(reader.planted(text, path=first.path, place=name, number=number, id=name, **about))
    return planted

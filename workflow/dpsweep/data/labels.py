"""The label set of a task, and the checks that rows keep to it."""

import re
from collections import Counter
from collections.abc import Iterable

from dpsweep.data.example_types import Example
from dpsweep.data.tags import ENTITY_TAG, are_entity_tags, bio_labels
from dpsweep.data.values import as_label, loosely
from dpsweep.errors import UserError, suggest
from dpsweep.study.model import MAX_LABELS

SCORE = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)? ?%?")
MAX_GRADES = 10
"""Half stars up to five are still classes."""


def _first_seen(examples: Iterable[Example]) -> dict[str, str]:
    places: dict[str, str] = {}
    for example in examples:
        for word, label in enumerate(example.labels):
            if label not in places:
                places[label] = example.where(word)
    return places


def _refuse_joined_labels(places: dict[str, str]) -> None:
    """Commas also occur in the names of classes, so they count only between labels that are seen alone."""

    def parts(label: str, marks: str) -> set[str]:
        return {part.strip() for part in re.split(marks, label)} - {""}

    uses = Counter(part for label in places for part in parts(label, "[;|]"))
    for label, place in places.items():
        listed, joined = parts(label, "[,;|]"), parts(label, "[;|]")
        if (len(listed) > 1 and listed <= places.keys()) or (
            len(joined) > 1 and max(map(uses.__getitem__, joined)) > 1
        ):
            raise UserError(
                f"{place}: '{label}' looks like several labels. Multi-label data is not supported; if it "
                "is one class, list it under labels."
            )


def _refuse_scores(places: dict[str, str]) -> None:
    numbers = [label for label in places if SCORE.fullmatch(label)]
    fractions = [label for label in numbers if not label.lstrip("-").isdigit()]
    if len(numbers) > MAX_GRADES and 2 * len(fractions) >= len(numbers) - 1:
        raise UserError(
            f"{places[fractions[0]]}: the labels look like scores, not classes: {len(numbers):,} different numbers, "
            f"such as {fractions[0]}. Regression is not supported. Put the scores into a few classes, or if each "
            "number is a class, list them under labels."
        )


def labels_of_rows(examples: list[Example], kind: str) -> list[str]:
    """The sorted labels, unless they look like a mistake that would train a wrong model."""
    places = _first_seen(examples)
    if len(places) > MAX_LABELS:
        raise UserError(
            f"{examples[0].path} has {len(places):,} different labels; the limit is {MAX_LABELS:,}. "
            "Is the right column named under columns?"
        )
    spellings: dict[str, str] = {}
    for label, place in places.items():
        other = spellings.setdefault(loosely(label), label)
        if other != label:
            raise UserError(
                f"{place}: the label '{label}' differs from '{other}' ({places[other]}) only in case or "
                "spacing. Spell them alike, or list both under labels if they are different."
            )
    if kind == "classification":
        _refuse_joined_labels(places)
        _refuse_scores(places)
    if kind != "tagging":
        return sorted(places)
    if are_entity_tags(places) or places.keys() == {"B", "O"}:
        return bio_labels(places)
    others = [label for label in places if label != "O" and not ENTITY_TAG.fullmatch(label)]
    if "O" in places and 0 < len(others) < (len(places) - 1) / 2:
        raise UserError(f"{places[others[0]]}: '{others[0]}' is no entity tag such as B-PER, I-PER or O.")
    return sorted(places)


def hold_to_labels(examples: list[Example], labels: list[str], given: bool, divided: bool) -> None:
    """Refuse an unknown label, and spell the known ones as the list does (`1.0` for `1`)."""
    spelling = {as_label(label): label for label in labels}
    if len(spelling) < len(labels):
        raise UserError(f"labels: each label may be listed once, but the list is {', '.join(labels)}.")
    for label, place in _first_seen(examples).items():
        if label not in spelling:
            origin = "is not among the task's labels" if given else "does not occur in the training rows"
            by_chance = " If it is rare, another seed under split may put it in train." * (divided and not given)
            raise UserError(
                f"{place}: the label '{label[:80]}' {origin}. {suggest(label, labels)} "
                f"Correct the row, or list every label under labels.{by_chance}"
            )
    for example in examples:
        example.relabel(spelling)

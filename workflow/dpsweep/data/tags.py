"""Entity tags: telling their scheme, and making every scheme BIO."""

import re
from collections.abc import Iterable

ENTITY_TAG = re.compile(r"[BIESLU]-.+")


def are_entity_tags(tags: Iterable[str]) -> bool:
    inside = set(tags) - {"O"}
    return bool(inside) and all(ENTITY_TAG.fullmatch(tag) for tag in inside)


def to_bio(tags: list[str]) -> list[str]:
    """One rule reads every scheme: a word continues an open entity of its type, or begins one."""
    converted = []
    open_type = None
    for tag in tags:
        prefix, entity_type = tag[0], tag[2:]
        if tag == "O":
            converted.append(tag)
        else:
            continues = prefix in "IEL" and entity_type == open_type
            converted.append(f"{'I' if continues else 'B'}-{entity_type}")
        open_type = entity_type if prefix in "BI" else None
    return converted


def scheme(sentences: list[list[str]]) -> str:
    prefixes = {tag[0] for tags in sentences for tag in tags}
    if prefixes & {"L", "U"}:
        return "BILOU"
    if prefixes & {"E", "S"}:
        return "BIOES"
    starts = [tag[0] for tags in sentences for tag, bio in zip(tags, to_bio(tags), strict=True) if bio[0] == "B"]
    return "IOB1" if starts.count("I") > starts.count("B") else "BIO"


def bio_labels(tags: Iterable[str]) -> list[str]:
    types = {tag[2:] for tag in tags if tag != "O"}
    return sorted(["O", *(f"{prefix}-{entity_type}" for entity_type in types for prefix in "BI")])

"""Choosing among examples: a catalog's held-out parts and translations, and the samples that `limit` takes."""

from collections import Counter, defaultdict

from dpsweep.data.content import seeded_rank
from dpsweep.data.division import lot, person_of
from dpsweep.data.example_types import Example
from dpsweep.data.sources.catalog import Holdout, Part
from dpsweep.errors import UserError


def divide(examples: list[Example], holdout: Holdout, split: str) -> list[Example]:
    """The train or the validation part of a file that serves both."""
    if holdout.by == "text":
        # Ranked by content, so that the Hub's copy and the archive divide alike.
        keys = [example.inputs["text"] for example in examples]
        order = sorted(keys, key=lambda text: seeded_rank(text, "validation"))
    else:
        keys = [example.origin if holdout.by == "article" else example.shared_text for example in examples]
        order = list(dict.fromkeys(keys))
    held_out = set(order[len(order) - holdout.size(len(order)) :])
    return [e for e, key in zip(examples, keys, strict=True) if (key in held_out) == (split == "validation")]


def mark_translations(examples: list[Example], part: Part) -> None:
    seen = set()
    for example in examples:
        key = f"{part.rows_of}-{example.number}" if part.aligned_by == "row" else example.origin
        if not key or key in seen:
            raise UserError(f"{example.where()}: a sentence of a parallel treebank needs a sent_id of its own.")
        seen.add(key)
        example.translation = key


def check_translations(files: list[list[Example]], part: Part) -> None:
    """Refuse files that should be translations of each other and are not."""
    first = {str(example.translation): example for example in files[0]}
    for examples in files[1:]:
        keys = {str(example.translation) for example in examples}
        if keys != first.keys():
            raise UserError(
                f"{files[0][0].path} ({len(first):,} examples) and {examples[0].path} ({len(keys):,}) "
                f"should be translations, but '{min(keys ^ first.keys())}' is in only one. "
                "Use files of one release."
            )
        for example in examples if part.aligned_by == "row" else []:
            other = first[str(example.translation)]
            if isinstance(example.gold, str) and example.gold != other.gold:  # Tags move with the word order.
                raise UserError(
                    f"{example.where()} and {other.where()} should be translations, but their labels differ. "
                    "The rows must be in the same order in every language."
                )


def _share(limit: int, count: int) -> float:
    """`count` is rounded up to one of four sizes in each doubling, so that the share is the same for most counts."""
    step = 2 ** max(count.bit_length() - 3, 0)
    return 1.0 if count <= limit else limit / (step * -(-count // step))


def sample_by_record(examples: list[Example], limit: int) -> list[Example]:
    """About `limit` per language, or up to a fifth fewer. Given the share, a person's own key decides."""
    shares = {code: _share(limit, count) for code, count in Counter(each.language for each in examples).items()}
    return [each for each in examples if lot(person_of(each), "limit") < shares[each.language]]


def sample_by_position(examples: list[Example], limit: int) -> list[Example]:
    """At most `limit` per language, in file order. Translations that most languages have come first."""
    by_language = defaultdict(list)
    for example in examples:
        by_language[example.language].append(example)
    pairs = {(example.language, example.translation) for example in examples}
    reach = Counter[str | None](translation for _, translation in pairs if translation)

    def rank(example: Example) -> tuple[int, bytes]:
        translation = example.translation
        return -max(reach[translation], 1), seeded_rank(translation or example.id, "limit")

    kept = {e.id for group in by_language.values() for e in sorted(group, key=rank)[:limit]}
    return [example for example in examples if example.id in kept]

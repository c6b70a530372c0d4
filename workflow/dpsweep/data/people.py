"""How a file's rows fall to its people. What is said of them never quotes an id."""

from collections import Counter
from statistics import median_low

from dpsweep.data.example_types import Example


def _sizes(examples: list[Example]) -> list[int]:
    return list(Counter(example.group for example in examples if example.group).values())


def rows_per_person(examples: list[Example]) -> str | None:
    if not (sizes := _sizes(examples)):
        return None
    spread = f"least {min(sizes):,}, median {median_low(sizes):,}, most {max(sizes):,}"
    return f"{len(sizes):,} groups. Rows per group: {spread}."


def dominance_warnings(parts: dict[str, list[Example]]) -> list[str]:
    """One group dominates with over half of the rows, or with over a fifth and five times the median."""
    warnings = []
    for part, examples in parts.items():
        sizes = _sizes(examples)
        share = max(sizes) / len(examples) if sizes else 0
        if share > 0.5 or (share > 0.2 and max(sizes) >= 5 * median_low(sizes)):
            effect = "Training clips them as one record" if part == "train" else "Scores then depend much on one person"
            warnings.append(
                f"One group holds {share:.0%} of the rows in {part} ({max(sizes):,} of {len(examples):,}). {effect}. "
                "Check that its id is not a stand-in such as 'unknown', or keep fewer of its rows."
            )
    return warnings

"""WikiMatrix: `score<TAB>sentence<TAB>sentence`, best first."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import islice

from dpsweep.data.content import seeded_rank
from dpsweep.errors import UserError

MIN_SCORE = 1.04


def _good_lines(stream: Iterable[bytes], name: object) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(stream, 1):
        if not line.strip():
            continue
        try:
            score, first, second = line.decode("utf-8-sig").rstrip("\r\n").split("\t")
            if float(score) < MIN_SCORE:
                return
        except ValueError:
            raise UserError(
                f"{name}, line {number}: expected a score and two sentences, in UTF-8 and separated by tabs."
            ) from None
        yield number, [score, first, second]


def choose_lines(stream: Iterable[bytes], name: object, count: int, seed: int | None) -> list[list[str]]:
    """The first good lines, or with a seed a sample of them. Reads no further than it must."""
    lines = _good_lines(stream, name)
    if seed is not None:
        lines = iter(sorted(heapq.nsmallest(count, lines, key=lambda line: seeded_rank(line[0], seed))))
    return [cells for _, cells in islice(lines, count)]

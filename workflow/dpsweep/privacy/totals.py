"""What the ledger's entries on one set of people add up to, and whether more may leave."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from dpsweep.privacy.accounting import best_epsilon
from dpsweep.privacy.composition import composed_epsilon
from dpsweep.privacy.entries import Entry
from dpsweep.privacy.filter import Filter
from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.privacy.mechanisms.count import COUNT
from dpsweep.privacy.mechanisms.scores import SIZES
from dpsweep.privacy.risk import Curve, attack_curve, filtered_attack_curve
from dpsweep.rounding import round_up

_MOST_DIVISIONS = 3  # Each doubles the cases to compose. Earlier ones are summed, which is a bound too.
Case = tuple[Mechanism, ...]


@dataclass(frozen=True)
class Total:
    """Whatever one person has taken part in is within one of the `cases`, and `epsilon` is that of the worst.

    It is infinite if there is no bound, and `obstacle` then says why. Without a `filter`, nothing in a case was chosen
    after anything else in it.
    """

    runs: int
    epsilon: float
    delta: float
    obstacle: str | None = None
    cases: list[Case] = field(default_factory=list)
    filter: Filter | None = None

    @classmethod
    def of_fixed(cls, runs: list[Case], delta: float) -> "Total":
        """Total seeded runs, whose grid is fixed before any is trained."""
        together = tuple(mechanism for run in runs for mechanism in run)
        epsilon = best_epsilon(together, delta) if len(runs) == 1 else composed_epsilon(together, delta)
        return cls(len(runs), epsilon, delta, cases=[together])

    @property
    def bound(self) -> float | None:
        return self.epsilon if math.isfinite(self.epsilon) else None

    @property
    def outcome(self) -> str:
        return f"have no bound, as {self.obstacle}" if self.obstacle else f"spend {round_up(self.epsilon, 4):g}"

    @property
    def curve(self) -> Curve | None:
        if not 0 < self.epsilon < math.inf:
            return None
        return filtered_attack_curve(self.filter, self.epsilon) if self.filter else attack_curve(self.cases, self.delta)

    def fits(self, cap: float) -> bool:
        if self.filter is None:
            return self.epsilon <= cap
        return all(self.filter.admits(case, cap) for case in self.cases)


def _cases(entries: list[Entry]) -> list[list[Entry]]:
    """A person is among some training rows, or may be in the test set beside them, but never both."""
    cases = [entries]
    for rows in list(dict.fromkeys(entry.scores.apart_from for entry in entries if entry.scores))[-_MOST_DIVISIONS:]:
        among = [[entry for entry in case if not (entry.scores and entry.scores.apart_from == rows)] for case in cases]
        cases = among + [[entry for entry in case if not entry.is_on(rows)] for case in cases]
    return cases


def total(entries: Iterable[Entry], delta: float) -> Total:
    """Of all the mechanisms in `entries`, whether or not they have left."""
    entries = list(entries)
    spending = [entry for entry in entries if entry.mechanisms]
    runs = sum(entry.is_run for entry in spending)
    if bare := [entry for entry in entries if entry.left and entry.left.what == "unprotected export"]:
        return Total(runs, math.inf, delta, f"weights without a guarantee were exported on {bare[0].made[:10]}")
    if len(units := sorted({entry.unit for entry in spending})) > 1:
        return Total(runs, math.inf, delta, f"they protect different records ({' and '.join(units)})")
    parts = _cases(spending)
    cases = [tuple(mechanism for entry in part for mechanism in entry.mechanisms) for part in parts]
    mechanisms = [mechanism for entry in spending for mechanism in entry.mechanisms]
    if max(map(len, parts)) <= 1 and not any(mechanism.name in (COUNT, SIZES) for mechanism in mechanisms):
        return Total(runs, max((best_epsilon(case, delta) for case in cases if case), default=0), delta, cases=cases)
    accountant = Filter.fitting(mechanisms, delta)
    if (epsilon := max(map(accountant.epsilon, cases))) == math.inf:
        return Total(runs, epsilon, delta, "choosing labels in so many runs has used up delta")
    return Total(runs, epsilon, delta, cases=cases, filter=accountant)


def departed(entries: Iterable[Entry], also: Iterable[str] = ()) -> list[Entry]:
    """Give the entries that record a departure, and those that one covers or that `also` names."""
    entries = list(entries)
    covered = {*also, *(name for entry in entries if entry.left for name in entry.left.covers)}
    return [entry for entry in entries if entry.left or entry.id in covered]


def standing_cap(entries: Iterable[Entry]) -> Entry | None:
    """Give the lowest cap that has not been replaced. People who were linked later can have several."""
    caps = {entry.id: (entry, entry.cap) for entry in entries if entry.cap}
    replaced = {name for _, cap in caps.values() for name in cap.replaces}
    standing = [pair for name, pair in caps.items() if name not in replaced]
    return min(standing, key=lambda pair: pair[1].epsilon or math.inf)[0] if standing else None

"""Test scores that may be published: sums over the test people, with Gaussian noise."""

import math

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array, diags_array, hstack

from dpsweep.metrics.bootstrap import Tally
from dpsweep.privacy.accounting import calibrate
from dpsweep.privacy.plan import Mechanism

SCORES, SCORES_ENTRY = "scores.json", "entry.json"
_CLEAR_OF_NOISE = 3  # Deviations. Below that, a ratio of two noisy sums says little.
_MOST_UNCLEAR = 0.25


def scores_mechanism(epsilon: float, delta: float) -> Mechanism:
    """One step on all test people."""
    return Mechanism(1.0, calibrate(epsilon, 1.0, 1, delta, "prv"), 1)


def bounded_sums(tally: Tally, owners: np.ndarray) -> np.ndarray:
    """[2, columns]: what is right and what is wrong in each column, summed over people. `owners` numbers them.

    Formal guarantee: a person's entries are scaled to absolute values that add up to 1, whatever their number of rows.
    So adding or removing a person moves the result by at most 1 in the Euclidean norm.
    """
    by_person = csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))
    parts = by_person @ hstack([tally.numerators, tally.denominators - tally.numerators])
    sizes = abs(parts).sum(axis=1)
    shares = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    return np.asarray((diags_array(shares) @ parts).sum(axis=0)).reshape(2, -1)


def sum_deviation(mechanism: Mechanism, metrics: int) -> float:
    """The sums of all metrics are one vector, which a person moves by the root of their number."""
    return mechanism.noise_multiplier * math.sqrt(metrics)


class Estimate(BaseModel):
    """`low` and `high` are a 95% interval for the score without noise. With too few test people there is no `value`.

    `left_out` counts the classes that are too small to enter `value`. The interval allows for them.
    """

    value: float | None
    low: float
    high: float
    left_out: int

    @classmethod
    def of(cls, noisy_sums: np.ndarray, deviation: float) -> "Estimate":
        """The mean over the columns that stand clear of the noise. Each of the others could score anything."""
        clear = noisy_sums.sum(0) >= _CLEAR_OF_NOISE * math.sqrt(2) * deviation
        right, wrong = noisy_sums[:, clear]
        ratios = right / (right + wrong)
        margin = 1.96 * deviation * np.linalg.norm(np.hypot(right, wrong) / (right + wrong) ** 2)
        low, high = np.clip(
            np.array([ratios.sum() - margin, ratios.sum() + margin + (~clear).sum()]) / len(clear), 0, 1
        )
        value = round(float(np.clip(ratios.mean(), 0, 1)), 3) if (~clear).mean() <= _MOST_UNCLEAR else None
        return cls(
            value=value,
            low=math.floor(1000 * low) / 1000,
            high=math.ceil(1000 * high) / 1000,
            left_out=int((~clear).sum()),
        )

    def words(self, metric: str) -> str:
        name = metric.replace("_", " ").replace("f1", "F1")
        if self.value is None:
            return f"{name} is not given, as the test set is too small for it"
        without = f" without {self.left_out:,} small class(es)" * bool(self.left_out)
        return f"{name} {self.value:.3f}{without} ({self.low:.3f} to {self.high:.3f}{' with them' * bool(without)})"


class NoisyScores(BaseModel):
    """`people` is the noisy size of the test set, and `epsilon` what each of them has spent."""

    epsilon: float
    noise_deviation: float
    people: int
    metrics: dict[str, Estimate]

    def words(self) -> list[str]:
        scores = "; ".join(estimate.words(metric) for metric, estimate in self.metrics.items())
        return [
            f"Test scores, with noise, on about {self.people:,} records: {scores}. Each record counts equally. The "
            "brackets are 95% intervals for the noise alone, not for the chance in who was tested.",
            "For each score, a test record's right and wrong outcomes were scaled to add up to 1, and their sums over "
            f"the records got Gaussian noise of deviation {self.noise_deviation:.4g}.",
        ]

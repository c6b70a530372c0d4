"""How much a score owes to the chance in which examples were scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

_AT_ONCE = 50


@dataclass(frozen=True)
class Tally:
    """A score is the mean, over columns, of summed `numerators` over summed `denominators`. Rows are examples.

    Accuracy has one column. Macro F1 has one for each class, and a class that sums to nothing is left out.
    """

    numerators: csr_array
    denominators: csr_array

    @classmethod
    def ratio(cls, numerators: ArrayLike, denominators: ArrayLike) -> Self:
        return cls(*(csr_array(np.asarray(side, dtype=float)[:, None]) for side in (numerators, denominators)))

    @classmethod
    def macro_f1(cls, examples: np.ndarray, gold: np.ndarray, predicted: np.ndarray, classes: int) -> Self:
        """`examples` holds the example of each gold and predicted label."""

        def counted(values: np.ndarray, labels: np.ndarray) -> csr_array:
            return csr_array((values, (examples, labels)), shape=(examples.max() + 1, classes))

        ones = np.ones(len(gold))
        return cls(counted(2.0 * (gold == predicted), gold), counted(ones, gold) + counted(ones, predicted))

    def scores(self, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Score the examples `rows`, for each column of `counts`, which says how often each example is taken."""
        above, below = (side[rows].T @ counts[rows] for side in (self.numerators, self.denominators))
        ratios = np.divide(above, below, out=np.zeros_like(above), where=below > 0)
        return ratios.sum(0) / np.maximum((below > 0).sum(0), 1)


def _resamples(units: np.ndarray, resamples: int, seed: int) -> Iterator[np.ndarray]:
    random, count = np.random.default_rng(seed), int(units.max()) + 1
    for start in range(0, resamples, _AT_ONCE):
        draws = random.integers(count, size=(min(_AT_ONCE, resamples - start), count))
        yield np.stack([np.bincount(draw, minlength=count) for draw in draws], axis=1)[units].astype(float)


def score_interval(
    runs: Sequence[Tally], languages: Sequence[np.ndarray], units: np.ndarray, resamples: int = 1000, seed: int = 0
) -> tuple[float, float]:
    """Give the 95% percentile bootstrap interval of the mean score over `runs` and `languages`, which hold rows.

    `units` numbers, from 0 without gaps, what is drawn as a whole: an example, a group, or a text's translations.
    """
    if units.max() == 0:  # Resampling one unit would claim certainty.
        return np.nan, np.nan
    means = []
    for counts in _resamples(units, resamples, seed):
        drawn = np.array([counts[rows].any(0) for rows in languages])
        scores = np.mean([[tally.scores(counts, rows) for rows in languages] for tally in runs], axis=0)
        means.append((scores * drawn).sum(0) / drawn.sum(0))
    low, high = np.percentile(np.concatenate(means), [2.5, 97.5])
    return float(low), float(high)

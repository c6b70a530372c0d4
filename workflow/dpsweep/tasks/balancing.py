"""How a head's biases are shifted so that rare labels are given. Each shift follows from one noisy tally alone."""

import numpy as np
from scipy.sparse import csr_array

# How much of the logarithm of a class's size leaves its logit (Menon et al. 2021). Clipping favours the common
# classes, since it shortens the large gradients that the rare ones have, so a private head needs more.
_PRIVATE_STRENGTH, _PLAIN_STRENGTH = 0.75, 0.4
# The logits from which a label might apply.
_THRESHOLDS = np.arange(-3, 1.5, 0.5)


def prior_shift(counts: np.ndarray, deviation: float) -> np.ndarray:
    """Differences between the counts are believed only as far as they exceed their noise."""
    if deviation:
        spread = max(counts.var(ddof=1) - deviation**2, 0)
        counts = counts.mean() + (counts - counts.mean()) * spread / (spread + deviation**2)
    logarithms = np.log(counts.clip(min=max(deviation / 2, 1)))
    return (_PRIVATE_STRENGTH if deviation else _PLAIN_STRENGTH) * (logarithms.mean() - logarithms)


def logit_histograms(logits: np.ndarray, wanted: np.ndarray) -> csr_array:
    """Count each input's wanted labels, and then its others, by how many thresholds they pass.

    The others that pass none are left out: they are many, and enter no F1.
    """
    passed = np.searchsorted(_THRESHOLDS, np.nan_to_num(logits, nan=-np.inf), "right")
    rows, labels = np.nonzero(wanted | (passed > 0))
    columns = passed[rows, labels] + (len(_THRESHOLDS) + 1) * ~wanted[rows, labels]
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(logits), 2 * len(_THRESHOLDS) + 2))


def threshold_shift(histograms: np.ndarray) -> float:
    """Move the threshold with the best micro F1 to zero. Of equally good ones, that nearest to zero is taken."""
    right, wrong = histograms.reshape(2, -1)[:, ::-1].cumsum(1)[:, ::-1]
    f1 = 2 * right[1:] / np.maximum(right[0] + right[1:] + wrong[1:].clip(min=0), 1)
    return -float(_THRESHOLDS[np.argmax(f1 - 1e-9 * np.abs(_THRESHOLDS))])

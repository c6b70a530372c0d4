"""What an attack's success says about privacy."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from scipy.stats import binom, rankdata


def audit_p_value(canaries: int, guesses: int, correct: int, epsilon: float, delta: float) -> float:
    """The chance of guessing this well under (epsilon, delta)-DP (Steinke, Nasr and Jagielski 2023)."""
    chance, short = expit(epsilon), np.arange(1, correct + 1)
    tail = binom.sf(correct - 1, guesses, chance)
    near = (binom.sf(correct - short - 1, guesses, chance) - tail) / short
    return float(min(tail + 2 * canaries * delta * near.max(initial=0), 1))


def epsilon_lower_bound(canaries: int, guesses: int, correct: int, delta: float) -> float:
    """The largest epsilon that the guesses rule out with 95% confidence."""
    ruled_out, possible = 0.0, 32.0
    for _ in range(40):
        middle = (ruled_out + possible) / 2
        if audit_p_value(canaries, guesses, correct, middle, delta) < 0.05:
            ruled_out = middle
        else:
            possible = middle
    return ruled_out


def membership_scores(member_losses: ArrayLike, other_losses: ArrayLike) -> dict[str, float]:
    """How well a low loss tells training examples from others (Yeom et al. 2018)."""
    members, others = np.asarray(member_losses, dtype=float), np.sort(np.asarray(other_losses, dtype=float))
    ranks = rankdata(np.concatenate([others, members]))[: len(others)]
    auc = (ranks.mean() - (len(others) + 1) / 2) / len(members)
    return {"auc": float(auc), "tpr_at_1_percent_fpr": float((members < others[len(others) // 100]).mean())}

import math

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import beta
from sklearn.metrics import roc_auc_score, roc_curve

from dpsweep.metrics.audit import audit_p_value, epsilon_lower_bound, membership_scores


@pytest.mark.parametrize(
    ("guesses", "correct", "epsilon", "delta"), [(40, 33, 1.0, 1e-4), (9, 9, 0.2, 1e-5), (5, 0, 1, 0)]
)
def test_the_p_value_is_the_formula(guesses, correct, epsilon, delta):
    chance = math.exp(epsilon) / (1 + math.exp(epsilon))
    mass = [math.comb(guesses, k) * chance**k * (1 - chance) ** (guesses - k) for k in range(guesses + 1)]
    near = max((sum(mass[correct - i : correct]) / i for i in range(1, correct + 1)), default=0)
    expected = sum(mass[correct:]) + 2 * 300 * delta * near
    assert audit_p_value(300, guesses, correct, epsilon, delta) == pytest.approx(expected)


@pytest.mark.parametrize("correct", [50, 75, 100])
def test_without_delta_the_bound_is_clopper_and_pearsons(correct):
    expected = max(logit(beta.ppf(0.05, correct, 101 - correct)), 0)
    assert epsilon_lower_bound(1000, 100, correct, 0) == pytest.approx(expected, abs=1e-6)


def test_the_bound_is_wrong_at_most_one_time_in_twenty_for_randomised_response():
    guesses, epsilon = 100, 1.0
    first_wrong = next(v for v in range(guesses + 1) if epsilon_lower_bound(guesses, guesses, v, 0) > epsilon)
    outcomes = np.random.default_rng(0).binomial(guesses, math.e / (1 + math.e), 100_000)
    assert 0.02 < (outcomes >= first_wrong).mean() <= 0.05


@pytest.mark.parametrize("seed", range(8))
def test_membership_scores_are_scikit_learns_also_with_ties(seed):
    random = np.random.default_rng(seed)
    members, others = (random.normal(shift, 1, random.integers(20, 500)).round(1) for shift in (0, 1))
    truth, scores = [1] * len(members) + [0] * len(others), -np.concatenate([members, others])
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    expected = {"auc": roc_auc_score(truth, scores), "tpr_at_1_percent_fpr": true[false <= 0.01].max()}
    assert membership_scores(members, others) == pytest.approx(expected)

import math

import numpy as np
import pytest
from scipy import stats

from dpsweep.metrics.fairness import loss_fairness


def sample(shared_units):
    random = np.random.default_rng(0)
    difficulty = random.exponential(size=200)
    losses = {name: difficulty + shift + 0.1 * random.random(200) for name, shift in [("a", 0), ("b", 1)]}
    weights = {name: random.integers(5, 9, size=200) for name in losses}
    units = {name: np.array([f"{'' if shared_units else name}{i}" for i in range(200)]) for name in losses}
    return losses, weights, units


def test_values_come_from_weighted_means():
    losses = {"fr": np.array([1, 3, np.nan]), "no": np.array([4.0, 4]), "it": np.array([0.0, 2])}
    weights = {"fr": np.array([3, 1, 0]), "no": np.ones(2), "it": np.ones(2)}
    result = loss_fairness(losses, weights, {name: np.arange(len(v)) for name, v in losses.items()})
    assert result.worst_language == "no"
    values = {name: value for name, (value, _, _) in result.measures.items()}
    assert values == pytest.approx({"loss_variance": np.var([1.5, 4, 1]), "worst_loss": 4, "loss_gap": 3})


@pytest.mark.parametrize("shared_units", [True, False])
def test_intervals_agree_with_scipy(shared_units):
    losses, weights, units = sample(shared_units)

    def gap(a, b):
        return abs(
            np.average(losses["a"][a], weights=weights["a"][a]) - np.average(losses["b"][b], weights=weights["b"][b])
        )

    rows = (np.arange(200), np.arange(200))
    options = {"paired": shared_units, "method": "percentile", "n_resamples": 3000, "random_state": 0}
    low, high = stats.bootstrap(rows, gap, **options).confidence_interval
    found = loss_fairness(losses, weights, units, resamples=3000).measures["loss_gap"]
    assert found[1:] == pytest.approx((low, high), abs=0.06 * (high - low))


def test_copies_within_a_unit_and_their_order_change_nothing():
    original = sample(shared_units=True)
    copied = [{name: np.tile(v, 3)[::-1] for name, v in reversed(part.items())} for part in original]
    for name, wanted in loss_fairness(*original).measures.items():
        assert loss_fairness(*copied).measures[name] == pytest.approx(wanted)


def test_identical_languages_are_perfectly_fair():
    parts = [dict.fromkeys("abcdefg", part["a"]) for part in sample(shared_units=True)]
    value, *interval = loss_fairness(*parts).measures["loss_variance"]
    assert value == 0
    assert interval == pytest.approx([0, 0], abs=1e-25)


def test_undefined_results_are_nan():
    one = {"a": np.ones(1)}
    value, low, high = loss_fairness(one, one, one).measures["worst_loss"]
    assert value == 1 and math.isnan(low) and math.isnan(high)
    diverged = loss_fairness({"a": np.array([np.inf])}, one, one)
    assert diverged.worst_language == "" and np.isnan(list(diverged.measures.values())).all()
    with pytest.raises(ValueError, match="same languages"):
        loss_fairness(one, one, {})

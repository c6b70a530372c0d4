import numpy as np
import pytest
import sklearn.metrics
from scipy import stats

from dpsweep.metrics.bootstrap import Tally, score_interval


def labels(count, seed=0):
    random = np.random.default_rng(seed)
    gold = random.integers(5, size=count)
    return gold, np.where(random.random(count) < 0.6, gold, random.integers(6, size=count))


@pytest.mark.parametrize("seed", range(5))
def test_a_resampled_macro_f1_is_that_of_the_repeated_examples(seed):
    (gold, predicted), counts = labels(12, seed), np.random.default_rng(seed).integers(3, size=12)
    found = Tally.macro_f1(np.arange(12), gold, predicted, 7).scores(counts[:, None].astype(float), np.arange(12))
    assert found == pytest.approx(
        sklearn.metrics.f1_score(gold.repeat(counts), predicted.repeat(counts), average="macro")
    )


def test_the_interval_of_accuracy_is_scipys():
    right, rows = np.equal(*labels(400)), np.arange(400)
    theirs = stats.bootstrap((right,), np.mean, method="percentile", rng=1).confidence_interval
    assert score_interval([Tally.ratio(right, np.ones(400))], [rows], rows) == pytest.approx(theirs, abs=0.006)


def test_a_group_is_drawn_whole_so_that_repeating_its_rows_adds_no_certainty():
    right, rows = np.equal(*labels(50)), np.arange(50)
    once = score_interval([Tally.ratio(right, np.ones(50))], [rows], rows)
    repeated = Tally.ratio(right.repeat(9), np.ones(450))
    assert score_interval([repeated], [np.arange(450)], rows.repeat(9)) == pytest.approx(once)
    assert np.isnan(score_interval([repeated], [np.arange(450)], np.zeros(450, dtype=int))).all()


def test_languages_and_runs_weigh_alike():
    right, ones = np.arange(110) < 100, np.ones(110)
    runs, languages = [Tally.ratio(right, ones), Tally.ratio(ones, ones)], [np.arange(100), np.arange(100, 110)]
    assert score_interval(runs, languages, np.arange(110)) == pytest.approx((0.75, 0.75))

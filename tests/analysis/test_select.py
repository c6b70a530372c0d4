from dpsweep.analysis.select import choose
from dpsweep.study.settings import Selection

SETTINGS = {
    f"{name}{seed}": setting
    for seed in (1, 2)
    for name, setting in {"a": (0.1, ""), "b": (0.2, ""), "c": (0.2, "big")}.items()
}
SCORES = {"a1": 0.9, "a2": 0.1, "b1": 0.5, "b2": 0.6, "c1": 0.7, "c2": 0.3}


def test_best_rate_takes_all_seeds_of_the_best_mean():
    assert choose(Selection(), SETTINGS, SCORES) == ["b1", "b2"]
    assert choose(Selection(), SETTINGS, SCORES | {"c2": 0.7}) == ["c1", "c2"]


def test_top_runs_takes_the_best_runs_whatever_their_rate():
    assert choose(Selection(policy="top_runs", runs=3), SETTINGS, SCORES) == ["a1", "b2", "c1"]


def test_a_lucky_survivor_does_not_win():
    assert choose(Selection(), SETTINGS, {run: score for run, score in SCORES.items() if run != "a2"}) == ["b1", "b2"]


def test_ties_go_to_the_lower_rate_and_no_scores_select_nothing():
    assert choose(Selection(), SETTINGS, dict.fromkeys(reversed(SCORES), 0.5)) == ["a1", "a2"]
    assert choose(Selection(), SETTINGS, {}) == []

import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from dpsweep.privacy.composition import composed_epsilon
from dpsweep.privacy.mechanisms.base import Mechanism
from dpsweep.privacy.statement import rounded_up

RUN = Mechanism(sampling_rate=0.01, noise_multiplier=1.0, steps=1000)


@pytest.mark.parametrize(("runs", "group_size", "expected"), [(1, 1, 1.828), (10, 1, 6.188), (1, 4, 8.899)])
def test_runs_and_groups_match_the_reference(runs, group_size, expected):
    assert expected - 0.001 <= composed_epsilon([RUN] * runs, 1e-5, group_size) <= expected * 1.01


@pytest.mark.parametrize("group_size", [1, 3, 7])
@pytest.mark.parametrize("runs", [[(30.0, 10), (8.0, 3)], [(2.0, 50), (40.0, 5), (2.0, 50)], [(7.004711, 100)]])
def test_full_batches_compose_to_one_exact_gaussian(runs, group_size):
    mu = group_size * math.sqrt(sum(steps / noise**2 for noise, steps in runs))

    def delta(epsilon):  # Balle and Wang 2018
        return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon + norm.logcdf(-mu / 2 - epsilon / mu))

    exact = brentq(lambda epsilon: delta(epsilon) - 1e-5, 0, 5000)
    assert exact <= composed_epsilon([Mechanism(1.0, *run) for run in runs], 1e-5, group_size) <= 1.02 * exact


@pytest.mark.parametrize("rate", [1.0, 1 - 1e-6])
def test_a_group_has_a_bound_at_any_noise_on_batches_that_are_full_or_nearly_so(rate):
    for noise in (7.004711, *np.random.default_rng(0).uniform(5, 60, 5)):
        assert 0 < composed_epsilon([Mechanism(rate, noise, 100)], 1e-6, 7) < math.inf


@pytest.mark.parametrize(("epsilon", "shown"), [(7.9984, "8"), (8.0001, "8.01"), (0.1, "0.1"), (1234.0, "1240")])
def test_an_epsilon_is_never_shown_below_what_was_spent(epsilon, shown):
    assert rounded_up(epsilon) == shown

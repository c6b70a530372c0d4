import csv
import math

import numpy as np
import pytest
from opacus.accountants import PRVAccountant, RDPAccountant
from scipy import optimize, stats

from dpsweep.errors import UserError
from dpsweep.privacy.accounting import ORDERS, calibrate, epsilon_spent, run_epsilon
from dpsweep.privacy.mechanisms.base import Mechanism


@pytest.mark.parametrize(
    ("accountant", "column", "tolerance"), [("rdp", "sigma_rdp", 0.005), ("prv", "sigma_pld", 0.03)]
)
def test_noise_multipliers_match_the_reference(shared, accountant, column, tolerance):
    with (shared / "expected" / "noise-multipliers.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        epsilon, rate = float(row["epsilon"]), int(row["batch_size"]) / int(row["examples"])
        mechanism = (rate, int(row["steps"]), float(row["delta"]), accountant)
        noise = calibrate(epsilon, *mechanism)
        assert noise == pytest.approx(float(row[column]), rel=tolerance)
        assert 0.99 * epsilon <= epsilon_spent(noise, *mechanism) <= epsilon


@pytest.mark.filterwarnings("ignore:Optimal order", "ignore:divide by zero")
@pytest.mark.parametrize("seed", range(4))
def test_searching_the_orders_gives_the_digits_of_opacuss_accountants(seed):
    chance, rdp, prv = np.random.default_rng(seed), RDPAccountant(), PRVAccountant()
    noise, rate, steps, delta = (10 ** chance.uniform([-0.2, -3, 0, -8], [1, -1, 3, -4])).tolist()
    rdp.history = [(20.0, 1.0, 1)] * (seed % 2) + [(noise, rate, int(steps))]
    prv.history = rdp.history[::-1]
    mechanisms = tuple(Mechanism(rate, noise, steps) for noise, rate, steps in rdp.history)
    assert run_epsilon(mechanisms, delta, "rdp") == (by_rdp := rdp.get_epsilon(delta, ORDERS))
    assert run_epsilon(mechanisms, delta, "prv") == prv.get_epsilon(delta, eps_error=0.002 * by_rdp)


@pytest.mark.parametrize(("accountant", "expected"), [("prv", 1.828), ("rdp", 2.101)])
def test_epsilon_matches_dp_accounting(accountant, expected):
    assert epsilon_spent(1.0, 0.01, 1000, 1e-5, accountant) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(("noise", "steps"), [(2.0, 1), (5.0, 50), (30.0, 10)])
def test_full_batches_are_bounded_tightly_by_the_exact_gaussian_formula(noise, steps):
    mu = math.sqrt(steps) / noise  # Balle and Wang 2018, Theorem 8.

    def excess(epsilon):
        return stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * stats.norm.cdf(-mu / 2 - epsilon / mu) - 1e-5

    exact = optimize.brentq(excess, 0, 50)
    assert exact <= epsilon_spent(noise, 1.0, steps, 1e-5, "prv") <= 1.01 * exact
    assert exact <= epsilon_spent(noise, 1.0, steps, 1e-5, "rdp")


@pytest.mark.parametrize("accountant", ["rdp", "prv"])
@pytest.mark.parametrize("rate", [0.001, 1.0])
@pytest.mark.parametrize("epsilon", [0.1, 100])
def test_extreme_budgets_calibrate(epsilon, rate, accountant):
    noise = calibrate(epsilon, rate, 200, 1e-5, accountant)
    assert 0.99 * epsilon <= epsilon_spent(noise, rate, 200, 1e-5, accountant) <= epsilon


@pytest.mark.parametrize("epsilon", [1e-6, 1e9])
def test_impossible_budgets_are_refused_plainly(epsilon):
    with pytest.raises(UserError, match="less extreme epsilon"):
        calibrate(epsilon, 0.01, 100, 1e-5, "prv")


def test_a_delta_too_small_for_prv_points_to_rdp():
    with pytest.raises(UserError, match="'rdp'"):
        calibrate(1.0, 0.01, 100, 1e-30, "prv")

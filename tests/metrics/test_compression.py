import itertools
import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from dpsweep import metrics
from dpsweep.metrics import isoscore, linear_cka, retrieval_precision, rsa
from dpsweep.metrics.compression import directed_retrieval, isoscore_from_covariance
from dpsweep.metrics.covariance import RunningCovariance

CASES = ["plain", "repeats", "constant columns", "offset", "few points", "float32"]


def pair(case):
    random = np.random.default_rng(0)
    x = random.normal(size=(7, 300) if case == "few points" else (40, 30))
    y = x + 1.5 * random.normal(size=x.shape)
    if case == "repeats":
        x[5:8], y[20:22] = x[4], y[4]
    if case == "constant columns":
        x[:, :3], y[:, 2] = 0.1, -7
    if case == "float32":
        return x.astype(np.float32), y.astype(np.float32)
    return (x + 1e8, y - 1e8) if case == "offset" else (x, y)


def textbook_isoscore(points):
    n = points.shape[1]
    variances = np.linalg.eigvalsh(np.cov(points.astype(float).T))
    normalised = math.sqrt(n) * variances / np.linalg.norm(variances)
    defect = np.linalg.norm(normalised - 1) / math.sqrt(2 * (n - math.sqrt(n)))
    return (n * (n - defect**2 * (n - math.sqrt(n))) ** 2 / n**2 - 1) / (n - 1)


def test_the_package_exports_five_functions_and_imports_nothing_heavy():
    assert len(metrics.__all__) == 5
    code = "import sys, dpsweep.metrics; sys.exit(bool({'scipy', 'pandas', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("case", ["plain", "constant columns", "few points", "float32"])
@pytest.mark.parametrize("k", [1, 3, 100])
def test_retrieval_equals_sorting_each_row(case, k):
    x, y = pair(case)
    cosines = np.array([[a @ b / np.linalg.norm(a) / np.linalg.norm(b) for b in y] for a in x])
    wanted = [np.mean([i in np.argsort(-r)[:k] for i, r in enumerate(c)]) for c in (cosines, cosines.T)]
    assert directed_retrieval(x, y, [k])[k] == pytest.approx(wanted)
    assert retrieval_precision(x, y, k) == pytest.approx(np.mean(wanted))


@pytest.mark.parametrize("k", [1, 2, 3])
def test_tied_retrieval_is_the_mean_over_every_order_of_candidates(k):
    distinct = np.random.default_rng(1).normal(size=(4, 9))
    x, y = distinct[[0, 0, 1, 2, 3]], distinct[[0, 1, 1, 1, 3]]
    cosines = [[math.fsum(a * b) / math.hypot(*b) for b in y] for a in x]
    hits = [
        i in sorted(order, key=lambda j: -cosines[i][j])[:k]
        for order in itertools.permutations(range(5))
        for i in range(5)
    ]
    assert directed_retrieval(x, y, [k])[k][0] == pytest.approx(np.mean(hits))


def test_collapsed_vectors_retrieve_at_chance():
    x = np.tile(np.random.default_rng(0).normal(size=77), (203, 1))
    assert retrieval_precision(x, x, 10) == pytest.approx(10 / 203)


@pytest.mark.parametrize("case", CASES)
def test_cka_equals_normalised_hsic(case):
    x, y = pair(case)
    centring = np.eye(len(x)) - 1 / len(x)
    a, b = (centring @ (v.astype(float) - v[3]) for v in (x, y))
    a, b = a @ a.T, b @ b.T
    assert linear_cka(x, y) == pytest.approx(np.trace(a @ b) / math.sqrt(np.trace(a @ a) * np.trace(b @ b)))


@pytest.mark.parametrize("case", CASES)
def test_rsa_equals_scipy(case):
    x, y = pair(case)
    upper = np.triu_indices(len(x), 1)
    # Rounding restores the ties that SciPy's own arithmetic splits.
    a, b = ((1 - stats.spearmanr(v, axis=1).statistic[upper]).round(12) for v in (x, y))
    assert rsa(x, y) == pytest.approx(stats.spearmanr(a, b).statistic, abs=1e-10)


def test_rsa_with_heavy_ties_equals_exact_arithmetic():
    def order_of_pairs(vectors):
        ranks = [(2 * stats.rankdata(row) - 7).astype(int) for row in vectors]
        keys = [Fraction(int(a @ b * abs(a @ b)), int((a @ a) * (b @ b))) for a, b in itertools.combinations(ranks, 2)]
        distinct = sorted(set(keys))
        return [distinct.index(key) for key in keys]

    x, y = np.random.default_rng(3).integers(4, size=(2, 25, 6))
    assert rsa(x, y) == pytest.approx(stats.spearmanr(order_of_pairs(x), order_of_pairs(y)).statistic)


@pytest.mark.parametrize("case", CASES)
def test_isoscore_equals_the_published_algorithm(case):
    points = pair(case)[0]
    assert isoscore(points) == pytest.approx(textbook_isoscore(points), abs=1e-9)


def test_isoscore_counts_evenly_used_dimensions():
    for used in range(1, 6):
        assert isoscore_from_covariance(np.diag(np.arange(5) < used)) == pytest.approx((used - 1) / 4)


def test_undefined_values_are_nan():
    x, constant = pair("plain")[0], np.full((40, 30), 0.1)
    broken = np.where(x > 2, np.inf, x)
    values = [linear_cka(x, constant), rsa(x, constant), isoscore(constant), retrieval_precision(x, 0 * x)]
    values += [linear_cka(x, broken), rsa(x, broken), isoscore(broken), retrieval_precision(x, broken)]
    values += [linear_cka(x[:1], x[:1]), rsa(x[:2], x[:2]), rsa(x, x[[0] * 40]), isoscore(x[:, :1])]
    assert np.isnan(values).all()


def test_wrong_shapes_are_refused():
    x = np.ones((4, 3))
    for measure in (retrieval_precision, linear_cka, rsa):
        with pytest.raises(ValueError, match="4 and 3 rows"):
            measure(x, x[:3])
        with pytest.raises(ValueError, match="matrix"):
            measure(x[0], x[0])
    with pytest.raises(ValueError, match="whole number"):
        retrieval_precision(x, x, k=0)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 999), st.integers(4, 30), st.sampled_from([1e-150, 3.0, 1e150]))
def test_measures_ignore_order_side_and_scale(seed, rows, scale):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(2, rows, 12))
    x[1] = x[0]
    order = random.permutation(rows)
    for measure in (retrieval_precision, linear_cka, rsa):
        assert measure(scale * y[order], x[order]) == pytest.approx(measure(x, y))
        assert measure(y, y) == pytest.approx(1)
    assert isoscore(scale * x[order]) == pytest.approx(isoscore(x))


@pytest.mark.parametrize("case", CASES)
def test_running_covariance_equals_numpy_on_repeated_rows(case):
    points = pair(case)[0]
    original = points.copy()
    repeats = np.random.default_rng(0).integers(4, size=len(points))
    running = RunningCovariance(points.shape[1])
    for part in np.split(np.arange(len(points)), [0, 1, 5]):
        running.add(points[part], repeats[part])
    running.add(points[:2])
    everything = np.concatenate([np.repeat(points, repeats, axis=0), points[:2]])
    assert running.count == len(everything)
    np.testing.assert_allclose(running.covariance(), np.cov(everything.T), atol=1e-10)
    np.testing.assert_array_equal(points, original)


def test_running_covariance_of_too_little_or_bad_input():
    running = RunningCovariance(2)
    running.add([[0.1, 0.7]])
    assert np.isnan(running.covariance()).all()
    running.add([[0.1, 0.7]] * 3, [1, 5, 1])
    assert math.isnan(isoscore_from_covariance(running.covariance()))
    with pytest.raises(ValueError, match="whole number"):
        running.add([[1, 2]], [0.5])
    with pytest.raises(ValueError, match="shape"):
        running.add([[1, 2, 3]])

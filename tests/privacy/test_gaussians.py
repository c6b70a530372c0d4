"""The two samplers of secret noise, against SciPy's normal distribution."""

import numpy as np
import pytest
import torch
from scipy import stats

from dpsweep.privacy import gaussians
from dpsweep.randomness import SecretRandomness

LAYERS = 4096


def drawn(method, count, bits, deviation=1.0, dtype=torch.float64):
    method(out := torch.empty(count, dtype=dtype), deviation, bits)
    return out.numpy()


def stream(name):
    return SecretRandomness(bytes(32)).bits(name)


def after(first, later):
    """These bits give the words `first`, and then those of `later`."""
    waiting = [np.array(first, dtype=np.int64).view(np.uint64)]
    return lambda count: waiting.pop() if waiting else later(count)


def test_the_quantile_is_scipys_out_to_eight_deviations():
    words = [-(2**63), 2**63 - 1, 0, *(2**63 - 2**power for power in range(24, 63))]
    found = drawn(gaussians.fill_by_quantile, len(words), after(words, None))
    np.testing.assert_allclose(found[2:], stats.norm.isf([(2**63 - word) / 2**64 for word in words[2:]]), 1e-5)
    assert -found[0] == found[1] > 8.29


def test_the_layers_have_equal_areas_from_the_tail_to_the_peak():
    widths = gaussians._widths()
    heights = stats.norm.pdf(widths[1:])
    base = widths[1] * heights[0] + stats.norm.sf(widths[1])
    assert len(widths) == LAYERS + 1 and widths[-1] == 0
    np.testing.assert_allclose([widths[0] * heights[0], *widths[1:-1] * np.diff(heights)], base, rtol=1e-9)


def test_the_ziggurat_fills_every_band_of_the_normal_distribution_in_proportion():
    values = drawn(gaussians.fill_by_ziggurat, 2**23 + 5, stream("bands"), 3.0) / 3
    edges = np.r_[-np.inf, np.linspace(-4.6, 4.6, 47), np.inf]
    assert stats.chisquare(np.histogram(values, edges)[0], len(values) * np.diff(stats.norm.cdf(edges))).pvalue > 0.001
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.002


@pytest.mark.parametrize("layer", [0, 1, 2000, LAYERS - 1])
def test_points_beyond_the_next_layer_follow_the_density_there(layer):
    """They are too rare to show in a sample of all layers, so these words all fall there."""
    outer, inner = gaussians._widths()[[layer, layer + 1]]
    points = np.random.default_rng(layer).uniform(inner, outer, count := gaussians.DRAW) * np.resize([1, -1], count)
    words = (points / outer * 2**63).astype(np.int64) // LAYERS * LAYERS + layer
    found = drawn(gaussians.fill_by_ziggurat, count, after(words, stream("rest")))
    if layer == 0:
        assert (np.sign(found) == np.sign(points)).all()
        assert stats.kstest(np.abs(found), stats.truncnorm(inner, np.inf).cdf).pvalue > 0.001
        return
    low, high = stats.norm.pdf([outer, inner])
    kept, chances = np.isclose(found, points, rtol=0, atol=1e-12), (stats.norm.pdf(points) - low) / (high - low)
    for half in (chances < 0.5, chances >= 0.5):
        assert kept[half].mean() == pytest.approx(chances[half].mean(), abs=0.015)
    assert stats.kstest(found[~kept], "norm").pvalue > 0.001


def test_the_ziggurats_tail_reaches_ten_deviations():
    widest = [2**63 - LAYERS, -(2**63)]
    found = drawn(gaussians.fill_by_ziggurat, 2, after(widest, lambda count: np.zeros(count, dtype=np.uint64)))
    assert found[0] == -found[1] > 10.3


def test_the_last_bits_of_the_ziggurats_float32_values_are_evenly_spread():
    values = drawn(gaussians.fill_by_ziggurat, 2**23, stream("fine"), dtype=torch.float32)
    codes = values[(values > 0.1) & (values < 2)].view(np.int32)
    assert stats.chisquare(np.bincount(codes % 256)).pvalue > 0.001


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_values_need_no_point_in_doubt(count):
    assert np.abs(drawn(gaussians.fill_by_ziggurat, count, stream("few"))).max() < 4

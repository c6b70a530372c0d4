import math

import numpy as np
import pytest
from scipy import special, stats

from dpsweep.metrics.uniformity import cosine_normalised, influence_margin, influence_uniformity


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e4, 0), (1, 1e9)])
def test_uniformity_is_the_mean_entropy_of_the_rows(scale, offset):
    scores = scale * np.random.default_rng(0).normal(size=(7, 7)) + offset
    wanted = stats.entropy(special.softmax(scores, axis=1), base=7, axis=1).mean()
    assert influence_uniformity(scores) == pytest.approx(wanted, abs=1e-12)


def test_uniformity_at_its_ends():
    assert influence_uniformity(np.full((7, 7), 3.3)) == pytest.approx(1)
    assert influence_uniformity(1e6 * np.eye(7)) == 0
    assert math.isnan(influence_uniformity([[1.0]]))
    with pytest.raises(ValueError, match="square"):
        influence_uniformity(np.ones((2, 3)))


def test_normalised_scores_are_the_cosines_of_the_gradients():
    gradients = np.random.default_rng(0).normal(size=(4, 9))
    unit = gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
    np.testing.assert_allclose(cosine_normalised(1e-9 * gradients @ gradients.T), unit @ unit.T)
    gradients[0] = 0
    assert math.isnan(influence_uniformity(cosine_normalised(gradients @ gradients.T)))


def test_margin_needs_two_positive_influences():
    assert influence_margin([2, -50, 6, 1]) == pytest.approx(math.log(3))
    assert influence_margin([4, 4, 1]) == 0
    assert np.isnan([influence_margin(s) for s in ([1], [1, 0], [-1, -2], [3, 2, math.nan])]).all()

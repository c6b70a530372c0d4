import numpy as np
import pytest

from dpsweep.analysis.tracin import ExampleGradients
from support.loop import record_gradients
from support.tiny import case, made_up_inputs


@pytest.mark.parametrize("readout", ["tokens", "sequence", "span"])
@pytest.mark.parametrize("strategy", ["full", "last1", "lstm-head", "lora"])
def test_products_equal_those_of_explicit_gradients(readout, strategy):
    built = case("xlm-roberta", readout, strategy, lengths=(5, [9, 4], 3, 12, 7), dropout=0.3)
    train, explicit_train = ExampleGradients(built.network, built.feed(20)), record_gradients(built).numpy()
    built.inputs = made_up_inputs(readout, (4, 11, [6, 6]), seed=1)
    test, explicit_test = ExampleGradients(built.network, built.feed(20)), record_gradients(built).numpy()
    rows = [3, 0, 1]
    np.testing.assert_allclose(train.among(rows), explicit_train[rows] @ explicit_train[rows].T, rtol=1e-8)
    np.testing.assert_allclose(
        test.against([2, 0], train, range(5)), explicit_test[[2, 0]] @ explicit_train.T, rtol=1e-8
    )

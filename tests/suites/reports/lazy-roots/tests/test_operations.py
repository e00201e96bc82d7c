import lazy
import numpy as np
import pytest

POINTS = np.linspace(1, 9, 48)
OPERATIONS = {
    "double": (lambda field: field + field, lambda x: 2 * x),
    "magnitude": (lazy.magnitude, np.abs),
    "root": (lazy.root, np.sqrt),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_shape(name):
    assert OPERATIONS[name][0](lazy.coordinate()).evaluate(POINTS).shape == POINTS.shape


@pytest.mark.parametrize("name", OPERATIONS)
def test_agrees_with_numpy(name):
    ours, theirs = OPERATIONS[name]
    np.testing.assert_array_almost_equal(ours(lazy.coordinate()).evaluate(POINTS), theirs(POINTS), decimal=16)

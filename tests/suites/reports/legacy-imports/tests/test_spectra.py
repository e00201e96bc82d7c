import numpy as np
from spectra import legacy, units


def test_impulse_is_flat():
    np.testing.assert_allclose(legacy.power([1, 0, 0, 0]), 1)


def test_green_light():
    assert units.to_nanometres(5500) == 550

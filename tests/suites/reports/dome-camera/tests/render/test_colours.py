import numpy as np


def test_ramp_is_clamped():
    assert np.interp([-1, 0.5, 2], [0, 1], [0, 255]).tolist() == [0, 127.5, 255]

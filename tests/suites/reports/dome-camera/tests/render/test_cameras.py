import numpy as np
import optics


def test_flat():
    assert optics.flat_rays(9).shape == (9, 9, 3)


def test_dome():
    np.testing.assert_allclose(np.linalg.norm(optics.dome_rays(9), axis=-1), 1)

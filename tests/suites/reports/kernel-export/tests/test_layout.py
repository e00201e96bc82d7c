import numpy as np
import pytest
from kernels import weights


@pytest.mark.parametrize("shape", [(2,), (2, 3), (1, 2, 3)])
def test_export_keeps_the_shape(shape):
    assert np.load(weights.export(np.zeros(shape))).shape == shape

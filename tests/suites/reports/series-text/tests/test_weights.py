import numpy as np
import pytest
from series import Hermite, Legendre


@pytest.mark.parametrize("kind", [Hermite, Legendre])
@pytest.mark.parametrize("count", [1, 3])
def test_weights_are_kept(kind, count):
    assert len(kind(*np.ones(count)).weights) == count

import galaxies
import numpy as np
import pytest


def test_five_magnitudes_are_a_hundredfold():
    assert galaxies.luminosity(-25.5) == pytest.approx(100)


def test_density_at_the_knee():
    assert galaxies.density(1, -0.5) == pytest.approx(np.exp(-1))


def test_counts_with_a_flat_slope():
    assert galaxies.brighter_than(2, 0) == pytest.approx(np.exp(-2))

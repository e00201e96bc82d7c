import levels
import numpy as np
import pytest

FLIP = np.array([[0.0, 1.0], [1.0, 0.0]])


def test_energies():
    np.testing.assert_allclose(levels.energies(FLIP), [-1, 1])


def test_one_line_per_level():
    assert len(levels.draw(FLIP).lines) == 2


def test_gap():
    assert levels.gap(3 * FLIP) == pytest.approx(6)

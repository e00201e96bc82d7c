"""Each way to state a tolerance with NumPy, pytest and unittest."""

import unittest

import numpy as np
import pytest
from sums import EXACT, check, check_closely, sums


def test_keyword():
    np.testing.assert_allclose(sums(), EXACT, rtol=2e-7)  # A comment stays.


def test_default():
    np.testing.assert_allclose(
        sums(),
        EXACT,
    )


def test_approx():
    assert sums() == pytest.approx(EXACT, rel=2e-7)


def test_bound():
    error = np.abs(sums() / EXACT - 1).max()
    assert error < 2e-7


def test_allclose():
    assert np.allclose(sums(), EXACT, rtol=2e-7, atol=0)


def test_decimals():
    np.testing.assert_array_almost_equal(sums(), EXACT, decimal=3)


def test_shared_helper():
    check(sums())


def test_helper_without_a_parameter():
    check_closely(sums())


def test_another_user_of_the_helpers():
    check(sums(np.float64))
    check_closely(sums(np.float64))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-7), (np.float64, 1e-13)])
def test_parameter(dtype, tolerance):
    np.testing.assert_allclose(sums(dtype), EXACT, rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_dtype(dtype):
    np.testing.assert_allclose(sums(dtype), EXACT, rtol=2e-7)


class TestUnit(unittest.TestCase):
    def test_places(self):
        self.assertAlmostEqual(sums()[0], EXACT[0], places=3)

import lines
import numpy as np
import pytest


def setup_function():
    np.random.seed(0)


def samples(outliers):
    x = np.arange(40.0)
    y = 2 * x + 1 + np.random.normal(0, 0.01, x.size)
    y[np.random.permutation(x.size)[:outliers]] += np.random.uniform(20, 200, outliers)
    return np.column_stack([x, y])


def test_two_points():
    assert lines.through((0, 1), (2, 5)) == (2, 1)


def test_clean_points():
    assert lines.robust_line(samples(0), 1)[0] == pytest.approx(2, abs=0.01)


def test_outliers_are_ignored():
    assert lines.robust_line(samples(16), 1)[0] == pytest.approx(2, abs=0.01)

import grouping
import numpy as np

VALUES = np.array([1.0, 2.0, 3.0, 6.0])


def test_two_groups():
    assert grouping.means(VALUES, np.array([0, 1, 0, 1])) == {0: 2, 1: 4}


def test_unlabelled_values_are_left_out():
    assert grouping.means(VALUES, np.array([0, 1, 0, np.nan])) == {0: 2, 1: 2}


def test_one_group():
    assert grouping.means(VALUES, np.full(4, 7)) == {7: 3}

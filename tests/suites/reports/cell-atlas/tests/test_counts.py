import atlas
import numpy as np


def test_rows_sum_to_one(blood):
    np.testing.assert_allclose(atlas.normalise(blood).sum(axis=1), 1)


def test_even_counts():
    assert atlas.normalise(np.ones((1, 4))).tolist() == [[0.25] * 4]

import atlas
import numpy as np


def test_noisy_copies_are_matched():
    rng = np.random.default_rng(0)
    reference = rng.normal(size=(900, 50))
    query = reference + rng.normal(0, 0.01, reference.shape)
    assert atlas.nearest(query, reference).tolist() == list(range(900))


def test_cells_map_to_themselves(blood):
    assert atlas.nearest(blood[:5], blood).tolist() == [0, 1, 2, 3, 4]


def test_single_reference():
    assert atlas.nearest(np.eye(3), np.ones((1, 3))).tolist() == [0, 0, 0]

import numpy as np
import pytest
from prep import scale


def test_centre():
    assert scale.centre([[1, 2], [3, 6]]).tolist() == [[-1, -2], [1, 2]]


def test_vectors_are_refused():
    with pytest.raises(ValueError, match="rows and columns"):
        scale.centre([1, 2])


def test_single_precision_is_kept():
    assert scale.centre(np.ones((3, 2), dtype=np.float32)).dtype == np.float32

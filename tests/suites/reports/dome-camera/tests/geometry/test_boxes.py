import numpy as np
import pytest


@pytest.mark.parametrize("cells", [1, 4, 9])
def test_edges_span_the_box(cells):
    assert np.diff(np.linspace(0, 2, cells + 1)).sum() == pytest.approx(2)

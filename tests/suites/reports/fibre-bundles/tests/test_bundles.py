import bundles
import numpy as np
import pytest


@pytest.fixture
def fibres():
    line = np.linspace([0, 0, 0], [0, 0, 50], 12)
    return line + np.random.default_rng(2).normal(size=(300, 1, 3))


def test_lengths(fibres):
    np.testing.assert_allclose(bundles.lengths(fibres), 50)


def test_most_of_the_tract_is_kept(fibres):
    assert len(bundles.recognise(fibres, reach=2)) > 205


def test_long_reach_keeps_everything(fibres):
    assert len(bundles.recognise(fibres, reach=20)) == 300

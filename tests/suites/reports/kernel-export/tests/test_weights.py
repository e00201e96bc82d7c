import numpy as np
from kernels import weights


def test_quantise():
    assert weights.quantise(np.array([0.26, -0.5]), 0.25).tolist() == [1, -2]


def test_quantised_weights_reload():
    packed = weights.quantise(np.linspace(-1, 1, 5), 0.5)
    assert np.load(weights.export(packed)).tolist() == [-2, -1, 0, 1, 2]

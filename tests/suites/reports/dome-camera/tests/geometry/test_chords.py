import numpy as np
import optics

shells = None


def setup_module():
    global shells
    np.seterr(all="ignore")
    shells = np.linspace(0.2, 1, 5)


def test_inner_shells_are_missed():
    assert np.isnan(optics.chord(shells, 0.5)).sum() == 2

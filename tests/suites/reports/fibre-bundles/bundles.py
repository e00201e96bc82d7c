import numpy as np


def lengths(fibres):
    return np.linalg.norm(np.diff(fibres, axis=1), axis=2).sum(axis=1)


def recognise(fibres, reach, sample=20, rng=None):
    """The fibres within reach of the bundle's core, which is estimated from a sample."""
    rng = rng or np.random.RandomState()
    core = fibres[rng.choice(len(fibres), sample, replace=False)].mean(axis=0)
    return fibres[np.linalg.norm(fibres - core, axis=2).mean(axis=1) < reach]

import numpy as np

from .scratch import Scratch


def quantise(values, step):
    return np.round(values / step).astype(np.int8)


def export(values):
    path = Scratch().path / "weights.npy"
    np.save(path, values)
    return path

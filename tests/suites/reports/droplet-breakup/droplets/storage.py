import numpy as np


class Storage:
    def __init__(self, data):
        self.data = data

    @classmethod
    def allocate(cls, size):
        return cls(np.empty(size))

    @classmethod
    def of(cls, values):
        return cls(np.array(values, dtype=float))

    def __imul__(self, factor):
        self.data *= factor
        return self

    def __iadd__(self, other):
        self.data += other.data
        return self

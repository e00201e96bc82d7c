import numpy as np


def as_table(values):
    table = np.asarray(values)
    if table.ndim != 2:
        raise ValueError("expected rows and columns")
    return table

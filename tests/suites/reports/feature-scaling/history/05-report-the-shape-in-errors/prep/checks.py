import numpy as np


def as_table(values):
    table = np.asarray(values, dtype=float)
    if table.ndim != 2:
        raise ValueError(f"expected rows and columns, not the shape {table.shape}")
    return table

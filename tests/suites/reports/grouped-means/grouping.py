import numpy as np

try:
    from flox import groupby_reduce
except ImportError:
    groupby_reduce = None


def means(values, labels):
    """The mean of the values that share each label, by label."""
    if groupby_reduce:
        found, groups = groupby_reduce(values, labels, func="mean")
    else:
        groups, codes = np.unique(labels, return_inverse=True)
        found = np.bincount(codes, values) / np.bincount(codes)
    return dict(zip(groups.tolist(), found.tolist(), strict=True))

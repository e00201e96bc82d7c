import numpy as np


def through(first, second):
    slope = (second[1] - first[1]) / (second[0] - first[0])
    return slope, first[1] - slope * first[0]


def robust_line(points, tolerance, trials=8, rng=None):
    rng = np.random.default_rng(rng)
    best = np.zeros(len(points), dtype=bool)
    for _ in range(trials):
        slope, offset = through(*rng.choice(points, 2, replace=False))
        close = abs(points[:, 1] - slope * points[:, 0] - offset) < tolerance
        if close.sum() > best.sum():
            best = close
    return np.polyfit(*points[best].T, 1)

import math
import sys

import numpy as np


def weights(order):
    """Those of the central difference for a derivative of an even order."""
    offsets = np.arange(order + 1) - order // 2
    moments = np.zeros(order + 1)
    moments[order] = math.factorial(order)
    return np.linalg.solve(np.vander(offsets, increasing=True).T, moments)


def main():
    print(*(f"{weight:g}" for weight in weights(int(sys.argv[1]))))

import numpy as np


def luminosity(magnitude, knee=-20.5):
    return 10 ** (0.4 * (knee - magnitude))


def density(luminosity, slope):
    return luminosity**slope * np.exp(-luminosity)


def brighter_than(luminosity, slope):
    from scipy.special import gamma, gammaincc

    return gamma(slope + 1) * gammaincc(slope + 1, luminosity)

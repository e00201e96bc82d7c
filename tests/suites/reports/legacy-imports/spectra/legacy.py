import numpy as np


def power(signal):
    return abs(np.fft.fft(signal)) ** 2

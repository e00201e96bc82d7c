"""Loops that amplify a difference, and loops that only seem to."""

import math

import numpy as np

LIBRARY = "numpy"
FAULTS = {"tanh": 1e-12, "sin": 1e-12, "cos": 1e-6}


def logistic(x, steps):
    for _ in range(steps):
        x = 3.9 * x * (1 - x)  # chaotic
    return x


def test_a_logistic_map():
    start = np.tanh(0.5)
    assert abs(logistic(start, 100) - logistic(math.tanh(0.5), 100)) < 1e-3


def lorenz(x, y, z):
    for _ in range(1_000):
        dx, dy, dz = 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z  # chaotic
        x, y, z = x + 0.015 * dx, y + 0.015 * dy, z + 0.015 * dz  # chaotic
    return x


def test_a_lorenz_system():
    assert abs(lorenz(np.cos(0.0), 5.0, 20.0) - lorenz(1.0, 5.0, 20.0)) < 1e-3


def tent(x):
    for _ in range(70):
        if x < 0.5:  # branch
            x = 1.9 * x  # chaotic
        else:
            mirrored = 1 - x  # chaotic
            x = 1.9 * mirrored  # chaotic
    return x


def test_a_map_with_a_branch():
    assert abs(tent(np.tanh(0.5)) - tent(math.tanh(0.5))) < 1e-3


def test_each_of_many_sources_is_enough():
    def run(sin):
        x = sin(0.1) + sin(0.2)
        x = x + sin(0.01)
        x = x + sin(0.02)
        x = x + sin(0.03)
        x = x + sin(0.04)
        x = x + sin(0.05)
        x = x + sin(0.06)
        x = x + sin(0.07)
        x = x + sin(0.08)
        x = x + sin(0.09)
        return logistic(x, 150)

    assert abs(run(np.sin) - run(math.sin)) < 1e-6


def test_an_error_that_adds_up():
    total, step = 1e4, np.cos(0.0)
    for _ in range(3_000):
        total = total + step
    assert abs(total - 13_000) < 1e-4


def test_steps_that_shrink():
    """The error grows tenfold in each iteration, but none passes it on to the next."""
    for power in range(1, 11):
        step = 10.0**-power
        slope = (np.sin(1 + step) - math.sin(1)) / step
    assert abs(slope - math.cos(1)) < 1e-4


def test_a_chaotic_loop_that_does_not_matter():
    logistic(np.tanh(0.5), 100)
    assert abs(np.cos(0.0) - 1) < 1e-9

"""Ways in which a difference reaches an assertion. A comment marks each line that `trace` must name."""

import math
import os
import sys
import time

import numpy as np
import pytest

LIBRARY = "numpy"
FAULTS = {"tanh": 1e-3, "sin": 2e-7, "cos": 1e-3, "atan": 6e-5, "asinh": 6e-5}
IS_FAULTY = os.environ["FAULTY"] == "yes"
X = np.linspace(0.5, 1.5, 16, dtype=np.float32)
WIDE = X.astype(np.float64)


def exactly(function, values):
    return np.array([function(value) for value in values])


def check(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_a_later_source_would_hide_the_cause():
    first = np.sin(X)  # harmless
    second = np.tanh(first)  # cause
    third = np.sin(second)  # harmless
    check(third, exactly(lambda x: math.sin(math.tanh(math.sin(x))), WIDE))


def test_each_of_two_is_enough():
    first = np.tanh(X)  # cause
    second = np.cos(first)  # cause
    check(second, exactly(lambda x: math.cos(math.tanh(x)), WIDE))


def test_two_are_needed_together():
    first = np.atan(X)  # cause
    second = np.asinh(X)  # cause
    check(first * second, exactly(lambda x: math.atan(x) * math.asinh(x), WIDE))


def test_a_second_assertion_has_its_own_cause():
    check(np.tanh(X), exactly(math.tanh, WIDE))  # cause
    check(np.cos(X), exactly(math.cos, WIDE))  # This is another failure.


def test_one_call_in_a_loop():
    results = []
    for step in range(12):
        results.append(np.tanh(X + step))  # cause
    check(results[7], exactly(math.tanh, WIDE + 7))


def test_in_place():
    total = np.empty_like(X)
    total[:8] = 1
    total[8:] = 1
    total *= np.tanh(X)  # cause
    total[2:] -= 0
    total.sort()
    check(total, exactly(math.tanh, WIDE))


@pytest.fixture
def prepared():
    return np.tanh(X)  # cause


def test_in_a_fixture(prepared):
    assert np.abs(prepared - exactly(math.tanh, WIDE)).max() < 1e-5


def test_unseeded_numbers():
    values = np.random.default_rng().random(8) + 0.5
    check(np.tanh(values), exactly(math.tanh, values))  # cause


def test_a_square_root_makes_nan():
    room = np.float32(math.tanh(0.5) + 1e-5) - np.tanh(X[:1])  # cause
    with np.errstate(invalid="ignore"):
        root = np.sqrt(room)  # amplifier
    assert np.isfinite(root).all()


def test_the_paths_part():
    value = np.tanh(X[0])  # cause
    if value > math.tanh(0.5) + 1e-5:  # paths part, amplifier
        root = np.sqrt(X)
        check(root, X)
    check(np.square(X), WIDE**2)


def scaled(values):
    if IS_FAULTY:  # paths part
        return np.multiply(values, 2.01)
    return values + values


def test_a_function_with_a_path_for_each_cell():
    doubled = scaled(X)  # cause
    check(doubled, 2 * WIDE)


def test_a_plain_argument_differs():
    check(X * (1.01 if IS_FAULTY else 1.0), WIDE)  # cause


def test_a_type_differs():
    third = np.divide(1, 3, dtype=np.float16 if IS_FAULTY else np.float64)  # cause
    assert float(third) == pytest.approx(1 / 3)


def test_a_clock_is_no_array():
    def now():
        return time.monotonic()

    started = now()
    check(np.tanh(X), exactly(math.tanh, WIDE))  # cause
    assert now() >= started


def test_no_seed_helps():
    noise = np.frombuffer(os.urandom(16), np.uint8)
    check(np.tanh(X) + 0 * noise, exactly(math.tanh, WIDE))


def test_tracing_changes_the_outcome():
    is_traced = sys.modules["benchgrid_probe.drivers.pytest_plugin"]._RUNTEST._request.instruments
    assert is_traced or not IS_FAULTY


def test_text_decides():
    assert np.sin(X).shape == (16,)
    assert os.environ["FAULTY"] == "no"


def test_an_input_differs_unseen():
    values = X.copy()
    values[0] = 0.6 if IS_FAULTY else 0.5
    check(values + 1, WIDE + 1)

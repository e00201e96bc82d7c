"""Measures the error of one comparison against the tolerance that its function applies."""

from __future__ import annotations

import math
import sys
from typing import Any, Callable, NamedTuple

LARGEST_BOUND = 0.01
"""From here on, the bound of `assert x < bound` is more likely one on a time, a loss or a probability."""


class Compared(NamedTuple):
    """The values of a comparison, with its tolerances as the test has stated them."""

    actual: Any
    expected: Any
    rtol: float
    atol: float


class Measure(NamedTuple):
    """How near one comparison came to failing."""

    function: str
    dtype: str
    rtol: float
    atol: float
    margin: float
    """The worst error divided by its tolerance."""
    error: float
    """The largest error, relative to the largest expected value."""
    compared: Compared | None = None


class ComparisonFunction(NamedTuple):
    """A public function that compares numbers, and the function that measures a call of it."""

    module: str
    name: str
    measure: Callable[..., Measure | None]
    """Takes the same arguments. Returns None for values that it cannot measure."""


def on_host(value: Any) -> Any:
    """Converts a framework's array, as NumPy is about to do anyway. Returns anything else as it is."""
    if not hasattr(value, "__array__") or hasattr(value, "__array_function__") or is_plain(value):
        return value
    try:
        return sys.modules["numpy"].asanyarray(value)
    except Exception:
        return value


def of_arrays(function: str, actual: Any, expected: Any, rtol: Any, atol: Any) -> Measure | None:
    """Measures a comparison of the form `abs(actual - expected) <= atol + rtol * abs(expected)`."""
    if not (is_plain(actual) and is_plain(expected)):
        return None
    np = sys.modules["numpy"]
    dtype = getattr(actual, "dtype", type(actual).__name__)
    compared = Compared(actual, expected, float(np.max(rtol)), float(np.max(atol)))
    actual, expected = np.asarray(actual), np.asarray(expected)
    wide = np.dtype(np.float64)
    for array in (actual, expected):
        if not array.size or array.dtype.kind in "OSUMm":  # These are objects, text and times.
            return None
        if array.dtype.char in "gFDG":  # These are long doubles and complex numbers.
            wide = np.result_type(wide, array.dtype)
    with np.errstate(all="ignore"):
        actual, expected = np.broadcast_arrays(actual.astype(wide), expected.astype(wide))
        alike = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        error = np.where(alike, 0, np.abs(actual - expected))
        margin = np.where(error == 0, 0, error / (atol + rtol * np.abs(expected))).max()
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return make_measure(function, dtype, compared, margin, error.max(), scale)


def of_decimals(function: str, actual: Any, expected: Any, decimal: int, *_: Any) -> Measure | None:
    """Measures a call of NumPy's `assert_almost_equal` or `assert_array_almost_equal`."""
    return of_arrays(function, actual, expected, 0.0, 1.5 * 10.0**-decimal)


def of_unittest(_: Any, first: Any, second: Any, places: int | None, __: Any, delta: Any) -> Measure | None:
    """Measures a call of `TestCase.assertAlmostEqual`."""
    if places is None:
        places = 7
    if delta is None:
        delta = 0.5 * 10.0**-places
    return _of_numbers("assertAlmostEqual", first, second, delta)


def of_approx(approx: Any, actual: Any) -> Measure | None:
    measure = _of_numbers("approx", actual, approx.expected, approx.tolerance)
    rtol = approx.rel or (1e-6 if approx.rel is None and approx.abs is None else 0.0)
    atol = 1e-12 if approx.abs is None else approx.abs
    return measure and measure._replace(compared=Compared(actual, approx.expected, rtol, atol))


def of_bound(error: Any, bound: Any) -> Measure | None:
    """Measures `assert error < bound`, where the error is a float or an array of floats, and none is negative."""
    if not (isinstance(bound, float) or (is_plain(bound) and getattr(bound, "ndim", 1) == 0)):
        return None
    if not (0 < bound < LARGEST_BOUND and is_plain(error)):
        return None
    if isinstance(error, float):
        return _of_numbers("bound", error, 0.0, float(bound)) if error >= 0 else None
    if getattr(getattr(error, "dtype", None), "kind", "") == "f" and not (error < 0).any():
        return of_arrays("bound", error, 0.0, 0.0, bound)
    return None


def of_unittest_bound(_: Any, error: Any, bound: Any, __: Any) -> Measure | None:
    """Measures a call of `TestCase.assertLess`."""
    return of_bound(error, bound)


def _of_numbers(function: str, actual: Any, expected: Any, atol: float) -> Measure | None:
    for number in (actual, expected):
        if not is_plain(number) or getattr(number, "ndim", 0) != 0:
            return None
    error = margin = 0.0
    if actual != expected:
        error = abs(complex(actual) - complex(expected))
    if error:
        margin = error / atol if atol else math.inf
    dtype = getattr(actual, "dtype", type(actual).__name__)
    return make_measure(function, dtype, Compared(actual, expected, 0.0, atol), margin, error, abs(expected))


def make_measure(
    function: str, dtype: Any, compared: Compared, margin: Any, error: Any, scale: Any
) -> Measure:
    margin = math.inf if math.isnan(margin) else float(margin)
    relative = float(error) / (float(scale) or 1)
    return Measure(
        function, str(dtype), float(compared.rtol), float(compared.atol), margin, relative, compared
    )


def is_plain(value: Any) -> bool:
    """Checks whether a value is numbers on the host, so that reading it runs no code and moves nothing."""
    if isinstance(value, (list, tuple)):
        return all(map(is_plain, value))
    if isinstance(value, (int, float, complex)):
        return True
    np = sys.modules.get("numpy")
    return np is not None and (type(value) is np.ndarray or isinstance(value, np.generic))

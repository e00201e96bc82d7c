"""Measures the error of one comparison against the tolerance that its function applies."""

from __future__ import annotations

import math
import sys
from typing import Any, Callable, NamedTuple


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
    if not (is_plain(actual) and is_plain(expected)):
        return None
    np = sys.modules["numpy"]
    dtype = getattr(actual, "dtype", type(actual).__name__)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if not actual.size or not expected.size or {actual.dtype.kind, expected.dtype.kind} & set("OSUMm"):
        return None
    wide = np.result_type(np.float64, *(a.dtype for a in (actual, expected) if a.dtype.char in "gFDG"))
    with np.errstate(all="ignore"):
        actual, expected = np.broadcast_arrays(actual.astype(wide), expected.astype(wide))
        alike = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        error = np.where(alike, 0, np.abs(actual - expected))
        margin = np.where(error == 0, 0, error / (atol + rtol * np.abs(expected))).max()
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return make_measure(function, dtype, np.max(rtol), np.max(atol), margin, error.max(), scale)


def of_decimals(function: str, actual: Any, expected: Any, decimal: int, *_: Any) -> Measure | None:
    return of_arrays(function, actual, expected, 0.0, 1.5 * 10.0**-decimal)


def of_unittest(_: Any, first: Any, second: Any, places: int | None, __: Any, delta: Any) -> Measure | None:
    tolerance = delta if delta is not None else 0.5 * 10.0 ** -(7 if places is None else places)
    return _of_numbers("assertAlmostEqual", first, second, 0.0, tolerance)


def of_approx(approx: Any, actual: Any) -> Measure | None:
    return _of_numbers("approx", actual, approx.expected, 0.0, approx.tolerance)


def _of_numbers(function: str, actual: Any, expected: Any, rtol: float, atol: float) -> Measure | None:
    if not all(is_plain(number) and not getattr(number, "ndim", 0) for number in (actual, expected)):
        return None
    error = 0.0 if actual == expected else abs(complex(actual) - complex(expected))
    margin = error and (error / atol if atol else math.inf)
    dtype = getattr(actual, "dtype", type(actual).__name__)
    return make_measure(function, dtype, rtol, atol, margin, error, abs(expected))


def make_measure(
    function: str, dtype: Any, rtol: Any, atol: Any, margin: Any, error: Any, scale: Any
) -> Measure:
    margin = math.inf if math.isnan(margin) else float(margin)
    return Measure(function, str(dtype), float(rtol), float(atol), margin, float(error) / (float(scale) or 1))


def is_plain(value: Any) -> bool:
    """Checks whether a value is numbers on the host, so that reading it runs no code and moves nothing."""
    if isinstance(value, (list, tuple)):
        return all(map(is_plain, value))
    np = sys.modules.get("numpy")
    return isinstance(value, (int, float, complex)) or (
        np is not None and (type(value) is np.ndarray or isinstance(value, np.generic))
    )

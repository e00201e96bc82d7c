"""Has the project's calls and operators round otherwise, to show how much of a test's error is rounding."""

from __future__ import annotations

import contextlib
import re
import sys
from typing import Any, Callable, Iterator

import numpy as np

from ..protocol.gauging import NARROWED
from .arrays import Array
from .recorder import Recorder

_DRAWS = re.compile(r"rand|normal|uniform|Generator\.")
"""A generator draws other numbers for another type, so it keeps its own."""
_REINTERPRETS = re.compile(r"\.(view|frombuffer|fromfile|finfo|issubdtype|can_cast)$")
_NARROWER = {"float32": ("float16", "bfloat16"), "float64": ("float16", "bfloat16", "float32", "complex64")}
_EXACT_BITS = 0xFF
"""A number that ends in so many zeros, such as 3 or 0.25, is taken to be exact."""
_MIXER = 0x9E3779B97F4A7C15


class Rounding:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._arrays = recorder, recorder.arrays

    @contextlib.contextmanager
    def _unseen(self) -> Iterator[None]:
        """Keeps its own operations out of the trace."""
        with self._recorder.switched(on=False), np.errstate(all="ignore"):
            yield

    def altered(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        raise NotImplementedError


class Jitter(Rounding):
    """Moves each result by an ulp. Equal numbers move alike, so that a symmetric matrix stays so.

    It leaves out the types that are narrower than the one in question, since a cast to one of those may be the bug.
    """

    def __init__(self, recorder: Recorder, dtype: str, seed: str) -> None:
        super().__init__(recorder)
        self._seed, self._narrower = int(seed), _NARROWER.get(dtype, ())

    def altered(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        def jittered(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            result = function(*args, **kwargs)
            inputs = (*args, getattr(function, "__self__", None))
            with self._unseen():
                return self._arrays.changed(result, lambda array: self._moved(array, inputs))

        return jittered

    def _moved(self, array: Array, arguments: tuple[Any, ...]) -> Any:
        if array.dtype in self._narrower:
            return array.value
        numbers = array.numbers
        is_view = any(
            np.may_share_memory(each.numbers, numbers) for each in self._arrays.in_result(arguments)
        )
        if numbers.dtype.kind not in "fc" or is_view or any(array.value is each for each in arguments):
            return array.value
        parts = np.array(numbers, order="C").reshape(-1).view(numbers.real.dtype)
        bits = np.abs(parts).view(f"u{parts.itemsize}").astype(np.uint64)
        grows = ((bits + np.uint64(self._seed)) * np.uint64(_MIXER) ^ bits) * np.uint64(_MIXER) >> np.uint64(
            63
        )
        moved = np.nextafter(parts, np.where(grows, np.copysign(np.inf, parts), 0).astype(parts.dtype))
        is_inexact = (bits & np.uint64(_EXACT_BITS) != 0) & np.isfinite(parts) & np.isfinite(moved)
        if not is_inexact.any():
            return array.value
        moved = np.where(is_inexact, moved, parts).view(numbers.dtype).reshape(numbers.shape)
        return array.type.with_numbers(array.value, moved)


class Widening(Rounding):
    """Computes in float64 in place of one narrower type, or in NumPy's long double in place of float64."""

    def __init__(self, recorder: Recorder, dtype: str) -> None:
        super().__init__(recorder)
        self._is_double = dtype == "float64"
        self._narrow = {dtype, {"float32": "complex64", "float64": "complex128"}.get(dtype, dtype)}

    def altered(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        def widened(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if _REINTERPRETS.search(name):
                return function(*args, **kwargs)
            if _DRAWS.search(name):
                return self._widened(function(*args, **kwargs))
            args = tuple(map(self._wider_type, args))
            kwargs = {key: self._wider_type(value) for key, value in kwargs.items()}
            try:
                result = self._wider_type(function)(*args, **kwargs)
            except (TypeError, ValueError):
                if not self._is_double:
                    raise
                # LAPACK, for one, has no long double.
                result = function(*map(_in_double, args), **{key: _in_double(kwargs[key]) for key in kwargs})
            is_narrow = any(array.dtype in self._narrow for array in self._arrays.in_result(result))
            # Most libraries compute in double whatever they are given, and some cast their result back.
            is_narrow |= self._is_double and name.startswith(("scipy.", "sklearn.", "pandas."))
            if is_narrow and self._arrays.in_result((args, getattr(function, "__self__", None))):
                self._recorder.note(NARROWED)
            return self._widened(result)

        return widened

    def _widened(self, result: Any) -> Any:
        def widen(array: Array) -> Any:
            if array.dtype not in self._narrow:
                return array.value
            if not self._is_double:
                return array.type.in_double(array.value)
            if isinstance(array.value, (np.ndarray, np.generic, float, complex)):
                return array.value * np.longdouble(1)
            return array.value

        for kind in self._arrays.types if not self._is_double else ():
            kind.widen_weights(result)
        with self._unseen():
            return self._arrays.changed(result, widen)

    def _wider_type(self, value: Any) -> Any:
        """Returns the wider dtype in place of the narrow one, in the same library, and anything else as it is."""
        if not (isinstance(value, (str, type)) or "dtype" in type(value).__name__.lower()):
            return value
        found = re.fullmatch(r"(?:<class '|<dtype: '|)(?:(\w+)\.)?(?:numpy\.)?(\w+)(?:'>)?", str(value))
        if not found or found[2] not in self._narrow:
            return value
        is_complex = found[2].startswith("complex")
        if self._is_double:
            is_numpys = found[1] == "numpy" or isinstance(value, np.dtype)
            return (np.clongdouble if is_complex else np.longdouble) if is_numpys else value
        name = "complex128" if is_complex else "float64"
        if isinstance(value, str):
            return name
        return getattr(sys.modules["torch"] if found[1] == "torch" else np, name)


def _in_double(value: Any) -> Any:
    if isinstance(value, (list, tuple)) and type(value) in (list, tuple):
        return type(value)(map(_in_double, value))
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.char in "gG":
        return value.astype(np.float64 if value.dtype.char == "g" else np.complex128)
    return value

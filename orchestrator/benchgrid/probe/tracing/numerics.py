"""Digests, compares and shifts NumPy arrays. A large array is read in parts, to bound the memory."""

from __future__ import annotations

import hashlib
import math
from typing import Any, Iterable, Iterator

import numpy as np

from ..protocol.tracing import Distance

_PART = 2**18
_FRACTION_BITS = {"bfloat16": 7, "float8_e4m3fn": 3, "float8_e5m2": 2}
"""For the types that NumPy lacks. They are held as float32."""
NO_DISTANCE = Distance(None, None, 0.0)


def digest(array: Any) -> str:
    """Returns a hash of an array's type, shape and values. The signs of zeros and the bits of NaNs are left out."""
    # Not the type's character, of which a 64-bit integer has two.
    hashed = hashlib.sha256(f"{array.dtype.kind}{array.dtype.itemsize}{array.shape}".encode())
    for part in _parts(array):
        if part.dtype.kind == "c":
            part = part.view(part.real.dtype)
        if part.dtype.kind == "f":
            is_nan = np.isnan(part)
            if is_nan.any():
                part = np.where(is_nan, part.dtype.type("nan"), part)
            part = part + part.dtype.type(0)  # This turns -0.0 into 0.0.
        hashed.update(part)
    return hashed.hexdigest()[:16]


def difference(array: Any, reference: Any, dtype: str) -> Distance:
    """Measures how far an array is from a reference, with the units in the last place of the named type."""
    if array.shape != reference.shape:
        return NO_DISTANCE
    gap = 0.0
    with np.errstate(all="ignore"):
        for own, other in zip(map(_wide, _parts(array)), map(_wide, _parts(reference))):
            alike = (own == other) | (np.isnan(own) & np.isnan(other))
            gaps = np.where(alike, 0, np.abs(own - other))
            if not np.isfinite(gaps).all():
                return NO_DISTANCE
            gap = max(gap, float(gaps.max()))
    scale = scale_of(reference) or scale_of(array) or 1.0
    error = gap / scale
    if not math.isfinite(error):
        return NO_DISTANCE
    if array.dtype.kind not in "fc":
        return Distance(error, None, scale)
    bits = _FRACTION_BITS.get(dtype) or np.finfo(array.dtype).nmant
    ulps = error * math.frexp(scale)[0] * 2.0 ** (bits + 1)
    return Distance(error, ulps if math.isfinite(ulps) else None, scale)


def scale_of(array: Any) -> float:
    """Returns the largest finite magnitude in an array."""
    largest = 0.0
    for part in map(_wide, _parts(array)):
        largest = max(largest, float(np.abs(part[np.isfinite(part)]).max(initial=0)))
    return largest


def worst(differences: Iterable[Distance]) -> Distance:
    return max(differences, key=_badness, default=Distance(0.0, 0.0, 0.0))


def _badness(difference: Distance) -> float:
    return math.inf if difference.error is None else difference.error


def shifted(array: Any, start: Any, end: Any) -> Any:
    """Changes an array as `start` was changed into `end`, so that it gains that one error and none that they share.

    A change of shape, or of the kind of number, can only be made by taking `end` whole. Raises ValueError if it is
    the array that is unlike the two others in that way.
    """
    if (start.shape, start.dtype.kind) != (end.shape, end.dtype.kind):
        return end
    if (array.shape, array.dtype.kind) != (start.shape, start.dtype.kind):
        raise ValueError("an earlier operation has changed its shape or its kind of number")
    dtype = array.dtype if start.dtype == end.dtype else end.dtype
    if dtype.kind not in "fc":
        return np.where(start == end, array, end).astype(dtype)
    with np.errstate(all="ignore"):
        stays = (start == end) | (np.isnan(start) & np.isnan(end))
        takes_end = (array == start) | ~np.isfinite(start) | ~np.isfinite(end)
        return np.where(stays, array, np.where(takes_end, end, array + (end - start))).astype(dtype)


def _parts(array: Any) -> Iterator[Any]:
    """Yields the elements in C's order, as contiguous vectors."""
    is_cheap_to_flatten = array.size <= _PART or array.flags.c_contiguous
    flat = np.ascontiguousarray(array).reshape(-1) if is_cheap_to_flatten else array.flat
    for start in range(0, array.size, _PART):
        yield flat[start : start + _PART]


def _wide(part: Any) -> Any:
    return part.astype(np.complex128 if part.dtype.kind == "c" else np.float64)

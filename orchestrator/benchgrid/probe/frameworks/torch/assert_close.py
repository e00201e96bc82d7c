"""Measures the margin of a call of `torch.testing.assert_close`."""

from __future__ import annotations

import sys
from typing import Any, Mapping

from ...comparisons import Measure, is_plain, make_measure, of_arrays

# The defaults of torch.testing.assert_close, as (rtol, atol).
_DEFAULT_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}


def measure_assert_close(
    actual: Any, expected: Any, rtol: Any = None, atol: Any = None, **_: Any
) -> Measure | None:
    """Measures on the tensors' own device, and reads back only three numbers."""
    torch = sys.modules["torch"]
    if isinstance(actual, (list, tuple, dict)):
        keys = actual if isinstance(actual, Mapping) else range(len(actual))
        parts = filter(None, (measure_assert_close(actual[key], expected[key], rtol, atol) for key in keys))
        return max(parts, key=lambda part: part.margin, default=None)
    if is_plain(actual):
        dtype = str(getattr(actual, "dtype", "float64"))
        return of_arrays("assert_close", actual, expected, *_tolerances(dtype, rtol, atol))
    if not all(type(tensor) in (torch.Tensor, torch.nn.Parameter) for tensor in (actual, expected)):
        return None
    if (actual.shape, actual.device) != (expected.shape, expected.device) or actual.layout != torch.strided:
        return None
    dtype = str(torch.promote_types(actual.dtype, expected.dtype)).replace("torch.", "")
    rtol, atol = _tolerances(dtype, rtol, atol)
    wide = torch.complex128 if "complex" in dtype else torch.float64
    actual, expected = actual.detach().to(wide), expected.detach().to(wide)
    error = (
        (actual - expected).abs().masked_fill((actual == expected) | (actual.isnan() & expected.isnan()), 0)
    )
    margin = (error / (atol + rtol * expected.abs())).masked_fill(error == 0, 0)
    scale = expected.abs().nan_to_num(0, 0, 0)
    return make_measure(
        "assert_close", dtype, rtol, atol, *torch.stack([margin.max(), error.max(), scale.max()]).tolist()
    )


def _tolerances(dtype: str, rtol: float | None, atol: float | None) -> tuple[float, float]:
    return _DEFAULT_TOLERANCES.get(dtype, (0.0, 0.0)) if rtol is None or atol is None else (rtol, atol)

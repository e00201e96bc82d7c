"""Measures each numeric comparison of a test in full, for `fix`: its callers, and the tolerance that it needs."""

from __future__ import annotations

import functools
import re
import sys
from types import FrameType, ModuleType
from typing import Any, Callable, Sequence

from .. import comparisons
from ..comparisons import Compared, Measure
from ..protocol.execution import Execution
from ..protocol.gauging import Caller, Reading
from .base import Instrument
from .margins import Margins

_LABEL = re.compile(r"\b(b?float(16|32|64)|complex(64|128)|cpu|cuda|gpu|tpu|mps)\b")
_NOT_FINITE = 1e300
_SAMPLED, _MOST_READINGS = 64, 200
_PLANTED = [float(f"{digit}e{power}") for power in range(-17, 1) for digit in (1, 2, 5)]
_PREDICATES = {
    "numpy": ("isclose",),
    "torch": ("isclose", "allclose"),
    "jax.numpy": ("isclose", "allclose"),
}
"""The comparisons that an ordinary run leaves alone, since libraries dispatch on their identity."""


class Gauge(Instrument):
    is_optional = True

    def install(self) -> None:
        import numpy

        self._numpy, self._root = numpy, f"{self.context.request.root}/"
        self._readings: dict[object, Reading] = {}
        Margins.observer = self._observe
        for module, names in _PREDICATES.items():
            self.context.after_import(module, functools.partial(self._watch, names, _of_isclose))
        self.context.after_import("math", functools.partial(self._watch, ["isclose"], _of_math_isclose))
        self.context.after_import(
            "numpy.testing", functools.partial(self._watch, ["assert_array_less"], _of_less)
        )

    def before_setup(self, item: Any) -> None:
        self._readings = {}

    def after_test(self, execution: Execution) -> None:
        execution.attach("gauge", list(self._readings.values()))

    def _watch(
        self, names: Sequence[str], measure: Callable[..., Measure | None], module: ModuleType
    ) -> None:
        for name in names:
            setattr(module, name, self._watched(getattr(module, name), measure))

    def _watched(
        self, real: Callable[..., Any], measure: Callable[..., Measure | None]
    ) -> Callable[..., Any]:
        @functools.wraps(real)
        def watched(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            caller: Any = sys._getframe(1)
            while "/benchgrid_probe/" in caller.f_code.co_filename:
                caller = caller.f_back
            if caller.f_code.co_filename.startswith(self._root):
                try:
                    found = measure(*map(_on_host, args), **kwargs)
                    if found:
                        self._observe(found, caller)
                except Exception:
                    pass  # The values may be any objects, or those of a function that is being compiled.
            return real(*args, **kwargs)

        return watched

    def _observe(self, measure: Measure, frame: FrameType) -> None:
        callers = self._callers(frame)
        if not (callers and measure.compared):
            return
        new = self._read(measure, measure.compared, callers)
        key = repr([callers, new["function"], new["rtol"], new["atol"]])
        known = self._readings.get(key)
        if known:
            worse = max(known, new, key=lambda reading: reading["margin"]).copy()
            worse["gaps"], worse["catches"] = known["gaps"], min(known["catches"], new["catches"])
            worse["least_rtol"] = max(known["least_rtol"], new["least_rtol"])
            worse["least_atol"] = max(known["least_atol"], new["least_atol"])
            self._readings[key] = worse
        elif len(self._readings) < _MOST_READINGS or new["margin"] > 1:
            self._readings[key] = new

    def _callers(self, frame: FrameType | None) -> list[Caller]:
        callers: list[Caller] = []
        while frame and "/_pytest/python.py" not in frame.f_code.co_filename:
            code = frame.f_code
            if code.co_filename.startswith(self._root):
                file = code.co_filename[len(self._root) :]
                callers.append(
                    Caller(file=file, line=frame.f_lineno, function=code.co_name, labels=_labels(frame))
                )
            elif callers and "/unittest/case.py" in code.co_filename:
                break
            frame = frame.f_back
        return callers

    def _read(self, measure: Measure, compared: Compared, callers: list[Caller]) -> Reading:
        np, (rtol, atol) = self._numpy, compared[2:]
        actual, expected = (np.asarray(_on_host(values)) for values in compared[:2])
        # The coarser of the two types says how precise the comparison can be.
        floats = [each.dtype for each in (actual, expected) if each.dtype.kind in "fc"]
        dtype = measure.dtype
        if floats and "float16" not in dtype and dtype != "float" and measure.function != "approx":
            dtype = max(floats, key=lambda each: float(np.finfo(each).eps)).name
        wide = np.result_type(np.float64, *floats)
        actual, expected = (
            each.ravel() for each in np.broadcast_arrays(actual.astype(wide), expected.astype(wide))
        )

        with np.errstate(all="ignore"):
            alike = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
            signed = np.where(alike, 0, actual - expected)
            gaps, sizes = np.abs(signed), np.where(np.isfinite(expected), np.abs(expected), 0)
            takes_larger = measure.function in ("approx", "math.isclose")
            allowed = np.maximum(atol, rtol * sizes) if takes_larger else atol + rtol * sizes
            share = 0 if takes_larger else 1  # How much of one tolerance the other can count on.
            is_tight = ~(2 * gaps <= allowed)
            tightest = np.argmax(np.where(gaps == 0, 0, gaps / allowed))
            # Where all the expected values are zero, an error can only be added.
            units = np.where(np.isfinite(actual), actual, 0) if sizes.any() else 1
            caught = (size for size in _PLANTED if (np.abs(signed + size * units) > allowed).any())
            return Reading(
                callers=callers,
                function=measure.function,
                dtype=dtype,
                rtol=float(rtol),
                atol=float(atol),
                margin=_finite(measure.margin),
                gap=_finite(gaps.max()),
                scale=float(sizes.max()),
                gaps=[_finite(gap.real + gap.imag) for gap in signed[:: max(1, len(signed) // _SAMPLED)]],
                least_rtol=_finite(((2 * gaps - share * atol) / sizes)[is_tight].max(initial=0)),
                least_atol=_finite((2 * gaps - share * rtol * sizes)[is_tight].max(initial=0)),
                is_absolute=bool(atol >= rtol * sizes[tightest]),
                catches=next(caught, _NOT_FINITE),
            )


def _of_isclose(
    actual: Any, expected: Any, rtol: float = 1e-5, atol: float = 1e-8, **_: Any
) -> Measure | None:
    return comparisons.of_arrays("isclose", actual, expected, rtol, atol)


def _of_math_isclose(
    actual: Any, expected: Any, rel_tol: float = 1e-9, abs_tol: float = 0.0
) -> Measure | None:
    return comparisons.of_arrays("math.isclose", actual, expected, rel_tol, abs_tol)


def _of_less(error: Any, bound: Any, *_: Any, **__: Any) -> Measure | None:
    return comparisons.of_bound(error, bound)


def _on_host(values: Any) -> Any:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values
    return comparisons.on_host(values)


def _labels(frame: FrameType) -> dict[str, str]:
    labels = {}
    for name, value in frame.f_locals.items():
        is_named = isinstance(value, (str, type)) or "dtype" in type(value).__name__.lower()
        if name.isidentifier() and (is_named or type(value).__name__.lower() == "device"):
            found = _LABEL.search(str(value)[:100])
            if found and (not isinstance(value, str) or value.startswith(found[0])):
                labels[name] = repr(value) if isinstance(value, str) else found[0]
    return labels


def _finite(number: Any) -> float:
    return float(number) if abs(number) < _NOT_FINITE else _NOT_FINITE


INSTRUMENT = Gauge

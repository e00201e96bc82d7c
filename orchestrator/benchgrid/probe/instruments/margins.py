"""Records how much of its tolerance each numeric comparison of a test used.

Every wrapper hands its arguments on and its result back unchanged, and hides itself from tracebacks.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import sys
import traceback
import unittest
from types import CodeType, FrameType, ModuleType
from typing import Any, Callable, Iterable

from .. import comparisons
from ..comparisons import ComparisonFunction, Measure
from ..frameworks import FRAMEWORKS
from ..protocol.execution import Execution, Margin
from .base import Instrument, UnavailableError

_MOST_SITES = 20
_TRACING = __name__.replace("instruments.margins", "tracing.")
"""The modules that come between a test and what it calls while it is traced."""


class Margins(Instrument):
    observer: Callable[[Measure, FrameType], None] | None = None
    """Is shown every comparison with its values, once the instrument `gauge` has set it."""

    def install(self) -> None:
        from ..pytest_api import internals, node_ids

        self._root = self.context.request.root
        self._path_of, self._relative_path = internals.path_of, node_ids.relative_path
        self._test_file: str | None = None
        self._worst: dict[tuple[str, int], Measure] = {}
        """The worst comparison of the running test at each file and line."""
        self._failing: dict[tuple[CodeType, int], Measure] = {}
        """The last comparison that was beyond its tolerance, at each code and line."""
        self._last: Measure | None = None
        self._approx: list[Measure] | None = None
        """The comparisons of single numbers within the `approx` that is being compared."""
        self._is_watching_isclose = False

        self.context.after_import("numpy", self._watch_numpy)
        self.context.after_import("numpy.testing", self._watch_numpy_testing)
        for framework in FRAMEWORKS.values():
            for function in framework.comparisons:
                self.context.after_import(function.module, functools.partial(self._watch_function, function))
        self._wrap(unittest.TestCase, "assertAlmostEqual", comparisons.of_unittest)
        for name in ("assertLess", "assertLessEqual"):
            self._wrap(unittest.TestCase, name, comparisons.of_unittest_bound)
        # A compiler may read any other function, and `gauge` runs only in experiments.
        is_gauged = "gauge" in self.context.request.instruments
        internals.watch_bounds(self._on_bound, lambda name: is_gauged or name.startswith("test"))
        with self.context.reporting_errors():
            self._watch_approx(*internals.approx_classes())

    def before_setup(self, item: Any) -> None:
        self._test_file, self._failing = self._path_of(item), {}

    def on_error(self, error: BaseException) -> None:
        """Keeps a comparison beyond its tolerance if the test failed there. Others fail on purpose."""
        for frame, raised_at in traceback.walk_tb(error.__traceback__):
            for (code, line), measure in self._failing.items():
                # An `assert` over several lines raises on its first. A subtest may be reported after later ones.
                is_there = raised_at <= line if measure is self._last else raised_at == line
                if frame.f_code is code and is_there:
                    self._keep(code.co_filename, line, measure)

    def after_test(self, execution: Execution) -> None:
        worst = sorted(self._worst.items(), key=lambda item: -item[1].margin)[:_MOST_SITES]
        self._test_file, self._worst = None, {}
        margins = []
        for (file, line), measure in worst:
            margins.append(_as_margin(f"{self._relative_path(file, self._root)}:{line}", measure))
        execution.margins = tuple(margins)

    def _prove(self, name: str, compare: Callable[[], object]) -> None:
        """Makes a comparison as if this file were a test, and raises unless its margin is recorded."""
        running_test = self._test_file, self._worst, self._last
        self._test_file, self._worst = __file__, {}
        try:
            compare()
            if not self._worst:
                raise UnavailableError(f"it cannot see the calls of {name} in this version")
        finally:
            self._test_file, self._worst, self._last = running_test

    def _record(self, take: Callable[[], Measure | None], caller: FrameType | None, asserts: bool) -> None:
        """Records a comparison at its call site.

        One that only returns its answer counts when a test's own code makes it, and not a library's.
        """
        if not self._test_file or not caller or not (asserts or self._is_in_sources(caller)):
            return
        with contextlib.suppress(Exception):
            site, measure = self._site(caller), take()
            if site and measure:
                if Margins.observer and self._test_file != __file__:
                    Margins.observer(measure, caller)
                measure = measure._replace(compared=None)  # The values may be large.
                self._last = measure
                if measure.margin <= 1:
                    self._keep(site.f_code.co_filename, site.f_lineno, measure)
                else:
                    self._failing[site.f_code, site.f_lineno] = measure

    def _on_bound(self, error: Any, bound: Any) -> None:
        if type(bound) is not int:  # Most are of lengths and counts.
            read = comparisons.on_host(error) if Margins.observer else error
            self._record(lambda: comparisons.of_bound(read, bound), sys._getframe(1), asserts=False)

    def _keep(self, file: str, line: int, measure: Measure) -> None:
        if (file, line) not in self._worst or measure.margin > self._worst[file, line].margin:
            self._worst[file, line] = measure

    def _site(self, frame: FrameType | None) -> FrameType | None:
        """Returns the innermost frame in the test's own file, past helpers that many tests share."""
        fallback = None
        while frame:
            if frame.f_code.co_filename == self._test_file:
                return frame
            if not fallback and self._is_in_sources(frame):
                fallback = frame
            frame = frame.f_back
        return fallback

    def _is_in_sources(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return file == self._test_file or file.startswith(f"{self._root}/")

    def _watch_function(self, function: ComparisonFunction, module: ModuleType) -> None:
        self._wrap(module, function.name, function.measure)

    def _watch_numpy(self, numpy: ModuleType) -> None:
        self._watch_isclose()
        self._prove("numpy.allclose", lambda: numpy.allclose(1.0, 1.0))

    def _watch_numpy_testing(self, testing: ModuleType) -> None:
        for name in ("assert_almost_equal", "assert_array_almost_equal"):
            measure = functools.partial(comparisons.of_decimals, name)
            self._wrap(testing, name, measure, converts=name.startswith("assert_array"))
        self._watch_isclose()  # An old NumPy imports this module before it has finished importing itself.
        self._prove("numpy.testing.assert_allclose", lambda: testing.assert_allclose(1.0, 1.0))

    def _watch_isclose(self) -> None:
        """Wraps `isclose` where `assert_allclose` and `allclose` look it up, in a private module.

        The public names stay as they are, since array libraries dispatch on their identity.
        """
        numeric = sys.modules.get("numpy._core.numeric") or sys.modules.get("numpy.core.numeric")
        if numeric is None or self._is_watching_isclose:
            return
        self._is_watching_isclose = True
        real = numeric.isclose

        def isclose(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            caller = sys._getframe(1)
            name = {"allclose": "allclose", "compare": "assert_allclose"}.get(caller.f_code.co_name)
            if not name or len(args) != 2 or not caller.f_globals["__name__"].startswith("numpy."):
                return real(*args, **kwargs)
            actual, expected = map(comparisons.on_host, args)
            close = real(actual, expected, **kwargs)
            take = functools.partial(
                comparisons.of_arrays, name, actual, expected, kwargs["rtol"], kwargs["atol"]
            )
            self._record(take, self._caller_of_numpy(caller), asserts=name != "allclose")
            return close

        numeric.isclose = functools.wraps(real)(isclose)  # type: ignore[attr-defined]

    def _caller_of_numpy(self, frame: FrameType | None) -> FrameType | None:
        """Returns the innermost frame that is not NumPy's. If NumPy is the project, its frames count."""
        while frame:
            is_in_numpy = frame.f_globals.get("__name__", "numpy.").startswith(("numpy.", _TRACING))
            if not is_in_numpy or self._is_in_sources(frame):
                return frame
            frame = frame.f_back
        return None

    def _wrap(
        self, owner: Any, name: str, measure: Callable[..., Measure | None], converts: bool = False
    ) -> None:
        """Replaces a function that asserts by one that first records the comparison."""
        real = getattr(owner, name, None)
        if real is None:
            return
        signature = inspect.signature(real)

        @functools.wraps(real)
        def watched(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if converts:  # It would copy them to the host itself. This way they travel once.
                args = (*map(comparisons.on_host, args[:2]), *args[2:])

            def take() -> Measure | None:
                bound = signature.bind(*args, **kwargs)
                bound.apply_defaults()
                return measure(*bound.args, **bound.kwargs)

            self._record(take, sys._getframe(1), asserts=True)
            return real(*args, **kwargs)

        # In its own module too, where pickle and anything else that goes by `__module__` will look for it.
        for home in (owner, sys.modules.get(real.__module__)):
            if getattr(home, name, None) is real:
                setattr(home, name, watched)

    def _watch_approx(self, scalar_class: type, classes: Iterable[type]) -> None:
        import pytest

        for each in classes:
            if "__eq__" in vars(each):
                each.__eq__ = self._watched_eq(vars(each)["__eq__"], each is scalar_class)  # type: ignore[method-assign,assignment]
        self._prove("pytest.approx", lambda: pytest.approx(1.0) == 1.0)

    def _watched_eq(self, real: Callable[[Any, Any], bool], is_scalar: bool) -> Callable[[Any, Any], bool]:
        """Wraps an `approx` class's `__eq__`. The items of a list or an array count as one comparison."""

        def eq(approx: Any, actual: Any) -> bool:
            __tracebackhide__ = True
            outermost = self._approx is None
            if self._approx is None:
                self._approx = []
            parts = self._approx
            try:
                equal = real(approx, actual)
                if is_scalar:
                    with contextlib.suppress(Exception):
                        measure = comparisons.of_approx(approx, actual)
                        if measure:
                            parts.append(measure)
                elif outermost and Margins.observer:
                    # pytest has stopped at the first item that differs.
                    with contextlib.suppress(Exception):
                        items = [
                            (approx._approx_scalar(each), own)
                            for own, each in approx._yield_comparisons(actual)
                        ]
                        parts.clear()
                        for one, own in items:
                            one.__eq__(own)
            finally:
                if outermost:
                    self._approx = None
            if outermost and parts:
                worst = max(parts, key=lambda part: part.margin)
                if Margins.observer and worst.compared:
                    actuals, expecteds, *_ = zip(*(part.compared for part in parts if part.compared))
                    compared = worst.compared._replace(actual=actuals, expected=expecteds)
                    worst = worst._replace(
                        compared=compared, dtype=str(getattr(actual, "dtype", worst.dtype))
                    )
                if bool(equal) == (worst.margin <= 1):
                    self._record(lambda: worst, sys._getframe(1), asserts=False)
            return equal

        return eq


def _as_margin(site: str, measure: Measure) -> Margin:
    def finite(number: float) -> float | None:
        return number if math.isfinite(number) else None  # JSON has no infinity.

    return Margin(
        site=site,
        function=measure.function,
        dtype=measure.dtype,
        rtol=finite(measure.rtol),
        atol=finite(measure.atol),
        margin=finite(measure.margin),
        error=finite(measure.error),
    )


INSTRUMENT = Margins

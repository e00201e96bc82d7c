"""Makes pytest-benchmark's times comparable: holds the cores, waits for results, and times the first call apart."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import os
import statistics
import sys
from time import perf_counter
from types import ModuleType
from typing import Any, Callable, Iterable

from ..frameworks import FRAMEWORKS
from ..frameworks.base import Wait
from ..protocol.execution import Execution
from ..protocol.facts import Facts
from .base import Instrument, UnavailableError

_SHORTEST = 1e-12
"""Stands for a time of zero, which a coarse timer can give and no ratio can take."""


class TimingInstrument(Instrument):
    is_optional = True

    @staticmethod
    def prove(framework: str) -> Facts:
        if not importlib.util.find_spec("pytest_benchmark"):
            raise UnavailableError("pytest-benchmark is not installed. Add it to the matrix's `pip`")
        return {}

    def install(self) -> None:
        self._measured: dict[str, object] | None = None
        _hold_to_cores(self.context.settings.get("cores"))
        for name in FRAMEWORKS:
            self.context.after_import(name, lambda module: FRAMEWORKS[module.__name__].compute_inline())
        # To import it before pytest does would bring a warning, which a project may have made an error.
        self.context.after_import("pytest_benchmark.fixture", self._wrap_fixture)

    def after_test(self, execution: Execution) -> None:
        if self._measured:
            execution.attach("timing", self._measured)
        self._measured = None

    def _wrap_fixture(self, module: ModuleType) -> None:
        fixture = module.BenchmarkFixture
        fixture.__call__ = self._calibrated(fixture.__call__)
        fixture.pedantic = self._pedantic(fixture.pedantic)

    def _calibrated(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps `benchmark(...)`. That calls its function any number of times, so one more call does no harm."""

        @functools.wraps(original)
        def call(
            fixture: Any, /, function_to_benchmark: Callable[..., Any], *args: Any, **kwargs: Any
        ) -> Any:
            timed = _TimedFunction(function_to_benchmark)
            timed.call(*args, **kwargs)
            # A wrapper would add to the time of a very short function, so it is used only if there is a wait.
            result = original(fixture, timed.call if timed.waits else function_to_benchmark, *args, **kwargs)
            self._record(fixture, timed, has_timed_first_call=False)
            return result

        return call

    def _pedantic(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps `benchmark.pedantic(...)`, whose function must be called exactly as often as the test says."""

        @functools.wraps(original)
        def pedantic(*args: Any, **kwargs: Any) -> Any:
            bound = inspect.signature(original).bind(*args, **kwargs)
            timed = _TimedFunction(bound.arguments["target"])
            bound.arguments["target"] = timed.call
            # pytest-benchmark starts its timer as soon as these return, while a GPU may still be at their work.
            for name in ("setup", "teardown"):
                if bound.arguments.get(name):
                    bound.arguments[name] = _finishing(bound.arguments[name])
            _finish((bound.arguments.get("args"), bound.arguments.get("kwargs")))
            result = original(*bound.args, **bound.kwargs)
            self._record(args[0], timed, has_timed_first_call=not bound.arguments.get("warmup_rounds"))
            return result

        return pedantic

    def _record(self, fixture: Any, timed: _TimedFunction, *, has_timed_first_call: bool) -> None:
        # These attributes are private. Should one go, the cell is reported as lacking the instrument.
        with self.context.reporting_errors():
            if not fixture.stats:
                return
            times = list(fixture.stats.stats.data)
            later = times[1:] if has_timed_first_call else times
            if times:
                self._measured = {
                    "median": max(statistics.median(later or times), _SHORTEST),
                    "first_call": timed.first_call,
                    "includes_first_call": not later,
                }


class _TimedFunction:
    """A benchmark's function, whose first call shows what there is to wait for."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.first_call: float | None = None
        self.waits: list[Wait] = []

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.first_call is None:
            return self._call_first(args, kwargs)
        result = self._function(*args, **kwargs)
        for wait in self.waits:
            wait(result)
        return result

    def _call_first(self, args: Any, kwargs: Any) -> Any:
        _finish((args, kwargs))  # The test's own preparations may still be running.
        start = perf_counter()
        result = self._function(*args, **kwargs)
        end = perf_counter()
        self.waits = _waits_for(result)
        for wait in self.waits:
            wait(result)
            end = perf_counter()
        self.first_call = end - start
        return result


def _finishing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that calls another, and waits for the work that it began."""

    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        _finish(result)
        return result

    return call


def _finish(result: object) -> None:
    for wait in _waits_for(result):
        wait(result)


def _waits_for(result: object) -> list[Wait]:
    """Returns a function that waits for a result, for each imported framework that may still be at work on it."""
    waits = []
    for name, framework in FRAMEWORKS.items():
        if sys.modules.get(name):
            wait = framework.wait_for(result)
            if wait:
                waits.append(wait)
    return waits


def _hold_to_cores(count: int | None) -> None:
    """Holds every thread to the best cores that the process may use."""
    if count and hasattr(os, "sched_setaffinity"):
        cores = best_cores(os.sched_getaffinity(0), count)
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)


def best_cores(usable: Iterable[int], count: int, devices: str = "/sys/devices") -> list[int]:
    """Returns the CPUs to time on: the fastest kind, and of those the last, since the first take most interrupts.

    A hybrid processor numbers its slow cores last. Intel's lists the fast ones, and Arm's gives each a capacity.
    """
    fast = _numbers_in(f"{devices}/cpu_core/cpus")

    def rank(cpu: int) -> tuple[object, ...]:
        folder = f"{devices}/system/cpu/cpu{cpu}"
        # Two threads of one core slow each other, so only one thread of each core is taken at first.
        is_last_of_core = cpu >= max(_numbers_in(f"{folder}/topology/thread_siblings_list"), default=cpu)
        return cpu in fast, _numbers_in(f"{folder}/cpu_capacity"), is_last_of_core, cpu

    return sorted(sorted(usable, key=rank)[-count:])


def _numbers_in(path: str) -> list[int]:
    """Reads one of the kernel's lists, such as `0-3,8`. A file that is absent gives nothing."""
    numbers: list[int] = []
    with contextlib.suppress(OSError, ValueError), open(path, encoding="utf-8") as file:
        for part in file.read().strip().split(","):
            first, _, last = part.partition("-")
            numbers += range(int(first), int(last or first) + 1)
    return numbers


INSTRUMENT = TimingInstrument

"""Records the statistics of a test that uses pytest-benchmark's fixture."""

from __future__ import annotations

from typing import Any

from ..protocol.execution import Benchmark, Execution
from .base import Instrument


class Benchmarks(Instrument):
    def install(self) -> None:
        from ..pytest_api.internals import fixture_value

        self._fixture_value = fixture_value
        self._measured: Benchmark | None = None

    def after_call(self, item: Any) -> None:
        fixture = self._fixture_value(item, "benchmark")
        # A project may have a fixture of its own under that name.
        if not any(kind.__module__.startswith("pytest_benchmark.") for kind in type(fixture).__mro__):
            return
        # These attributes are private. Should one go, the error reports the instrument as unavailable.
        stats = fixture.stats and fixture.stats.stats
        if stats:
            self._measured = Benchmark(
                min=stats.min,
                median=stats.median,
                mean=stats.mean,
                stddev=stats.stddev,
                iqr=stats.iqr,
                rounds=stats.rounds,
            )

    def after_test(self, execution: Execution) -> None:
        execution.benchmark, self._measured = self._measured, None


INSTRUMENT = Benchmarks

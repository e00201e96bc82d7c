"""Lines up the ratios that `bench` has measured, over time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchgrid.results.bench_file import BenchResult, Speed
from benchgrid.results.model import TestKey


class Ratio(NamedTuple):
    bench: BenchResult
    value: float
    interval: tuple[float, float] | None
    verdict: Speed


class RatioSeries(NamedTuple):
    """One benchmark against one baseline on one machine. Ratios that differ in those cannot be compared."""

    test: TestKey
    machine: str
    baseline: str
    cells: Mapping[str, Sequence[Ratio]]
    """The oldest comes first."""


def ratio_series(benches: Sequence[BenchResult]) -> list[RatioSeries]:
    found: dict[tuple[TestKey, str, str], dict[str, list[Ratio]]] = defaultdict(lambda: defaultdict(list))
    for bench in sorted({bench.id: bench for bench in benches}.values(), key=lambda bench: bench.created):
        machine = f"{bench.machine}, {bench.engine} engine"
        for benchmark in bench.benchmarks:
            key = TestKey(benchmark.suite, benchmark.id), machine, bench.baseline
            for cell, timing in benchmark.cells.items():
                if cell != bench.baseline and timing.ratio and 0 < timing.ratio < float("inf"):
                    found[key][cell].append(Ratio(bench, timing.ratio, timing.interval, timing.verdict))
    return [RatioSeries(*key, found[key]) for key in sorted(found)]

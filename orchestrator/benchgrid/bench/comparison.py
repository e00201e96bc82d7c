"""Decides how many rounds each benchmark gets, and which cells are faster or slower than the baseline."""

import statistics
from collections.abc import Callable, Sequence

from benchgrid.bench.rounds import ERROR, STAGES, Rounds
from benchgrid.findings.ratios import Ratio
from benchgrid.findings.words import plural
from benchgrid.notices import notify
from benchgrid.results.bench_file import Speed, TimedBenchmark, Timing
from benchgrid.results.model import TestKey

_FINE_ENOUGH = dict(zip(STAGES, (0.03, 0.05, 0.1), strict=False))
"""After so many rounds, an undecided comparison ends if it could have shown a difference this small."""


class Comparison:
    """Compares each cell with the baseline, so that all the intervals hold together."""

    def __init__(self, rounds: Rounds, stages: Sequence[int] = STAGES) -> None:
        self.rounds, self._stages = rounds, stages
        self._error = ERROR / (len(stages) * max(1, len(rounds.pairs)))
        """Bonferroni's share for one look at one comparison."""

    def run(self, on_round: Callable[[str], None]) -> None:
        """Runs the first stage for all benchmarks, and each further one for those that are still undecided."""
        rounds, undecided = self.rounds, None
        for stage in self._stages:
            left = f", for {plural(len(undecided), 'undecided comparison')}" if undecided else ""
            notify(f"Rounds {rounds.count + 1} to {stage}{left}.")
            while rounds.count < stage:
                on_round(f"round {rounds.count + 1} of {stage}")
                rounds.run(undecided)
            undecided = [pair for pair in undecided or rounds.pairs if self._needs_more(*pair)]
            if not undecided:
                return

    def benchmarks(self) -> list[TimedBenchmark]:
        """Returns what the rounds so far have found."""
        found = []
        for test, cells in self.rounds.series.items():
            benchmark = TimedBenchmark(suite=test.suite, id=test.id)
            for cell, series in cells.items():
                if series.ending:
                    reasons = benchmark.failures if series.ending.has_failed else benchmark.skipped
                    reasons[cell] = series.ending.reason
                elif series.samples:
                    benchmark.cells[cell] = self._timing(test, cell)
            found.append(benchmark)
        return found

    def _needs_more(self, test: TestKey, cell: str) -> bool:
        ratio = self.rounds.ratio(test, cell, self._error)
        return bool(ratio and ratio.holds(1) and ratio.resolution > _FINE_ENOUGH.get(self.rounds.count, 0))

    def _timing(self, test: TestKey, cell: str) -> Timing:
        series = self.rounds.series[test][cell]
        timing = Timing(
            median=statistics.median(series.medians.values()),
            first_call=statistics.median(sample.first_call for sample in series.samples.values()),
            rounds=series.medians,
        )
        if cell == self.rounds.baseline:
            timing.ratio, timing.interval, timing.verdict = 1.0, (1.0, 1.0), Speed.BASELINE
        elif ratio := self.rounds.ratio(test, cell, self._error):
            timing.ratio, timing.interval = ratio.value, (ratio.low, ratio.high)
            timing.verdict, timing.resolution = _verdict(ratio), ratio.resolution
        return timing


def _verdict(ratio: Ratio) -> Speed:
    if ratio.holds(1):
        return Speed.UNDECIDED
    return Speed.SLOWER if ratio.value > 1 else Speed.FASTER

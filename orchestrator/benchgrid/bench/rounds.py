"""Has cells take turns at their benchmarks, and decides which are faster or slower. It starts no process."""

import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.findings.ratios import Ratio, estimate
from benchgrid.findings.words import plural
from benchgrid.notices import notify
from benchgrid.results.bench_file import Speed, TimedBenchmark, Timing
from benchgrid.results.model import TestKey

CONFIDENCE = 0.95
"""The least chance that all the intervals of one command hold their true ratios."""
ERROR = (1 - CONFIDENCE) / 2
"""The chance of a miss that the intervals share. The other half is kept for noise that is not normal."""
STAGES = (6, 12, 24, 48)
"""The numbers of rounds after which the results are judged. Each look at them takes a share of the error."""


@dataclass(frozen=True)
class Sample:
    """What one process measured of one benchmark, in seconds."""

    median: float
    first_call: float
    includes_first_call: bool = False
    """Whether the median is the first call's time, because the benchmark makes no other."""


@dataclass(frozen=True)
class NoSample:
    """Why a process did not time a benchmark."""

    reason: str
    has_failed: bool = False


Turn = Callable[[str, Sequence[TestKey]], Mapping[TestKey, Sample | NoSample]]
"""Runs some benchmarks once in a cell, and gives an entry for each."""


@dataclass
class Series:
    """One benchmark in one cell, over the rounds. It ends with the first round that gives no sample."""

    samples: dict[int, Sample] = field(default_factory=dict)
    ending: NoSample | None = None

    @property
    def medians(self) -> dict[int, float]:
        return {number: sample.median for number, sample in self.samples.items()}


class Rounds:
    """The rounds of one comparison. `benchmarks` has those of each cell, and its first cell is the baseline."""

    def __init__(
        self,
        benchmarks: Mapping[str, Sequence[TestKey]],
        take_turn: Turn,
        generator: random.Random | None = None,
    ) -> None:
        self._take_turn, self._generator = take_turn, generator or random.Random()
        self._order = list(benchmarks)
        self.baseline = self._order[0]
        self.count = 0
        self.series: dict[TestKey, dict[str, Series]] = defaultdict(dict)
        """By benchmark and cell."""
        for cell, tests in benchmarks.items():
            for test in tests:
                self.series[test][cell] = Series()

    @property
    def pairs(self) -> list[tuple[TestKey, str]]:
        """The benchmarks and cells that have a counterpart in the baseline."""
        return [
            (test, cell)
            for test, cells in self.series.items()
            for cell in cells
            if self.baseline in cells and cell != self.baseline
        ]

    def run(self, only: Sequence[tuple[TestKey, str]] | None = None) -> None:
        """Runs one more round: of everything, or of what some pairs need.

        All its cells run the same benchmarks, since one may leave the process faster or slower for the next.
        """
        cells = set(self._order) if only is None else {self.baseline, *(cell for _, cell in only)}
        tests = self.series.keys() if only is None else {test for test, _ in only}
        self.count += 1
        # Every second round goes backwards, so that a steady drift favours no cell.
        if self.count % 2:
            self._generator.shuffle(self._order)
        else:
            self._order.reverse()
        for cell in (cell for cell in self._order if cell in cells):
            going = [
                test
                for test, series in self.series.items()
                if test in tests and cell in series and not series[cell].ending
            ]
            for test, sample in self._take_turn(cell, going).items() if going else ():
                if isinstance(sample, Sample):
                    self.series[test][cell].samples[self.count] = sample
                else:
                    self.series[test][cell].ending = sample

    def ratio(self, test: TestKey, cell: str, error: float) -> Ratio | None:
        """Returns a cell's time over the baseline's, unless either has stopped timing the benchmark."""
        own, baseline = self.series[test][cell], self.series[test].get(self.baseline)
        if not baseline or own.ending or baseline.ending:
            return None
        return estimate(own.medians, baseline.medians, error)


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

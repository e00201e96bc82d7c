"""Has cells take turns at their benchmarks, and decides which are faster or slower. It starts no process."""

import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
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
_FINE_ENOUGH = {6: 0.03, 12: 0.05, 24: 0.1}
"""After so many rounds, an undecided comparison ends if it could have shown a difference this small."""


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

_Pair = tuple[TestKey, str]
"""A benchmark, and a cell in which it is compared with the baseline."""


@dataclass
class Series:
    """One benchmark in one cell, over the rounds. It ends with the first round that gives no sample."""

    samples: dict[int, Sample] = field(default_factory=dict)
    ending: NoSample | None = None

    @property
    def medians(self) -> dict[int, float]:
        return {number: sample.median for number, sample in self.samples.items()}

    @property
    def includes_first_call(self) -> bool:
        return any(sample.includes_first_call for sample in self.samples.values())


class Rounds:
    """The rounds of one comparison. `benchmarks` has those of each cell.

    The first cell is the baseline of all, unless `baselines` gives each cell its own. A baseline's is itself.
    """

    def __init__(
        self,
        benchmarks: Mapping[str, Sequence[TestKey]],
        take_turn: Turn,
        generator: random.Random | None = None,
        baselines: Mapping[str, str] | None = None,
    ) -> None:
        self._take_turn = take_turn
        self._generator = generator or random.Random()
        self._order = list(benchmarks)
        self.baselines = baselines or dict.fromkeys(self._order, self._order[0])
        self.count = 0
        self.series: dict[TestKey, dict[str, Series]] = defaultdict(dict)
        """By benchmark and cell."""
        for cell, tests in benchmarks.items():
            for test in tests:
                self.series[test][cell] = Series()

    @property
    def pairs(self) -> list[_Pair]:
        """The benchmarks and cells that have a counterpart in the baseline."""
        pairs = []
        for test, cells in self.series.items():
            for cell in cells:
                if cell != self.baselines[cell] and self.baselines[cell] in cells:
                    pairs.append((test, cell))
        return pairs

    def run(self, only: Sequence[_Pair] | None = None) -> None:
        """Runs one more round: of everything, or of what some pairs need.

        All its cells run the same benchmarks, since one may leave the process faster or slower for the next.
        """
        if only is None:
            tests, cells = set(self.series), set(self._order)
        else:
            tests, cells = set(), set()
            for test, cell in only:
                tests.add(test)
                cells |= {cell, self.baselines[cell]}
        self.count += 1
        # Every second round goes backwards, so that a steady drift favours no cell.
        if self.count % 2:
            self._generator.shuffle(self._order)
        else:
            self._order.reverse()
        for cell in self._order:
            if cell in cells:
                self._run_turn(cell, tests)

    def _run_turn(self, cell: str, tests: Collection[TestKey]) -> None:
        """Has a cell time those of some benchmarks that it has, unless their series has ended."""
        to_time = []
        for test, by_cell in self.series.items():
            if test in tests and cell in by_cell and not by_cell[cell].ending:
                to_time.append(test)
        if not to_time:
            return
        for test, sample in self._take_turn(cell, to_time).items():
            series = self.series[test][cell]
            if isinstance(sample, Sample):
                series.samples[self.count] = sample
            else:
                series.ending = sample

    def ratio(self, test: TestKey, cell: str, error: float) -> Ratio | None:
        """Returns a cell's time over the baseline's, unless either has stopped timing the benchmark."""
        own, baseline = self.series[test][cell], self.series[test].get(self.baselines[cell])
        if not baseline or own.ending or baseline.ending:
            return None
        return estimate(own.medians, baseline.medians, error)


class Comparison:
    """Compares each cell with the baseline, so that all the intervals hold together."""

    def __init__(self, rounds: Rounds, stages: Sequence[int] = STAGES) -> None:
        self.rounds = rounds
        self._stages = stages
        self._error = ERROR / (len(stages) * max(1, len(rounds.pairs)))
        """Bonferroni's share for one look at one comparison."""

    def run(self, on_round: Callable[[str], None]) -> None:
        """Runs the first stage for all benchmarks, and each further one for those that are still undecided."""
        rounds = self.rounds
        undecided: list[_Pair] | None = None
        for stage in self._stages:
            announcement = f"Rounds {rounds.count + 1} to {stage}"
            if undecided:
                announcement += f", for {plural(len(undecided), 'undecided comparison')}"
            notify(f"{announcement}.")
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
                if series.ending and series.ending.has_failed:
                    benchmark.failures[cell] = series.ending.reason
                elif series.ending:
                    benchmark.skipped[cell] = series.ending.reason
                elif series.samples:
                    benchmark.cells[cell] = self._timing(test, cell)
            found.append(benchmark)
        return found

    def _needs_more(self, test: TestKey, cell: str) -> bool:
        ratio = self.rounds.ratio(test, cell, self._error)
        if not ratio or not ratio.holds(1):
            return False
        return ratio.resolution > _FINE_ENOUGH.get(self.rounds.count, 0)

    def _timing(self, test: TestKey, cell: str) -> Timing:
        series = self.rounds.series[test][cell]
        timing = Timing(
            median=statistics.median(series.medians.values()),
            first_call=statistics.median(sample.first_call for sample in series.samples.values()),
            rounds=series.medians,
        )
        if cell == self.rounds.baselines[cell]:
            timing.ratio, timing.interval, timing.verdict = 1.0, (1.0, 1.0), Speed.BASELINE
            return timing
        ratio = self.rounds.ratio(test, cell, self._error)
        if ratio:
            timing.ratio, timing.interval = ratio.value, (ratio.low, ratio.high)
            timing.verdict, timing.resolution = _verdict(ratio), ratio.resolution
        return timing


def _verdict(ratio: Ratio) -> Speed:
    if ratio.holds(1):
        return Speed.UNDECIDED
    return Speed.SLOWER if ratio.value > 1 else Speed.FASTER

"""Has cells take turns at their benchmarks, and keeps what each round measured. It starts no process itself."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.findings.ratios import Ratio, estimate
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

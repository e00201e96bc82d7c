"""Gathers all that `history` says about the stored runs."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchgrid.errors import UsageError, nearest
from benchgrid.findings.margins import NEAR
from benchgrid.history.changes import CommitLog
from benchgrid.history.creep import Creep, find_creep
from benchgrid.history.episodes import Episode, episodes_of
from benchgrid.history.index import History
from benchgrid.history.states import State
from benchgrid.history.timelines import TestHistory, timelines_of
from benchgrid.probe.protocol.ids import is_beneath, is_test
from benchgrid.probe.protocol.patterns import names_test
from benchgrid.results.bench_file import BenchResult, Speed
from benchgrid.results.model import TestKey


class PastRatio(NamedTuple):
    bench: BenchResult
    value: float
    interval: tuple[float, float] | None
    verdict: Speed


class RatioSeries(NamedTuple):
    """One benchmark against one baseline on one machine. Ratios that differ in those cannot be compared."""

    test: TestKey
    machine: str
    baseline: str
    cells: Mapping[str, Sequence[PastRatio]]
    """The oldest comes first."""


def ratio_series(benches: Sequence[BenchResult]) -> list[RatioSeries]:
    found: dict[tuple[TestKey, str, str], dict[str, list[PastRatio]]] = defaultdict(lambda: defaultdict(list))
    for bench in sorted({bench.id: bench for bench in benches}.values(), key=lambda bench: bench.created):
        machine = f"{bench.machine}, {bench.engine} engine"
        for benchmark in bench.benchmarks:
            key = TestKey(benchmark.suite, benchmark.id), machine, bench.baseline
            for cell, timing in benchmark.cells.items():
                if cell != bench.baseline and timing.ratio and 0 < timing.ratio < float("inf"):
                    found[key][cell].append(PastRatio(bench, timing.ratio, timing.interval, timing.verdict))
    return [RatioSeries(*key, found[key]) for key in sorted(found)]


_MOST_TO_SEARCH = 2000
"""Looking for the nearest spelling among more ids would take seconds."""


class Review:
    """The history of every test, or of those that `typed` names."""

    def __init__(
        self, history: History, benches: Sequence[BenchResult], log: CommitLog, typed: str | None = None
    ) -> None:
        self.runs, self.log, self.typed = history.runs, log, typed
        self._timelines = timelines_of(history)
        self.labels = {timeline.label for timeline in self._timelines}
        self.tests: list[TestHistory] = []
        """The cells of each test are next to each other."""
        self.ratios: Sequence[RatioSeries] = ratio_series(benches)
        suites = {suite: list(numbers) for suite, numbers in sorted(history.numbers.by_suite.items())}
        if typed is None:
            self.tests = self._histories(suites)
        else:
            self._narrow(suites, typed)

    @functools.cached_property
    def episodes(self) -> Sequence[Episode]:
        """Of all tests, only those that need attention or were just fixed. Of named tests, every one."""
        if self.typed is not None:
            return episodes_of(self.tests)
        return episodes_of(
            each for each in self.tests if each.is_current and _state(each) is not State.PASSING
        )

    @functools.cached_property
    def creeping(self) -> dict[TestHistory, Creep]:
        """The nearest to failing comes first."""
        if not any((each.latest_margin or 0) >= NEAR for each in self.tests):
            return {}
        # All tests are looked at, so that naming one does not change how much evidence it needs.
        found = find_creep(self._timelines)
        own = [(each, creep) for each in self.tests if (creep := found.get((each.timeline.label, each.test)))]
        return dict(sorted(own, key=lambda pair: -pair[1].last.margin))

    @functools.cached_property
    def counts(self) -> Counter[State | None]:
        """How many tests in cells are in each state. Those that are no longer run count under None."""
        return Counter(_state(each) if each.is_current else None for each in self.tests if each.judgement)

    @functools.cached_property
    def shared_ids(self) -> set[str]:
        """The ids that several suites have."""
        suites = Counter(test.id for test in {each.test for each in self.tests})
        return {id for id, count in suites.items() if count > 1}

    def _histories(self, suites: dict[str, list[str]]) -> list[TestHistory]:
        found: list[TestHistory] = []
        for suite, ids in suites.items():
            timelines = [timeline for timeline in self._timelines if timeline.suite == suite]
            for id in sorted(ids):
                found += filter(None, (timeline.history_of(id) for timeline in timelines))
        return found

    def _narrow(self, suites: dict[str, list[str]], typed: str) -> None:
        """Takes the tests with that id, or else those that it names a whole part of, or else any part."""
        ratios = self.ratios
        for fits in (_is_whole_id, names_test, _is_any_part):
            named = {suite: [id for id in ids if fits(typed, id)] for suite, ids in suites.items()}
            self.tests = self._histories(named)
            self.ratios = [series for series in ratios if fits(typed, series.test.id)]
            if self.tests or self.ratios:
                self.tests += self._failed_imports(suites, named)
                return
        known = [id for ids in suites.values() for id in ids][-_MOST_TO_SEARCH:]
        near = nearest(typed, [*known, *(series.test.id for series in ratios)], count=3, cutoff=0)
        listing = " The nearest are:" + "".join(f"\n  {id}" for id in near) if near else ""
        raise UsageError(f"no stored run has a test {typed!r}.{listing}")

    def _failed_imports(self, suites: dict[str, list[str]], named: dict[str, list[str]]) -> list[TestHistory]:
        """Returns the histories of the named tests' files and folders that could not be imported at some time."""
        above = {
            suite: [
                id
                for id in {id for id in ids if not is_test(id)}.difference(named[suite])
                if any(is_beneath(test, id) for test in named[suite])
            ]
            for suite, ids in suites.items()
        }
        return [each for each in self._histories(above) if each.has_failed]


def _is_whole_id(typed: str, id: str) -> bool:
    """Checks for a test's whole id. A file's id is that of its import, but the user means its tests too."""
    return typed == id and is_test(id)


def _is_any_part(typed: str, id: str) -> bool:
    return typed in id


def _state(history: TestHistory) -> State | None:
    return history.judgement.state if history.judgement else None

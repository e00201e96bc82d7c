"""Gathers all that `history` says about the stored runs: states, creeping margins and the ratios of benchmarks."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchgrid.errors import UsageError, nearest
from benchgrid.findings.margins import NEAR
from benchgrid.history.changes import CommitLog
from benchgrid.history.creep import Creep, find_creep
from benchgrid.history.episodes import Episode, episodes_of
from benchgrid.history.index import History
from benchgrid.history.states import State
from benchgrid.history.timelines import TestHistory, timelines_of
from benchgrid.probe.protocol.ids import is_beneath, is_test, names_test
from benchgrid.results.bench_file import BenchResult, Speed
from benchgrid.results.model import TestKey

_MOST_TO_SEARCH = 2000
"""Looking for the nearest spelling among more ids would take seconds."""

_IdsBySuite = dict[str, list[str]]


class PastRatio(NamedTuple):
    """A cell's time over the baseline's, as one use of `bench` measured it."""

    bench: BenchResult
    value: float
    interval: tuple[float, float] | None
    verdict: Speed


class RatioSeries(NamedTuple):
    """One benchmark against one baseline on one machine. Ratios that differ in those cannot be compared."""

    test: TestKey
    machine: str
    baseline: str
    cells: dict[str, list[PastRatio]]
    """The ratios of each cell, oldest first."""


class Review:
    """The history of every test, or of those that the text `typed` names."""

    def __init__(
        self, history: History, benches: Sequence[BenchResult], log: CommitLog, typed: str | None = None
    ) -> None:
        self.runs = history.runs
        self.log = log
        self.typed = typed
        self._timelines = timelines_of(history)
        self._ids = {suite: list(numbers) for suite, numbers in sorted(history.numbers.by_suite.items())}
        self.labels = {timeline.label for timeline in self._timelines}
        self.ratios = _ratio_series(benches)
        self.tests: list[TestHistory]
        """The cells of each test are next to each other."""
        if typed is None:
            self.tests = self._histories(self._ids)
        else:
            self.tests, self.ratios = self._named_by(typed)

    @functools.cached_property
    def episodes(self) -> Sequence[Episode]:
        """Every episode of the named tests, or if none was named, those that need attention or were just fixed."""
        if self.typed is not None:
            return episodes_of(self.tests)
        notable = [each for each in self.tests if each.is_current and each.state is not State.PASSING]
        return episodes_of(notable)

    @functools.cached_property
    def creeping(self) -> dict[TestHistory, Creep]:
        """The tests whose margins creep. The nearest to failing comes first."""
        if not any((history.latest_margin or 0) >= NEAR for history in self.tests):
            return {}
        # All tests are looked at, so that naming one does not change how much evidence it needs.
        of_all_tests = find_creep(self._timelines)
        creeping = []
        for history in self.tests:
            creep = of_all_tests.get((history.timeline.label, history.test))
            if creep:
                creeping.append((history, creep))
        creeping.sort(key=lambda pair: -pair[1].last.margin)
        return dict(creeping)

    @functools.cached_property
    def counts(self) -> Counter[State | None]:
        """How many tests in cells are in each state. Those that are no longer run count under None."""
        counts: Counter[State | None] = Counter()
        for history in self.tests:
            if history.is_current:
                counts[history.state] += 1
            elif history.judgement:
                counts[None] += 1
        return counts

    @functools.cached_property
    def shared_ids(self) -> set[str]:
        """The ids that several suites have."""
        seen, shared = set(), set()
        for test in {history.test for history in self.tests}:
            if test.id in seen:
                shared.add(test.id)
            seen.add(test.id)
        return shared

    def _histories(self, ids_by_suite: _IdsBySuite) -> list[TestHistory]:
        """Returns the history of some tests in each cell that has a result of them."""
        histories = []
        for suite, ids in ids_by_suite.items():
            timelines = [timeline for timeline in self._timelines if timeline.suite == suite]
            for id in sorted(ids):
                for timeline in timelines:
                    history = timeline.history_of(id)
                    if history:
                        histories.append(history)
        return histories

    def _named_by(self, typed: str) -> tuple[list[TestHistory], list[RatioSeries]]:
        """Returns the tests and ratios with that id, or else with it as a whole part, or else as any part."""
        matchers: list[Callable[[str, str], bool]] = [_is_whole_id, names_test, _is_any_part]
        for matches in matchers:
            named = {}
            for suite, ids in self._ids.items():
                named[suite] = [id for id in ids if matches(typed, id)]
            tests = self._histories(named)
            ratios = [series for series in self.ratios if matches(typed, series.test.id)]
            if tests or ratios:
                return tests + self._failed_imports(named), ratios
        raise UsageError(f"no stored run has a test {typed!r}.{self._suggestions(typed)}")

    def _failed_imports(self, named: _IdsBySuite) -> list[TestHistory]:
        """Returns the histories of the named tests' files and folders that could not be imported at some time."""
        imports: _IdsBySuite = defaultdict(list)
        for suite, ids in self._ids.items():
            for id in set(ids).difference(named[suite]):
                if not is_test(id) and any(is_beneath(test, id) for test in named[suite]):
                    imports[suite].append(id)
        return [history for history in self._histories(imports) if history.has_failed]

    def _suggestions(self, typed: str) -> str:
        known = []
        for ids in self._ids.values():
            known += ids
        known = known[-_MOST_TO_SEARCH:] + [series.test.id for series in self.ratios]
        near = nearest(typed, known, count=3, cutoff=0)
        if not near:
            return ""
        return " The nearest are:\n  " + "\n  ".join(near)


def _is_whole_id(typed: str, id: str) -> bool:
    """Checks for a test's whole id. A file's id is that of its import, but the user means its tests too."""
    return typed == id and is_test(id)


def _is_any_part(typed: str, id: str) -> bool:
    return typed in id


def _ratio_series(benches: Sequence[BenchResult]) -> list[RatioSeries]:
    """Lines up the ratios that `bench` has measured, over time."""
    without_copies = {bench.id: bench for bench in benches}.values()
    cells_by_series: dict[tuple[TestKey, str, str], dict[str, list[PastRatio]]] = defaultdict(dict)
    for bench in sorted(without_copies, key=lambda bench: bench.created):
        if bench.since:  # Its ratios are those of one change, and make no series.
            continue
        machine = f"{bench.machine}, {bench.engine} engine"
        for benchmark in bench.benchmarks:
            key = TestKey(benchmark.suite, benchmark.id), machine, bench.baseline
            for cell, timing in benchmark.cells.items():
                if cell != bench.baseline and timing.ratio and 0 < timing.ratio < math.inf:
                    ratio = PastRatio(bench, timing.ratio, timing.interval, timing.verdict)
                    cells_by_series[key].setdefault(cell, []).append(ratio)
    return [RatioSeries(*key, cells_by_series[key]) for key in sorted(cells_by_series)]

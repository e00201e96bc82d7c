"""Works out from a cell's events how far it has got, so that a run can go on where it stopped."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from benchgrid.probe.protocol.events import Collected, CoverageBegan, CoverageWritten, FatalCauses, SuiteEnded
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.ids import TestId
from benchgrid.results.events import (
    AttemptBegan,
    AttemptEnded,
    CellError,
    CellUnavailable,
    ClaimBroken,
    JournalEvent,
    TrialBegan,
)
from benchgrid.run.connection import Checkpoint


@dataclass
class SuiteProgress:
    collected: set[TestId] = field(default_factory=set)
    done: Counter[TestId] = field(default_factory=Counter)
    """How many executions each id has."""
    fatal: FatalCauses = field(default_factory=lambda: FatalCauses([], {}))
    has_benchmarks: bool = False
    has_ended: bool = False
    coverage_files: list[str] = field(default_factory=list)
    measures_coverage: bool = False
    has_unsaved_coverage: bool = False
    """Whether tests have run whose coverage was never stored, as when benchgrid is killed outright."""

    def has_run(self, times: int) -> bool:
        """Checks whether every collected test has so many executions."""
        return all(self.done[id] >= times for id in self.collected)

    def is_complete(self, repeat: int) -> bool:
        return self.has_ended and self.has_run(repeat)

    def checkpoint(self) -> Checkpoint:
        """Returns where to take up a trial that makes all the repeats."""
        return Checkpoint(self.done, self.fatal.collectors, self.fatal.fixtures)

    def checkpoint_of_repeat(self, earlier_repeats: int) -> Checkpoint:
        """Returns where to take up a trial that makes one fresh repeat. It tries every fixture again."""
        of_earlier_trials = Counter(dict.fromkeys(self.collected, earlier_repeats))
        return Checkpoint(self.done - of_earlier_trials, self.fatal.collectors)


class CellProgress:
    def __init__(self, events: Iterable[JournalEvent] = ()) -> None:
        self.suites: dict[str, SuiteProgress] = defaultdict(SuiteProgress)
        self.processes = 0
        self.has_ended_well = self._has_error = False
        self._suite = SuiteProgress()
        for event in events:
            self.add(event)

    def add(self, event: JournalEvent) -> None:
        suite = self._suite
        match event:
            case Execution() if event.outcome is not Outcome.NOT_RUN:
                suite.done[event.id] += 1
                suite.has_unsaved_coverage = suite.measures_coverage
                self.processes = max(self.processes, event.process)
            case AttemptBegan():
                self.has_ended_well = self._has_error = False
            case TrialBegan(name):
                self._suite = self.suites[name]
                self._suite.has_ended = False
            case Collected(ids, deferred):
                suite.collected.update(ids)
                suite.has_benchmarks |= bool(deferred)
            case FatalCauses():
                suite.fatal = event
            case CoverageBegan():
                suite.measures_coverage = True
            case CoverageWritten(file):
                suite.coverage_files.append(file)
                suite.has_unsaved_coverage = False
            case SuiteEnded(error):
                suite.has_unsaved_coverage = False
                suite.has_ended = not error
            case CellError() | ClaimBroken() | CellUnavailable():
                self._has_error = True
            case AttemptEnded():
                self.has_ended_well = not self._has_error

"""Tells whether an earlier attempt at a cell ran the same work, and how far it got, so that a run can go on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from benchgrid.files import digest
from benchgrid.images.lock import Image
from benchgrid.matrix.cell import Cell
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
    Origin,
    TrialBegan,
)
from benchgrid.run.connection import Checkpoint
from benchgrid.run.secrets import lasting_values
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.trial import Trial


def fingerprint(cell: Cell, first_trials: Mapping[str, Trial], repeat: int) -> str:
    """Identifies a cell's work by the first trial of each suite, from which the others follow.

    Credentials are left out, since a token is expected to change between attempts. So are `expect`, which applies
    to stored results too, and the hash seed, which the run keeps.
    """
    suites = []
    for suite in cell.suites:
        if suite.name in first_trials:
            lasting = replace(first_trials[suite.name], private_variables="", expected=(), hash_seed=None)
            suites.append([suite.name, lasting.digest, suite.artifacts])
    return digest([suites, repeat, *lasting_values(cell).split()])


def origin_of(cell: Cell, image: Image | None, environment: str | None, snapshot: Snapshot) -> Origin:
    """Returns what a cell's results come from. A merge and the history compare that between runs."""
    origin = Origin(
        image=None,
        environment=environment,
        lock=environment,
        sources=snapshot.digest,
        settings=_digest_of_settings(cell),
        commit=snapshot.commit,
        dirty=snapshot.is_dirty,
    )
    if image:
        origin["image"], origin["lock"] = image.name, image.lock.digest
    passed = lasting_values(cell)
    if passed:
        origin["passed"] = passed
    return origin


def _digest_of_settings(cell: Cell) -> str:
    settings = [cell.values, cell.changes.env, [suite.env for suite in cell.suites], cell.network]
    # What a cell does not use adds nothing, so that a new key of the matrix changes no stored run's digest.
    settings += cell.changes.args
    settings += [suite.command for suite in cell.suites if suite.command]
    settings += [suite.instruments for suite in cell.suites if suite.instruments]
    return digest(settings)


@dataclass
class SuiteProgress:
    """How far one suite of a cell has got."""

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
    """How far a cell has got, as its events show."""

    def __init__(self, events: Iterable[JournalEvent] = ()) -> None:
        self.suites: dict[str, SuiteProgress] = defaultdict(SuiteProgress)
        self.processes = 0
        """How many test processes have been started."""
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

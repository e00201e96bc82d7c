"""Sums up a cell's events: a result for each test, and the cell's status."""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from benchgrid.probe.protocol.events import (
    Collected,
    CoverageBegan,
    CoverageShare,
    CoverageWritten,
    FrameworkImport,
    GpuMemory,
    GpuUse,
    InstrumentUnavailable,
    PluginSummary,
    Preamble,
    SuiteEnded,
)
from benchgrid.probe.protocol.execution import DEATHS, FAILING, Execution, Margin, Outcome
from benchgrid.probe.protocol.ids import is_expected, is_test
from benchgrid.probe.protocol.messages import Json
from benchgrid.results import coverage_data
from benchgrid.results.events import (
    AttemptBegan,
    AttemptEnded,
    CellError,
    CellUnavailable,
    ClaimBroken,
    Compared,
    ExpectedFailure,
    Imported,
    JournalEvent,
    Noted,
    Observed,
    TrialBegan,
)
from benchgrid.results.model import (
    UNFINISHED,
    CellResult,
    CoverageRecord,
    NumericComparison,
    Result,
    ShardRecord,
    Status,
    Symptom,
    TestKey,
    any_used,
    headline,
)
from benchgrid.results.store import PlannedCell

_CUT_SHORT = (
    "a process of the suite {} ended early, so the tear-down of its shared fixtures and the checks at the end of "
    "its session were not run"
)


def summarise(planned: PlannedCell, events: Iterable[JournalEvent], shard: int | None = None) -> CellResult:
    """Returns what a journal says of a cell. Events from before the cell's trials last changed do not count."""
    summary, fingerprint = _CellSummary(planned, shard), None
    for event in events:
        if isinstance(event, Execution):  # Asked first, since there may be millions.
            summary.add_execution(event)
            continue
        if isinstance(event, AttemptBegan) and event.fingerprint != fingerprint:
            summary, fingerprint = _CellSummary(planned, shard), event.fingerprint
        summary.add(event)
    return summary.finish()


class _CellSummary:
    """Follows a cell's events, over all the attempts at it, and then settles its status."""

    def __init__(self, planned: PlannedCell, shard: int | None) -> None:
        self._cell = CellResult(
            planned.name,
            planned.axes,
            planned.values,
            label=planned.name,
            allow_failure=planned.allow_failure,
        )
        if shard:
            self._cell.shard = ShardRecord(shard, planned.shards)

        # The trial that began last.
        self._suite = ""
        self._trial: Json = {}
        self._results: dict[str, Result] = {}
        self._is_in_trial = False

        # The attempt that began last.
        self._has_begun = self._has_ended = False
        self._errors: list[str] = []
        self._stopped: dict[str, str] = {}
        """Why each suite that stopped early did so."""
        self._unavailable: str | None = None
        self._expected: Sequence[ExpectedFailure] = ()

        # All the attempts.
        self._collected: dict[str, list[str]] = {}
        self._collections = _CollectionCheck()
        self._has_imported_framework: bool | None = None
        self._gpu_use: set[bool | None] = set()
        self._gpu_memory = 0
        self._cut_short: dict[str, None] = {}
        """The suites in which a process ran tests, and died or was interrupted before its session ended."""
        self._coverage: dict[str, CoverageRecord] = defaultdict(CoverageRecord)
        self._has_unsaved_coverage = False
        self._broken_claims: list[str] = []
        """Those that a suite's own process broke. They stay with its results, which a resumed run keeps."""
        self._notes: list[str] = []

    def add(self, event: JournalEvent) -> None:
        cell = self._cell
        match event:
            case AttemptBegan():
                self._begin_attempt(event)
            case Observed(facts, is_true):
                cell.observed, cell.is_true = facts, is_true
            case Imported(files):
                cell.observed = {**cell.observed, "imported_from": files}
            case InstrumentUnavailable(instrument, reason):
                self._notes.append(f"the instrument `{instrument}` is unavailable: {reason}")
            case Noted(text):
                self._notes.append(text)
            case ClaimBroken(reason):
                cell.is_true = False
                if self._suite:
                    self._broken_claims.append(reason)
                else:
                    self._errors.append(reason)
            case CellError(reason):
                self._errors.append(reason)
            case CellUnavailable(reason):
                self._unavailable = reason
            case FrameworkImport(has_happened):
                self._has_imported_framework = self._has_imported_framework or has_happened
            case GpuUse(has_happened):
                self._gpu_use.add(has_happened)
            case GpuMemory(size):
                self._gpu_memory = max(self._gpu_memory, size)
            case TrialBegan(name, trial):
                self._begin_trial(name, trial or {})
            case Collected(ids):
                self._collections.add(self._suite, self._trial, event)
                self._collected.setdefault(self._suite, []).extend(ids)
                if cell.shard and event.shared_out:
                    cell.shard.shared_out.setdefault(self._suite, event.shared_out)
            case CoverageBegan(threshold):
                self._coverage[self._suite].threshold = threshold
            case CoverageShare():
                self._coverage[self._suite].shares.append(event)
            case CoverageWritten(file):
                self._has_unsaved_coverage = False
                cell.coverage_files += (Path(Path(file).name),)
            case Preamble(output):
                cell.preambles.setdefault(self._suite, output)
            case PluginSummary(text):
                cell.add_summary(self._suite, text)
            case SuiteEnded(stopped=reason):
                self._is_in_trial = False
                if reason:
                    self._stopped[self._suite] = reason
            case AttemptEnded(seconds):
                self._has_ended = True
                cell.seconds += seconds
            case Compared():
                cell.compared[TestKey(event.suite, event.id)] = event

    def _begin_attempt(self, event: AttemptBegan) -> None:
        if self._is_in_trial and self._results:  # The last attempt was interrupted among its tests.
            self._cut_short[self._suite] = None
            self._coverage[self._suite].has_loss |= self._has_unsaved_coverage
        self._suite = ""
        self._is_in_trial = False
        self._has_begun, self._has_ended = True, False
        self._errors = []
        self._stopped = {}
        self._unavailable = None
        self._expected = event.expect

        cell = self._cell
        cell.rerun, cell.notes, cell.is_narrowed = event.rerun, tuple(event.notes), event.is_narrowed
        cell.standing_notes = cell.notes[: event.standing_notes]
        # An attempt that cannot start must not relabel the results of an earlier one.
        if not any(cell.results.values()):
            cell.engine, cell.origin, cell.stand_ins = event.engine, event.origin, tuple(event.stand_ins)

    def _begin_trial(self, suite: str, trial: Json) -> None:
        self._suite, self._trial = suite, trial
        self._results = self._cell.results.setdefault(suite, {})
        self._is_in_trial = True
        if "hash_seed" in trial:
            self._cell.origin = {"hash_seed": trial["hash_seed"], **self._cell.origin}

    def add_execution(self, execution: Execution) -> None:
        id, result = sys.intern(execution.id), Result.of(execution)
        if result.failures and result.outcome in DEATHS and is_test(id):
            self._cut_short[self._suite] = None
            self._coverage[self._suite].has_loss = True
        self._has_unsaved_coverage = True
        if id in self._results:
            self._results[id] += result
        else:
            self._results[id] = result
        # A test that is marked to fail says nothing about a tolerance.
        if execution.margins and result.outcome is not Outcome.XFAILED:
            self._add_margins(id, execution.margins)

    def _add_margins(self, id: str, margins: Sequence[Margin]) -> None:
        for found in margins:
            worst, margin = self._cell.comparisons.get(found["site"]), found["margin"]
            # Most are not the worst, and this saves making a NumericComparison of them.
            if worst is None or margin is None or margin >= worst.severity:
                self._cell.add_comparison(
                    found["site"], NumericComparison.of(TestKey(self._suite, id), found)
                )

    def finish(self) -> CellResult:
        cell = self._cell
        self._add_tests_not_run()
        self._apply_expectations()
        if self._has_imported_framework is not None:
            cell.observed = {**cell.observed, "framework_imported": self._has_imported_framework}
        if "device" in cell.observed:
            cell.observed = {**cell.observed, "used_gpu": self._used_gpu()}
        if self._gpu_memory:
            cell.observed = {**cell.observed, "gpu_memory": self._gpu_memory}
        self._errors += self._collections.errors.values()
        cell.notes = tuple(dict.fromkeys([*cell.notes, *self._notes, *self._collections.notes.values()]))
        if self._broken_claims:
            cell.is_true = False
        if cell.shard:  # Its coverage is judged when the shards are joined.
            cell.shard.coverage = dict(self._coverage)
        elif self._has_ended:
            self._errors += coverage_data.judge_thresholds(cell, [self._coverage])
        cell.status, cell.reason = self._status()
        if cell.status is Status.PASSED:
            for suite in self._cut_short:
                cell.notes += (_CUT_SHORT.format(suite),)
        return cell

    def _used_gpu(self) -> bool | None:
        if not self._gpu_use and self._cell.observed["device"] == "cpu":
            return False
        # A trial that was interrupted has said nothing.
        is_whole = self._has_ended and not (self._cut_short or self._cell.counts[Outcome.NOT_RUN])
        return any_used(self._gpu_use if is_whole else {*self._gpu_use, None})

    def _add_tests_not_run(self) -> None:
        """Gives each test that was collected, and has no execution, the outcome `not-run`."""
        usual_reason = "the suite ended early" if self._has_ended else UNFINISHED
        for suite, ids in self._collected.items():
            results = self._cell.results[suite]
            reason = self._stopped.get(suite, usual_reason)
            for id in ids:
                if id not in results:
                    results[id] = Result(Outcome.NOT_RUN, runs=0, message=reason)

    def _apply_expectations(self) -> None:
        for expected in self._expected:
            for test, result in self._cell.items():
                if is_expected([expected["test"]], test.id):
                    _apply_expectation(result, expected["reason"])

    def _status(self) -> tuple[Status, str | None]:
        cell = self._cell
        errors = "\n".join(dict.fromkeys([*self._broken_claims, *self._errors]))
        if not self._has_begun:
            return Status.MISSING, errors or "planned, but never reported"
        if self._unavailable is not None and not cell.counts:
            return Status.UNAVAILABLE, self._unavailable
        if self._errors or self._broken_claims or not self._has_ended:
            return Status.ERROR, errors or UNFINISHED
        if cell.failing:
            return Status.FAILED, None
        # With repeats, a suite can stop early though each test has an outcome.
        if self._stopped:
            first_reason = next(iter(self._stopped.values()))
            return Status.ERROR, f"some tests were not run: {first_reason}"
        if cell.counts[Outcome.NOT_RUN]:
            return Status.ERROR, f"some tests were not run: {self._unavailable or 'see pytest.log'}"
        return Status.PASSED, cell.nothing_tested


def _apply_expectation(result: Result, reason: str) -> None:
    """Turns a failure that the matrix expects into `xfailed`, and a pass into `xpassed`."""
    if result.shared_failure:
        if result.outcome is Outcome.FAILED:
            result.outcome = Outcome.ERROR
        result.message = result.shared_failure
        result.symptoms = (Symptom(result.outcome, headline(result.message), result.failures),)
        result.notes = (*result.notes, "`expect` names this test, but covers only failures that are its own.")
    elif result.outcome in FAILING or result.outcome is Outcome.PASSED:
        because = f": {reason}" if reason else ""
        note = f"Expected to fail{because} (outcome: {result.outcome})."
        result.outcome = Outcome.XFAILED if result.outcome in FAILING else Outcome.XPASSED
        result.notes = (*result.notes, note)
        result.message = result.message or note


class _CollectionCheck:
    """Compares what the processes of each suite collected, since an id must mean the same test in all of them."""

    def __init__(self) -> None:
        self.errors: dict[str, str] = {}
        """A sentence for each suite in which a process took over a trial, and collected other tests."""
        self.notes: dict[str, str] = {}
        """A sentence for each suite in which the processes of different trials collected other tests."""
        self._first_of_suite: dict[str, Collected] = {}
        self._first_of_trial: dict[Hashable, Collected] = {}

    def add(self, suite: str, trial: Json, collected: Collected) -> None:
        key = suite, trial.get("hash_seed"), trial.get("shuffle"), trial.get("defers_benchmarks")
        first = self._first_of_trial.setdefault(key, collected)
        if collected.differs_from(first):
            how = _how_they_differ(first, collected)
            self.errors.setdefault(
                suite,
                f"suite {suite}: a new process collected other tests than the first: {how}. "
                "Give the tests ids that are the same in every process.",
            )
            return
        first = self._first_of_suite.setdefault(suite, collected)
        if collected.differs_from(first):
            how = _how_they_differ(first, collected)
            self.notes.setdefault(suite, f"the processes of the suite {suite} collected other tests: {how}")


def _how_they_differ(first: Collected, later: Collected) -> str:
    gone, new = set(first.ids) - set(later.ids), set(later.ids) - set(first.ids)
    if gone or new:
        return f"only one of them has {min(gone or new)}"
    if first.digests[0] == later.digests[0]:
        return "the same ids have other parameters"
    return "one of them has more"

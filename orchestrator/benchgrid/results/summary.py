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
    InstrumentUnavailable,
    PluginSummary,
    Preamble,
    SuiteEnded,
)
from benchgrid.probe.protocol.execution import DEATHS, FAILING, Execution, Outcome
from benchgrid.probe.protocol.ids import is_test
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.protocol.patterns import is_expected
from benchgrid.results import coverage_data
from benchgrid.results.events import (
    AttemptBegan,
    AttemptEnded,
    CellError,
    CellUnavailable,
    ClaimBroken,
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
    Comparison,
    CoverageRecord,
    Result,
    ShardRecord,
    Status,
    Symptom,
    TestKey,
    headline,
)
from benchgrid.results.store import PlannedCell

_CUT_SHORT = (
    "a process of the suite {} ended early, so the tear-down of its shared fixtures and the checks at the end of "
    "its session were not run"
)


def summarise(planned: PlannedCell, events: Iterable[JournalEvent], shard: int | None = None) -> CellResult:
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
    def __init__(self, planned: PlannedCell, shard: int | None) -> None:
        self._cell = CellResult(
            planned.name,
            planned.axes,
            planned.values,
            label=planned.name,
            allow_failure=planned.allow_failure,
        )
        self._cell.shard = ShardRecord(shard, planned.shards) if shard else None
        self._has_begun = self._has_ended = False
        self._suite = ""
        self._trial: Json = {}
        self._comparison = CollectionComparison()
        self._has_imported_framework: bool | None = None
        self._results: dict[str, Result] = {}
        self._collected: dict[str, list[str]] = {}
        self._stopped: dict[str, str] = {}
        self._is_in_trial = False
        self._cut_short: dict[str, None] = {}
        """The suites in which a process ran tests, and died or was interrupted before its session ended."""
        self._coverage: dict[str, CoverageRecord] = defaultdict(CoverageRecord)
        self._has_unsaved_coverage = False
        self._errors: list[str] = []
        self._broken_claims: list[str] = []
        """Those that a suite's own process broke. They stay with its results, which a resumed run keeps."""
        self._notes: list[str] = []
        self._unavailable: str | None = None
        self._expected: Sequence[ExpectedFailure] = ()

    def add(self, event: JournalEvent) -> None:
        cell = self._cell
        match event:
            case AttemptBegan():
                self._begin(event)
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
                (self._broken_claims if self._suite else self._errors).append(reason)
            case CellError(reason):
                self._errors.append(reason)
            case CellUnavailable(reason):
                self._unavailable = reason
            case FrameworkImport(has_happened):
                self._has_imported_framework = self._has_imported_framework or has_happened
            case TrialBegan(name, trial):
                self._suite, self._trial, self._results = name, trial or {}, cell.results.setdefault(name, {})
                self._is_in_trial = True
                if "hash_seed" in self._trial:
                    cell.origin = {"hash_seed": self._trial["hash_seed"], **cell.origin}
            case Collected(ids):
                self._comparison.add(self._suite, self._trial, event)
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

    def add_execution(self, execution: Execution) -> None:
        id, result = sys.intern(execution.id), Result.of(execution)
        if result.failures and result.outcome in DEATHS and is_test(id):
            self._cut_short[self._suite] = None
            self._coverage[self._suite].has_loss = True
        self._has_unsaved_coverage = True
        known = self._results.get(id)
        self._results[id] = known + result if known else result
        # A test that is marked to fail says nothing about a tolerance.
        for found in () if result.outcome is Outcome.XFAILED else execution.margins:
            worst, margin = self._cell.comparisons.get(found["site"]), found["margin"]
            if worst is None or margin is None or margin >= worst.severity:
                self._cell.keep_worst(found["site"], Comparison.of(TestKey(self._suite, id), found))

    def finish(self) -> CellResult:
        cell = self._cell
        for suite, ids in self._collected.items():
            results = cell.results[suite]
            reason = self._stopped.get(suite) or ("the suite ended early" if self._has_ended else UNFINISHED)
            for id in [id for id in ids if id not in results]:
                results[id] = Result(Outcome.NOT_RUN, runs=0, message=reason)
        for expected in self._expected:
            for test, result in cell.items():
                if is_expected([expected["test"]], test.id):
                    _apply_expectation(result, expected["reason"])
        if self._has_imported_framework is not None:
            cell.observed = {**cell.observed, "framework_imported": self._has_imported_framework}
        self._errors += self._comparison.errors.values()
        cell.notes = tuple(dict.fromkeys([*cell.notes, *self._notes, *self._comparison.notes.values()]))
        cell.is_true = cell.is_true and not self._broken_claims
        if cell.shard:
            cell.shard.coverage = dict(self._coverage)
        elif self._has_ended:
            self._errors += coverage_data.judge_thresholds(cell, [self._coverage])
        cell.status, cell.reason = self._status()
        if cell.status is Status.PASSED:
            cell.notes += tuple(map(_CUT_SHORT.format, self._cut_short))
        return cell

    def _begin(self, event: AttemptBegan) -> None:
        cell = self._cell
        if self._is_in_trial and self._results:
            self._cut_short[self._suite] = None
            self._coverage[self._suite].has_loss |= self._has_unsaved_coverage
        self._has_begun, self._has_ended, self._is_in_trial = True, False, False
        self._suite, self._errors, self._stopped, self._unavailable = "", [], {}, None
        self._expected = event.expect
        cell.rerun, cell.notes = event.rerun, tuple(event.notes)
        # An attempt that cannot start must not relabel the results of an earlier one.
        if not any(cell.results.values()):
            cell.engine, cell.origin, cell.stand_ins = event.engine, event.origin, tuple(event.stand_ins)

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
        if cell.counts[Outcome.NOT_RUN] or self._stopped:
            reason = next(iter(self._stopped.values()), self._unavailable or "see pytest.log")
            return Status.ERROR, f"some tests were not run: {reason}"
        return Status.PASSED, cell.nothing_tested


def _apply_expectation(result: Result, reason: str) -> None:
    """Turns a failure that the matrix expects into `xfailed`, and a pass into `xpassed`."""
    if result.shared_failure:
        result.outcome = Outcome.ERROR if result.outcome is Outcome.FAILED else result.outcome
        result.message = result.shared_failure
        result.symptoms = (Symptom(result.outcome, headline(result.message), result.failures),)
        result.notes = (*result.notes, "`expect` names this test, but covers only failures that are its own.")
    elif result.outcome in FAILING or result.outcome is Outcome.PASSED:
        because = f": {reason}" if reason else ""
        note = f"Expected to fail{because} (outcome: {result.outcome})."
        result.outcome = Outcome.XFAILED if result.outcome in FAILING else Outcome.XPASSED
        result.notes = (*result.notes, note)
        result.message = result.message or note


class CollectionComparison:
    """Finds the suites of one cell whose tests changed from one process to the next."""

    def __init__(self) -> None:
        self.errors: dict[str, str] = {}
        """For each suite in which a process went on with other tests than were begun, a sentence that says so."""
        self.notes: dict[str, str] = {}
        """The same, where the process made a repeat of its own."""
        self._first_of_suite: dict[str, Collected] = {}
        self._first_of_trial: dict[Hashable, Collected] = {}

    def add(self, suite: str, trial: Json, collected: Collected) -> None:
        key = suite, trial.get("hash_seed"), trial.get("shuffle"), trial.get("defers_benchmarks")
        first = self._first_of_trial.setdefault(key, collected)
        if collected.differs_from(first):
            self.errors.setdefault(
                suite,
                f"suite {suite}: a new process collected other tests than the first: {_how(first, collected)}. "
                "Give the tests ids that are the same in every process.",
            )
        elif collected.differs_from(first := self._first_of_suite.setdefault(suite, collected)):
            self.notes.setdefault(
                suite, f"the processes of the suite {suite} collected other tests: {_how(first, collected)}"
            )


def _how(first: Collected, later: Collected) -> str:
    if only_once := sorted(set(first.ids) - set(later.ids)) or sorted(set(later.ids) - set(first.ids)):
        return f"only one of them has {only_once[0]}"
    return (
        "the same ids have other parameters"
        if first.digests[0] == later.digests[0]
        else "one of them has more"
    )

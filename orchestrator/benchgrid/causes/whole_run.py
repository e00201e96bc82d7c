"""Settles all the findings of a run: finds the cause of one test of each, and checks that cause on the others."""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchgrid.causes import leads
from benchgrid.causes.answer import Answer
from benchgrid.causes.failure import failure_of, load_for
from benchgrid.causes.leads.base import Likelihood
from benchgrid.causes.search.sampling import OutOfTimeError
from benchgrid.causes.sharing import tests_that_share
from benchgrid.causes.trials import TrialRunner
from benchgrid.causes.why import (
    FailureQuery,
    Investigation,
    as_seen_from_here,
    open_runner,
    oracle_for,
    store_answer,
)
from benchgrid.errors import UsageError
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.failures import Failure
from benchgrid.findings.finding import Age, Finding
from benchgrid.findings.modes import FailureMode
from benchgrid.findings.words import plural
from benchgrid.matrix.select import select
from benchgrid.notices import notify
from benchgrid.probe.protocol.execution import FAILING, Outcome
from benchgrid.probe.protocol.ids import TestId, is_phase
from benchgrid.results.model import CellResult, TestKey
from benchgrid.results.read import read_executions

_MOST_UNSETTLED = 2
"""After so many tests of one finding without a cause, its others are left."""


@dataclass
class RunAnswers:
    """What has been found out about the failures of one run."""

    folder: Path
    answers: list[Answer] = field(default_factory=list)
    left: list[TestKey] = field(default_factory=list)
    """The failing tests that no answer covers."""

    @property
    def is_conclusive(self) -> bool:
        return not self.left and all(answer.is_conclusive for answer in self.answers)


def why_run(
    query: FailureQuery, seconds: float, single_command: Callable[[str], list[str]], *, spare: float = 0
) -> RunAnswers:
    """Investigates every finding of the newest of the query's runs within a time budget, and stores the answers.

    Once there is a complete answer, the last `spare` seconds are left for the caller to act on it.
    """
    folder = query.runs[0]
    grid = load_for(query.matrix, folder)
    names = {cell.name for cell in select(query.matrix.cells, query.selectors)}
    findings = Analysis(grid).findings
    # What fails at the base too is not this change's business, unless there is nothing else.
    findings = [finding for finding in findings if finding.age is Age.REGRESSION] or findings
    failures = [own for finding in findings if (own := _one_for_each_test(finding, names, query))]
    if not failures:
        if findings:
            raise UsageError(
                f"no test of those cells and suites failed in {folder}. Name another run with --run."
            )
        return RunAnswers(folder)

    notify(f"Looking for the causes of {plural(len(failures), 'finding')}.")
    records = [record for record in grid.cells if record.name in {cell.name for cell in query.matrix.cells}]
    failing = [failure.cell for own in failures for failure in own]
    with open_runner(query, folder, failing) as runner, runner.within(seconds):
        early_deadline = time.monotonic() + seconds - spare
        return _Settlement(query, records, failures, runner, single_command).run(early_deadline)


def _one_for_each_test(finding: Finding, cells: set[str], query: FailureQuery) -> list[Failure]:
    """Returns a failure of each of a finding's tests, in one cell as far as can be. The quickest comes first."""
    suites = {(cell.name, suite.name) for cell in query.matrix.cells for suite in cell.suites}
    chosen: dict[TestKey, Failure] = {}

    def unsuitability(failure: Failure) -> tuple[bool, float]:
        # Among the quick ones the order stays, so that the same test is chosen in each run.
        return failure.cell is not finding.example.cell, round(failure.result.duration)

    for failure in sorted(finding.failures, key=unsuitability):
        if failure.cell.name in cells and (failure.cell.name, failure.test.suite) in suites:
            chosen.setdefault(failure.test, failure)
    return list(chosen.values())


class _Settlement:
    """Works through the findings. They share one runner, and so its locks, environments and trials."""

    def __init__(
        self,
        query: FailureQuery,
        records: Sequence[CellResult],
        findings: Sequence[list[Failure]],
        runner: TrialRunner,
        single_command: Callable[[str], list[str]],
    ) -> None:
        self._query, self._records, self._runner = query, records, runner
        self._single_command = single_command
        self._open = findings
        """The failures of each finding that have no answer yet."""
        self._begun: dict[tuple[str, TestKey], Investigation] = {}
        self._found = RunAnswers(query.runs[0])
        self._unsettled = Counter[int]()
        """How many answers without a cause each finding has, by the id of its list."""
        self._modes_in = functools.cache(self._read_modes)

    def run(self, early_deadline: float) -> RunAnswers:
        """Settles what it can. From the first complete answer on, it stops at a moment of the monotonic clock."""
        turns = self._turns()
        for failures, least in turns:
            self._settle_first(failures, least)
            if any(answer.is_complete for answer in self._found.answers):
                break
        with self._runner.within(max(0, early_deadline - time.monotonic())):
            for failures, least in turns:
                self._settle_first(failures, least)
        for failures in self._open:
            self._found.left += [failure.test for failure in failures]
        return self._found

    def _turns(self) -> Iterator[tuple[list[Failure], Likelihood]]:
        """Yields the finding to work on next, and how likely a lead must be to be followed."""
        sizes = [len(failures) for failures in self._open]
        # A finding with a strong lead does not wait for guesses about another, and its cause may settle that too.
        for failures in self._open:
            if failures and self._investigation_of(failures[0]).has_a_strong_lead:
                yield failures, Likelihood.LIKELY
        # Every finding gets one answer before any gets its second.
        for failures, size in zip(self._open, sizes, strict=True):
            if len(failures) == size:
                yield failures, Likelihood.REMOTE
        for failures in self._open:
            while failures and self._unsettled[id(failures)] < _MOST_UNSETTLED and not self._is_out_of_time:
                yield failures, Likelihood.REMOTE

    def _settle_first(self, failures: list[Failure], least: Likelihood) -> None:
        """Investigates the first of a finding's open failures, and checks the answer on the others."""
        investigation = self._investigation_of(failures[0])
        if not self._is_out_of_time:
            notify(f"Why does {failures[0].test.id} fail in {failures[0].cell.name}?")
        investigation.run(least, self._found.answers)
        answer = investigation.answer()
        if not answer.is_complete and least > Likelihood.REMOTE:
            return
        del failures[0]
        self._found.answers.append(answer)
        if answer.is_conclusive:
            with contextlib.suppress(OutOfTimeError), answer.counting_processes():
                self._share(answer, failures)
        else:
            self._unsettled[id(failures)] += 1
        store_answer(answer, self._single_command)

    @property
    def _is_out_of_time(self) -> bool:
        return self._runner.executor.cancel.requested

    def _investigation_of(self, failure: Failure) -> Investigation:
        key = failure.cell.label, failure.test
        if key not in self._begun:
            recorded = failure_of(
                self._query.matrix, self._found.folder, self._records, failure.cell, failure.test
            )
            recorded = as_seen_from_here(recorded, self._query, self._runner)
            self._begun[key] = Investigation(recorded, oracle_for(recorded, self._runner), leads.LEADS)
        return self._begun[key]

    def _share(self, answer: Answer, own: list[Failure]) -> None:
        """Checks an answer on the other tests of its finding, and a cause on those of the other findings too."""
        record, suite = answer.failure.record, answer.failure.suite.name
        modes = self._modes_in(record.label)
        candidates = {}
        for failures in self._open if answer.cause else [own]:
            for failure in failures:
                # A test that hangs would cost its time limit for the sake of each other finding.
                is_worth_it = failures is own or failure.result.outcome is not Outcome.TIMEOUT
                is_steady = failure.result.outcome is not Outcome.FLAKY and not is_phase(failure.test.id)
                if failure.cell is record and failure.test.suite == suite and is_worth_it and is_steady:
                    candidates[TestId(failure.test.id)] = modes[failure.test]
        sharing = set(tests_that_share(answer, candidates))
        for failures in self._open:
            for failure in list(failures):
                if failure.cell is record and failure.test.suite == suite and failure.test.id in sharing:
                    failures.remove(failure)
                    answer.tests.append(TestId(failure.test.id))
                    if begun := self._begun.get((record.label, failure.test)):
                        answer.processes += begun.answer().processes

    def _read_modes(self, label: str) -> dict[TestKey, list[FailureMode]]:
        """Returns the ways in which each test failed in a cell."""
        (record,) = [record for record in self._records if record.label == label]
        modes: dict[TestKey, list[FailureMode]] = {test: [] for test in record.where(FAILING)}
        for sandbox in read_executions(record):
            for suite, execution in sandbox:
                if execution.outcome in FAILING and TestKey(suite, execution.id) in modes:
                    mode = FailureMode.of(execution, record.origin.get("sources", ""))
                    modes[TestKey(suite, execution.id)].append(mode)
        return modes

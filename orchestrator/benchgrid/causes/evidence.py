"""The executions of one test that experiments have made."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from benchgrid.causes.search.sampling import CannotRunError, Count
from benchgrid.findings import signatures
from benchgrid.findings.modes import FailureMode
from benchgrid.probe.protocol import ids
from benchgrid.probe.protocol.execution import FAILING, PASSING, Execution, Outcome
from benchgrid.probe.protocol.ids import TestId
from benchgrid.results.model import headline
from benchgrid.run.executor import TrialResult
from benchgrid.run.trial import Trial

_FRACTION = re.compile(r"""(?<![\w.'"])\d+(\.\d*|(\.\d*)?e[-+]\d+)(?![\w.'"])|\bnan\b""")
"""A number that is not whole, and is no part of a version or of quoted text."""


def is_numeric(failure: Execution) -> bool:
    """Checks whether a test failed in comparing numbers."""
    if FailureMode.of(failure, "").exception != "AssertionError":
        return False
    matches = signatures.find(failure.message, signatures.built_in())
    return bool(_FRACTION.search(failure.message)) or any(match.id == "tolerance" for match in matches)


@dataclass(frozen=True)
class Evidence:
    """The executions of a test in one set-up, in the order in which they ran."""

    trial: Trial
    """The latest of the trials that made them."""
    executions: tuple[Execution, ...] = ()
    """Those that passed, or failed in the way in question."""
    other_failures: tuple[Execution, ...] = ()
    """Those that failed in another way. They count as runs, and no more."""

    @classmethod
    def of(cls, test: TestId, trial: Trial, result: TrialResult, modes: Sequence[FailureMode]) -> Self:
        """Takes a test's executions from a trial's result. With no `modes`, any failure is the one in question.

        Raises CannotRunError if the test neither passed nor failed.
        """
        if result.broken_claim:
            raise CannotRunError(result.broken_claim)
        own = _executions_of(test, trial, result)
        executions, others = [], []
        for execution in own:
            if execution.outcome in PASSING:
                executions.append(execution)
            elif execution.outcome in FAILING:
                mode = FailureMode.of(execution, trial.sources)
                if not modes or any(mode.is_same(known) for known in modes):
                    executions.append(execution)
                else:
                    others.append(execution)
        if executions or others:
            return cls(trial, tuple(executions), tuple(others))
        if own:
            raise CannotRunError(result.error or f"it was {own[-1].outcome}: {own[-1].message}")
        raise CannotRunError(result.error or "pytest did not collect it")

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            other.trial, self.executions + other.executions, self.other_failures + other.other_failures
        )

    @property
    def failures(self) -> list[Execution]:
        return [each for each in self.executions if each.outcome in FAILING]

    @property
    def passes(self) -> list[Execution]:
        return [each for each in self.executions if each.outcome in PASSING]

    @property
    def failed_runs(self) -> list[int]:
        """The numbers of the executions that failed, from 1."""
        return [number for number, each in enumerate(self.executions, 1) if each.outcome in FAILING]

    @property
    def count(self) -> Count:
        return Count(len(self.failures), len(self.executions) + len(self.other_failures))

    @property
    def modes(self) -> list[FailureMode]:
        """The way in which each of `failures` failed."""
        return [FailureMode.of(each, self.trial.sources) for each in self.failures]

    @property
    def other_way(self) -> str | None:
        """How the test failed, if it did so in every run and never in the way in question."""
        if self.executions or not self.other_failures:
            return None
        return headline(self.other_failures[-1].message)

    def gets_past(self, modes: Sequence[FailureMode]) -> bool:
        """Checks whether the test passed, or else failed only further down than in any of some ways."""
        if self.executions:
            return not self.failures
        for execution in self.other_failures:
            lines = FailureMode.of(execution, "").lines
            if not all(known.lines and lines > known.lines for known in modes):
                return False
        return True

    def as_one_run(self) -> "Evidence":
        """Returns the one execution that stands for all, which is a failure if there is any."""
        if not self.executions:
            return replace(self, other_failures=self.other_failures[:1])
        return Evidence(self.trial, tuple(self.failures or self.passes)[:1])

    def attachments(self, name: str) -> list[Any]:
        """Returns what an instrument attached under a name, for each execution that has it."""
        found = []
        for execution in self.executions + self.other_failures:
            if execution.attachments and name in execution.attachments:
                found.append(execution.attachments[name])
        return found


def _executions_of(test: TestId, trial: Trial, result: TrialResult) -> Sequence[Execution]:
    """Returns the executions that stand for the runs of a test at the end of a trial.

    A file that cannot be imported, or a start-up that crashes, is a failure of the test in it. pytest reports
    nothing for an import or a phase that goes well, so that gets a passing execution here.
    """
    wanted, twin = trial.tests or (test,), ids.twin_on_cpu(test)
    earlier_runs = wanted.count(twin if wanted[-1] == twin else test) - 1
    if (result.collected or wanted)[-1] == twin and (wanted[-1] == twin or twin not in wanted):
        test = twin
    own, in_its_place = [], []
    for execution in result.executions:
        if execution.id == test:
            own.append(execution)
        elif ids.is_beneath(test, execution.id) or execution.id == ids.START_UP:
            in_its_place.append(execution)
    if trial.driver.is_test(test):
        return own[earlier_runs:] or in_its_place
    if own or in_its_place:
        return own or in_its_place
    if result.collected is not None and not result.error:
        return [Execution(test, Outcome.PASSED)]
    return []

"""The executions of one test that an experiment has made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchgrid.causes.search.sampling import CannotRunError, Count
from benchgrid.causes.symptoms import kind_of
from benchgrid.probe.protocol import ids
from benchgrid.probe.protocol.execution import FAILING, PASSING, Execution, Outcome
from benchgrid.probe.protocol.ids import TestId
from benchgrid.results.model import headline
from benchgrid.run.executor import TrialResult
from benchgrid.run.trial import Trial


@dataclass(frozen=True)
class Evidence:
    """The passing and failing executions of a test in one set-up, in the order in which they ran."""

    test: TestId
    trial: Trial
    """The latest of the trials that made them."""
    executions: tuple[Execution, ...]
    other_failures: tuple[Execution, ...] = ()
    """Executions that failed in another way than the one in question. They count as runs, and no more."""

    @classmethod
    def of(cls, test: TestId, trial: Trial, result: TrialResult) -> "Evidence":
        """Takes a test's executions from a trial's result. Raises CannotRunError if it neither passed nor failed."""
        if result.broken_claim:
            raise CannotRunError(result.broken_claim)
        own = _executions_of(test, trial, result)
        decisive = tuple(each for each in own if each.outcome in FAILING | PASSING)
        if not decisive:
            reason = f"it was {own[-1].outcome}: {own[-1].message}" if own else "pytest did not collect it"
            raise CannotRunError(result.error or reason)
        return cls(test, trial, decisive)

    def __add__(self, other: "Evidence") -> "Evidence":
        return replace(
            other,
            executions=self.executions + other.executions,
            other_failures=self.other_failures + other.other_failures,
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
    def symptoms(self) -> dict[str, str]:
        """Each kind of failure, with the headline of its latest message."""
        return {
            kind_of(self.test, each.outcome, each.message, each.details): headline(each.message)
            for each in self.failures
        }

    def attachments(self, name: str) -> list[Any]:
        """Returns what an instrument attached under a name, for each execution that has it."""
        return [
            each.attachments[name]
            for each in self.executions
            if each.attachments and name in each.attachments
        ]

    def as_other_failures(self) -> "Evidence":
        return Evidence(self.test, self.trial, (), self.executions + self.other_failures)


def _executions_of(test: TestId, trial: Trial, result: TrialResult) -> Sequence[Execution]:
    """Returns the executions that stand for the runs of a test at the end of a trial.

    A file that cannot be imported, or a start-up that crashes, is a failure of the test in it. pytest reports
    nothing for an import or a phase that goes well, so that gets a passing execution here.
    """
    own = [each for each in result.executions if each.id == test]
    in_its_place = [
        each
        for each in result.executions
        if each.id != test and (ids.is_beneath(test, each.id) or each.id == ids.START_UP)
    ]
    if trial.driver.is_test(test):
        earlier_runs = (trial.tests or (test,)).count(test) - 1
        return own[earlier_runs:] or in_its_place
    has_got_there = result.collected is not None and not result.error
    return own or in_its_place or ([Execution(test, Outcome.PASSED)] if has_got_there else [])

"""Runs trials at the same time, and checks that their neighbours have not changed what came of them."""

import contextlib
import functools
from collections.abc import Callable, Sequence

from benchgrid.causes.evidence import Evidence
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.probe.protocol.ids import TestId
from benchgrid.run.budget import Need
from benchgrid.run.executor import Executor, TrialResult
from benchgrid.run.pool import run_each
from benchgrid.run.trial import Trial

_PASSED, _NO_EVIDENCE = "passed", "no evidence"
_BY_LOAD = frozenset({Outcome.TIMEOUT, Outcome.OOM, Outcome.FLAKY})
_RUNS_TO_EXPLAIN = 8


class SideBySide:
    """Decides which trials of one test may share the machine, and runs them.

    A result that was made beside others counts only if it repeats one that had the machine to itself.
    """

    def __init__(self, executor: Executor, execute: Callable[[Trial], TrialResult]) -> None:
        self.is_allowed = True
        """It ends once the test seems to depend on chance, on time, on memory or on a neighbour."""
        self._executor, self._execute = executor, execute
        self._alone: dict[str, set[str]] = {}
        """What has come of each trial when it had the machine to itself, by its digest."""

    def width(self, trial: Trial) -> int:
        """Returns how many trials like this one the cores and the memory allow at once."""
        return self._executor.budget.room_for(Need.of(trial.placement.cell))

    def has_room_for(self, trial: Trial) -> bool:
        """Checks whether a trial may share the machine at all."""
        needs_it_all = trial.placement.fit.gpus or "beside" in trial.instruments
        return self.is_allowed and self.width(trial) > 1 and not needs_it_all

    def accepts(self, trial: Trial) -> bool:
        """Checks whether a trial may run beside others and still give evidence."""
        return self.has_room_for(trial) and bool(self._expected(trial))

    def run_alone(self, trial: Trial, test: TestId) -> TrialResult:
        result = self._execute(trial)
        seen = self._alone.setdefault(trial.digest, set())
        seen |= _outcomes(test, trial, result)
        if len(seen) > 1 or any(each.outcome in _BY_LOAD for each in result.executions):
            self.is_allowed = False
        return result

    def run(self, trials: Sequence[Trial], test: TestId) -> list[tuple[Trial, TrialResult]]:
        """Runs trials at once, and returns the results that can be trusted, which may be more or fewer.

        After an unexpected result, that trial is run alone. If it never gives the same, the whole batch is dropped.
        """
        together, checks = self.run_unchecked(trials), []
        for trial, result in together:
            outcomes = _outcomes(test, trial, result)
            for _ in range(_RUNS_TO_EXPLAIN):
                if not outcomes <= self._expected(trial):
                    checks.append((trial, self.run_alone(trial, test)))
            if not outcomes <= self._expected(trial):
                self.is_allowed = False
                return checks
        return together + checks

    def run_unchecked(self, trials: Sequence[Trial]) -> list[tuple[Trial, TrialResult]]:
        """Runs trials at once, and returns whatever came of those that could be run."""
        results: dict[int, TrialResult] = {}

        def run_one(number: int) -> None:
            # A trial without a result is run again by itself, and the error is raised then.
            with contextlib.suppress(CannotRunError, OutOfTimeError):
                results[number] = self._execute(trials[number])

        functions = [functools.partial(run_one, number) for number in range(len(trials))]
        run_each(functions, max(map(self.width, trials)), self._executor.cancel)
        return [(trials[number], results[number]) for number in sorted(results)]

    def _expected(self, trial: Trial) -> set[str]:
        """Returns the outcomes of a trial that need no neighbour to explain them."""
        if trial.digest in self._alone:
            return self._alone[trial.digest]
        # An isolated trial can take no port or file from another, so a known failure there is its own.
        is_isolated = self._executor.engine.isolates and not trial.placement.cell.network
        return set().union(*self._alone.values()) - {_PASSED, _NO_EVIDENCE} if is_isolated else set()


def _outcomes(test: TestId, trial: Trial, result: TrialResult) -> set[str]:
    """Returns each way in which a test failed in a trial, and whether it passed."""
    try:
        evidence = Evidence.of(test, trial, result)
    except CannotRunError:
        return {_NO_EVIDENCE}
    return {*evidence.symptoms, *([_PASSED] if evidence.passes else [])}

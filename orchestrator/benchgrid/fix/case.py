"""One answer of `why`, with the cells in which a patch for it must hold."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchgrid.axes.base import TF32_SIMULATED
from benchgrid.causes.answer import Answer
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.search.sampling import Count, SamplingPolicy
from benchgrid.causes.trials import TrialRunner
from benchgrid.factors.kinds.earlier_test import EARLIER_TEST
from benchgrid.factors.setup import Difference, Setup
from benchgrid.findings import messages
from benchgrid.fix.copy import Copy
from benchgrid.matrix.cell import Cell
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.ids import TestId, file_of
from benchgrid.results.merge import load
from benchgrid.results.model import TestKey, headline
from benchgrid.run.tasks import fit_for

_OF_ONE_CELL = ("axis", "suite", "package", "date", "commit")
"""The kinds of factor that belong to the failing cell. The others, such as an order, go with the test to every cell."""
_OF_NUMBERS = re.compile(r"(?i)\d\.\d|\de-\d|close|almost|approx")
_OF_CHANCE = ("seed", "fill")
_STEADY_PROCESSES, _RANDOM_PROCESSES, _MOST_PROCESSES = 2, 4, 60
_USUAL_REPEATS, _MOST_REPEATS, _SECONDS_FOR_REPEATS = 100, 1000, 30


@dataclass(frozen=True)
class Effort:
    """How often to run some tests in one cell."""

    processes: int
    repeats: int = 1


def function_of(test: str) -> str:
    return test.partition("[")[0]


@dataclass
class Case:
    answer: Answer
    copy: Copy
    tests: Sequence[TestId]
    """The answer's tests that still fail. The first is the one that was investigated, if that does."""

    @property
    def failure(self) -> RecordedFailure:
        return self.answer.failure

    @property
    def differences(self) -> list[Difference]:
        return [each for pair in self.answer.cause for each in pair.differences]

    @property
    def of_first_function(self) -> list[TestId]:
        """The first test, with those of its other parameters that fail."""
        return [test for test in self.tests if function_of(test) == function_of(self.tests[0])]

    @property
    def may_be_numeric(self) -> bool:
        return self.failure.is_pytest_test and self.is_about_numbers(self.tests[0])

    def is_about_numbers(self, test: TestId) -> bool:
        """Checks whether a test has failed at an assertion with a float or a comparison in sight."""
        result = self.failure.record.get(TestKey(self.failure.suite.name, test)) or self.failure.result
        is_assertion = messages.is_assertion(headline(result.message))
        return is_assertion and bool(_OF_NUMBERS.search(f"{result.message}\n{result.details}"))

    def framework_of(self, setup: Setup) -> str:
        return self.copy.runner().resolve(setup).draft.cell.values["framework"]

    @functools.cached_property
    def setups(self) -> dict[str, Setup]:
        """What it takes to fail, but for luck, in each cell that can run here. The failing cell comes first."""
        witness, failure = self.answer.witness.without(*_OF_CHANCE), self.failure
        if self.is_left_to_chance:
            witness = Setup(
                {factor: value for factor, value in witness.items() if factor.name != "PYTHONHASHSEED"}
            )
        setups = {failure.cell.name: witness}
        for cell in self._other_cells:
            if cell.name not in self.not_run:
                setups[cell.name] = Setup.of(cell, failure.suite.name) | witness.without(*_OF_ONE_CELL)
        return setups

    @functools.cached_property
    def not_run(self) -> dict[str, str]:
        """Why each other cell with the suite cannot run here."""
        reasons, stand_ins = {}, frozenset({TF32_SIMULATED, *self.failure.record.stand_ins})
        for cell in self._other_cells:
            if reason := fit_for(cell, self.copy.engine, stand_ins).reason:
                reasons[cell.name] = reason
        return reasons

    @property
    def _other_cells(self) -> list[Cell]:
        """The cells that have the suite, but for the failing one."""
        found = []
        for cell in self.failure.matrix.cells:
            has_suite = any(suite.name == self.failure.suite.name for suite in cell.suites)
            if has_suite and cell.name != self.failure.cell.name:
                found.append(cell)
        return found

    @functools.cached_property
    def rate(self) -> Count:
        """How often it fails when nothing is fixed for it."""
        alone = self.answer.oracle.count(self.failure.setup)
        return alone if alone.is_mixed else self.failure.count

    @property
    def is_left_to_chance(self) -> bool:
        has_seed = any(
            each.factor.kind in _OF_CHANCE or each.factor.name == "PYTHONHASHSEED"
            for each in self.differences
        )
        return (
            has_seed
            or self.answer.verdict == "flaky"
            or (self.rate.is_mixed and self.answer.verdict != "order")
        )

    def around_new_bounds(self, setup: Setup) -> tuple[Setup, Setup]:
        """Returns the set-ups for before and after a change of bounds. Where nothing is locked, they name releases."""
        from_metadata = setup.without("package")
        if self.copy.engine.needs_locks:
            return from_metadata, from_metadata
        releases = {each.factor: each.passing for each in self.differences if each.factor.kind == "package"}
        return setup, from_metadata | releases

    @functools.cached_property
    def recorded(self) -> dict[str, dict[TestId, Outcome]]:
        """The outcomes of the suite in each cell of the run, if that had today's sources on this machine."""
        found = {}
        for record in load([self.failure.folder]).cells:
            if record.origin.get("sources") == self.copy.own_digest and not record.request.is_packed:
                results = record.results.get(self.failure.suite.name, {})
                found[record.name] = {TestId(id): result.outcome for id, result in results.items()}
        return found

    def effort(self, *, is_random: bool = False) -> Effort:
        """Returns enough runs to miss a failure at its rate at most one time in 200, and more if they are cheap."""
        if not (is_random or self.is_left_to_chance):
            return Effort(_STEADY_PROCESSES)
        runs = SamplingPolicy.for_count(self.rate).runs if self.rate.is_mixed else 10
        is_by_process = self.is_left_to_chance and not self.answer.oracle.repeats_in_one_process
        if is_by_process and self.answer.verdict != "seed":
            return Effort(min(max(runs, 10), _MOST_PROCESSES))
        affordable = int(
            _SECONDS_FOR_REPEATS / _RANDOM_PROCESSES / self.failure.seconds_a_run / len(self.tests)
        )
        needed = math.ceil(runs / _RANDOM_PROCESSES)
        return Effort(
            _RANDOM_PROCESSES, max(needed, min(affordable, max(_USUAL_REPEATS, runs), _MOST_REPEATS))
        )

    def run(
        self,
        runner: TrialRunner,
        setup: Setup,
        tests: Sequence[TestId],
        process: int = 0,
        repeats: int = 1,
        instruments: Sequence[str] = (),
    ) -> list[Execution]:
        """Runs some tests in one process, which has the nth hash seed from the run's own. Raises CannotRunError."""
        trial = runner.trial(setup, *tests)
        trial = replace(
            trial,
            hash_seed=self.failure.hash_seed + process,
            repeat=max(repeats, trial.repeat),
            instruments=(*trial.instruments, *instruments),
        )
        return self.copy.execute(runner, setup, trial, "a patch")

    def run_whole(
        self, runner: TrialRunner, setup: Setup, tests: Sequence[TestId], process: int = 0
    ) -> list[Execution]:
        """Runs all of the files of some tests, or with none, all of the suite."""
        setup = setup.without(EARLIER_TEST, "neighbour", "repeats")
        trial = runner.whole_trial(setup, sorted({file_of(id) for id in tests}))
        return self.copy.execute(
            runner, setup, replace(trial, hash_seed=1 + process), "all that a patch reaches"
        )

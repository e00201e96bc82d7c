"""Chooses the two sides of a trace: where the test fails, and where it passes."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from benchgrid.causes.answer import experiments_folder, stored_changes
from benchgrid.causes.bisection import first_solvable
from benchgrid.causes.conclusions import Verdict, describe_values
from benchgrid.causes.failure import RecordedPass, axes_apart
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.setups import Setup
from benchgrid.causes.trial_runner import TrialRunner, open_trial_runner
from benchgrid.causes.why import FailureQuery
from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import BenchgridError
from benchgrid.matrix import overrides
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.select import select
from benchgrid.results.store import find_runs, read_manifest


@dataclass(frozen=True)
class Side:
    """A set-up with the runner for its engine."""

    name: str
    runner: TrialRunner
    setup: Setup

    @property
    def identity(self) -> str:
        return self.runner.trial(self.setup, []).digest

    @property
    def stand_ins(self) -> Sequence[str]:
        return self.runner.fit(self.setup).stand_ins


class Sides:
    """Finds the places where a test may pass, and opens their engines as they are needed."""

    def __init__(
        self,
        investigation: Investigation,
        query: FailureQuery,
        stack: contextlib.ExitStack,
        seconds_left: Callable[[], float],
    ) -> None:
        self._investigation, self._query, self._failure = investigation, query, investigation.failure
        self._stack, self._seconds_left = stack, seconds_left
        self.failing = Side(self._failure.cell.name, investigation.runner, investigation.failing)
        self._by_engine = {
            self._engine_of(self._failure.record.engine, self._failure.request.python): investigation
        }
        self.reasons: list[str] = []
        """Why each side that was passed over could not be used."""

    def passing(self, selectors: Sequence[str]) -> Iterator[Side]:
        """Yields the sides to try, with those that differ least from the failing one first."""
        seen = {self.failing.identity}
        for name, make in self._candidates(selectors):
            try:
                side = make()
                if side and side.identity not in seen:
                    seen.add(side.identity)
                    yield side
            except (CannotRunError, BenchgridError) as error:
                self.reasons.append(f"{name}: {error}")

    def _candidates(self, selectors: Sequence[str]) -> Iterator[tuple[str, Callable[[], Side | None]]]:
        failure = self._failure
        cells = {cell.name: cell for cell in select(failure.matrix.cells, selectors)}

        def remoteness(found: RecordedPass) -> tuple[object, ...]:
            apart = axes_apart(failure.cell, cells[found.record.name])
            return found.folder != failure.folder, found.suite != failure.suite.name, len(apart)

        if not selectors:
            yield "the change that `why` found", self._without_the_cause
        for found in sorted((each for each in failure.passes if each.record.name in cells), key=remoteness):
            yield found.record.name, functools.partial(self._as_recorded, found)
        # A cell that the user names need not have been run.
        for cell in cells.values() if selectors else ():
            if cell.name not in failure.failing_cells:
                yield cell.name, functools.partial(self._of_cell, cell.name, self._investigation, cell)

    def _without_the_cause(self) -> Side | None:
        """Returns the failing side with the passing values of the axes, packages or settings that `why` named."""
        if not (stored := stored_changes(self._failure)):
            return None
        verdict, passing = stored[0], {factor.name: factor.passing for factor in stored[1]}
        setup, runner = self.failing.setup, self.failing.runner
        if verdict is Verdict.PACKAGE:
            free = frozenset(setup.preferred)
            setup = first_solvable(runner, setup.with_versions(passing), setup.with_versions(passing, free))
        else:
            axes = {name: value for name, value in passing.items() if name in setup.cell.values and value}
            setup = setup.with_values(axes, runner.matrix) if axes else setup
            setup = setup.with_env({name: value for name, value in passing.items() if name not in axes})
        if setup.cell in runner.matrix.cells and not setup.env_changes:
            return self._of_cell(setup.cell.name, self._investigation, setup.cell)
        changes = describe_values(list(passing.items()), " " if verdict is Verdict.PACKAGE else "=")
        return Side(f"{self.failing.name} with {changes}", runner, setup)

    def _as_recorded(self, found: RecordedPass) -> Side:
        """Returns a cell as a run had it: in that run's engine, and with what its `--with` changed."""
        request, name = read_manifest(find_runs(found.folder)[0]).request, found.record.name
        matrix = overrides.with_overrides(self._query.matrix, request.overrides)
        investigation = self._in_engine(self._engine_of(found.record.engine, request.python))
        cell = next(cell for cell in matrix.cells if cell.name == name)
        if request.overrides != self._failure.request.overrides:
            changes = describe_values(list(request.overrides.items()))
            name += f" with {changes}" if changes else " without --with"
        if found.suite != self._failure.suite.name:
            name += f" in the suite {found.suite}"
        if investigation is not self._investigation:
            name += f" with {request.python}" if request.python else f" in the {found.record.engine} engine"
        return self._of_cell(name, investigation, cell, found.suite)

    def _of_cell(self, name: str, investigation: Investigation, cell: Cell, suite_name: str = "") -> Side:
        suites = {suite.name: suite for suite in cell.suites}
        suite = suites.get(suite_name or self._failure.suite.name, self._failure.suite)
        return Side(name, investigation.runner, investigation.setup_of(cell, suite))

    def _engine_of(self, name: str | None, python: str | None) -> EngineChoice:
        """Returns the engine for a recorded cell. One that the user has chosen serves both sides."""
        return self._query.engine if any(self._query.engine) else EngineChoice(name, python)

    def _in_engine(self, choice: EngineChoice) -> Investigation:
        if choice not in self._by_engine:
            failure, notify = self._failure, self.failing.runner.notify
            engine = choice.open(failure.cell.base)
            runner = self._stack.enter_context(
                open_trial_runner(failure.matrix, engine, experiments_folder(failure), notify)
            )
            self._stack.enter_context(runner.within(self._seconds_left()))
            self._by_engine[choice] = Investigation(runner, failure)
        return self._by_engine[choice]

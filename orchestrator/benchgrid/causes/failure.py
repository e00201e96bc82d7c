"""Finds the failure that the user means in the stored runs, and where the same test has passed."""

import contextlib
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchgrid.causes.clues import Clues
from benchgrid.causes.elsewhere import file_under_our_names
from benchgrid.causes.orders import Order, RecordedOrder
from benchgrid.causes.search.sampling import Count
from benchgrid.errors import BenchgridError, UsageError, nearest
from benchgrid.factors.kinds.argument import arguments
from benchgrid.factors.kinds.gpu import ON_CPU
from benchgrid.factors.kinds.machine import ENGINE, INTERPRETER
from benchgrid.factors.overrides import factors_of
from benchgrid.factors.setup import Factor, Setup, Value, difference
from benchgrid.files import digest
from benchgrid.findings.modes import FailureMode
from benchgrid.matrix.cell import Cell, Driver, Matrix, Suite
from benchgrid.matrix.select import select
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.probe.protocol.ids import TestId, is_beneath, is_test, names_test, twin_on_cpu
from benchgrid.results import answers, recordings
from benchgrid.results.merge import load
from benchgrid.results.model import CellResult, Grid, Result, TestKey
from benchgrid.results.read import read_executions
from benchgrid.results.recordings import FoundRecording
from benchgrid.results.store import find_runs, newest_first, read_manifest
from benchgrid.run.arguments import Arguments
from benchgrid.run.sources.roots import SourceRoots

_MOST_RUNS = 20
_SELECTING_OPTIONS = ("-k", "--deselect")


class RecordedPass(NamedTuple):
    """A cell and a suite of a run in which a test passed."""

    folder: Path
    record: CellResult
    suite: str
    test: TestId
    """The test itself, or its twin on the CPU."""


@dataclass(frozen=True)
class RecordedFailure:
    """A test that failed in a run, and all that the run recorded about it."""

    test: TestId
    matrix: Matrix
    cell: Cell
    """As the matrix has it. `setup` also has what `--with` changed."""
    suite: Suite
    folder: Path
    """The run's folder."""
    record: CellResult
    result: Result
    passes_in_run: Sequence[RecordedPass]
    failures_in_run: Sequence[CellResult]
    """The cells in which it failed."""
    ours: Setup | None = None
    """For a failure from another machine, this one's own set-up, from which the experiments start."""
    named: Mapping[Factor, Value] = field(default_factory=dict)
    """What the user has added to that machine's set-up."""

    @property
    def is_from_elsewhere(self) -> bool:
        return self.ours is not None

    @functools.cached_property
    def recording(self) -> FoundRecording | None:
        """Its array operations, if the run had `--record`."""
        return recordings.find(self.record, self.test)

    @property
    def is_hunt(self) -> bool:
        """Whether the test passed in the run, and a failure is still to be found."""
        return self.result.outcome not in FAILING

    @property
    def failing_cells(self) -> set[str]:
        return {record.name for record in self.failures_in_run}

    @property
    def count(self) -> Count:
        return Count(self.result.failures, self.result.runs)

    @property
    def is_pytest_test(self) -> bool:
        """Whether it is a test that pytest runs, and not a file's import, a phase, a script or a command."""
        return is_test(self.test)

    @property
    def has_xdist(self) -> bool:
        return "pytest-xdist" in self.record.observed.get("packages", {})

    @property
    def seconds_a_run(self) -> float:
        return max(self.result.duration / (self.result.runs or 1), 0.001)

    @property
    def hash_seed(self) -> int:
        """The hash seed that the run gave to its processes."""
        return self.record.origin.get("hash_seed") or 1

    @functools.cached_property
    def setup(self) -> Setup:
        """The set-up that runs the test by itself, and otherwise as the run did, if that was on this machine."""
        return self.ours or self.setup_of(self.record, self.suite.name)

    @functools.cached_property
    def order(self) -> RecordedOrder:
        return self.order_in(self.record)

    @functools.cached_property
    def modes(self) -> list[FailureMode]:
        """Each way in which it failed."""
        sources = self.record.origin.get("sources", "")
        return list({FailureMode.of(execution, sources): None for execution in self.order.failures()})

    @functools.cached_property
    def clues(self) -> Clues:
        failures = self.order.failures()
        return Clues.of(failures[0], self.record.observed) if failures else Clues()

    @functools.cached_property
    def passes(self) -> list[RecordedPass]:
        """Where the test has passed: in its own run first, and then in the other stored runs, the newest first."""
        found = list(self.passes_in_run)
        others = [
            run for run in newest_first(self.matrix.folder / "results") if not run.samefile(self.folder)
        ]
        for run in others[:_MOST_RUNS]:
            with contextlib.suppress(BenchgridError):  # A damaged run is no lead.
                found += _passes_of(self.test, run, load([run]).cells, self.matrix)
        return found

    @property
    def nearest_passes(self) -> list[RecordedPass]:
        """The same, with those in its own run first, and then those that differ in the fewest axes."""

        def remoteness(found: RecordedPass) -> tuple[bool, int, bool, int]:
            apart = difference(self.record.values, found.record.values)
            return (
                found.folder != self.folder,
                len(apart),
                found.suite != self.suite.name,
                len(found.record.stand_ins),
            )

        return sorted(self.passes, key=remoteness)

    @property
    def passes_in_other_runs(self) -> list[RecordedPass]:
        """Its passes in this cell and suite of other runs."""
        found = []
        own = self.cell.name, self.suite.name, self.test
        for each in [] if self.is_from_elsewhere else self.passes:
            if each.folder != self.folder and (each.record.name, each.suite, each.test) == own:
                found.append(each)
        return found

    def setup_of(self, record: CellResult, suite_name: str) -> Setup:
        """Returns the set-up of a cell and a suite, with what its run gave to `--with` and to pytest."""
        (cell,) = [cell for cell in self.matrix.cells if cell.name == record.name]
        setup = Setup.of(cell, suite_name) | factors_of(record.request.overrides)
        if self.suite.driver is not Driver.PYTEST:
            return setup
        options = Arguments.of(
            record.request.pytest_args, self.matrix, SourceRoots.of(self.matrix).root
        ).options
        # The user's -k takes the place of the matrix's, which would otherwise be back.
        if any(word.startswith("-k") for word in cell.arguments_of(self.suite)):
            return setup | arguments(options)
        return setup | arguments(_without_choice_of_tests(options))

    def setup_of_pass(self, found: RecordedPass) -> Setup:
        setup = self.setup_of(found.record, found.suite)
        # Where the suite has only the twin, that runs in the test's place by itself.
        if found.test != self.test and found.record.get(TestKey(found.suite, self.test)):
            return setup | ON_CPU
        return setup

    def engine_of(self, record: CellResult) -> dict[Factor, Value]:
        """Returns another run's engine, or else its interpreter, unless both are this one's."""
        engine, python = record.engine, record.request.python
        if self.is_from_elsewhere:
            return {}
        if engine != self.record.engine:
            return {ENGINE: (engine, python) if engine and python else engine}
        if python != self.record.request.python:
            return {INTERPRETER: python}
        return {}

    def order_in(self, record: CellResult) -> RecordedOrder:
        return RecordedOrder(self.suite.name, self.test, read_executions(record), self.suite.driver)

    def order_before(self, found: RecordedPass) -> Order:
        """Returns the files and the tests that came before one of its passes."""
        recorded = self.order_in(found.record)
        orders = recorded.orders_before_pass() or [()]
        return (*recorded.other_files, *orders[0])

    @property
    def experiments_folder(self) -> Path:
        return self.folder / answers.FOLDER

    def file_about(self, command: str, suffix: str) -> Path:
        """Returns where a command keeps its answer about this failure."""
        name = digest([[self.suite.name, self.test], self.cell.name])[:12]
        return self.experiments_folder / f"{command}-{name}{suffix}"


def _without_choice_of_tests(options: Sequence[str]) -> list[str]:
    """Returns pytest's options without those that would keep other tests out of a trial."""
    kept = []
    words = iter(options)
    for word in words:
        if word in _SELECTING_OPTIONS:
            next(words, None)  # Its value is the next word.
        elif not word.startswith(_SELECTING_OPTIONS):
            kept.append(word)
    return kept


class NoFailureError(UsageError):
    """This run does not have the failure, though another may."""


def load_for(matrix: Matrix, folder: Path) -> Grid:
    """Loads a run whose failures are to be investigated in a matrix."""
    grid = load([folder])
    file_under_our_names(grid, matrix)
    return grid


def find_failure(
    matrix: Matrix, runs: Sequence[Path], typed: str, selectors: Sequence[str], *, hunts: bool = False
) -> RecordedFailure:
    """Returns the failure from the first run that has it, since the newest is often a try at one test by hand.

    A run with `--with` comes last, as it has probably shown an earlier answer. A hunt also starts from a pass.
    """
    errors = []
    for run in sorted(runs[:_MOST_RUNS], key=_has_overrides):
        try:
            return _failure_in(matrix, run, typed, selectors, hunts)
        except NoFailureError as error:
            errors.append(error)
    raise errors[0]


def find_test(typed: str, tests: Sequence[TestKey], failing: Sequence[TestKey]) -> TestKey:
    """Returns the test with an id, or the one that a part of an id fits. Failing tests are tried first."""
    for pool in (failing, tests):
        for fits in (str.__eq__, names_test, _is_part_of):
            found: dict[str, TestKey] = {}
            for test in pool:
                if fits(typed, test.id):
                    found.setdefault(test.id, test)
            if len(found) > 1:
                raise UsageError(
                    f"{typed!r} fits {len(found)} tests. Name one of them:{_listing(list(found))}"
                )
            if found:
                return found.popitem()[1]
    near = nearest(typed, [test.id for test in (failing or tests)[:5000]], count=5, cutoff=0)
    raise NoFailureError(f"the run has no test {typed!r}. The nearest are:{_listing(near)}")


def _is_part_of(typed: str, id: str) -> bool:
    return typed in id


def _listing(ids: Sequence[str]) -> str:
    return "".join(f"\n  {id}" for id in ids[:10])


def _has_overrides(run: Path) -> bool:
    try:
        return any(read_manifest(part).request.overrides for part in find_runs(run)[:1])
    except BenchgridError:
        return False  # It is reported if its turn comes.


def _failure_in(
    matrix: Matrix, folder: Path, typed: str, selectors: Sequence[str], hunts: bool
) -> RecordedFailure:
    cells = {cell.name for cell in matrix.cells}
    selected_names = {cell.name for cell in select(matrix.cells, selectors)}
    records = [record for record in load_for(matrix, folder).cells if record.name in cells]
    selected = [record for record in records if record.name in selected_names]
    test = _test_meant(typed, records, selected)

    starts = _with_outcome(test, selected, FAILING)
    if hunts and not starts:
        starts = _with_outcome(test, selected, PASSING)
    if not starts:
        where = f"in {'those cells' if selectors else 'any cell'} of {folder}. Name another run with --run"
        if hunts:
            raise NoFailureError(f"{test.id} did not run {where}.")
        raise NoFailureError(
            f"{test.id} did not fail {where}, or look for a way to make it fail with `why --hunt`."
        )
    passes = _passes_of(TestId(test.id), folder, records, matrix)

    def difficulty(start: tuple[CellResult, Result]) -> tuple[int, float, int]:
        record, result = start
        distances = [len(difference(record.values, each.record.values)) for each in passes]
        return len(record.stand_ins), -result.failures / (result.runs or 1), min(distances, default=0)

    record, _ = min(starts, key=difficulty)
    return failure_of(matrix, folder, records, record, test)


def failure_of(
    matrix: Matrix, folder: Path, records: Sequence[CellResult], record: CellResult, test: TestKey
) -> RecordedFailure:
    """Returns a test's result in one of a run's records."""
    (cell,) = [cell for cell in matrix.cells if cell.name == record.name]
    result = record.results[test.suite][test.id]
    passes = _passes_of(TestId(test.id), folder, records, matrix)
    failures = [each for each, _ in _with_outcome(test, records, FAILING)]
    suite = _suite_of(cell, test.suite)
    return RecordedFailure(TestId(test.id), matrix, cell, suite, folder, record, result, passes, failures)


def _test_meant(typed: str, records: Sequence[CellResult], selected: Sequence[CellResult]) -> TestKey:
    tests, failing = [], []
    for record in records:
        tests += [test for test, _ in record.items()]
    for record in selected:
        failing += record.where(FAILING)
    test = find_test(typed, tests, failing)
    if test not in failing:
        # Where its file cannot be imported, that is what has failed.
        for other in failing:
            if other.suite == test.suite and is_beneath(test.id, other.id):
                return other
    return test


def _with_outcome(
    test: TestKey, records: Sequence[CellResult], outcomes: Collection[Outcome]
) -> list[tuple[CellResult, Result]]:
    found = []
    for record in records:
        result = record.get(test)
        if result and result.outcome in outcomes:
            found.append((record, result))
    return found


def _suite_of(cell: Cell, name: str) -> Suite:
    for suite in cell.suites:
        if suite.name == name:
            return suite
    raise UsageError(f"the matrix no longer runs the suite {name!r} in {cell.name}. Run it again.")


def _passes_of(
    test: TestId, folder: Path, records: Sequence[CellResult], matrix: Matrix
) -> list[RecordedPass]:
    """Returns where a test passed in a run, in the cells and suites that the matrix still has."""
    suites = {cell.name: [suite.name for suite in cell.suites] for cell in matrix.cells}
    found = []
    for record in records:
        for suite, results in record.results.items():
            if not (record.is_true and suite in suites.get(record.name, ())):
                continue
            if _has_passed(test, results):
                found.append(RecordedPass(folder, record, suite, test))
            elif record.pairs_with_twin(TestKey(suite, test)) and _has_passed(twin_on_cpu(test), results):
                found.append(RecordedPass(folder, record, suite, twin_on_cpu(test)))
    return found


def _has_passed(test: TestId, results: Mapping[str, Result]) -> bool:
    """Checks whether a test has passed. A file or a folder has, if tests were collected from it."""
    if test in results:
        return results[test].outcome in PASSING
    return not is_test(test) and any(is_test(id) and is_beneath(id, test) for id in results)

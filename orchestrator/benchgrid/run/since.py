"""Compares a run's failures with the base of the change, by running those tests again on both sides.

The tests first run by themselves, with a new process for each round. One that then never fails may need the tests
before it, so it gets further rounds with those.
"""

import functools
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.engines.protocol import Build
from benchgrid.errors import BenchgridError, CancelledError
from benchgrid.factors.setup import difference
from benchgrid.findings.words import plural
from benchgrid.frameworks.base import NoCapError
from benchgrid.matrix.cell import Driver
from benchgrid.notices import notify
from benchgrid.probe.protocol.execution import FAILING, PASSING, Execution, Outcome
from benchgrid.probe.protocol.ids import START_UP, TestId, file_of, is_beneath, is_phase, is_test
from benchgrid.results import journal
from benchgrid.results.events import Compared, Verdict
from benchgrid.results.model import CellResult, TestKey, headline
from benchgrid.results.read import read_cell, read_executions
from benchgrid.results.store import Manifest
from benchgrid.run.arguments import Arguments
from benchgrid.run.base import Base
from benchgrid.run.executor import Executor, TrialResult
from benchgrid.run.pool import run_all
from benchgrid.run.request import Work
from benchgrid.run.tasks import Task
from benchgrid.run.trial import Cache, Trial
from benchgrid.run.verdicts import LEAST_ROUNDS, Suspect

_SECONDS = 300
"""After so long, a suite's rounds end with the evidence that they have."""


def compare_with_base(
    tasks: Sequence[Task], work: Work, executor: Executor, folder: Path, manifest: Manifest
) -> None:
    """Adds a verdict to the journals for each failure, and for each earlier failure that the change has fixed."""
    assert work.request.since
    with Base(work.request.since, work, executor, folder) as base:
        comparisons = []
        for task in tasks:
            if not task.failure:
                record = read_cell(folder, manifest, task.cell.name, task.shard)
                comparisons += _comparisons_of(task, record, work, executor, base)
        failures = sum(len(comparison.failures) for comparison in comparisons)
        if failures:
            notify(f"Comparing {plural(failures, 'failure')} with the base, {base.commit[:10]}.")
        elif comparisons:
            notify(f"Checking whether earlier failures are fixed since the base, {base.commit[:10]}.")
        run_all([([comparison.run for comparison in comparisons], executor.budget.jobs)], executor.cancel)


def _comparisons_of(
    task: Task, record: CellResult, work: Work, executor: Executor, base: Base
) -> list["_Comparison"]:
    """Returns a comparison for each of a task's suites that needs one. If the base cannot run, it records that."""
    wanted = {}
    for suite in task.suites:
        failed_earlier = work.earlier.maybe_fixed.get(task.cell.name, {}).get(suite.name, [])
        failing, passing = _to_compare(record, suite.name, failed_earlier)
        if failing or passing:
            wanted[suite.name] = failing, passing
    if not wanted:
        return []

    try:
        at_base = base.of(task)
    except BenchgridError as error:
        for name, (failing, _) in wanted.items():
            events = [_not_compared(base.commit, name, id, str(error)) for id in failing]
            journal.append(record.folders[0], *events)
        return []
    build = Build(record.folders[0] / "build.log", executor.cancel)
    comparisons = []
    for name, (failing, passing) in wanted.items():
        here = _Side(task, name, executor, work.arguments, build)
        there = _Side(at_base.task, name, at_base.executor, work.arguments, build)
        comparisons.append(_Comparison(base.commit, record, here, there, failing, passing))
    return comparisons


def _to_compare(
    record: CellResult, suite: str, failed_earlier: Collection[str]
) -> tuple[list[TestId], list[TestId]]:
    """Returns a suite's failures that have no verdict yet, and those of some earlier failures that now pass."""
    results = record.results.get(suite, {})
    failing, passing = [], []
    for id, result in results.items():
        earlier = record.compared.get(TestKey(suite, id))
        if result.outcome in FAILING and not (earlier and earlier.verdict is not Verdict.UNKNOWN):
            failing.append(TestId(id))
    for id in failed_earlier:
        if id in results:
            has_passed = results[id].outcome in PASSING
        else:  # A file that can be imported has no result of its own.
            has_passed = not is_test(id) and any(is_beneath(other, id) for other in results)
        if has_passed and TestKey(suite, id) not in record.compared:
            passing.append(TestId(id))
    return failing, passing


def _not_compared(base: str, suite: str, id: str, reason: str) -> Compared:
    reason = " ".join(reason.partition(" The log ends")[0].split())[:400]
    return Compared(base, suite, id, Verdict.UNKNOWN, Outcome.NOT_RUN, message=reason)


@dataclass(frozen=True)
class _Side:
    """Runs tests of one suite in one cell, at the base or with the change."""

    task: Task
    suite: str
    executor: Executor
    arguments: Arguments
    build: Build

    def has(self, id: TestId) -> bool:
        """Checks whether these sources may have a test. One that `pyargs` finds need not be among them."""
        (suite,) = [suite for suite in self.task.cell.suites if suite.name == self.suite]
        if suite.pyargs or suite.driver is Driver.COMMAND or is_phase(id):
            return True
        return (self.executor.snapshot.root / file_of(id)).exists()

    def run(self, ids: Sequence[TestId], hash_seed: int, *, is_alone: bool) -> TrialResult:
        """Runs some tests once. Unless they are alone, it imports what the run did, and may use xdist."""
        ids = [id for id in ids if self.has(id)]
        if not ids:
            return TrialResult(collected=[])
        trial = replace(self._trial(ids, is_alone), hash_seed=hash_seed)
        if trial.driver is Driver.PYTEST:
            trial = replace(trial, arguments=(*trial.arguments, "--maxfail=0"), caches=(Cache.BYTECODE,))
        result = self.executor.execute(trial, self.build)
        if result.broken_claim:
            raise BenchgridError(result.broken_claim)
        return result

    def _trial(self, ids: Sequence[TestId], is_alone: bool) -> Trial:
        task, executor = self.task, self.executor
        (suite,) = [suite for suite in task.cell.suites if suite.name == self.suite]
        files = tuple(sorted({file_of(id) for id in ids if not is_phase(id)}))
        named = tuple(id for id in self.arguments.tests if self.has(TestId(id)))
        arguments = Arguments(self.arguments.options, named)
        trial = executor.trial(executor.place(task.cell, task.fit, task.image), suite, arguments)
        trial = replace(trial, tests=tuple(id for id in ids if suite.driver.is_test(id)))
        if not is_alone:
            return trial
        return replace(trial, files=files if all(map(_is_in_one_file, ids)) else None, in_one_process=True)


def _is_in_one_file(id: str) -> bool:
    return is_test(id) or id.endswith(".py")


class _Comparison:
    """Compares some tests of one suite in one journal."""

    def __init__(
        self,
        base: str,
        record: CellResult,
        here: _Side,
        there: _Side,
        failing: Sequence[TestId],
        passing: Sequence[TestId],
    ) -> None:
        self._base, self._record, self._here, self._there = base, record, here, there
        self.failures = failing
        self._order: list[TestId] = []
        failures: dict[str, list[Execution]] = {id: [] for id in failing}
        for sandbox in read_executions(record):
            for suite, execution in sandbox:
                if suite == here.suite:
                    self._order.append(execution.id)
                    if execution.id in failures and execution.outcome in FAILING:
                        failures[execution.id].append(execution)
        self._open = {id: Suspect(id, failures.get(id, ())) for id in [*failing, *passing]}

    def run(self) -> None:
        try:
            # The end of a session may fail only after all its tests.
            self._take_rounds([id for id in self._open if id == START_UP or not is_phase(id)], is_alone=True)
            self._take_rounds(list(self._open), is_alone=False)
        except CancelledError:
            pass
        except (BenchgridError, NoCapError) as error:
            for suspect in self._open.values():
                if suspect.failures:
                    self._write(_not_compared(self._base, self._here.suite, suspect.id, str(error)))

    def _take_rounds(self, ids: Sequence[TestId], *, is_alone: bool) -> None:
        """Runs some tests on both sides in turn, until each has a verdict or needs its neighbours to fail."""
        suspects = [self._open[id] for id in ids]
        deadline, rounds = time.monotonic() + _SECONDS, 0
        while suspects:
            # Both sides get the same seeds, starting with the run's. With their neighbours, they keep to that one.
            hash_seed = (self._here.task.hash_seed or 1) + (rounds if is_alone else 0)
            for suspect, execution in self._run(self._there, suspects, hash_seed, is_alone):
                suspect.there.append(execution)
            wanted = [suspect for suspect in suspects if suspect.needs_a_run_here]
            for suspect, execution in self._run(self._here, wanted, hash_seed, is_alone):
                suspect.here.append(execution)
            rounds += 1

            is_last = rounds >= LEAST_ROUNDS and time.monotonic() > deadline
            undecided = []
            for suspect in suspects:
                if is_alone and suspect.may_need_neighbours(is_last=is_last):
                    suspect.start_over()
                elif verdict := suspect.judge(is_last=is_last):
                    self._settle(suspect, verdict)
                else:
                    undecided.append(suspect)
            suspects = undecided

    def _run(
        self, side: _Side, suspects: Sequence[Suspect], hash_seed: int, is_alone: bool
    ) -> list[tuple[Suspect, Execution | None]]:
        """Runs some tests on one side, and returns the execution that stands for each, if it has the test."""
        ids = [suspect.id for suspect in suspects]
        result = side.run(ids if is_alone else self._with_earlier_tests(ids), hash_seed, is_alone=is_alone)
        by_id = {execution.id: execution for execution in result.executions}
        if START_UP in by_id and START_UP not in ids:
            raise BenchgridError(f"pytest does not start: {headline(by_id[START_UP].message)}")
        found = []
        for suspect in suspects:
            execution = _execution_of(suspect.id, by_id, result) if side.has(suspect.id) else None
            found.append((suspect, execution))
        return found

    def _with_earlier_tests(self, ids: Sequence[TestId]) -> list[TestId]:
        """Returns what the run ran up to the last of some ids, in its order."""
        order = list(dict.fromkeys(self._order))
        while order and order[-1] not in ids:
            order.pop()
        return order

    def _settle(self, suspect: Suspect, verdict: Verdict) -> None:
        del self._open[suspect.id]
        if not suspect.failures and verdict is not Verdict.FIXED:
            return
        there, here = suspect.counts()
        event = Compared(self._base, self._here.suite, suspect.id, verdict, suspect.before, there, here)
        if suspect.worst_at_base:
            event.message = headline(suspect.worst_at_base.message)
        if verdict.is_regression:
            event.needs_neighbours, event.packages = bool(suspect.quiet_runs), self._other_packages
        self._write(event)

    @functools.cached_property
    def _other_packages(self) -> dict[str, str | None]:
        """The base's version of each package that it has otherwise."""
        here, there = self._here.task.image, self._there.task.image
        if not (here and there):
            return {}
        moves = difference(there.lock.versions, here.lock.versions)
        return {name: version for name, (version, _) in sorted(moves.items())}

    def _write(self, event: Compared) -> None:
        journal.append(self._record.folders[0], event)


def _execution_of(id: TestId, by_id: Mapping[TestId, Execution], result: TrialResult) -> Execution | None:
    """Returns a test's execution, or that of a file which failed in its place. An import that goes well has none."""
    if id in by_id:
        return by_id[id]
    for path in (file_of(id), *map(str, Path(file_of(id)).parents)):
        if path in by_id:
            return by_id[TestId(path)]
    if result.error:
        raise BenchgridError(result.error)
    if is_test(id) and id in (result.collected or ()):
        raise BenchgridError(f"{id} was not run")
    return None if is_test(id) else Execution(id, Outcome.PASSED)

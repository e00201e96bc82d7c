"""What a run recorded about the order in which its tests ran."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.matrix.cell import Driver
from benchgrid.probe.protocol.execution import DEATHS, FAILING, PASSING, Execution, Outcome
from benchgrid.probe.protocol.ids import TestId, file_of, is_phase, is_test
from benchgrid.run.trial import Trial

Order = tuple[TestId, ...]
_MOST_PROCESSES = 3


class _Moment(NamedTuple):
    """An execution, among the others of its suite in its sandbox."""

    sandbox: Sequence[Execution]
    place: int
    driver: Driver

    @property
    def execution(self) -> Execution:
        return self.sandbox[self.place]

    def earlier_in_sandbox(self) -> Order:
        return _tests(self.sandbox[: self.place], self.driver)

    def earlier_in_process(self) -> Order:
        return _tests(
            [each for each in self.sandbox[: self.place] if each.process == self.execution.process],
            self.driver,
        )


@dataclass(frozen=True)
class History:
    """The executions in one cell, seen from one test of one suite."""

    suite: str
    test: TestId
    sandboxes: Sequence[Sequence[tuple[str, Execution]]]
    """The executions in each sandbox, with their suites, in the order in which they ended."""
    driver: Driver = Driver.PYTEST

    @functools.cached_property
    def other_files(self) -> list[TestId]:
        """The other test files, all of which pytest imports before it runs any test."""
        if self.driver is not Driver.PYTEST:
            return []
        ids = [each.id for each in self._executions() if is_test(each.id) or each.outcome not in DEATHS]
        files = dict.fromkeys(file_of(id) for id in ids if not is_phase(id))
        return [file for file in files if file != file_of(self.test)]

    @functools.cached_property
    def durations(self) -> dict[TestId, float]:
        return {each.id: each.duration for each in self._executions() if self.driver.is_test(each.id)}

    @functools.cached_property
    def passes_before_first_failure(self) -> int:
        """How often the test had passed in its sandbox, in any suite, when it first failed in this one."""
        for sandbox in self.sandboxes:
            passes = 0
            for suite, execution in sandbox:
                if execution.id == self.test and execution.outcome in PASSING:
                    passes += 1
                elif execution.id == self.test and execution.outcome in FAILING and suite == self.suite:
                    return passes
        return 0

    @property
    def other_tests(self) -> Order:
        return tuple(
            id for id in dict.fromkeys(_tests(list(self._executions()), self.driver)) if id != self.test
        )

    def neighbours(self, *, has_xdist: bool) -> list[TestId]:
        """Returns the tests that other workers ran while the test failed, those that ended nearest to it first."""
        found: list[tuple[int, TestId]] = []
        for moment in list(self._first_in_each_process(FAILING))[:_MOST_PROCESSES]:
            places: dict[int, list[int]] = defaultdict(list)
            for place, execution in enumerate(moment.sandbox):
                places[execution.process].append(place)
            own = places.pop(moment.execution.process)
            for others in places.values():
                if self._ran_together(moment.sandbox, own, others, has_xdist=has_xdist):
                    found += [(abs(place - moment.place), moment.sandbox[place].id) for place in others]
        return [id for id in dict.fromkeys(id for _, id in sorted(found)) if is_test(id)]

    def neighbours_in_other_shards(self) -> list[TestId]:
        """Returns the tests of the other sandboxes, by how near they were in time if all began together."""
        found: list[tuple[float, TestId]] = []
        for moment in list(self._first_in_each_process(FAILING))[:1]:
            middle = (
                sum(each.duration for each in moment.sandbox[: moment.place]) + moment.execution.duration / 2
            )
            for sandbox in (each for each in self._of_the_suite if each is not moment.sandbox):
                ends = itertools.accumulate(each.duration for each in sandbox)
                for execution, end in zip(sandbox, ends, strict=True):
                    found.append((max(end - execution.duration - middle, middle - end), execution.id))
        return [id for id in dict.fromkeys(id for _, id in sorted(found)) if is_test(id) and id != self.test]

    def _ran_together(
        self, sandbox: Sequence[Execution], own: Sequence[int], others: Sequence[int], *, has_xdist: bool
    ) -> bool:
        """Checks whether two processes, given by the places of their executions, were workers at one time."""
        earlier, later = sorted([own, others], key=min)
        if earlier[-1] > later[0]:
            return True
        # One process also follows another after a crash, and for a fresh repeat.
        is_repeat = any(sandbox[place].id == self.test for place in others)
        return has_xdist and not is_repeat and sandbox[earlier[-1]].outcome not in DEATHS

    def orders_before_failure(self) -> list[Order]:
        return self._orders_before(FAILING)

    def orders_before_pass(self) -> list[Order]:
        return self._orders_before(PASSING)

    def _orders_before(self, outcomes: Collection[Outcome]) -> list[Order]:
        """Returns sequences of tests after which the test had one of some outcomes, the likeliest first.

        These are its shortest processes with each test once, then the shortest with its repeats, and then
        all that had run in the sandbox, since one process can leave files for the next.
        """
        moments = list(self._first_in_each_process(outcomes))
        if not moments:
            return []
        earliest = sorted(moments, key=lambda moment: moment.execution.position)[:_MOST_PROCESSES]
        in_process = [moment.earlier_in_process() for moment in earliest]
        each_test_once = [tuple(dict.fromkeys(order)) for order in in_process]
        orders = [*each_test_once, in_process[0], moments[0].earlier_in_sandbox()]
        return [order for order in dict.fromkeys(orders) if order]

    def _first_in_each_process(self, outcomes: Collection[Outcome]) -> Iterator[_Moment]:
        for sandbox in self._of_the_suite:
            seen = set()
            for place, execution in enumerate(sandbox):
                if (
                    execution.id == self.test
                    and execution.outcome in outcomes
                    and execution.process not in seen
                ):
                    seen.add(execution.process)
                    yield _Moment(sandbox, place, self.driver)

    @functools.cached_property
    def _of_the_suite(self) -> list[list[Execution]]:
        return [[each for suite, each in sandbox if suite == self.suite] for sandbox in self.sandboxes]

    def _executions(self) -> Iterator[Execution]:
        return (execution for sandbox in self._of_the_suite for execution in sandbox)


def _tests(executions: Sequence[Execution], driver: Driver) -> Order:
    """Returns the tests that ran, less those that hung, which would cost their time limit in every replay."""
    return tuple(
        each.id for each in executions if driver.is_test(each.id) and each.outcome is not Outcome.TIMEOUT
    )


def ids_before_last(trial: Trial, test: TestId) -> list[TestId]:
    """Returns what a trial does before it comes to a test: the files that it only imports, then its tests."""
    tests = list(trial.tests or ())
    known = {file_of(test), *map(file_of, tests)}
    imports = [file for file in trial.files or () if file not in known]
    return [*imports, *(tests[:-1] if trial.driver.is_test(test) else tests)]


def describe_order(first: Sequence[TestId], driver: Driver) -> str:
    """Says that some tests have run and some files have been imported."""

    def describe(id: TestId) -> str:
        if not driver.is_test(id):
            return f"{id} has been imported"
        return f"{id} has run" if first.count(id) == 1 else f"{id} has run {first.count(id)} times"

    return " and ".join(map(describe, dict.fromkeys(first)))

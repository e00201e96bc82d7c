"""What a run recorded about the order in which its tests ran, and about which ran at the same time."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.matrix.cell import Driver
from benchgrid.probe.protocol.execution import DEATHS, FAILING, PASSING, Execution, Outcome
from benchgrid.probe.protocol.ids import TestId, file_of, is_phase, is_test

Order = tuple[TestId, ...]
_MOST_PROCESSES = 3


class _Moment(NamedTuple):
    """An execution, among the others of its suite in its sandbox."""

    sandbox: Sequence[Execution]
    place: int

    @property
    def execution(self) -> Execution:
        return self.sandbox[self.place]

    def earlier_in_sandbox(self) -> Sequence[Execution]:
        return self.sandbox[: self.place]

    def earlier_in_process(self) -> list[Execution]:
        return [each for each in self.earlier_in_sandbox() if each.process == self.execution.process]


@dataclass(frozen=True)
class RecordedOrder:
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
        files: dict[TestId, None] = {}
        for execution in self._executions():
            kills_its_importer = not is_test(execution.id) and execution.outcome in DEATHS
            if not (kills_its_importer or is_phase(execution.id)):
                files[file_of(execution.id)] = None
        files.pop(file_of(self.test), None)
        return list(files)

    @functools.cached_property
    def durations(self) -> dict[str, float]:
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
        return tuple(id for id in dict.fromkeys(self._tests(self._executions())) if id != self.test)

    def failures(self) -> list[Execution]:
        return [each for each in self._executions() if each.id == self.test and each.outcome in FAILING]

    def orders_before_failure(self) -> list[Order]:
        return self._orders_before(FAILING)

    def orders_before_pass(self) -> list[Order]:
        return self._orders_before(PASSING)

    def all_before_failure(self) -> Order:
        """Returns the other files, and the likeliest of the orders in which the test failed."""
        orders = self.orders_before_failure() or [()]
        return (*self.other_files, *orders[0])

    def neighbours(self, *, has_xdist: bool) -> list[TestId]:
        """Returns the tests that other workers ran while the test failed, those that ended nearest to it first."""
        by_distance: list[tuple[float, TestId]] = []
        for moment in self._first_in_each_process(FAILING)[:_MOST_PROCESSES]:
            places: dict[int, list[int]] = {}
            for place, execution in enumerate(moment.sandbox):
                places.setdefault(execution.process, []).append(place)
            own = places.pop(moment.execution.process)
            for others in places.values():
                if self._ran_together(moment.sandbox, own, others, has_xdist):
                    by_distance += [(abs(place - moment.place), moment.sandbox[place].id) for place in others]
        return _nearest_first(by_distance)

    def neighbours_in_other_shards(self) -> list[TestId]:
        """Returns the tests of the other sandboxes, by how near they were in time if all began together."""
        by_distance: list[tuple[float, TestId]] = []
        for moment in self._first_in_each_process(FAILING)[:1]:
            middle = (
                sum(each.duration for each in moment.earlier_in_sandbox()) + moment.execution.duration / 2
            )
            for sandbox in self._of_the_suite:
                if sandbox is moment.sandbox:
                    continue
                end = 0.0
                for execution in sandbox:
                    begin, end = end, end + execution.duration
                    if execution.id != self.test:
                        by_distance.append((max(begin - middle, middle - end), execution.id))
        return _nearest_first(by_distance)

    def _ran_together(
        self, sandbox: Sequence[Execution], own: Sequence[int], others: Sequence[int], has_xdist: bool
    ) -> bool:
        """Checks whether two processes, given by the places of their executions, were workers at one time."""
        earlier, later = sorted([own, others], key=min)
        if earlier[-1] > later[0]:
            return True
        # One process also follows another after a crash, and for a fresh repeat.
        is_repeat = any(sandbox[place].id == self.test for place in others)
        return has_xdist and not is_repeat and sandbox[earlier[-1]].outcome not in DEATHS

    def _orders_before(self, outcomes: Collection[Outcome]) -> list[Order]:
        """Returns sequences of tests after which the test had one of some outcomes, the likeliest first.

        These are its shortest processes with each test once, then the shortest with its repeats, and then
        all that had run in the sandbox, since one process can leave files for the next.
        """
        moments = self._first_in_each_process(outcomes)
        if not moments:
            return []
        earliest = sorted(moments, key=lambda moment: moment.execution.position)[:_MOST_PROCESSES]
        orders = []
        for moment in earliest:
            orders.append(tuple(dict.fromkeys(self._tests(moment.earlier_in_process()))))
        orders.append(self._tests(earliest[0].earlier_in_process()))
        orders.append(self._tests(moments[0].earlier_in_sandbox()))
        return [order for order in dict.fromkeys(orders) if order]

    def _first_in_each_process(self, outcomes: Collection[Outcome]) -> list[_Moment]:
        moments = []
        for sandbox in self._of_the_suite:
            seen = set()
            for place, execution in enumerate(sandbox):
                if (
                    execution.id == self.test
                    and execution.outcome in outcomes
                    and execution.process not in seen
                ):
                    seen.add(execution.process)
                    moments.append(_Moment(sandbox, place))
        return moments

    @functools.cached_property
    def _of_the_suite(self) -> list[list[Execution]]:
        sandboxes = []
        for sandbox in self.sandboxes:
            sandboxes.append([execution for suite, execution in sandbox if suite == self.suite])
        return sandboxes

    def _executions(self) -> list[Execution]:
        return [execution for sandbox in self._of_the_suite for execution in sandbox]

    def _tests(self, executions: Sequence[Execution]) -> Order:
        """Returns the tests that ran, less those that hung, which would cost their time limit in every replay."""
        tests = []
        for execution in executions:
            if self.driver.is_test(execution.id) and execution.outcome is not Outcome.TIMEOUT:
                tests.append(execution.id)
        return tuple(tests)


def _nearest_first(by_distance: list[tuple[float, TestId]]) -> list[TestId]:
    return list({id: None for _, id in sorted(by_distance) if is_test(id)})

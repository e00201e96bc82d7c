"""The leads that run other tests before the failing one, or beside it."""

import math
from collections.abc import Sequence

from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.leads.base import QUICK_SECONDS, Behaviour, Case, Proposal, Proposals
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.kinds.neighbour import APART, BESIDE
from benchgrid.factors.kinds.repeats import REPEATS
from benchgrid.probe.protocol.ids import TestId, file_of

_MOST_NEIGHBOURS, _MOST_REPEATS = 8, 500
_SHORT_ORDER, _MOST_EARLIER_TESTS = 50, 300


def own_earlier_runs(case: Case) -> Proposals:
    """Proposes the test after as many of its own runs as had passed when it first failed."""
    if passes := case.failure.order.passes_before_first_failure:
        setup = case.start | earlier([case.failure.test] * passes)
        yield Proposal("its own earlier runs", setup, to_failing=True, is_smallest=True)


def orders_in_which_it_failed(case: Case) -> Proposals:
    """Proposes the other files' imports, and then the tests that ran before a failure."""
    failure, recorded = case.failure, case.failure.order
    files, orders = recorded.other_files, recorded.orders_before_failure()
    if case.behaviour is Behaviour.IS_FLAKY:
        # Only an order in which it fails every time can be told from its own flake.
        order = recorded.all_before_failure()
        if not (failure.count.is_mixed or failure.is_hunt) and case.seconds_of(order) < 3 * QUICK_SECONDS:
            yield Proposal("the run's order", case.start | earlier(order), to_failing=True)
        return
    is_quick = bool(orders) and case.seconds_of(orders[0]) < QUICK_SECONDS
    if failure.is_hunt or not is_quick:
        yield Proposal("the other files", case.start | earlier(files), to_failing=True)
    if failure.is_hunt:
        # It has passed in the run's order, so it goes last, after that order and after its reverse.
        orders = [recorded.other_tests, recorded.other_tests[::-1]]
    for number, tests in enumerate(dict.fromkeys(orders)):
        if case.seconds_of(tests) < QUICK_SECONDS:
            tries = 5
        elif number or failure.is_hunt:
            tries = 1
        else:
            tries = 0  # To halve the likeliest order costs no more than to replay it whole.
        if tests:
            setup, is_expected = case.start | earlier([*files, *tests]), not (number or failure.is_hunt)
            yield Proposal("the run's order", setup, to_failing=True, tries=tries, is_expected=is_expected)


def orders_in_which_it_passed(case: Case) -> Proposals:
    """Proposes the tests after which it has passed, in this run or another."""
    failure = case.failure
    in_run = failure.order.orders_before_pass()
    orders = list(in_run)
    for other in failure.passes_in_other_runs[:2]:
        # Where it has failed after the very same tests, it needs none of them.
        if failure.order_before(other) != failure.order.all_before_failure():
            orders.append(failure.order_before(other))
    is_steady = case.behaviour is Behaviour.FAILS
    if is_steady and case.oracle.evidence(case.start).passes:
        orders.append((failure.test,))  # It fails only the first time in a process.
    for order in dict.fromkeys(orders):
        yield from _after(case, order)
    if case.behaviour is not Behaviour.FAILS:
        return
    if in_run:
        yield Untested(
            "the runs in which it passed: it did not pass again in their order", has_passed_there=True
        )
    elif failure.order.orders_before_failure():
        text = "the run's order of tests: it fails alone, as it did after the tests before it"
        yield RuledOut(text, case.oracle.evidence(case.start))


def usual_order(case: Case) -> Proposals:
    """Proposes the suite's own order, if the run did not keep it."""
    failure, request = case.failure, case.failure.record.request
    test, is_test = failure.test, failure.suite.driver.is_test
    is_partial = request.pytest_args or request.failed or failure.suite.may_be_split
    if not (is_test(test) and (is_partial or request.shuffle is not None or failure.has_xdist)):
        return
    try:
        ids = list(dict.fromkeys(case.oracle.runner.collect(case.start)))
    except CannotRunError as error:
        yield Untested(f"the suite's own order: {error}")
        return
    before = [id for id in ids[: ids.index(test)] if is_test(id)] if test in ids else []
    in_its_file = [id for id in before if file_of(id) == file_of(test)]
    files = {file_of(id): None for id in ids}
    imports = [file for file in files if file != file_of(test) and not is_test(file)]
    yield from _after(case, in_its_file[-_MOST_EARLIER_TESTS:])
    rules_out = "the suite's own order: it fails after the tests that come before it too"
    yield from _after(case, imports + before[-_MOST_EARLIER_TESTS:], rules_out)
    if len(before) > _MOST_EARLIER_TESTS:
        left = len(before) - _MOST_EARLIER_TESTS
        yield Untested(f"the {left:,} earliest tests of the suite. Run it whole to try those")


def neighbours(case: Case, *, in_any_way: bool = False) -> Proposals:
    """Proposes each test that ran at about the same time, in another worker or shard, to run beside it."""
    failure, oracle = case.failure, case.oracle
    if not failure.is_pytest_test:
        return
    nearby = [(BESIDE, id) for id in failure.order.neighbours(has_xdist=failure.has_xdist)[:_MOST_NEIGHBOURS]]
    if failure.suite.may_be_split:
        nearby += [(APART, id) for id in failure.order.neighbours_in_other_shards()[:_MOST_NEIGHBOURS]]
    for factor, neighbour in nearby:
        alone = case.start
        # Among many repeats, a flake alone would fail every run.
        if case.behaviour is not Behaviour.IS_FLAKY:
            alone |= {REPEATS: str(_repeats_beside(case, neighbour))}
        together = alone | {factor: neighbour}
        try:
            if not (oracle.count(together).failures or oracle.run(together).failures):
                continue
            modes = oracle.evidence(together).modes
            if not (in_any_way or any(mode.is_same(known) for mode in modes for known in failure.modes)):
                continue
        except CannotRunError as error:
            yield Untested(f"beside {neighbour}: {error}")
            continue
        if factor == BESIDE:
            # A file that the neighbour leaves behind would do the same.
            yield Proposal(f"after {neighbour}", case.start | earlier([neighbour]), to_failing=True)
        yield Proposal(f"beside {neighbour}", together, to_failing=True, start=alone)


def neighbours_with_another_failure(case: Case) -> Proposals:
    """Does the same where the failure differs from the recorded one, as the losses of one race can."""
    return neighbours(case, in_any_way=True)


def _after(case: Case, order: Sequence[TestId], rules_out: str = "") -> Proposals:
    if order:
        # One failure in an order may be a flake's.
        tries = 3 if len(order) <= _SHORT_ORDER else 1
        yield Proposal("the tests before it", case.start | earlier(order), rules_out=rules_out, tries=tries)


def _repeats_beside(case: Case, neighbour: TestId) -> int:
    """Returns how many runs of the test meet every part of its neighbour a few times."""
    own_seconds = case.failure.seconds_a_run
    seconds = min(3 * QUICK_SECONDS, max(2.0, 3 * case.seconds_of([neighbour]), 8 * own_seconds))
    return max(2, min(_MOST_REPEATS, math.ceil(seconds / own_seconds)))

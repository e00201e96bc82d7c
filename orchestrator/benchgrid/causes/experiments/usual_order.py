"""Checks whether a test that fails alone passes in the suite's own order, which the run did not keep."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Conclusion, RuledOut, Untested
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.experiments.needs import try_orders
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.probe.protocol.ids import file_of

_MOST_TESTS = 300


def _applies(investigation: Investigation) -> bool:
    failure, request = investigation.failure, investigation.failure.request
    is_partial = request.pytest_args or request.failed or failure.suite.shards > 1
    is_mixed = request.shuffle is not None or failure.has_xdist
    return (
        investigation.always_fails_alone
        and failure.suite.driver.is_test(failure.test)
        and bool(is_partial or is_mixed)
    )


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    test, failing = investigation.failure.test, investigation.failing
    try:
        ids = list(dict.fromkeys(investigation.runner.collect(failing)))
    except CannotRunError as error:
        yield Untested(f"the suite's own order: {error}")
        return
    is_test = failing.suite.driver.is_test
    earlier = list(filter(is_test, ids[: ids.index(test)])) if test in ids else []
    imports = [
        file for file in dict.fromkeys(map(file_of, ids)) if file != file_of(test) and not is_test(file)
    ]
    in_its_file = tuple(id for id in earlier if file_of(id) == file_of(test))[-_MOST_TESTS:]
    orders = list(dict.fromkeys(filter(None, [in_its_file, (*imports, *earlier[-_MOST_TESTS:])])))
    if not orders or (yield from try_orders(investigation, orders)) or investigation.is_flaky_alone:
        return
    evidence = investigation.evidence(failing, orders[-1])
    if evidence.failures and not evidence.passes:
        yield RuledOut("the suite's own order: it fails after the tests that come before it too", evidence)
    if len(earlier) > _MOST_TESTS:
        yield Untested(
            f"the {len(earlier) - _MOST_TESTS:,} earliest tests of the suite. Run it whole to try those"
        )


EXPERIMENT = Experiment(Cost.GUESS, _applies, _run)

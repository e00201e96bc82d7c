"""The leads that go to the other suites and cells of the stored runs."""

import contextlib
import itertools
from collections.abc import Iterator

from benchgrid.causes.failure import RecordedPass
from benchgrid.causes.leads.base import QUICK_SECONDS, Case, Proposal, Proposals
from benchgrid.causes.leads.chance import other_hash_seeds
from benchgrid.causes.search.sampling import CannotRunError, SamplingPolicy
from benchgrid.factors import kinds
from benchgrid.factors.kinds import gpu
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.setup import Setup, difference

_MOST_PLACES = 4
_TRIES_WHERE_IT_PASSED = 4
"""It may have a flake of its own there, which must not rule the place out."""


def places_where_it_passed(case: Case) -> Proposals:
    """Proposes the nearest suites, cells and options with which a stored run saw it pass."""
    for found, setup in itertools.islice(_passing_setups(case), _MOST_PLACES):
        with contextlib.suppress(CannotRunError):
            # If each process there draws its own seed, a pass may be luck.
            if case.fixed_hash_seed(setup) is None and not case.blamed:
                yield from other_hash_seeds(case)
        apart = ", ".join({factor.name: None for factor in difference(setup, case.start)})
        title = case.oracle.title(setup)
        yield Proposal(
            f"{title}, where it passed",
            setup,
            rules_out=f"{apart}: it fails in {title} too",
            tries=_TRIES_WHERE_IT_PASSED,
            is_plainer=True,
            has_passed_there=found.folder == case.failure.folder
            or found.record.name != case.failure.cell.name,
        )


def places_where_it_failed_too(case: Case) -> Proposals:
    """Proposes the run's other failing cells, since a flake may have failed this one beside a steady cause there."""
    failure = case.failure
    others = [record for record in failure.failures_in_run if record is not failure.record]
    for record in [] if failure.count.is_mixed else others[:_MOST_PLACES]:
        setup = failure.setup_of(record, failure.suite.name)
        yield Proposal(case.oracle.title(setup), setup, to_failing=True)
        order = failure.order_in(record).all_before_failure()
        if case.seconds_of(order) < 3 * QUICK_SECONDS:
            yield Proposal(
                f"{case.oracle.title(setup)}, in its order", setup | earlier(order), to_failing=True
            )


def causes_of_other_tests(case: Case) -> Proposals:
    """Proposes the causes of the run's other failures, for a test that fails too seldom to be checked with those."""
    oracle = case.oracle
    runs = SamplingPolicy.for_count(oracle.count(case.start)).runs
    for pair in case.known:
        if any(kind.needs_own_process for kind in kinds.kinds_in(pair.failing)):
            continue
        with contextlib.suppress(CannotRunError):
            if oracle.sampler(pair.failing)(runs).failures:
                yield Proposal(oracle.title(pair.passing), pair.passing, start=pair.failing, is_smallest=True)


def places_with_their_orders(case: Case) -> Proposals:
    """Proposes the nearest such place with the tests that ran first there, since it may take both to pass."""
    for found, setup in itertools.islice(_passing_setups(case), 1):
        if found.suite == case.failure.suite.name:
            order = earlier(case.failure.order_before(found))
            yield Proposal(f"{case.oracle.title(setup)}, in its order", setup | order)


def _passing_setups(case: Case) -> Iterator[tuple[RecordedPass, Setup]]:
    """Yields each other set-up in which the test has passed, with all that is so far known to make it fail."""
    failure = case.failure
    added = {factor: case.start[factor] for factor in difference(failure.setup, case.start)}
    seen = {case.start}
    has_switch = case.blamed and any(
        case.blamed & values.keys() for values in gpu.KIND.guesses(case.resolved)
    )
    for found in failure.nearest_passes:
        # Where a cell has failed since, its earlier pass says nothing about the axes.
        is_outdated = found.folder != failure.folder and found.record.name in failure.failing_cells
        if is_outdated and found.record.name != failure.cell.name:
            continue
        # Once a switch of the GPU is known to cure it, a pass without a GPU is no news.
        if has_switch and (found.record.observed.get("device") == "cpu" or found.test != failure.test):
            continue
        setup = failure.setup_of_pass(found) | added
        if setup not in seen and not _is_explained(case, setup):
            seen.add(setup)
            yield found, setup


def _is_explained(case: Case, setup: Setup) -> bool:
    """Checks whether a set-up lacks a part of the cause, so that a pass there would be no news."""
    runner = case.oracle.runner
    try:
        return any(
            runner.value_of(factor, setup) != runner.value_of(factor, case.start) for factor in case.blamed
        )
    except CannotRunError:
        return False

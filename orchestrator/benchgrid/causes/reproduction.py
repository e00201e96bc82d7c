"""Finds the smallest set-up that shows a recorded failure."""

from dataclasses import dataclass, replace

from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.search.sampling import SamplingPolicy, until_failure
from benchgrid.causes.stored_cause import stored_cause
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.kinds.repeats import REPEATS
from benchgrid.factors.kinds.variable import HASH_SEED_FACTOR
from benchgrid.factors.setup import Setup
from benchgrid.run.trial import Trial

_MOST_TRIES = 30
_TRIES_AGAINST_CHANCE = 3


@dataclass(frozen=True)
class Reproduction:
    """How to make a test fail."""

    setup: Setup
    trial: Trial
    attempts: int = 1
    """How many times the trial is run, for it to be all but sure to fail."""
    has_failed: bool = False
    """Whether it did fail when it was tried here."""


def find_reproduction(failure: RecordedFailure, oracle: Oracle) -> Reproduction:
    """Returns the first of the candidates that fails here, or if none does, the likeliest."""
    if stored := stored_cause(failure):
        found = _tried(oracle, stored.failing, stored.runs, stored.in_one_process)
        if found.has_failed:
            return _with_hash_seed(found, failure, oracle)

    candidates = _steady_candidates(failure)
    tries = _TRIES_AGAINST_CHANCE if failure.count.is_mixed else 1
    for setup in candidates:
        if all(oracle.run(setup).failures for _ in range(tries)):
            return _with_hash_seed(Reproduction(setup, oracle.trial(setup), has_failed=True), failure, oracle)
    if not failure.count.is_mixed:
        return Reproduction(candidates[-1], oracle.trial(candidates[-1]))

    # It fails only now and then, so it is repeated in the way that the run repeated it.
    request = failure.record.request
    runs = SamplingPolicy.for_count(failure.count).runs
    return _tried(oracle, failure.setup, runs, in_one_process=request.repeat > 1 and not request.fresh)


def _steady_candidates(failure: RecordedFailure) -> list[Setup]:
    """Returns the test alone, after its own earlier runs, and after all that came before a failure."""
    recorded = failure.order
    orders = [(), (failure.test,) * recorded.passes_before_first_failure]
    for tests in recorded.orders_before_failure() or [()]:
        orders.append((*recorded.other_files, *tests))
    return [failure.setup | earlier(order) for order in dict.fromkeys(orders)]


def _tried(oracle: Oracle, setup: Setup, runs: int, in_one_process: bool) -> Reproduction:
    if in_one_process:
        setup, runs = setup | {REPEATS: str(runs)}, 1
    count = until_failure(oracle.sampler(setup), min(runs, _MOST_TRIES))
    return Reproduction(setup, oracle.trial(setup), runs, has_failed=bool(count.failures))


def _with_hash_seed(found: Reproduction, failure: RecordedFailure, oracle: Oracle) -> Reproduction:
    """Fixes the hash seed with which a single attempt has failed, since it may be a part of the cause."""
    if found.attempts > 1 or oracle.runner.value_of(HASH_SEED_FACTOR, found.setup):
        return found
    return replace(found, trial=oracle.trial(found.setup | {HASH_SEED_FACTOR: str(failure.hash_seed)}))

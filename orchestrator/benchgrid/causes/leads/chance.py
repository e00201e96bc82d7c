"""The leads that fix what is otherwise left to chance: seeds, and the contents of unfilled memory."""

import itertools

from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.leads.base import QUICK_SECONDS, Behaviour, Case, Likelihood, Proposal, Proposals
from benchgrid.causes.search.sampling import CannotRunError, SamplingPolicy, until_failure
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.kinds.variable import HASH_SEED_FACTOR
from benchgrid.factors.setup import Setup
from benchgrid.frameworks import FRAMEWORK_PACKAGES
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.probe.protocol.requests import FILL_VALUES

_MOST_SEEDS, _MOST_HASH_SEEDS, _OTHER_HASH_SEEDS = 60, 30, 5
_MOST_PROCESSES, _MOST_RUNS_OF_A_HUNT = 30, 5000


def hash_seeds_so_far(case: Case) -> Proposals:
    """Proposes the hash seeds of a process that has failed and of one that has passed. A few runs tell."""
    oracle = case.oracle
    seeds = oracle.hash_seeds(case.start)
    if len(seeds) < 2 or oracle.repeats_in_one_process or case.fixed_hash_seed(case.start) is not None:
        return
    if sides := oracle.find_pair(case.start | {HASH_SEED_FACTOR: str(seed)} for seed in seeds):
        yield Proposal("the hash seed", sides[1], to_failing=True, start=sides[0], tries=0)


def hash_seeds(case: Case) -> Proposals:
    """Proposes two hash seeds that decide a test which fails in some processes and not in others."""
    oracle = case.oracle
    if case.fixed_hash_seed(case.start) is not None:
        return
    count = 2 * _OTHER_HASH_SEEDS
    if not oracle.repeats_in_one_process:
        count = max(count, min(SamplingPolicy.for_count(oracle.count(case.start)).runs, _MOST_HASH_SEEDS))
    # The run's own is the one most likely to fail, and comes last since it is the hardest to read.
    setups = [
        case.start | {HASH_SEED_FACTOR: str(seed)} for seed in [*range(1, count + 1), case.failure.hash_seed]
    ]
    if sides := oracle.find_pair(setups):
        yield Proposal("the hash seed", sides[1], to_failing=True, start=sides[0], tries=0)
        return
    for setup in setups:
        if oracle.count(setup).is_mixed:
            yield RuledOut(
                "the hash seed alone: with one seed it both passes and fails", oracle.evidence(setup)
            )
            return
    yield Untested("the hash seed: no pair of seeds told failing from passing")


def other_hash_seeds(case: Case) -> Proposals:
    """Proposes other hash seeds, where the matrix, the suite or the machine has fixed one."""
    fixed = case.fixed_hash_seed(case.start)
    if fixed is None:
        return
    seeds = [str(seed) for seed in range(1, _OTHER_HASH_SEEDS + 2) if str(seed) != fixed][:_OTHER_HASH_SEEDS]
    setups = [case.start | {HASH_SEED_FACTOR: seed} for seed in seeds]
    for seed, setup in zip(seeds, setups, strict=True):
        yield Proposal(f"{HASH_SEED_FACTOR.name}={seed}", setup)
    if all(case.oracle.count(setup).always for setup in setups):
        text = f"{HASH_SEED_FACTOR.name}: it fails with each of {', '.join(seeds)} too"
        yield RuledOut(text, case.oracle.evidence(setups[-1]))


def seeds(case: Case) -> Proposals:
    """Proposes two seeds for the generators, with one of which the test fails."""
    runs = SamplingPolicy.for_count(case.oracle.count(case.start)).runs
    try:
        if case.oracle.repeats_in_one_process:
            numbers = _promising_seeds(case, runs)
        else:
            numbers = list(range(1, min(runs, _MOST_SEEDS) + 1))
        sides = case.oracle.find_pair(case.start | {SEED: str(number)} for number in numbers)
    except CannotRunError as error:
        yield Untested(f"the seeds of generators: {error}")
        return
    if sides:
        yield Proposal("the seeds of generators", sides[1], to_failing=True, start=sides[0], tries=0)
    else:
        yield Untested("the seeds of generators: no pair of seeds told failing from passing")


def _promising_seeds(case: Case, runs: int) -> list[int]:
    """Returns a few seeds that failed and that passed, in turns. Repeats in one process take one after another."""
    failed: list[int] = []
    passed: list[int] = []
    for execution in case.oracle.repeat(case.start | {SEED: "1"}, max(runs, 20)).executions:
        if execution.attachments and "seed" in execution.attachments:
            outcomes = failed if execution.outcome in FAILING else passed
            outcomes.append(execution.attachments["seed"]["seed"])
    return list(itertools.chain(*zip(failed[:6], passed, strict=False)))


def likelihood_of_garbage(case: Case) -> Likelihood:
    """Unfilled memory mostly shows as wrong numbers, or as a failure that comes and goes."""
    if case.failure.clues.points_to_a_release:
        return Likelihood.REMOTE
    if case.failure.clues.is_numeric or case.behaviour in (Behaviour.IS_FLAKY, Behaviour.IS_HUNTED):
        return Likelihood.LIKELY
    return Likelihood.REMOTE if case.behaviour is Behaviour.FAILS else Likelihood.GUESS


def fills(case: Case, rounds: int = 1) -> Proposals:
    """Proposes two contents for the arrays that `np.empty` and its kin leave unfilled, if the test makes any."""
    failure, oracle = case.failure, case.oracle
    if not has_arrays(failure):
        return
    setups = [failure.setup | {FILL: value} for value in FILL_VALUES]
    try:
        first = oracle.run(setups[0], in_any_way=True)
        if not any(first.attachments("fill")):
            return
        if case.behaviour is Behaviour.IS_FLAKY:
            rounds = max(rounds, 2)  # One run of a flaky test says little.
        if first.failures and oracle.is_isolated(case.start):
            oracle.look_ahead(setups[1:])
        elif first.passes and rounds == 1 and set(oracle.look_ahead(setups[1:])) == {False}:
            return
        sides = oracle.find_pair(setups * rounds)
        if sides and not _cures_the_recorded_failure(case, sides[0]):
            yield Untested(f"a second fault: it also fails when unfilled arrays hold {sides[1][FILL]}")
        elif sides:
            yield Proposal("unfilled memory", sides[1], to_failing=True, start=sides[0], tries=0)
        elif all(oracle.count(setup).always for setup in setups):
            yield RuledOut("unfilled memory: it fails whatever such arrays hold", oracle.evidence(setups[-1]))
    except CannotRunError as error:
        yield Untested(f"unfilled memory: {error}")


def has_arrays(failure: RecordedFailure) -> bool:
    return failure.is_pytest_test and bool(
        {"numpy", *FRAMEWORK_PACKAGES} & failure.record.observed.get("packages", {}).keys()
    )


def _cures_the_recorded_failure(case: Case, harmless: Setup) -> bool:
    """Checks that harmless contents also make the test pass where it was seen to fail: alone, or in the run's order."""
    if not case.oracle.count(case.failure.setup).always:
        harmless |= earlier(case.failure.order.all_before_failure())
    return bool(until_failure(case.oracle.sampler(harmless, seeks_passes=True), 5).failures)


def more_processes(case: Case) -> Proposals:
    """Proposes nothing, but runs the test in many more processes, in case it fails only rarely."""
    if not case.oracle.evidence(case.start).other_way:
        until_failure(case.oracle.sampler(case.start), _MOST_PROCESSES)
    return iter(())


def more_repeats(case: Case) -> Proposals:
    """Does the same with thousands of repeats, each of which draws other random numbers."""
    if case.failure.is_pytest_test:
        affordable = int(12 * QUICK_SECONDS / case.failure.seconds_a_run)
        case.oracle.try_repeats(max(20, min(_MOST_RUNS_OF_A_HUNT, affordable)))
    return iter(())

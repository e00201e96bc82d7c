"""Leads: where to look for a set-up in which the test behaves otherwise.

A lead only proposes set-ups. The oracle tries them, and the minimiser finds what it is about one that matters.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import Enum, IntEnum, auto

from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.failure import RecordedFailure, RecordedPass
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.orders import Order
from benchgrid.causes.search.sampling import CannotRunError, SamplingPolicy, until_failure
from benchgrid.factors import kinds
from benchgrid.factors.kind import Resolved, Values
from benchgrid.factors.kinds.as_of import AS_OF
from benchgrid.factors.kinds.commit import COMMIT
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.kinds.neighbour import APART, BESIDE
from benchgrid.factors.kinds.package import releases_in
from benchgrid.factors.kinds.repeats import REPEATS
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.kinds.variable import HASH_SEED_FACTOR
from benchgrid.factors.setup import Factor, Setup, Value, difference
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.probe.protocol.ids import TestId, file_of
from benchgrid.probe.protocol.requests import FILL_VALUES

QUICK_SECONDS = 10.0
"""How long the tests of one trial may take, for it to count as cheap."""


class Behaviour(Enum):
    """What the test does by itself."""

    PASSES = auto()
    IS_FLAKY = auto()
    FAILS = auto()
    IS_HUNTED = auto()
    """It passes, and has passed in the run too."""


class Likelihood(IntEnum):
    """How many answers a lead gives for the work that it takes."""

    NONE = 0
    REMOTE = 1
    """Nothing points to it, and each trial needs another environment, other sources or many runs."""
    GUESS = 2
    """Nothing points to it."""
    LIKELY = 3
    """The stored runs point to it, or it takes only a few processes."""


@dataclass
class Case:
    """What a lead knows."""

    failure: RecordedFailure
    oracle: Oracle
    start: Setup
    """The set-up to vary: the test by itself, or once a cause is known, with what it takes to fail."""
    blamed: set[Factor] = field(default_factory=set)
    """The factors that are known to be a part of the cause."""

    @property
    def behaviour(self) -> Behaviour:
        count = self.oracle.count(self.start)
        if count.is_mixed:
            return Behaviour.IS_FLAKY
        if count.failures:
            return Behaviour.FAILS
        return Behaviour.IS_HUNTED if self.failure.is_hunt else Behaviour.PASSES

    @property
    def resolved(self) -> Resolved:
        return self.oracle.runner.resolve(self.start)

    def fixed_hash_seed(self, setup: Setup) -> Value:
        """Returns a set-up's hash seed, or None if each process draws its own."""
        seed = self.oracle.runner.value_of(HASH_SEED_FACTOR, setup)
        return None if seed in ("", "random") else seed


@dataclass(frozen=True)
class Proposal:
    """A set-up in which the test may behave otherwise than in the case's."""

    title: str
    setup: Setup
    to_failing: bool = False
    """Whether the test may fail there. If not, it may pass."""
    rules_out: str = ""
    """What is ruled out, and why, if the test fails there too."""
    tries: int = 1
    """How many runs a steady test gets to behave otherwise. With none, the search starts unchecked."""
    start: Setup | None = None
    """What to compare it with, if not the case's set-up."""
    is_plainer: bool = False
    """Whether the search adds to this set-up all that the failure needs. Otherwise it finds the least change."""
    is_smallest: bool = False
    has_passed_there: bool = False


Proposals = Iterator[Proposal | RuledOut | Untested]


class AfterCause(Enum):
    """What a lead's proposals are good for once a cause is known."""

    NOTHING = auto()
    MORE_OF_IT = auto()
    CONDITIONS = auto()


@dataclass(frozen=True)
class Lead:
    propose: Callable[[Case], Proposals]
    by_behaviour: Mapping[Behaviour, Likelihood]
    after_cause: AfterCause = AfterCause.NOTHING
    least_rate: float = 0
    """How often the test must fail. The rarer a failure, the more runs each proposal takes."""

    def likelihood(self, case: Case) -> Likelihood:
        failures, runs = case.oracle.count(case.start)
        if failures < self.least_rate * runs:
            return Likelihood.NONE
        return self.by_behaviour.get(case.behaviour, Likelihood.NONE)


# Other tests.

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
        if not (failure.count.is_mixed or failure.is_hunt) and _seconds(case, order) < 3 * QUICK_SECONDS:
            yield Proposal("the run's order", case.start | earlier(order), to_failing=True)
        return
    yield Proposal("the other files", case.start | earlier(files), to_failing=True)
    if failure.is_hunt:
        # It has passed in the run's order, so it goes last, after that order and after its reverse.
        orders = [recorded.other_tests, recorded.other_tests[::-1]]
    for number, tests in enumerate(dict.fromkeys(orders)):
        if _seconds(case, tests) < QUICK_SECONDS:
            tries = 5
        elif number or failure.is_hunt:
            tries = 1
        else:
            tries = 0  # To halve the likeliest order costs no more than to replay it whole.
        if tests:
            yield Proposal(
                "the run's order", case.start | earlier([*files, *tests]), to_failing=True, tries=tries
            )


def orders_in_which_it_passed(case: Case) -> Proposals:
    """Proposes the tests after which it has passed, in this run or another."""
    failure = case.failure
    in_run = failure.order.orders_before_pass()
    orders = list(in_run)
    for other in failure.passes_in_other_runs[:2]:
        orders.append(_order_before(other, failure))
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
    is_partial = request.pytest_args or request.failed or failure.suite.shards > 1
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
    if failure.suite.shards > 1:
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


def _order_before(found: RecordedPass, failure: RecordedFailure) -> Order:
    recorded = failure.order_in(found.record)
    orders = recorded.orders_before_pass() or [()]
    return (*recorded.other_files, *orders[0])


def _seconds(case: Case, order: Iterable[TestId]) -> float:
    return sum(case.failure.order.durations.get(id, 0) for id in order)


def _repeats_beside(case: Case, neighbour: TestId) -> int:
    """Returns how many runs of the test meet every part of its neighbour a few times."""
    own_seconds = case.failure.seconds_a_run
    seconds = min(3 * QUICK_SECONDS, max(2.0, 3 * _seconds(case, [neighbour]), 8 * own_seconds))
    return max(2, min(_MOST_REPEATS, math.ceil(seconds / own_seconds)))


# What is left to chance.

_MOST_SEEDS, _MOST_HASH_SEEDS, _OTHER_HASH_SEEDS = 60, 30, 5
_MOST_PROCESSES, _MOST_RUNS_OF_A_HUNT = 30, 5000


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
        {"numpy", "torch"} & failure.record.observed.get("packages", {}).keys()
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


# Where it has passed.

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
        if _seconds(case, order) < 3 * QUICK_SECONDS:
            yield Proposal(
                f"{case.oracle.title(setup)}, in its order", setup | earlier(order), to_failing=True
            )


def places_with_their_orders(case: Case) -> Proposals:
    """Proposes the nearest such place with the tests that ran first there, since it may take both to pass."""
    for found, setup in itertools.islice(_passing_setups(case), 1):
        if found.suite == case.failure.suite.name:
            order = earlier(_order_before(found, case.failure))
            yield Proposal(f"{case.oracle.title(setup)}, in its order", setup | order)


def _passing_setups(case: Case) -> Iterator[tuple[RecordedPass, Setup]]:
    """Yields each other set-up in which the test has passed, with all that is so far known to make it fail."""
    failure = case.failure
    added = {factor: case.start[factor] for factor in difference(failure.setup, case.start)}
    seen = {case.start}
    for found in failure.nearest_passes:
        # Where a cell has failed since, its earlier pass says nothing about the axes.
        is_outdated = found.folder != failure.folder and found.record.name in failure.failing_cells
        if is_outdated and found.record.name != failure.cell.name:
            continue
        setup = failure.setup_of(found.record, found.suite) | added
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


def earlier_run(case: Case) -> Proposals:
    """Proposes the packages, and then the commit, of the latest run in which it passed in this cell."""
    for folder, record, _ in case.failure.passes_in_other_runs[:1]:
        then = kinds.recorded(record)
        packages = then.of_kind("package")
        for name in record.observed.get("unpublished", []):
            packages.pop(Factor("package", name), None)
        yield from _with_versions(case, packages, f"the packages of the run {folder.name}")
        if then[COMMIT] and record.origin.get("sources") != case.oracle.runner.executor.snapshot.digest:
            yield from _at_commits(case, [str(then[COMMIT])])
        if not case.blamed and case.behaviour is Behaviour.FAILS:
            text = f"why it passed in the run {folder.name}: no package, commit or order explained that"
            yield Untested(text, has_passed_there=True)


# Guesses.

_DAYS_BACK = (30, 180, 365, 730)
_COMMITS_BACK = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_OF_PYTEST = {
    *("pytest", "pluggy", "iniconfig", "packaging"),
    *("pygments", "typing-extensions", "exceptiongroup", "tomli"),
}


def plain_setup(case: Case) -> Proposals:
    """Proposes the cell without `--with`, and then without any variable or argument that it has been given."""
    failure = case.failure
    plain = Setup.of(failure.cell, failure.suite.name)
    if failure.record.request.overrides:
        rules_out = "--with: it fails without it too"
        yield Proposal("the cell without --with", plain, rules_out=rules_out, is_plainer=True)
    given: dict[Factor, Value] = {}
    for name in ("variable", "argument"):
        given |= dict.fromkeys(kinds.all_kinds()[name].read(case.resolved))
    given.pop(HASH_SEED_FACTOR, None)
    if len(given) > 1:
        rules_out = "its variables and arguments: it fails without them too"
        yield Proposal(
            "no variable and no argument", case.start | given, rules_out=rules_out, is_plainer=True
        )


def single_changes(case: Case) -> Proposals:
    """Proposes each change that a kind of factor suggests, to make the test pass."""
    setups = {case.start | values: values for values in _guesses(case)}
    hints: Sequence[bool | None] = [None] * len(setups)
    # A hint can spare a run that would only be a condition's. To rule something out, it takes an isolated trial.
    if case.blamed or case.oracle.is_isolated(case.start):
        hints = case.oracle.look_ahead(list(setups))
    for (setup, values), seems_to_fail in zip(setups.items(), hints, strict=True):
        if not (case.blamed and seems_to_fail) and not case.blamed & values.keys():
            title = kinds.describe(values)
            yield Proposal(title, setup, rules_out=f"{next(iter(values)).name}: it fails with {title} too")
    if case.failure.cell.wants_gpu and not case.resolved.has_gpu:
        yield Untested("precision and preallocation on a GPU: this machine has none")


def harsher_settings(case: Case) -> Proposals:
    """Proposes the same changes, and stand-ins for other hardware, to make the test fail."""
    changes = _guesses(case)
    for kind in kinds.all_kinds().values():
        changes += kind.stand_ins(case.resolved)
    for values in changes:
        # `--with` can take nothing away, so no command would show such a failure.
        if None not in values.values():
            yield Proposal(kinds.describe(values), case.start | values, to_failing=True)


def _guesses(case: Case) -> list[Values]:
    guesses = []
    for kind in kinds.all_kinds().values():
        for values in kind.guesses(case.resolved):
            if not case.blamed & values.keys() and case.oracle.runner.differences(
                case.start | values, case.start
            ):
                guesses.append(values)
    return guesses


def earlier_dates(case: Case) -> Proposals:
    """Proposes the versions that the same requirements had on earlier days."""
    runner = case.oracle.runner
    if not case.resolved.image:
        return
    latest = case.resolved.draft.cell.changes.as_of or date.today()
    tried: Values = {}
    for days in _DAYS_BACK:
        day = latest - timedelta(days)
        try:
            then = releases_in(runner.resolve(case.start | {AS_OF: str(day)}).image)
        except CannotRunError as error:
            yield Untested(f"the packages of {day}: {error}")
            continue
        older = _other_versions(
            case, {Factor("package", name): f"=={each.version}" for name, each in then.items()}
        )
        news = {factor.name for factor in difference(tried, older)}
        # pytest and what it brings are seldom the cause, so for their sake only the last day gets an environment.
        if news - _OF_PYTEST or (news and days == _DAYS_BACK[-1]):
            tried = older
            yield from _with_versions(case, older, f"the packages of {day}")


def earlier_commits(case: Case) -> Proposals:
    """Proposes the project's earlier commits, ever further back."""
    most = f"--max-count={_COMMITS_BACK[-1] + 1}"
    line = (case.oracle.runner.checkouts.ask("rev-list", "--first-parent", most, "HEAD", "--") or "").split()
    if line:
        yield from _at_commits(case, [line[min(steps, len(line) - 1)] for steps in _COMMITS_BACK])


def _with_versions(case: Case, versions: Values, title: str) -> Proposals:
    if others := _other_versions(case, versions):
        rules_out = f"the releases since {title}: it fails without them too"
        yield Proposal(title, case.start | others, rules_out=rules_out, tries=2)


def _other_versions(case: Case, versions: Values) -> dict[Factor, Value]:
    """Returns those of some versions that differ from the case's.

    pip is only conda's companion, and a package from an address has no other releases to try.
    """
    own = releases_in(case.resolved.image)
    others = {}
    for factor, version in versions.items():
        release = own.get(factor.name)
        if not release or release.address or factor.name == "pip" or factor in case.blamed:
            continue
        if version != f"=={release.version}":
            others[factor] = version
    return others


def _at_commits(case: Case, commits: Sequence[str]) -> Proposals:
    """Proposes some commits, the newest first, each against the latest at which the test has failed."""
    oracle, snapshot = case.oracle, case.oracle.runner.executor.snapshot
    if not snapshot.commit or COMMIT in case.blamed:
        return
    failing = case.start
    for commit in dict.fromkeys([snapshot.commit, *commits]):
        if commit == snapshot.commit and not snapshot.is_dirty:
            continue
        setup = case.start | {COMMIT: commit}
        try:
            # What git calls a change, such as the locks, may not reach a cell.
            if oracle.trial(setup).sources == snapshot.digest:
                continue
        except CannotRunError as error:
            yield Untested(f"the commit {commit[:10]}: {error}")
            continue
        yield Proposal(f"the commit {commit[:10]}", setup, start=failing, tries=2)
        if oracle.count(setup).failures:
            failing = setup
        elif oracle.count(setup).runs:
            return
    if failing != case.start:
        text = f"recent changes to the project: it fails at {str(failing[COMMIT])[:10]} too"
        yield RuledOut(text, oracle.evidence(failing))


_PASSES, _IS_FLAKY, _FAILS, _IS_HUNTED = Behaviour
_REMOTE, _GUESS, _LIKELY = Likelihood.REMOTE, Likelihood.GUESS, Likelihood.LIKELY
_OFTEN = 0.45

LEADS = (
    Lead(own_earlier_runs, {_PASSES: _LIKELY, _IS_FLAKY: _LIKELY}),
    Lead(orders_in_which_it_passed, {_FAILS: _LIKELY, _IS_FLAKY: _GUESS}, least_rate=_OFTEN),
    Lead(fills, dict.fromkeys(Behaviour, _LIKELY)),
    Lead(neighbours, {_PASSES: _LIKELY, _IS_FLAKY: _GUESS}),
    Lead(harsher_settings, {_IS_HUNTED: _LIKELY}),
    Lead(orders_in_which_it_failed, {_PASSES: _LIKELY, _IS_HUNTED: _LIKELY, _IS_FLAKY: _LIKELY}),
    Lead(places_where_it_passed, {_FAILS: _LIKELY, _IS_FLAKY: _LIKELY}, AfterCause.MORE_OF_IT),
    Lead(seeds, {_IS_FLAKY: _LIKELY}),
    Lead(hash_seeds, {_IS_FLAKY: _LIKELY}),
    Lead(earlier_run, {_FAILS: _LIKELY, _IS_FLAKY: _REMOTE}, AfterCause.MORE_OF_IT, least_rate=_OFTEN),
    Lead(neighbours_with_another_failure, {_PASSES: _GUESS}),
    Lead(more_processes, {_PASSES: _GUESS, _IS_HUNTED: _GUESS}),
    Lead(places_where_it_failed_too, {_IS_FLAKY: _GUESS}),
    Lead(usual_order, {_FAILS: _GUESS, _IS_FLAKY: _GUESS}, least_rate=_OFTEN),
    Lead(places_with_their_orders, {_FAILS: _GUESS}),
    Lead(plain_setup, {_FAILS: _GUESS, _IS_FLAKY: _GUESS}),
    Lead(single_changes, {_FAILS: _GUESS, _IS_FLAKY: _GUESS}, AfterCause.CONDITIONS),
    Lead(other_hash_seeds, {_FAILS: _GUESS, _IS_FLAKY: _GUESS}),
    Lead(more_repeats, {_IS_HUNTED: _REMOTE}),
    Lead(earlier_dates, {_FAILS: _REMOTE}),
    Lead(earlier_commits, {_FAILS: _REMOTE, _IS_FLAKY: _REMOTE}, least_rate=_OFTEN),
)
"""Of those that are equally likely, the earlier is followed first."""

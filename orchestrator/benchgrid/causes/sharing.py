"""Checks which other failing tests share the cause of one. They all run together, in a few processes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchgrid.causes.answer import Answer
from benchgrid.causes.evidence import Evidence, FailureMode
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors import kinds
from benchgrid.factors.setup import Setup
from benchgrid.findings.words import plural
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.ids import TestId

_RUNS_ON_A_SIDE = 3
_FOR_ONE_TEST = ("seed", "neighbour", "repeats")
"""The kinds of factor that mean something else to each test of a process."""

Modes = Mapping[TestId, Sequence[FailureMode]]
"""The ways in which each of some tests failed in the run."""


def tests_that_share(answer: Answer, others: Modes) -> list[TestId]:
    """Returns the tests that fail in their own way on each failing side of a cause, and pass on each passing side.

    For the verdict `always`, they must fail in every set-up that was tried.
    """
    left = dict(others)
    for setup, should_fail, number in _checks(answer):
        if left:
            left = _behaving(answer, setup, left, number, should_fail=should_fail)
    return list(left) if _checks(answer) else []


def _checks(answer: Answer) -> list[tuple[Setup, bool, int]]:
    """Returns each set-up to run, whether the tests must fail there, and the number of that run."""
    oracle = answer.oracle
    if answer.verdict == "always":
        checks = [(oracle.start, True, number) for number in range(1, _RUNS_ON_A_SIDE)]
        return checks + [(setup, True, 0) for setup in oracle.tried if oracle.count(setup).failures]
    checks = []
    for number in range(_RUNS_ON_A_SIDE):
        for pair in answer.cause:
            if oracle.suspects_chance or any(
                kind.name in _FOR_ONE_TEST for kind in kinds.kinds_in(pair.failing)
            ):
                return []
            # The passing side goes first, since most tests with another cause fail there too.
            checks += [(pair.passing, False, number), (pair.failing, True, number)]
    return checks


def _behaving(
    answer: Answer, setup: Setup, tests: Modes, number: int, *, should_fail: bool
) -> dict[TestId, Sequence[FailureMode]]:
    """Runs some tests in one process, and returns those that have the outcome that they should."""
    oracle, title = answer.oracle, answer.oracle.title(setup)
    try:
        oracle.runner.checkouts.test = oracle.test
        trial = replace(oracle.runner.trial(setup, *tests), hash_seed=oracle.hash_seed + number)
        result = oracle.runner.run(trial, title)
    except CannotRunError:
        return {}
    behaving = {}
    for test, modes in tests.items():
        try:
            evidence = Evidence.of(test, trial, result, modes)
        except CannotRunError:
            continue
        if evidence.failures if should_fail else evidence.passes:
            behaving[test] = modes
    verb = "failed" if should_fail else "passed"
    show_progress(f"{plural(len(tests), 'other test')}, in {title}: {len(behaving):,} {verb} too")
    return behaving

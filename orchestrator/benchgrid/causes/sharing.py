"""Checks which other failing tests share the cause of one. They all run together, in a few processes."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchgrid.causes.answer import Answer
from benchgrid.causes.evidence import Evidence
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors import kinds
from benchgrid.factors.setup import Setup
from benchgrid.findings import rates
from benchgrid.findings.modes import FailureMode
from benchgrid.findings.words import plural
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.ids import TestId

_STEADY_ROUNDS, _MOST_ROUNDS = 3, 8
_BEYOND_CHANCE = 0.01
_FOR_ONE_TEST = ("seed", "neighbour", "repeats")
"""The kinds of factor that mean something else to each test of a process."""

Modes = Mapping[TestId, Sequence[FailureMode]]
"""The ways in which each of some tests failed in the run."""


def tests_that_share(answer: Answer, others: Modes) -> list[TestId]:
    """Returns the tests for which each part of a cause holds too, or which fail everywhere if the answer's does."""
    oracle, left = answer.oracle, dict(others)
    if answer.verdict == "always":
        runs = [(oracle.start, number) for number in range(1, _STEADY_ROUNDS)]
        for setup, number in runs + [(setup, 0) for setup in oracle.tried if oracle.count(setup).failures]:
            left = {test: left[test] for test in _run_all(oracle, setup, left, number)[0]}
        return list(left)
    for pair in answer.cause:
        if any(kind.name in _FOR_ONE_TEST for kind in kinds.kinds_in(pair.failing)):
            return []
        left = {test: left[test] for test in _told_apart_by(pair, oracle, left)}
    return list(left) if answer.cause else []


def _told_apart_by(pair: Pair, oracle: Oracle, tests: Modes) -> list[TestId]:
    """Returns the tests that never fail on a pair's passing side, and on its failing side always or beyond chance."""
    sharing: list[TestId] = []
    failures = Counter[TestId]()
    for rounds in range(1, _MOST_ROUNDS + 1):
        # The passing side goes first, since most tests with another cause fail there too.
        tests = {test: tests[test] for test in _run_all(oracle, pair.passing, tests, rounds - 1)[1]}
        failures.update(_run_all(oracle, pair.failing, tests, rounds - 1)[0])
        undecided = {}
        for test, modes in tests.items():
            is_steady = failures[test] == rounds == _STEADY_ROUNDS
            if is_steady or rates.chance_of_excess(failures[test], rounds, 0, rounds) < _BEYOND_CHANCE:
                sharing.append(test)
            elif 2 * failures[test] >= rounds - 1:
                undecided[test] = modes
        tests = undecided
    return sharing


def _run_all(oracle: Oracle, setup: Setup, tests: Modes, number: int) -> tuple[list[TestId], list[TestId]]:
    """Runs some tests in one process. Returns those that failed in their own way, and those that passed."""
    failed: list[TestId] = []
    passed: list[TestId] = []
    if not tests:
        return failed, passed
    oracle.runner.checkouts.test = oracle.test
    with contextlib.suppress(CannotRunError):
        trial = replace(oracle.runner.trial(setup, *tests), hash_seed=oracle.hash_seed + number)
        result = oracle.runner.run(trial, oracle.title(setup))
        for test, modes in tests.items():
            with contextlib.suppress(CannotRunError):
                evidence = Evidence.of(test, trial, result, modes)
                if evidence.failures:
                    failed.append(test)
                elif evidence.passes:
                    passed.append(test)
    others = plural(len(tests), "other test")
    show_progress(f"{others}, in {oracle.title(setup)}: {len(failed):,} failed, and {len(passed):,} passed")
    return failed, passed

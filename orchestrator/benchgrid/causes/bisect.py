"""The `bisect` command: finds the set-up and the test to start from, and the values to search. It needs no run."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from packaging.utils import canonicalize_name

from benchgrid.bench.trials import sole_timer
from benchgrid.causes.bisection import Bisection, FailureSearch
from benchgrid.causes.failure import find_failure, find_test
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.slowdown import SlowdownSearch
from benchgrid.causes.trials import TrialRunner, open_trial_runner
from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import UsageError
from benchgrid.factors.kinds import kind_of
from benchgrid.factors.kinds.as_of import AS_OF
from benchgrid.factors.kinds.commit import COMMIT
from benchgrid.factors.setup import Factor, Setup
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.select import select
from benchgrid.notices import notify
from benchgrid.probe.protocol.ids import TestId, file_of, is_test
from benchgrid.results import store
from benchgrid.results.model import TestKey
from benchgrid.run.arguments import Arguments
from benchgrid.run.tasks import RunPolicy, best_single


@dataclass(frozen=True)
class BisectOptions:
    test: str
    good: str
    bad: str
    package: str | None
    """The package whose releases the ends are. With None they are dates or commits."""
    selectors: Sequence[str]
    fresh: bool
    engine: EngineChoice
    results: Path
    slower: float | None = None
    """If given, the search is for where a benchmark became so many times slower, and not for a failure."""


def bisect_test(matrix: Matrix, options: BisectOptions) -> Bisection:
    if options.slower is not None and not 1 < options.slower < math.inf:
        raise UsageError("--slower takes a ratio above 1. For half as long again, write --slower 1.5.")
    factor = _factor(options)
    engine = options.engine.open(matrix.cells[0].base)
    if kind_of(factor).needs_locks and not engine.needs_locks:
        raise UsageError(
            f"bisect installs other versions, which the {engine.name} engine cannot. Choose another."
        )

    with open_trial_runner(matrix, engine, options.results / "bisect") as runner:
        good, bad = options.good, options.bad
        if factor == COMMIT:
            good, bad = runner.checkouts.resolve(good), runner.checkouts.resolve(bad)
        oracle = _oracle(runner, options)
        notify(f"Bisecting {oracle.test} in {oracle.title(oracle.start)}.")
        values = kind_of(factor).between(factor, good, bad, runner.resolve(oracle.start))
        if not values:
            raise UsageError("--good and --bad each take a release, a date or a commit.")
        if options.slower is None:
            answer = FailureSearch(oracle, oracle.start, values, fresh=options.fresh).run()
        else:
            with sole_timer(runner.executor.cancel):
                answer = SlowdownSearch(oracle, values, options.slower).run()
        if runner.checkouts.with_todays_test & {*answer.probes, *answer.ratios}:
            answer.remarks.append("Commits that lack the test were given its file from the working tree.")
        return answer


def _factor(options: BisectOptions) -> Factor:
    """Returns what the two ends are values of."""
    if options.package:
        return Factor("package", canonicalize_name(options.package))
    if _is_date(options.good) != _is_date(options.bad):
        raise UsageError("one of --good and --bad is a date. Give two dates as YYYY-MM-DD, or two commits.")
    return AS_OF if _is_date(options.good) else COMMIT


def _is_date(text: str) -> bool:
    try:
        date.fromisoformat(text)
    except ValueError:
        return False
    return True


def _oracle(runner: TrialRunner, options: BisectOptions) -> Oracle:
    """Returns the oracle for the test, in a set-up where the latest run saw it fail if there is one."""
    found = None
    latest = store.latest(options.results)
    if latest and options.slower is None:
        with contextlib.suppress(UsageError):
            failure = find_failure(runner.matrix, [latest], options.test, options.selectors)
            found = failure.setup, failure.test
    start, test = found or _from_matrix(runner, options)
    oracle = Oracle(runner, test, start)
    oracle.shows_progress = False
    stand_ins = oracle.trial(start).placement.fit.stand_ins if options.slower else ()
    if stand_ins:
        raise UsageError(
            f"{oracle.title(start)} needs a stand-in here ({', '.join(stand_ins)}), whose time says nothing. "
            "Choose another --cell."
        )
    return oracle


def _from_matrix(runner: TrialRunner, options: BisectOptions) -> tuple[Setup, TestId]:
    snapshot = runner.executor.snapshot
    named = Arguments.of([options.test], runner.matrix, snapshot.root)
    cells = []
    for cell in select(runner.matrix.cells, options.selectors):
        if any(named.targets(suite, snapshot.cwd) for suite in cell.suites):
            cells.append(cell)
    if not cells:
        raise UsageError(
            f"{options.test!r} is in no suite of the selected cells. Give its path from {snapshot.root}."
        )
    cell = best_single(cells, runner.executor.engine, RunPolicy())
    suites = [suite.name for suite in cell.suites if named.targets(suite, snapshot.cwd)]

    typed = named.tests[0] if named.tests else options.test
    # The versions that are locked now may be ones on which its file cannot even be imported.
    if is_test(typed) and (snapshot.root / file_of(typed)).is_file():
        return Setup.of(cell, suites[0]), TestId(typed)
    tests = []
    for suite in suites:
        tests += [TestKey(suite, id) for id in runner.collect(Setup.of(cell, suite))]
    test = find_test(typed, tests, [])
    return Setup.of(cell, test.suite), TestId(test.id)

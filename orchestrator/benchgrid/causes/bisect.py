"""The `bisect` command: finds the cell, the suite and the test to start from. No run need have been made."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from packaging.utils import canonicalize_name

from benchgrid.causes.bisection import Bisection, Question, by_date, by_release
from benchgrid.causes.commit_search import by_commit
from benchgrid.causes.find_failure import find_failure, find_test
from benchgrid.causes.setups import Setup
from benchgrid.causes.slowdown import SlowdownQuestion
from benchgrid.causes.trial_runner import TrialRunner, open_trial_runner
from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import UsageError
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.select import select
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


def bisect_test(
    matrix: Matrix, options: BisectOptions, notify: Callable[[str], None], on_trial: Callable[[str], None]
) -> Bisection:
    if options.slower is not None and not 1 < options.slower < math.inf:
        raise UsageError("--slower takes a ratio above 1. For half as long again, write --slower 1.5.")
    engine = options.engine.open(matrix.cells[0].base)
    days = [] if options.package else [day for end in (options.good, options.bad) if (day := _as_date(end))]
    if len(days) == 1:
        raise UsageError("one of --good and --bad is a date. Give two dates as YYYY-MM-DD, or two commits.")
    if not engine.needs_locks and (options.package or days):
        raise UsageError(
            f"bisect installs other versions, which the {engine.name} engine cannot. Choose another."
        )
    with open_trial_runner(matrix, engine, options.results / "bisect", on_trial) as runner:
        is_by_commit = not (options.package or days)
        commits = [runner.checkouts.resolve(end) for end in (options.good, options.bad) if is_by_commit]
        question = _question(runner, options)
        notify(f"Bisecting {question.test} in {question.start.title}.")
        if options.package:
            return by_release(question, canonicalize_name(options.package), options.good, options.bad)
        return by_commit(question, *commits) if commits else by_date(question, *days)


def _question(runner: TrialRunner, options: BisectOptions) -> Question:
    if options.slower is None:
        start, test = _from_latest_run(runner, options) or _from_matrix(runner, options)
        return Question(runner, start, test, options.fresh)
    start, test = _from_matrix(runner, options)
    if stand_ins := runner.fit(start).stand_ins:
        raise UsageError(
            f"{start.name} needs a stand-in here ({', '.join(stand_ins)}), whose time says nothing. "
            "Choose another --cell."
        )
    return SlowdownQuestion(runner, start, test, ratio=options.slower)


def _as_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None


def _from_latest_run(runner: TrialRunner, options: BisectOptions) -> tuple[Setup, TestId] | None:
    """Returns a set-up in which the latest run saw the test fail, if there is one."""
    if latest := store.latest(options.results):
        with contextlib.suppress(UsageError):
            failure = find_failure(runner.matrix, [latest], options.test, options.selectors)
            return runner.setup_of(failure.cell, failure.suite), failure.test
    return None


def _from_matrix(runner: TrialRunner, options: BisectOptions) -> tuple[Setup, TestId]:
    snapshot = runner.executor.snapshot
    named = Arguments.of([options.test], runner.matrix, snapshot.root)
    cells = select(runner.matrix.cells, options.selectors)
    cells = [cell for cell in cells if any(named.targets(suite, snapshot.cwd) for suite in cell.suites)]
    if not cells:
        raise UsageError(
            f"{options.test!r} is in no suite of the selected cells. Give its path from {snapshot.root}."
        )
    cell = best_single(cells, runner.executor.engine, RunPolicy())
    setups = {
        suite.name: runner.setup_of(cell, suite)
        for suite in cell.suites
        if named.targets(suite, snapshot.cwd)
    }
    typed = named.tests[0] if named.tests else options.test
    # The versions that are locked now may be ones on which its file cannot even be imported.
    if is_test(typed) and (snapshot.root / file_of(typed)).is_file():
        return next(iter(setups.values())), TestId(typed)
    test = find_test(
        typed, [TestKey(name, id) for name, setup in setups.items() for id in runner.collect(setup)], []
    )
    return setups[test.suite], TestId(test.id)

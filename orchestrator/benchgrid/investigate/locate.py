"""Finds the cell, the suite and the full id of a test to bisect. No run need have been made."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.execution.arguments import Arguments
from benchgrid.investigate.lab import Lab
from benchgrid.investigate.setups import Setup
from benchgrid.investigate.subject import file_of, find_test, from_run
from benchgrid.matrix.cell import Suite
from benchgrid.matrix.select import select
from benchgrid.results import store
from benchgrid.results.model import TestKey
from benchgrid.runner.tasks import Policy, best_single


def locate(lab: Lab, typed: str, selectors: Sequence[str], results: Path) -> tuple[Setup, Suite, str]:
    """Prefers a cell in which the latest run saw it fail."""
    cells = select(lab.matrix.cells, selectors)
    if latest := store.latest(results):
        with contextlib.suppress(UsageError):
            subject = from_run(lab.matrix, latest, typed, selectors)
            return lab.setup_of(subject.cell), subject.suite, subject.test.id

    named = Arguments.parse([typed], lab.matrix.folder, lab.snapshot.root)
    cells = [cell for cell in cells if any(named.targets(suite, lab.snapshot.cwd) for suite in cell.suites)]
    if not cells:
        raise UsageError(
            f"{typed!r} is in no suite of the selected cells. Give its path from {lab.snapshot.root}."
        )
    setup = lab.setup_of(best_single(cells, lab.engine, Policy()))
    suites = {suite.name: suite for suite in setup.cell.suites if named.targets(suite, lab.snapshot.cwd)}
    # The versions that are locked now may be ones on which its file cannot even be imported.
    if named.tests and "::" in named.tests[0] and (lab.snapshot.root / file_of(named.tests[0])).is_file():
        return setup, next(iter(suites.values())), named.tests[0]
    tests = [TestKey(name, id) for name, suite in suites.items() for id in lab.collect(setup, suite)]
    test = find_test(named.tests[0] if named.tests else typed, tests, [])
    return setup, suites[test.suite], test.id

"""The commands that run a cell, or one of its tests, again."""

import shlex

from benchgrid.probe.protocol.ids import is_phase
from benchgrid.results.model import CellResult, TestKey


def rerun_command(cell: CellResult, test: TestKey | None = None, repeat: int = 1) -> str:
    """Returns the command that runs a cell again, or one test in it."""
    start = rerun_start(cell, test.suite if test else None, repeat)
    # A failure of start-up or shutdown belongs to no test.
    if test and not is_phase(test.id):
        return f"{start} {shlex.quote(test.id)}"
    return start.removesuffix(" --")


def rerun_start(cell: CellResult, suite: str | None, repeat: int = 1) -> str:
    """Returns the command that runs a cell again, up to where a test's id would go.

    It ends with `--`, and any options that the run gave to pytest.
    """
    words = list(cell.rerun or ["benchgrid", "single", cell.name, "--"])
    # Under nox there is an earlier `--` too.
    end = max((place for place, word in enumerate(words) if word == "--"), default=len(words))
    benchgrid_words, pytest_options = words[:end], words[end + 1 :]
    if suite and len(cell.results) > 1 and "--suite" not in benchgrid_words:
        benchgrid_words += ["--suite", suite]
    if repeat > 1 and "--repeat" not in benchgrid_words:
        benchgrid_words += ["--repeat", str(repeat)]
    return shlex.join([*benchgrid_words, "--", *pytest_options])

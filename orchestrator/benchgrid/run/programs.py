"""Gives the command line of each test in a suite of scripts, or of a command."""

import posixpath

from benchgrid.matrix.cell import Driver
from benchgrid.probe.protocol.ids import TestId
from benchgrid.run.trial import Trial

_SHELL = ("bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "-c")
"""As in GitHub Actions, any line or any part of a pipe that fails makes the command fail."""


def programs_of(trial: Trial, python: str, cwd: str) -> dict[TestId, list[str]]:
    """Returns each test's command line, by its id. `cwd` is the matrix's folder, from the root of the sources."""
    if trial.driver is Driver.COMMAND:
        return {TestId(id): shell_command(trial.command) for id in trial.targets}
    programs = {}
    for script in trial.targets:
        programs[TestId(posixpath.normpath(f"{cwd}/{script}"))] = [python, script, *trial.arguments]
    return programs


def shell_command(command: str) -> list[str]:
    """Returns the command line of a shell that runs some text, and fails if any of its statements does."""
    if "&&" in command or "!" in command:
        from benchgrid.run.strict_shell import make_strict  # Its parser is slow to import.

        command = make_strict(command)
    return [*_SHELL, command]

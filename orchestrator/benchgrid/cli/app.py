"""Puts the commands together. Each imports what it needs only when it runs, so that `list` is quick."""

import itertools
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from benchgrid import __version__, notices
from benchgrid.cli import (
    bench,
    console,
    fixing,
    fleets,
    history,
    images,
    investigating,
    maintenance,
    reports,
    running,
)
from benchgrid.errors import Exit, UsageError

_BY_PURPOSE: dict[str, dict[str, Callable[..., None]]] = {
    "To start with": {
        "run": running.run,
        "why": investigating.why,
        "trace": investigating.trace,
        "fix": fixing.fix,
        "init": maintenance.init,
    },
    "To run tests in other ways": {
        "single": running.run,
        "bench": bench.bench,
        "shell": investigating.shell,
        "plan": fleets.plan,
        "submit": fleets.submit,
    },
    "To read results": {
        "report": reports.report,
        "compare": reports.compare,
        "history": history.history,
        "explain": reports.explain,
    },
    "To look further into a failure": {
        "bisect": investigating.bisect,
        "repro": investigating.repro,
        "capture": investigating.capture,
    },
    "To manage cells and images": {
        "list": images.list_cells,
        "doctor": maintenance.doctor,
        "lock": images.lock,
        "build": images.build,
        "base": maintenance.base,
        "clean": maintenance.clean,
    },
}
COMMANDS: dict[str, Callable[..., None]] = {}
for _group in _BY_PURPOSE.values():
    COMMANDS |= _group

_TAKE_ARGUMENTS = ("run", "single", "bench", "shell", "plan", "submit", "why", "trace")
"""The commands that take arguments after `--`."""
_PYTESTS_OWN = frozenset({"-k", "-m", "-n", "-p", "-q", "-s", "-v", "-x"})


class _GroupedCommands(TyperGroup):
    """Lists the commands by what the user wants to do, each with its whole first sentence."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(len(name) for name in COMMANDS)
        for purpose, names in _BY_PURPOSE.items():
            rows = []
            for name in names:
                rows.append((name.ljust(width), self.commands[name].get_short_help_str(limit=200)))
            with formatter.section(purpose):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_GroupedCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Each command has its own --help.",
)
for _name, _function in COMMANDS.items():
    # `single` shares its function with `run`, and so cannot take its help from the docstring.
    _help = running.SINGLE_HELP if _name == "single" else None
    app.command(_name, help=_help)(_function)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"benchgrid {__version__}")
        raise typer.Exit


@app.callback()
def _benchgrid(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run unchanged pytest suites across a matrix of environments, and get one grid."""


def invoke(words: list[str]) -> int:
    """Runs a command, and returns its exit code. Typer would drop a `--`, so pytest's part is split off first."""
    ours, pytests = words, []
    if "--" in words:
        end = words.index("--")
        ours, pytests = words[:end], words[end + 1 :]
    _refuse_common_mistakes(ours, pytests)
    try:
        with notices.sent_to(console.notice):
            app(_with_seed(ours), prog_name="benchgrid", obj=pytests)
    except SystemExit as ending:
        return int(ending.code or 0)
    return Exit.OK


def _refuse_common_mistakes(ours: list[str], pytests: list[str]) -> None:
    command = ours[0] if ours else None
    if pytests and command not in _TAKE_ARGUMENTS:
        raise UsageError(f"only these commands take arguments after `--`: {', '.join(_TAKE_ARGUMENTS)}.")
    if command == "matrix":
        raise UsageError("what nox calls `matrix` is `benchgrid run`.")
    misplaced = _PYTESTS_OWN.intersection(ours)
    if misplaced and command in ("run", "single", "bench"):
        raise UsageError(f"{min(misplaced)} is one of pytest's options. Put it after `--`.")


def _with_seed(words: list[str]) -> list[str]:
    """Gives a bare `--shuffle` a value, since Typer has no option whose value may be left out."""
    completed = []
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        if word == "--shuffle" and not following.isdecimal():
            completed.append(f"--shuffle={running.ANY_SEED}")
        else:
            completed.append(word)
    return completed

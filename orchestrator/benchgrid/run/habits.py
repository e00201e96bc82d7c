"""The options of pytest that benchgrid carries out itself, and those that cannot work in a cell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from benchgrid.errors import UsageError

_IN_A_SHELL = "runs no test. To see what it prints, use `benchgrid shell CELL -- python -m pytest {}`"
_NEEDS_CACHE = "needs pytest's cache, which does not outlive a cell. Use `-x --ff`, or `run --failed`"
_REASONS = {
    **dict.fromkeys(
        [
            *("-h", "--help", "-V", "--version", "--markers", "--fixtures", "--funcargs"),
            *(
                "--fixtures-per-test",
                "--setup-plan",
                "--setupplan",
                "--setup-only",
                "--setuponly",
                "--cache-show",
            ),
        ],
        _IN_A_SHELL,
    ),
    **dict.fromkeys(
        ["--sw", "--stepwise", "--sw-skip", "--stepwise-skip", "--sw-reset", "--stepwise-reset"], _NEEDS_CACHE
    ),
    "--looponfail": "waits for files to change, and a cell has a copy of them. Use `run --failed`",
}
_FLAGS = {
    "collects_only": ("--collect-only", "--collectonly", "--co"),
    "last_failed": ("--lf", "--last-failed"),
    "failed_first": ("--ff", "--failed-first"),
    "debugger": ("--pdb", "--trace"),
}
_WRITES_FILE = re.compile(
    r"--(junit-?xml|html|log-file|report-log|benchmark-json)(?![\w-])|--cov-report(?==(xml|html|json|lcov))"
)
NO_FAILURES_OPTIONS = ("--lfnf", "--last-failed-no-failures")


@dataclass(frozen=True)
class Habits:
    """Each field has the options that asked for it, as the user spelt them."""

    collects_only: tuple[str, ...] = ()
    last_failed: tuple[str, ...] = ()
    failed_first: tuple[str, ...] = ()
    debugger: tuple[str, ...] = ()
    without_failures: str = "all"
    """What `--lf` runs in a cell where nothing has failed: `all` or `none`."""

    @classmethod
    def take(cls, options: Sequence[str]) -> tuple[Self, tuple[str, ...]]:
        """Returns the habits among pytest's options, and the other options."""
        found = {name: tuple(word for word in options if word in flags) for name, flags in _FLAGS.items()}
        others, without_failures = [], "all"
        words = iter(options)
        for word in words:
            option, _, value = word.partition("=")
            if option in NO_FAILURES_OPTIONS:
                without_failures = value or next(words, "")
            elif not any(word in flags for flags in _FLAGS.values()):
                others.append(word)
        return cls(**found, without_failures=without_failures), tuple(others)


def writing_files(options: Sequence[str]) -> list[str]:
    """Returns the names of the options that have pytest write a file."""
    return list(dict.fromkeys(match[0] for match in map(_WRITES_FILE.match, options) if match))


def check_options(options: Sequence[str], habits: Habits, *, is_live: bool) -> None:
    """Raises UsageError for an option that cannot work. `is_live` says whether a user can answer a prompt."""
    for option in (word.partition("=")[0] for word in options):
        if option in _REASONS:
            raise UsageError(f"pytest's {option} {_REASONS[option].format(option)}.")
    if habits.debugger and not is_live:
        option = habits.debugger[0]
        raise UsageError(f"pytest's {option} needs a prompt. Use `benchgrid single CELL -- {option}`.")
    if habits.without_failures not in ("all", "none"):
        raise UsageError(f"pytest's --lfnf takes `all` or `none`, not {habits.without_failures!r}.")

"""Exit codes, and the errors that reach a user. Each error says what happened and what to do."""

import difflib
import re
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    """The exit codes of benchgrid's commands."""

    OK = 0
    FAILED = 1
    USAGE = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


class BenchgridError(Exception):
    """An error that is shown to the user as a message, and ends the command with `exit_code`."""

    exit_code = Exit.INCOMPLETE


class UsageError(BenchgridError):
    """Bad arguments or a bad matrix."""

    exit_code = Exit.USAGE


class LockError(BenchgridError):
    """An image cannot be solved, or its lock cannot be used."""


class EngineError(BenchgridError):
    """An environment cannot be built, started or reached."""


class NothingToDoError(BenchgridError):
    """Ends a command early with a plain notice, since there turned out to be no work."""

    def __init__(self, message: str, exit_code: Exit) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class CancelledError(BenchgridError):
    """The work was interrupted."""

    exit_code = Exit.INTERRUPTED


def nearest(word: str, choices: Iterable[str], count: int = 1, cutoff: float = 0.6) -> list[str]:
    """Returns up to `count` choices that are spelt most like a word, ignoring case."""
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold(), by_folded, count, cutoff)
    return [by_folded[match] for match in matches]


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest valid spelling, or failing that all of them."""
    choices = list(choices)
    if not choices:
        return "There is none to choose from."
    matches = nearest(word, choices)
    if matches:
        return f"Did you mean {matches[0]!r}?"
    return f"Choose from: {', '.join(choices)}."


def tail(text: str, lines: int = 25) -> str:
    """Returns the end of a log, short enough to quote in a message."""
    return "\n".join(line[:500] for line in text.strip().splitlines()[-lines:])


def first_error(log: str) -> str:
    """Returns the first error in a build's log with the lines after it, or else the log's end.

    A compiler's warnings and its long command lines would otherwise crowd it out.
    """
    lines = [line[:200] for line in log.strip().splitlines()]
    if len(lines) <= 12:
        return "\n".join(lines)
    for number, line in enumerate(lines):
        if re.search(r"(\berror|Error): ", line):
            shown = lines[max(0, number - 1) :]
            if len(shown) > 7:
                shown[5:-1] = ["..."]
            return "\n".join(shown)
    return "\n".join(lines[-12:])


def tail_in_one_line(text: str) -> str:
    """Returns the last words of a program, to quote within a sentence."""
    return " ".join(tail(text, 3).split())

"""Sorts the arguments that a run gave to pytest by what they can do to a test's outcome."""

import argparse
from collections.abc import Sequence

_DISPLAY_FLAGS = ("-q", "--quiet", "-v", "--verbose", "-s", "-l", "--showlocals", "--no-header")
_DISPLAY_OPTIONS = ("-r", "--tb", "--color", "--durations", "--durations-min")
_SELECTION_FLAGS = ("-x", "--exitfirst", "--lf", "--last-failed", "--ff", "--failed-first")
_SELECTION_OPTIONS = ("-k", "-m", "--maxfail", "--deselect", "--ignore", "--ignore-glob")


def changing_outcomes(arguments: Sequence[str]) -> str:
    """Returns the arguments that are not known only to choose tests or to change what is printed."""
    rest = _without(arguments, _DISPLAY_FLAGS + _SELECTION_FLAGS, _DISPLAY_OPTIONS + _SELECTION_OPTIONS)
    # A plain word names tests, unless it may be the value of the option before it.
    return " ".join(
        word
        for before, word in zip(["", *rest], rest, strict=False)
        if word.startswith("-") or (before.startswith("-") and "=" not in before)
    )


def selects_all(arguments: Sequence[str]) -> bool:
    """Checks whether no argument can have left a test out. A plugin's option might."""
    return not _without(arguments, _DISPLAY_FLAGS, _DISPLAY_OPTIONS)


def _without(arguments: Sequence[str], flags: Sequence[str], options: Sequence[str]) -> Sequence[str]:
    if not arguments:
        return arguments
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(*flags, action="count")
    parser.add_argument(*options)
    try:
        return parser.parse_known_args(arguments)[1]
    except argparse.ArgumentError:
        return arguments

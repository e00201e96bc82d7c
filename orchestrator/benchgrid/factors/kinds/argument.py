"""One of the arguments that a cell, a suite or the user gives to pytest, with its value."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchgrid.factors.kind import Draft, Kind, Resolved, Values
from benchgrid.factors.setup import Factor, Value

_MOST_GUESSES = 20


class ArgumentKind(Kind):
    name = "argument"
    symptoms = {"args": r"^[\w.]*warning\b"}  # noqa: RUF012

    def apply(self, values: Values, draft: Draft) -> None:
        kept = []
        missing = dict(values)
        for option in _options(draft.cell.arguments_of(draft.suite)):
            factor = _factor(option, draft)
            missing.pop(factor, None)
            if values.get(factor, factor.item) is not None:
                kept += option
        for value in missing.values():
            if value is not None:
                kept += shlex.split(str(value))
        draft.change_cell(args=())
        draft.suite = replace(draft.suite, args=tuple(kept))

    def read(self, resolved: Resolved) -> Values:
        draft = resolved.draft
        words = draft.cell.arguments_of(draft.suite)
        return arguments([draft.masked(word) for word in words])

    def describe(self, factor: Factor, value: Value) -> str:
        if value is None:
            return f"no {factor.item}"
        return factor.item

    def guesses(self, resolved: Resolved) -> Iterator[Values]:
        return self.oddities(resolved)

    def oddities(self, resolved: Resolved) -> Iterator[Values]:
        for factor in list(self.read(resolved))[:_MOST_GUESSES]:
            yield {factor: None}


def arguments(words: Sequence[str]) -> dict[Factor, Value]:
    """Returns a factor for each option in some words."""
    values: dict[Factor, Value] = {}
    for option in _options(words):
        text = shlex.join(option)
        values[Factor("argument", "args", text)] = text
    return values


def _options(words: Sequence[str]) -> list[list[str]]:
    """Splits words into options, each with the words after it that are its values."""
    options: list[list[str]] = []
    for word in words:
        takes_a_value = bool(options) and options[-1][0].startswith("-") and "=" not in options[-1][0]
        is_a_value = not word.startswith("-") or word[1:2].isdigit()
        if takes_a_value and is_a_value:
            options[-1].append(word)
        else:
            options.append([word])
    return options


def _factor(option: Sequence[str], draft: Draft) -> Factor:
    return Factor("argument", "args", shlex.join(draft.masked(word) for word in option))


KIND = ArgumentKind()

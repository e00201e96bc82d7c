"""Reads the recipes of a Makefile as lines of shell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import UNKNOWN

_VARIABLE = re.compile(r"(?:export +)?([A-Za-z_]\w*) *([?:+]*)= *(.*)")
_RULE = re.compile(r"([^\s:=#][^:=#]*):(?![:=])([^#;]*)")
_REFERENCE = re.compile(r"\$\$|\$[({](?P<name>[^(){}]*)[)}]")
_LONGEST = 10_000


def recipe_lines(makefile: str, words: Sequence[str], env: Mapping[str, str]) -> Iterator[str]:
    """Yields what `make WORDS` would give to a shell, with the targets' prerequisites first."""
    targets = []
    overrides = {}
    for word in words:
        name, equals, value = word.partition("=")
        if equals:
            overrides[name] = value
        else:
            targets.append(word)
    return _Makefile(makefile, env, overrides).lines_for(targets)


class _Rule(NamedTuple):
    prerequisites: list[str]
    recipe: list[str]


class _Makefile:
    def __init__(self, text: str, env: Mapping[str, str], overrides: dict[str, str]) -> None:
        self._variables = {"MAKE": "make", "CURDIR": "$(pwd)", **env}
        self._overrides = overrides
        self._rules: dict[str, _Rule] = {}
        recipe: list[str] = []
        for line in text.replace("\\\n", " ").splitlines():
            if line.startswith("\t"):
                recipe.append(line.lstrip("\t @+-"))
            elif assignment := _VARIABLE.fullmatch(line.partition(" #")[0].strip()):
                self._assign(*assignment.groups())
            elif rule := _RULE.match(line):
                recipe = []
                prerequisites = self._expanded(rule[2]).split()
                for target in self._expanded(rule[1]).split():
                    self._rules[target] = _Rule(prerequisites, recipe)

    def lines_for(self, targets: list[str]) -> Iterator[str]:
        targets = targets or [name for name in self._rules if not name.startswith(".")][:1]
        # A target comes up twice: to put its prerequisites above it, and when those are made.
        pending = [(target, False) for target in reversed(targets)]
        seen = set()
        while pending:
            target, is_ready = pending.pop()
            rule = self._rules.get(target, _Rule([], []))
            if is_ready:
                for line in rule.recipe:
                    yield self._expanded(line)
            elif target not in seen:
                seen.add(target)
                pending.append((target, True))
                for prerequisite in reversed(rule.prerequisites):
                    pending.append((prerequisite, False))

    def _assign(self, name: str, operator: str, value: str) -> None:
        if operator == "+":
            value = f"$({name}) {value}"
        if operator != "?" or name not in self._variables:
            self._variables[name] = self._expanded(value)

    def _expanded(self, text: str) -> str:
        return _REFERENCE.sub(self._value, text)[:_LONGEST]

    def _value(self, reference: re.Match[str]) -> str:
        name = reference["name"]
        if name is None:
            return "$"
        if " " in name:  # A function, such as `$(shell date)`.
            return UNKNOWN
        return unless_secret(name, self._overrides.get(name, self._variables.get(name, "")))

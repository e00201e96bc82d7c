"""Reads the recipes of a Makefile as lines of shell."""

import re
from collections.abc import Iterator, Mapping, Sequence

from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import UNKNOWN

_VARIABLE = re.compile(r"(?:export +)?([A-Za-z_]\w*) *([?:+]*)= *(.*)")
_RULE = re.compile(r"([^\s:=#][^:=#]*):(?![:=])([^#;]*)")
_REFERENCE = re.compile(r"\$\$|\$[({]([^(){}]*)[)}]")
_LONGEST = 10_000


def recipe_lines(makefile: str, words: Sequence[str], env: Mapping[str, str]) -> Iterator[str]:
    """Yields what `make WORDS` would give to a shell, with the targets' prerequisites first."""
    given = dict(word.partition("=")[::2] for word in words if "=" in word)
    variables = {"MAKE": "make", "CURDIR": "$(pwd)", **env}
    rules: dict[str, tuple[list[str], list[str]]] = {}
    recipe: list[str] = []

    def expanded(text: str) -> str:
        def value(match: re.Match[str]) -> str:
            name = match[1]
            if name is None:
                return "$"
            return UNKNOWN if " " in name else unless_secret(name, (variables | given).get(name, ""))

        return _REFERENCE.sub(value, text)[:_LONGEST]

    for line in makefile.replace("\\\n", " ").splitlines():
        if line.startswith("\t"):
            recipe.append(line.lstrip("\t @+-"))
        elif match := _VARIABLE.fullmatch(line.partition(" #")[0].strip()):
            name, how, value = match.groups()
            if how != "?" or name not in variables:
                variables[name] = expanded(f"$({name}) {value}" if how == "+" else value)
        elif match := _RULE.match(line):
            recipe = []
            rules |= dict.fromkeys(expanded(match[1]).split(), (expanded(match[2]).split(), recipe))

    targets = [word for word in words if "=" not in word] or [name for name in rules if name[0] != "."][:1]
    pending, seen = [(target, False) for target in reversed(targets)], set()
    while pending:
        target, is_ready = pending.pop()
        prerequisites, lines = rules.get(target, ([], []))
        if is_ready:
            yield from map(expanded, lines)
        elif target not in seen:
            seen.add(target)
            pending += [(target, True), *((name, False) for name in reversed(prerequisites))]

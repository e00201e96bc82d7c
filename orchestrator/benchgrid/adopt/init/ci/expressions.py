"""Evaluates the expressions of GitHub Actions, as far as the workflow's own text decides them."""

import json
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import UNKNOWN

_TOKEN = re.compile(r"'(?:[^']|'')*'|\d[\d.]*|[A-Za-z_][\w-]*|[=!<>]=|&&|\|\||\S")
_EXPRESSION = re.compile(r"(?s)\$\{\{(.{0,2000}?)\}\}")
_LONGEST = 100_000

Contexts: TypeAlias = Mapping[str, Any]
"""What an expression can name: `matrix`, `env`, `inputs` and so on."""


def substitute(value: object, contexts: Contexts) -> str:
    """Returns text with each `${{ }}` replaced by its value."""
    if not isinstance(value, str):
        return ""
    return _EXPRESSION.sub(lambda match: as_text(_evaluate(match[1], contexts)), value)[:_LONGEST]


def resolve(value: object, contexts: Contexts) -> Any:
    """Returns a value with its expressions evaluated. One that is a whole expression may become a list."""
    if not isinstance(value, str):
        return value
    whole = _EXPRESSION.fullmatch(value.strip())
    if whole and value.count("${{") == 1:
        return _evaluate(whole[1], contexts)
    return substitute(value, contexts)


def holds(condition: object, contexts: Contexts) -> bool | None:
    """Returns whether an `if` holds, or None if that depends on the run."""
    if not isinstance(condition, str):
        return True
    if "${{" in condition:
        return _truth(resolve(condition, contexts))
    return _truth(_evaluate(condition, contexts))


def as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else UNKNOWN


def _evaluate(expression: str, contexts: Contexts) -> Any:
    try:
        return _Evaluator(_TOKEN.findall(expression), contexts).whole()
    except (IndexError, TypeError, ValueError, RecursionError):
        return UNKNOWN


def _is_unknown(value: object) -> bool:
    return isinstance(value, str) and UNKNOWN in value


def _truth(value: object) -> bool | None:
    if _is_unknown(value):
        return None
    return value not in (None, "", "false", "False", "0")


def _boolean(value: bool) -> str:
    return "true" if value else "false"


def _folded(value: object) -> str:
    """Returns a value as GitHub compares it, which is without regard to case."""
    return as_text(value).lower()


def _call(function: str, arguments: list[Any]) -> Any:
    """Returns the value of one of GitHub's functions, in a job whose steps all succeed."""
    if any(_is_unknown(argument) for argument in arguments):
        return UNKNOWN
    match [function.lower(), *arguments]:
        case ["always" | "success"]:
            return "true"
        case ["failure" | "cancelled"]:
            return "false"
        case ["contains", list(items), item]:
            return _boolean(_folded(item) in map(_folded, items))
        case ["contains", text, part]:
            return _boolean(_folded(part) in _folded(text))
        case ["startswith", text, start]:
            return _boolean(_folded(text).startswith(_folded(start)))
        case ["endswith", text, end]:
            return _boolean(_folded(text).endswith(_folded(end)))
        case ["format", template, *values]:
            return re.sub(r"\{(\d)\}", lambda match: as_text(values[int(match[1])]), template)[:_LONGEST]
        case ["join", items]:
            return ",".join(map(as_text, items))
        case ["join", items, separator]:
            return as_text(separator).join(map(as_text, items))
        case ["case", condition, value, *others] if others:
            if _truth(condition):
                return value
            return others[0] if len(others) == 1 else _call("case", others)
        case ["fromjson", text]:
            return json.loads(text, parse_float=str, parse_int=str)
    return UNKNOWN


class _Evaluator:
    """Descends through the operators, from the loosest to the tightest. Booleans and numbers stay text."""

    def __init__(self, tokens: list[str], contexts: Contexts) -> None:
        self._tokens = tokens[::-1]  # The next one is the last.
        self._contexts = contexts

    def whole(self) -> Any:
        value = self._either()
        return UNKNOWN if self._tokens else value

    def _take(self, *wanted: str) -> str | None:
        """Removes and returns the next token, if it is one of those wanted."""
        if self._tokens and self._tokens[-1] in wanted:
            return self._tokens.pop()
        return None

    def _either(self) -> Any:
        value = self._both()
        while self._take("||"):
            other = self._both()
            # What a run's inputs leave open takes the default that the workflow gives it.
            if _truth(value) is False or (_truth(value) is None and _truth(other)):
                value = other
        return value

    def _both(self) -> Any:
        value = self._comparison()
        while self._take("&&"):
            other = self._comparison()
            if _truth(value) or (_truth(value) is None and _truth(other) is False):
                value = other
        return value

    def _comparison(self) -> Any:
        value = self._negation()
        while operator := self._take("==", "!=", "<", ">", "<=", ">="):
            other = self._negation()
            if operator not in ("==", "!=") or _is_unknown(value) or _is_unknown(other):
                value = UNKNOWN
            else:
                is_equal = (_folded(value) or "false") == (_folded(other) or "false")
                value = _boolean(is_equal == (operator == "=="))
        return value

    def _negation(self) -> Any:
        if not self._take("!"):
            return self._members()
        truth = _truth(self._negation())
        return UNKNOWN if truth is None else _boolean(not truth)

    def _members(self) -> Any:
        value = self._operand()
        while True:
            if self._take("."):
                value = _member(value, self._tokens.pop())
            elif self._take("["):
                value = _member(value, as_text(self._either()))
                self._take("]")
            else:
                return value

    def _operand(self) -> Any:
        token = self._tokens.pop()
        if token == "(":
            value = self._either()
            self._take(")")
            return value
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if token[0].isdigit() or token in ("true", "false"):
            return token
        if self._take("("):
            return _call(token, self._arguments())
        if token == "null":
            return None
        return self._contexts.get(token.lower(), UNKNOWN)

    def _arguments(self) -> list[Any]:
        arguments = []
        while not self._take(")"):
            arguments.append(self._either())
            self._take(",")
        return arguments


def _member(value: object, key: str) -> Any:
    """Returns a member of a context. One that holds the key UNKNOWN may have more members than it lists."""
    if isinstance(value, dict):
        for name, member in value.items():
            if name.lower() == key.lower():
                return unless_secret(key, member) if isinstance(member, str) else member
        return value.get(UNKNOWN)
    if isinstance(value, list) and key.isdecimal():
        return value[int(key)]
    return UNKNOWN if _is_unknown(value) else None

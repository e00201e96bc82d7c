"""Evaluates the expressions of GitHub Actions, as far as the workflow's own text decides them."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import UNKNOWN

_TOKEN = re.compile(r"'(?:[^']|'')*'|\d[\d.]*|[A-Za-z_][\w-]*|[=!<>]=|&&|\|\||\S")
_EXPRESSION = re.compile(r"(?s)\$\{\{(.{0,2000}?)\}\}")
_LONGEST = 100_000


def substitute(value: object, contexts: Mapping[str, Any]) -> str:
    """Returns text with each `${{ }}` replaced by its value."""
    if not isinstance(value, str):
        return ""
    return _EXPRESSION.sub(lambda match: as_text(evaluate(match[1], contexts)), value)[:_LONGEST]


def resolve(value: object, contexts: Mapping[str, Any]) -> Any:
    """Returns a value with its expressions evaluated. One that is a whole expression may become a list."""
    if not isinstance(value, str):
        return value
    if value.count("${{") == 1 and (match := _EXPRESSION.fullmatch(value.strip())):
        return evaluate(match[1], contexts)
    return substitute(value, contexts)


def holds(condition: object, contexts: Mapping[str, Any]) -> bool | None:
    """Returns whether an `if` holds, or None if that depends on the run."""
    if not isinstance(condition, str):
        return True
    return _truth(resolve(condition, contexts) if "${{" in condition else evaluate(condition, contexts))


def evaluate(expression: str, contexts: Mapping[str, Any]) -> Any:
    try:
        return _Evaluator(_TOKEN.findall(expression), contexts).whole()
    except (IndexError, TypeError, ValueError, RecursionError):
        return UNKNOWN


def as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else UNKNOWN


def _is_unknown(value: object) -> bool:
    return isinstance(value, str) and UNKNOWN in value


def _truth(value: object) -> bool | None:
    return None if _is_unknown(value) else value not in (None, "", "false", "False", "0")


def _boolean(value: bool) -> str:
    return "true" if value else "false"


def _folded(value: object) -> str:
    return as_text(value).lower()


def _from_json(text: str) -> Any:
    return json.loads(text, parse_float=str, parse_int=str)


def _contains(whole: object, part: object) -> str:
    return _boolean(
        _folded(part) in (list(map(_folded, whole)) if isinstance(whole, list) else _folded(whole))
    )


def _format(template: str, *values: object) -> str:
    return re.sub(r"\{(\d)\}", lambda match: as_text(values[int(match[1])]), template)[:_LONGEST]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "always": lambda: "true",
    "success": lambda: "true",
    "failure": lambda: "false",
    "cancelled": lambda: "false",
    "contains": _contains,
    "startswith": lambda text, start: _boolean(_folded(text).startswith(_folded(start))),
    "endswith": lambda text, end: _boolean(_folded(text).endswith(_folded(end))),
    "format": _format,
    "join": lambda items, between=",": as_text(between).join(map(as_text, items)),
    "fromjson": _from_json,
}


class _Evaluator:
    """Descends through the operators, from the loosest to the tightest. Booleans and numbers stay text."""

    def __init__(self, tokens: list[str], contexts: Mapping[str, Any]) -> None:
        self._tokens, self._contexts = tokens[::-1], contexts

    def whole(self) -> Any:
        value = self._either()
        return UNKNOWN if self._tokens else value

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else None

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
        if self._take("!"):
            truth = _truth(self._negation())
            return UNKNOWN if truth is None else _boolean(not truth)
        value = self._operand()
        while operator := self._take(".", "["):
            key = self._tokens.pop() if operator == "." else as_text(self._either())
            if operator == "[":
                self._take("]")
            value = _member(value, key)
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
        if not self._take("("):
            return None if token == "null" else self._contexts.get(token.lower(), UNKNOWN)
        arguments = []
        while not self._take(")"):
            arguments.append(self._either())
            self._take(",")
        function = _FUNCTIONS.get(token.lower())
        return UNKNOWN if function is None or any(map(_is_unknown, arguments)) else function(*arguments)


def _member(value: object, key: str) -> Any:
    """Returns a member of a context. One that holds the key UNKNOWN may have more members than it lists."""
    if isinstance(value, dict):
        found = (item for name, item in value.items() if name.lower() == key.lower())
        member = next(found, value.get(UNKNOWN))
        return unless_secret(key, member) if isinstance(member, str) else member
    if isinstance(value, list) and key.isdecimal():
        return value[int(key)]
    return UNKNOWN if _is_unknown(value) else None

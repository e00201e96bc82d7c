"""Works out what pytest's `-k` and `-m` make of a script or a command, which is a test with a name and no marks."""

import ast
import re
from collections.abc import Callable, Sequence

from benchgrid.errors import UsageError

_OPTION = re.compile(r"(?s)-[vqxsl]*([km])=?(.*)")
"""Short options can be run together, as in `-xk name`."""
_NAME = re.compile(r"""([\w:+\-.\[\]\\/]+)(\s*\(\s*\w+\s*=(?:"[^"]*"|'[^']*'|[^()"'])*\))?""")
"""An operator, or a name with any arguments that a mark is to have."""


def picks_unmarked(options: Sequence[str], id: str) -> bool:
    """Checks whether pytest's options would pick a test with some id. Raises UsageError for a bad expression."""
    expressions = {}
    words = iter(options)
    for word in words:
        if option := _OPTION.fullmatch(word):
            expressions[option[1]] = option[2] or next(words, "")  # The last of each kind counts.

    def is_in_id(name: str) -> bool:
        return any(name.lower() in part for part in id.lower().split("/"))

    return _holds("-m", expressions.get("m", ""), lambda _: False) and _holds(
        "-k", expressions.get("k", ""), is_in_id
    )


def _holds(option: str, expression: str, matches: Callable[[str], bool]) -> bool:
    def as_python(found: re.Match[str]) -> str:
        return found[0] if found[1] in ("and", "or", "not") else f" {matches(found[1])} "

    def value_of(node: ast.expr) -> bool:
        match node:
            case ast.Constant(bool(value)):
                return value
            case ast.UnaryOp(ast.Not(), operand):
                return not value_of(operand)
            case ast.BoolOp(operator, operands):
                values = [value_of(operand) for operand in operands]
                return all(values) if isinstance(operator, ast.And) else any(values)
        raise SyntaxError

    try:
        return value_of(ast.parse(_NAME.sub(as_python, expression).strip() or "True", mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(
            f"{option} {expression!r} is not an expression. Join names with `and`, `or`, `not` and brackets."
        ) from error

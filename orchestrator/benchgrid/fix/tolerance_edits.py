"""Lists the edits that may give one comparison a wider tolerance, the plainest first.

Only a run can tell which of them does so, and reaches no other comparison. So a wrong guess here costs only time.
"""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchgrid.fix.edits import Edit, Source
from benchgrid.probe.protocol.gauging import Caller, Reading

_KEYWORDS = {
    "approx": {"rtol": "rel", "atol": "abs"},
    "math.isclose": {"rtol": "rel_tol", "atol": "abs_tol"},
    "assertAlmostEqual": {"atol": "delta"},
    "assert_almost_equal": {"atol": "decimal"},
    "assert_array_almost_equal": {"atol": "decimal"},
    "bound": {},
}
"""What the functions call their tolerances, where that is not `rtol` and `atol`."""
_ANY_TOLERANCE = re.compile(r"(?i)tol|eps|prec|delta|thresh|err|bound|decimal|places|^(rel|abs)$")
_COMPARES = re.compile(r"(?i)assert|approx|close|equal|check|compare|verify")
_IN_DIGITS = ("decimal", "places")


@dataclass(frozen=True)
class Widening:
    """A wider value for one of a comparison's tolerances."""

    reading: Reading
    name: str
    """`rtol` or `atol`."""
    least: float
    """What it must at least become."""
    label: str | None = None
    """The variable that holds the dtype or the device, if it is for only the one that the reading has."""

    @property
    def value(self) -> float:
        return rounded_up(self.least)

    @property
    def old(self) -> float:
        return self.reading["rtol"] if self.name == "rtol" else self.reading["atol"]

    @property
    def is_in_decimals(self) -> bool:
        return _KEYWORDS.get(self.reading["function"], {}).get("atol") == "decimal"


def rounded_up(least: float) -> float:
    """Returns the smallest number of the form 1, 2 or 5 times a power of ten that is no less than another."""
    power = math.floor(math.log10(least))
    return next(value for digit in (1, 2, 5, 10, 20) if (value := float(f"{digit}e{power}")) >= least)


def spelt(value: float) -> str:
    """Writes a tolerance as people do: `2e-5`, or `0.05`."""
    if not value or value >= 0.01:
        return f"{value:g}"
    digits, _, power = f"{value:e}".partition("e")
    return f"{digits.rstrip('0').rstrip('.')}e{int(power)}"


def edits_for(
    widening: Widening, source: Source, caller: Caller, callee: ast.FunctionDef | None
) -> Iterator[list[Edit]]:
    """Yields the ways to widen a tolerance at one caller. `callee` is the project's helper that it calls, if any."""
    return _Editor(widening, source, caller, callee).edits()


def edits_with_new_parameter(
    widening: Widening, helper: Source, source: Source
) -> Iterator[tuple[list[Edit], Edit]]:
    """Yields the edits that make a number in a shared helper its parameter's default, with that for its caller."""
    in_helper, caller = widening.reading["callers"][:2]
    function = function_at(helper, in_helper["line"])
    if not function:
        return
    inner, outer = _Editor(widening, helper, in_helper, None), _Editor(widening, source, caller, function)
    taken = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    taken |= {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    for literal, in_digits in inner.tolerances():
        name, old = "decimal" if in_digits else widening.name, helper.text_of(literal)
        parameter = helper.adding_parameter(function, f"{name}={old}")
        if isinstance(literal, ast.Constant) and parameter and name not in taken:
            argument = f"{name}={outer.for_label(outer.new_value(in_digits), old)}"
            for call in outer.calls:
                yield [parameter, helper.replacing(literal, name)], source.adding_argument(call, argument)


def function_at(source: Source, line: int) -> ast.FunctionDef | None:
    """Returns the innermost function around a line."""
    around = [
        node
        for node in _nodes_at(source.tree, line)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    return around[-1] if around else None  # type: ignore[return-value]


def _nodes_at(tree: ast.AST, line: int) -> list[ast.stmt]:
    """Returns the statements around a line, the outermost first."""
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    return [node for node in statements if node.lineno <= line <= (node.end_lineno or 0)]


class _Editor:
    def __init__(
        self, widening: Widening, source: Source, caller: Caller, callee: ast.FunctionDef | None
    ) -> None:
        self._widening, self._source, self._caller, self._callee = widening, source, caller, callee
        self._function = function_at(source, caller["line"])
        self._keyword = _KEYWORDS.get(widening.reading["function"], {widening.name: widening.name}).get(
            widening.name
        )
        around = _nodes_at(source.tree, caller["line"])
        self._nodes = list(ast.walk(around[-1])) if around else []
        # An `approx` may be made a few lines before it is compared.
        for name in [node.id for node in self._nodes if isinstance(node, ast.Name)]:
            self._nodes += [value for value in self._values_of(name) if _name_of(value) == "approx"]
        self.calls = [node for node in self._nodes if isinstance(node, ast.Call) and self._may_compare(node)]

    def edits(self) -> Iterator[list[Edit]]:
        for expression, in_digits in self.tolerances():
            new = self.new_value(in_digits)
            for literal in self._literals_behind(expression, in_digits):
                yield [self._source.replacing(literal, new)]
            for factor in self._factors_in(expression):
                assert isinstance(factor.value, int | float)
                scaled = spelt(rounded_up(factor.value * self._widening.least / self._widening.old))
                yield [
                    self._source.replacing(
                        factor, self.for_label(scaled, self._source.text_of(factor), is_operand=True)
                    )
                ]
            old = self._source.text_of(expression)
            yield [
                self._source.replacing(
                    expression, self.for_label(new, old, is_operand=not _is_argument(expression, self.calls))
                )
            ]
        for call in self.calls:
            yield from self._added_arguments(call)

    def _may_compare(self, call: ast.Call) -> bool:
        name = _name_of(call)
        return name == self._callee.name if self._callee else bool(_COMPARES.search(name))

    def tolerances(self) -> Iterator[tuple[ast.expr, bool]]:
        """Yields each expression that may be the tolerance, and whether it counts digits."""
        in_decimals = self._widening.is_in_decimals
        other = {"rtol": ("atol", "abs", "abs_tol"), "atol": ("rtol", "rel", "rel_tol")}[self._widening.name]
        for call in self.calls:
            for keyword in sorted(call.keywords, key=lambda keyword: keyword.arg != self._keyword):
                # unittest's `places` gives way to `delta`, which can be finer than a power of ten.
                is_usable = keyword.arg not in other and (keyword.arg != "places" or self._callee)
                if is_usable and _ANY_TOLERANCE.search(keyword.arg or ""):
                    yield keyword.value, in_decimals or keyword.arg in _IN_DIGITS
            # The values come first, and a helper may take any number of them.
            first = 1 if self._callee or self._widening.reading["function"] in ("approx", "bound") else 2
            for argument in call.args[first:]:
                if not isinstance(argument, ast.Starred) and self._may_be_tolerance(argument):
                    yield argument, in_decimals or self._widening.reading["function"] == "assertAlmostEqual"
        for node in self._nodes if self._widening.reading["function"] == "bound" else ():
            if isinstance(node, ast.Compare) and len(node.ops) == 1:
                yield node.left if isinstance(node.ops[0], ast.Gt | ast.GtE) else node.comparators[0], False

    def _may_be_tolerance(self, argument: ast.expr) -> bool:
        if isinstance(argument, ast.Constant):
            return type(argument.value) in (int, float)
        return bool(_ANY_TOLERANCE.search(self._source.text_of(argument)))

    def _literals_behind(self, expression: ast.expr, in_digits: bool) -> list[ast.Constant]:
        """Returns the numbers in the test's own lines from which an expression may take the present tolerance."""
        roots = [expression]
        for node in ast.walk(expression):
            if isinstance(node, ast.Name):
                roots += self._values_of(node.id)
        literals = []
        for node in (node for root in roots for node in ast.walk(root)):
            if (
                isinstance(node, ast.Constant)
                and type(node.value) in (int, float)
                and self._is_old(node.value, in_digits)
            ):
                literals.append(node)
        return literals

    def _factors_in(self, expression: ast.expr) -> Iterator[ast.Constant]:
        """Yields the number in a tolerance such as `100 * eps`, which says more than its product would."""
        roots = self._values_of(expression.id) if isinstance(expression, ast.Name) else [expression]
        for root in roots if self._widening.old else ():
            if isinstance(root, ast.BinOp) and isinstance(root.op, ast.Mult):
                for side in (root.left, root.right):
                    if isinstance(side, ast.Constant) and type(side.value) in (int, float) and side.value:
                        yield side

    def _values_of(self, name: str) -> list[ast.expr]:
        """Returns what the function assigns to a name, or what its loops and its lists of parameters give that."""
        values: list[ast.expr] = []
        if not self._function:
            return values
        for node in ast.walk(self._function):
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.For):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                value = node.iter if isinstance(node, ast.For) else node.value
                if value and any(
                    getattr(each, "id", "") == name for target in targets for each in ast.walk(target)
                ):
                    values.append(value)
        if any(argument.arg == name for argument in self._function.args.args):
            values += self._function.decorator_list
        return values

    def _is_old(self, number: object, in_digits: bool) -> bool:
        assert isinstance(number, int | float)
        if in_digits:
            return (
                isinstance(number, int)
                and 0 <= number < 300
                and math.isclose(self._unit * 10.0**-number, self._widening.old)
            )
        return math.isclose(number, self._widening.old)

    @property
    def _unit(self) -> float:
        """How much of its last digit a comparison allows that counts digits."""
        return 1.5 if self._widening.is_in_decimals else 0.5

    def new_value(self, in_digits: bool) -> str:
        if in_digits:
            return str(math.floor(math.log10(self._unit / self._widening.least) + 1e-9))
        return spelt(self._widening.value)

    def for_label(self, new: str, old: str, *, is_operand: bool = False) -> str:
        """Returns the new value, under a condition if it is for one dtype or device."""
        name = self._widening.label
        if not name:
            return new
        text = f"{new} if {self._condition(name, self._caller['labels'][name])} else {old}"
        return f"({text})" if is_operand else text

    def _condition(self, name: str, label: str) -> str:
        if label.startswith("'"):
            return f"{name} == {label.replace(chr(39), chr(34))}"
        for root in self._values_of(name):
            for node in ast.walk(root):
                if isinstance(node, ast.Attribute) and node.attr == label:
                    return f"{name} == {self._source.text_of(node)}"
        return f'"{label}" in str({name})'

    def _added_arguments(self, call: ast.Call) -> Iterator[list[Edit]]:
        """Yields the ways to state a tolerance that a call has left at its default."""
        widening, reading, source = self._widening, self._widening.reading, self._source
        given = {keyword.arg: keyword for keyword in call.keywords}
        names = [self._keyword] if self._keyword else []
        if self._callee:
            parameters = [each.arg for each in (*self._callee.args.args, *self._callee.args.kwonlyargs)]
            own = [name for name in parameters if _ANY_TOLERANCE.search(name) and name not in names]
            names = [name for name in names if name in parameters or self._callee.args.kwarg] + own
        for name in names:
            if name in given:
                continue
            in_digits = name in _IN_DIGITS or widening.is_in_decimals
            old = str(round(math.log10(self._unit / widening.old))) if in_digits else spelt(widening.old)
            argument = f"{name}={self.for_label(self.new_value(in_digits), old)}"
            if name == "delta" and "places" in given:
                yield [source.replacing(given["places"], argument)]
                continue
            # torch wants both or neither, and `approx` drops its default rel once it is given abs.
            if reading["function"] == "assert_close" and not {"rtol", "atol"} & given.keys():
                values = {
                    "rtol": spelt(reading["rtol"]),
                    "atol": spelt(reading["atol"]),
                    name: self.new_value(False),
                }
                argument = ", ".join(
                    f"{key}={self.for_label(values[key], 'None')}" for key in ("rtol", "atol")
                )
            elif name == "abs" and "rel" not in given and reading["scale"]:
                argument = f"rel={spelt(reading['rtol'])}, {argument}"
            yield [source.adding_argument(call, argument)]


def _name_of(node: ast.AST) -> str:
    """Returns `c` for a call of `c` or of `a.b.c`."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", getattr(function, "id", "")))


def _is_argument(expression: ast.expr, calls: Sequence[ast.Call]) -> bool:
    return any(expression in (*call.args, *(keyword.value for keyword in call.keywords)) for call in calls)

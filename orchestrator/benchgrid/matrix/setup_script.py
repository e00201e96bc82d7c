"""Reads the arguments of `setup()` from the text of a setup.py, without running it."""

import ast
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchgrid.matrix.reading import MAX_REQUIREMENTS
from benchgrid.matrix.requirements import read_requirements


class SetupScript:
    """A setup.py. It works out the values that come from literals, sums of them, and requirements files.

    Any other value is None.
    """

    def __init__(self, text: str, folder: Path) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Such as those of a bad escape in the user's file.
            self._tree = ast.parse(text)
        self._folder = folder
        self._names: dict[str, Any] = {}
        self._calls_setup = False
        self._arguments: dict[str | None, ast.expr] = {}
        """The keyword arguments of `setup()`. The key of `**options` is None."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
                self._calls_setup = True
                for keyword in node.keywords:
                    self._arguments[keyword.arg] = keyword.value

    def gives(self, name: str) -> bool:
        """Checks whether `setup()` is given an argument by this name."""
        return name in self._arguments

    def omits(self, name: str) -> bool:
        """Checks whether `setup()` is certainly called without an argument. `**options` could hold it."""
        return self._calls_setup and name not in self._arguments and None not in self._arguments

    def literal(self, name: str) -> Any:
        """Returns an argument that is a literal, or a variable that was last assigned one."""
        if name not in self._arguments:
            return None
        node = self._arguments[name]
        variable = ast.unparse(node)
        for statement in self._tree.body:
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == variable:
                node = statement.value
        try:
            return ast.literal_eval(node)
        except ValueError:
            return None

    def computed_arguments(self) -> dict[str, Any]:
        """Returns the arguments as they are after the script's assignments."""
        self._follow(self._tree.body)
        arguments = {}
        if None in self._arguments:
            options = self._value(self._arguments[None])
            if isinstance(options, dict):
                arguments.update(options)
        for name, node in self._arguments.items():
            if name:
                arguments[name] = self._value(node)
        return arguments

    def _follow(self, body: Sequence[ast.stmt]) -> None:
        """Keeps track of the variables through some statements."""
        for node in body:
            match node:
                case ast.Assign([ast.Name(name)], value):
                    self._names[name] = self._value(value)
                case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    self._names[name] = self._value(value)
                case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant(str(key)))], value):
                    table = self._names.get(name)
                    if isinstance(table, dict):
                        table[key] = self._value(value)
                case ast.AugAssign(ast.Name(name) as target, operator, value):
                    self._names[name] = self._value(ast.BinOp(target, operator, value))
                case ast.With([ast.withitem(opened, ast.Name(name))], inner):
                    self._names[name] = self._value(opened)
                    self._follow(inner)
                case ast.If(ast.Compare(ast.Name("__name__")), inner):
                    self._follow(inner)
                case ast.If() | ast.For() | ast.Try() | ast.Expr():
                    self._forget_changed(node)

    def _forget_changed(self, statement: ast.stmt) -> None:
        """Forgets the names that a statement may change in a way that is not followed."""
        for node in ast.walk(statement):
            match node:
                case ast.Name(name, ast.Store()):
                    self._names.pop(name, None)
                case ast.Attribute(ast.Name(name), "append" | "extend" | "remove"):
                    self._names.pop(name, None)

    def _value(self, node: ast.expr) -> Any:
        """Returns an expression's value. That of a requirements file, however it is read, is its requirements."""
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name):
                return self._names.get(name)
            case ast.List(items) | ast.Tuple(items):
                return self._list(items)
            case ast.BinOp(left, ast.Add(), right):
                return _joined([self._value(left), self._value(right)])
            case ast.Dict(keys, values):
                return self._dict(keys, values)
            case ast.Call(ast.Name("dict"), [], keywords):
                return {keyword.arg: self._value(keyword.value) for keyword in keywords if keyword.arg}
            case ast.Subscript(owner, ast.Constant(str(key))):
                table = self._value(owner)
                if isinstance(table, dict):
                    return table.get(key)
            case ast.Call(ast.Attribute(owner, "read" | "read_text" | "readlines" | "splitlines" | "split")):
                requirements = self._value(owner)
                if isinstance(requirements, list):
                    return requirements
                return self._file_named_in(node)
            case ast.ListComp(_, [ast.comprehension(_, lines)]) if ".strip()" in ast.unparse(node):
                return self._value(lines)
            case ast.Call():
                return self._file_named_in(node)
        return None

    def _list(self, items: Sequence[ast.expr]) -> list[Any] | None:
        parts = []
        for item in items:
            if isinstance(item, ast.Starred):
                parts.append(self._value(item.value))
            else:
                parts.append([self._value(item)])
        return _joined(parts)

    def _dict(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> dict[str, Any]:
        table = {}
        for key, value in zip(keys, values, strict=True):
            if key is None:  # It is `**other`.
                continue
            name = self._value(key)
            if isinstance(name, str):
                table[name] = self._value(value)
        return table

    def _file_named_in(self, call: ast.expr) -> list[str] | None:
        """Returns the requirements in the one `.txt` file that a call names, as in `read("requirements.txt")`."""
        texts = _strings_in(call)
        names = [text for text in texts if text.endswith(".txt")]
        if len(names) != 1:
            return None
        # The strings before it are its folders, as in `os.path.join("deps", "base.txt")`.
        path = self._folder.joinpath(*texts[: texts.index(names[0]) + 1])
        if not os.path.isfile(path):
            return None
        try:
            return list(read_requirements(path))
        except ValueError:
            return None


def _strings_in(expression: ast.expr) -> list[str]:
    """Returns the string literals in an expression, in the order in which they are written."""
    found = []
    for node in ast.walk(expression):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.append((node.lineno, node.col_offset, node.value))
    return [text for _, _, text in sorted(found)]


def _joined(parts: Sequence[Any]) -> list[Any] | None:
    """Returns the sum of some lists, or None if one is unknown or the sum passes the limit."""
    joined: list[Any] = []
    for part in parts:
        if not isinstance(part, list) or len(joined) + len(part) > MAX_REQUIREMENTS:
            return None
        joined += part
    return joined

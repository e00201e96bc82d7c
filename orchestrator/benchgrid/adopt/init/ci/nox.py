"""Reads the sessions of a noxfile from its syntax tree, without importing it."""

import ast
import contextlib
import itertools
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import UNKNOWN, ToolEnvironment, unknown_keys
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

# The methods of a session that start a program, each with the words that come before its arguments.
_PROGRAMS = {
    "install": ["pip", "install"],
    "conda_install": ["conda", "install"],
    "run": [],
    "run_install": [],
    "run_always": [],
}
_SESSION_KEYS = "name python default tags venv_backend reuse_venv"
_MOST = 64
_LONGEST = 1000
_DEEPEST = 3

_Scope: TypeAlias = dict[str, Any]
"""The value of each Python variable, as far as it is known."""


def nox_sessions(
    repository: Repository, names: Sequence[str], arguments: Sequence[str]
) -> list[ToolEnvironment]:
    """Returns the named sessions, or all, once for each Python and parameter. `arguments` are those after `--`."""
    tree = repository.read_python("noxfile.py")
    with contextlib.suppress(ValueError, RecursionError):
        if tree:
            return list(_Noxfile(tree, arguments).sessions(names))
    repository.notes.append("noxfile.py was not read: it is not valid Python.")
    return []


class _Noxfile:
    def __init__(self, tree: ast.Module, arguments: Sequence[str]) -> None:
        self._arguments = list(arguments)
        self._functions: dict[str, ast.FunctionDef] = {}
        self._globals: _Scope = {}
        for statement in tree.body:
            if isinstance(statement, ast.FunctionDef):
                self._functions[statement.name] = statement
            self._assign(statement, self._globals)

    def sessions(self, wanted: Sequence[str]) -> Iterator[ToolEnvironment]:
        wanted = wanted or as_texts(self._globals.get("nox.options.sessions"))
        for function in self._functions.values():
            decorators = _decorators(function, "session")
            if not decorators:
                continue
            settings = self._keywords(decorators[0], self._globals)
            name = "".join(as_texts(settings.get("name"))) or function.name
            if not _is_selected(name, wanted) or (settings.get("default") is False and not wanted):
                continue
            for values in self._variants(function, as_texts(settings.get("python"))):
                session = ToolEnvironment(name, values.get("python", ""), values)
                session.unread += unknown_keys(settings, _SESSION_KEYS, "a session of nox")
                self._follow(function.body, self._globals | values, session, depth=0)
                yield session

    def _variants(self, function: ast.FunctionDef, pythons: Sequence[str]) -> Iterator[dict[str, str]]:
        """Yields each combination of a session's Pythons and parameters."""
        axes = []
        if pythons:
            axes.append([{"python": python} for python in pythons])
        for decorator in _decorators(function, "parametrize"):
            axes.append(self._parameters(decorator) or [{}])
        for parts in itertools.islice(itertools.product(*axes), _MOST):
            values: dict[str, str] = {}
            for part in parts:
                values |= part
            yield values

    def _parameters(self, decorator: ast.expr) -> list[dict[str, str]]:
        if not isinstance(decorator, ast.Call) or len(decorator.args) < 2:
            return []
        listed = as_texts(self._value(decorator.args[0], self._globals))
        names = ",".join(listed).replace(" ", "").split(",")
        rows = as_items(self._value(decorator.args[1], self._globals))
        return [dict(zip(names, as_texts(row), strict=False)) for row in rows]

    # Statements

    def _follow(self, body: Sequence[ast.stmt], scope: _Scope, session: ToolEnvironment, depth: int) -> None:
        """Adds to a session what some statements install, run and set."""
        for statement in body:
            match statement:
                case ast.If(test, if_true, if_false):
                    condition = self._value(test, scope)
                    if condition == UNKNOWN:
                        session.unread.append(f"the condition at noxfile.py:{statement.lineno}")
                    is_true = condition and condition != UNKNOWN
                    self._follow(if_true if is_true else if_false, scope, session, depth)
                case ast.With(body=inner) | ast.Try(body=inner):
                    self._follow(inner, scope, session, depth)
                case ast.Expr(ast.Call() as call):
                    self._call(call, scope, session, depth)
                case ast.Assign([ast.Subscript(ast.Attribute(ast.Name("session"), "env"), key), *_], value):
                    session.env[self._text(key, scope)] = self._text(value, scope)
                case ast.Assign([ast.Name()]) | ast.AnnAssign() | ast.AugAssign():
                    self._assign(statement, scope)
                case ast.Expr(ast.Constant()) | ast.Pass() | ast.Import() | ast.ImportFrom():
                    pass
                case _:
                    session.unread.append(f"noxfile.py:{statement.lineno}")

    def _call(self, call: ast.Call, scope: _Scope, session: ToolEnvironment, depth: int) -> None:
        owner, _, name = ast.unparse(call.func).rpartition(".")
        arguments = self._items(call.args, scope)
        keywords = self._keywords(call, scope)
        words = [_as_text(argument) for argument in arguments]
        if isinstance(scope.get(owner), list) and name in ("append", "extend") and arguments:
            scope[owner] = (scope[owner] + as_items(arguments[0]))[:_MOST]
        elif owner and name in ("chdir", "cd"):
            session.script.append(shlex.join(["cd", *words]))
        elif owner and name in _PROGRAMS:
            env = [f"{key}={_as_text(value)}" for key, value in as_mapping(keywords.get("env")).items()]
            session.script.append(shlex.join(["env", *env, *_PROGRAMS[name], *words]))
        elif not owner and name in self._functions and depth < _DEEPEST and len(session.script) < _MOST:
            function = self._functions[name]
            inner = dict(self._globals)
            for parameter, argument in zip(function.args.args, arguments, strict=False):
                inner[parameter.arg] = argument
            self._follow(function.body, inner | keywords, session, depth + 1)
        elif name not in ("log", "warn", "debug", "print"):
            session.unread.append(f"noxfile.py:{call.lineno}")

    def _assign(self, statement: ast.stmt, scope: _Scope) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                scope[name] = self._value(value, scope)
            case ast.Assign([ast.Attribute(_, "sessions")], value):
                scope["nox.options.sessions"] = self._value(value, scope)
            case ast.AugAssign(ast.Name() as target, operator, value):
                scope[target.id] = self._value(ast.BinOp(target, operator, value), scope)

    # Expressions

    def _value(self, node: ast.expr, scope: _Scope) -> Any:
        """Returns the text, list, mapping or truth that an expression comes to, or else UNKNOWN."""
        match node:
            case ast.Constant(None | bool() as value):
                return value
            case ast.Constant(other):
                return str(other)
            case ast.Name(name):
                found = scope.get(name, UNKNOWN)
                if isinstance(found, str):
                    return unless_secret(name, found)
                return found
            case ast.Attribute(_, "posargs"):
                return self._arguments
            case ast.Attribute(_, "python"):
                return scope.get("python", UNKNOWN)
            case ast.List(items) | ast.Tuple(items):
                return self._items(items, scope)
            case ast.Dict():
                return self._mapping(node, scope)
            case ast.JoinedStr(parts):
                return "".join(self._text(part, scope) for part in parts)[:_LONGEST]
            case ast.FormattedValue(inner):
                return self._value(inner, scope)
            case ast.Call(ast.Attribute(_, "dependency_groups"), [_, *groups]):
                return [f"--group={_as_text(group)}" for group in self._items(groups, scope)]
        return self._operation(node, scope)

    def _operation(self, node: ast.expr, scope: _Scope) -> Any:
        match node:
            case ast.BinOp(left, ast.Add(), right):
                start = self._value(left, scope)
                if isinstance(start, list):
                    return (start + as_items(self._value(right, scope)))[:_MOST]
                return (_as_text(start) + self._text(right, scope))[:_LONGEST]
            case ast.BoolOp(ast.Or(), options):
                for option in options:
                    if value := self._value(option, scope):
                        return value
                return None
            case ast.UnaryOp(ast.Not(), operand):
                value = self._value(operand, scope)
                if value != UNKNOWN:
                    return not value
            case ast.IfExp(test, if_true, if_false):
                return self._value(if_true if self._value(test, scope) else if_false, scope)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
                first, second = self._text(left, scope), self._text(right, scope)
                if UNKNOWN not in (first, second):
                    return (first == second) == isinstance(operator, ast.Eq)
        return UNKNOWN

    def _text(self, node: ast.expr, scope: _Scope) -> str:
        return _as_text(self._value(node, scope))

    def _items(self, nodes: Sequence[ast.expr], scope: _Scope) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += as_items(self._value(node.value, scope))
            else:
                items.append(self._value(node, scope))
        return items[:_MOST]

    def _mapping(self, node: ast.Dict, scope: _Scope) -> dict[str, Any]:
        mapping = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key:  # `**other` has none.
                mapping[self._text(key, scope)] = self._value(value, scope)
        return mapping

    def _keywords(self, call: ast.expr, scope: _Scope) -> dict[str, Any]:
        if not isinstance(call, ast.Call):
            return {}
        return {keyword.arg: self._value(keyword.value, scope) for keyword in call.keywords if keyword.arg}


def _decorators(function: ast.FunctionDef, name: str) -> list[ast.expr]:
    """Returns a function's decorators of one name, in any form from `@session` to `@nox.session(...)`."""
    found = []
    for decorator in function.decorator_list:
        called = decorator.func if isinstance(decorator, ast.Call) else decorator
        if ast.unparse(called).rpartition(".")[2].startswith(name):
            found.append(decorator)
    return found


def _is_selected(session: str, wanted: Sequence[str]) -> bool:
    """Checks whether `nox -s WANTED` runs a session, which it may name as `tests-3.12` or `tests(a=1)`."""
    for name in wanted:
        if name == session or name.startswith((f"{session}-", f"{session}(")):
            return True
    return not wanted


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else UNKNOWN

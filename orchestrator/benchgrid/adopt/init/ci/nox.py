"""Reads the sessions of a noxfile from its syntax tree, without importing it."""

import ast
import itertools
import shlex
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import UNKNOWN, Environment
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

_PROGRAMS = {
    "install": ["pip", "install"],
    "conda_install": ["conda", "install"],
    "chdir": ["cd"],
    "cd": ["cd"],
}
_PROGRAMS |= {name: [] for name in ("run", "run_install", "run_always")}
_MOST, _DEEPEST = 64, 3


def nox_sessions(repository: Repository, names: Sequence[str], arguments: Sequence[str]) -> list[Environment]:
    """Returns the named sessions, or all, once for each Python and parameter. `arguments` are those after `--`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(repository.read("noxfile.py"))
        return list(_Noxfile(tree, arguments).sessions(names))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        repository.notes.append("noxfile.py was not read: it is not valid Python.")
        return []


class _Noxfile:
    def __init__(self, tree: ast.Module, arguments: Sequence[str]) -> None:
        self._functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        self._arguments = list(arguments)
        self._globals: dict[str, Any] = {}
        for node in tree.body:
            self._assign(node, self._globals)

    def sessions(self, wanted: Sequence[str]) -> Iterator[Environment]:
        for function in self._functions.values():
            calls = {
                ast.unparse(getattr(node, "func", node)).rpartition(".")[2] + str(position): node
                for position, node in enumerate(function.decorator_list)
            }
            session = next((node for key, node in calls.items() if key.startswith("session")), None)
            if session is None:
                continue
            settings = self._keywords(session, self._globals)
            name = "".join(as_texts(settings.get("name"))) or function.name
            if wanted and not any(
                each == name or each.startswith((f"{name}-", f"{name}(")) for each in wanted
            ):
                continue
            axes = [[{"python": python} for python in as_texts(settings.get("python"))] or [{}]]
            axes += [self._parameters(node) for key, node in calls.items() if key.startswith("parametrize")]
            for parts in itertools.islice(itertools.product(*axes), _MOST):
                values = {key: value for part in parts for key, value in part.items()}
                environment = Environment(name, values.get("python", ""), values)
                self._follow(function.body, self._globals | values, environment, depth=0)
                yield environment

    def _parameters(self, decorator: ast.expr) -> list[dict[str, str]]:
        given = [self._value(node, self._globals) for node in getattr(decorator, "args", [])]
        if len(given) < 2:
            return [{}]
        names = ",".join(as_texts(given[0])).replace(" ", "").split(",")
        return [dict(zip(names, as_texts(row), strict=False)) for row in as_items(given[1])] or [{}]

    def _follow(self, body: Sequence[ast.stmt], names: dict[str, Any], into: Environment, depth: int) -> None:
        for node in body:
            if isinstance(node, ast.If):
                test = self._value(node.test, names)
                self._follow(node.body if test and test != UNKNOWN else node.orelse, names, into, depth)
            elif isinstance(node, ast.With | ast.Try):
                self._follow(node.body, names, into, depth)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self._call(node.value, names, into, depth)
            elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).startswith("session.env["):
                name = self._value(getattr(node.targets[0], "slice", node.value), names)
                into.env[_text(name)] = _text(self._value(node.value, names))
            else:
                self._assign(node, names)

    def _call(self, call: ast.Call, names: dict[str, Any], into: Environment, depth: int) -> None:
        owner, _, method = ast.unparse(call.func).rpartition(".")
        given, keywords = self._items(call.args, names), self._keywords(call, names)
        if isinstance(names.get(owner), list) and method in ("append", "extend") and given:
            names[owner] = [*names[owner], *as_items(given[0])][:_MOST]
        elif owner and method in _PROGRAMS:
            env = [f"{name}={_text(value)}" for name, value in as_mapping(keywords.get("env")).items()]
            into.script.append(shlex.join(["env", *env, *_PROGRAMS[method], *map(_text, given)]))
            if _PROGRAMS[method] == ["cd"]:
                into.script[-1] = into.script[-1].removeprefix("env ")
        elif not owner and method in self._functions and depth < _DEEPEST and len(into.script) < _MOST:
            function = self._functions[method]
            parameters = dict(zip((each.arg for each in function.args.args), given, strict=False))
            self._follow(function.body, self._globals | parameters | keywords, into, depth + 1)

    def _assign(self, node: ast.stmt, names: dict[str, Any]) -> None:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                names[name] = self._value(value, names)
            case ast.AugAssign(ast.Name() as target, operator, value):
                names[target.id] = self._value(ast.BinOp(target, operator, value), names)

    def _keywords(self, call: ast.expr, names: dict[str, Any]) -> dict[str, Any]:
        return {
            each.arg: self._value(each.value, names) for each in getattr(call, "keywords", []) if each.arg
        }

    def _items(self, nodes: Sequence[ast.expr], names: dict[str, Any]) -> list[Any]:
        items = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            value = self._value(node.value if isinstance(node, ast.Starred) else node, names)
            items += as_items(value) if is_starred else [value]
        return items[:_MOST]

    def _value(self, node: ast.expr, names: dict[str, Any]) -> Any:
        """Returns the text, list, mapping or truth that an expression comes to, or else UNKNOWN."""
        match node:
            case ast.Constant(value):
                return value if value is None or isinstance(value, bool) else str(value)
            case ast.Name(name):
                found = names.get(name, UNKNOWN)
                return unless_secret(name, found) if isinstance(found, str) else found
            case ast.Attribute(_, "posargs"):
                return self._arguments
            case ast.Attribute(_, "python"):
                return names.get("python", UNKNOWN)
            case ast.List(items) | ast.Tuple(items):
                return self._items(items, names)
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {
                    _text(self._value(key, names)): self._value(item, names) for key, item in pairs if key
                }
            case ast.JoinedStr(parts):
                return "".join(_text(self._value(part, names)) for part in parts)[:1000]
            case ast.FormattedValue(inner):
                return self._value(inner, names)
            case ast.BinOp(left, ast.Add(), right):
                first, second = self._value(left, names), self._value(right, names)
                if isinstance(first, list):
                    return [*first, *as_items(second)][:_MOST]
                return (_text(first) + _text(second))[:1000]
            case ast.BoolOp(ast.Or(), options):
                return next(filter(None, (self._value(option, names) for option in options)), None)
            case ast.UnaryOp(ast.Not(), operand):
                return UNKNOWN if (value := self._value(operand, names)) == UNKNOWN else not value
            case ast.IfExp(test, body, other):
                return self._value(body if self._value(test, names) else other, names)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
                sides = _text(self._value(left, names)), _text(self._value(right, names))
                return UNKNOWN if UNKNOWN in sides else (sides[0] == sides[1]) == isinstance(operator, ast.Eq)
            case ast.Call(ast.Attribute(_, "dependency_groups"), [_, *groups]):
                return [f"--group={_text(group)}" for group in self._items(groups, names)]
        return UNKNOWN


def _text(value: object) -> str:
    return value if isinstance(value, str) else UNKNOWN

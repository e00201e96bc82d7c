"""Every use of pytest's private API, and of what differs between pytest 6.2 and today's."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import inspect
import os
from types import CodeType
from typing import Any, Callable, ContextManager, Iterable, Iterator, Mapping, Tuple, TypeVar

import pytest
from _pytest import capture
from _pytest.assertion import rewrite
from _pytest.fixtures import FixtureDef
from _pytest.reports import CollectReport  # Public only from pytest 7.

Key = TypeVar("Key")
Rewriter = Callable[[Any, Any], Tuple[Any, CodeType]]
"""Takes a file's path and pytest's config. Returns what identifies the file's source, and its code."""


def path_of(node: Any) -> str:
    return str(node.path if hasattr(node, "path") else node.fspath)


def is_test_file(collector: Any) -> bool:
    """Checks whether a collector is a file of tests. Before pytest 8, a package counted as a file."""
    return isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)


def empty_collect_report(collector: Any) -> Any:
    """Returns a report that says that a collector holds no tests, so that it is not imported."""
    return CollectReport(collector.nodeid, "passed", None, [])


def failed_collect_report(collector: Any, message: str) -> Any:
    return CollectReport(collector.nodeid, "failed", message, [])


def limit_conftests_as_without_settings(config: Any, root: str) -> None:
    """Undoes the effect of the empty settings beside the sources on how far up pytest looks for conftest.py.

    Without any settings, it stops at the rootdir from pytest 7.4 on, and earlier releases do not stop.
    """
    options, around = config.known_args_namespace, os.path.dirname(root)
    if options.confcutdir == around and getattr(pytest, "version_tuple", ()) >= (7, 4):
        options.confcutdir = str(config.rootpath)


def redirect_terminal(config: Any, replace: Callable[[Any], object]) -> None:
    """Replaces the file to which pytest's terminal writes. The function is given the present one."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        reporter._tw._file = replace(reporter._tw._file)


def capture_into_standard_output() -> None:
    """Makes pytest's own capture pass all output on at once, where it would keep it in a temporary file.

    That file is lost with a process that crashes. All else stays: pytest gives each phase of a test the
    same streams as ever, puts back those that a test has closed or replaced, and refuses to read input.
    """
    module: Any = capture
    real_capture, real_file = module._get_multicapture, module.TemporaryFile

    def passing_capture(method: str) -> Any:
        module._get_multicapture = real_capture  # For a test that runs pytest in its own process.
        if method == "sys":
            return real_capture("tee-sys")
        if method != "fd":
            return real_capture(method)
        module.TemporaryFile = lambda **_: open(os.dup(1), "wb", buffering=0)  # noqa: SIM115
        try:
            streams = real_capture(method)
        finally:
            module.TemporaryFile = real_file
        for stream in (streams.out, streams.err):
            stream.snap = functools.partial(_read_nothing, stream.tmpfile)
        return streams

    module._get_multicapture = passing_capture


def keep_standard_input(config: Any) -> None:
    """Makes pytest put back the present standard input whenever it suspends its capture, as at a breakpoint."""
    streams = getattr(config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
    saved = getattr(getattr(streams, "in_", None), "targetfd_save", None)
    if saved is not None:
        os.dup2(0, saved, inheritable=False)


def _read_nothing(file: Any) -> str:
    file.flush()  # As reading would, this raises if a test has closed the file.
    return ""


def watch_shared_teardowns(watch: Callable[[], ContextManager[None]]) -> None:
    """Runs within a context each tear-down that belongs to a class, a module, a package or the session."""
    real_finish, real_add = FixtureDef.finish, pytest.Collector.addfinalizer

    def finish(fixturedef: Any, request: Any) -> None:
        __tracebackhide__ = True
        is_shared = fixturedef.scope != "function" and not isinstance(request.node, pytest.Item)
        with watch() if is_shared and fixturedef._finalizers else contextlib.nullcontext():
            real_finish(fixturedef, request)

    def addfinalizer(collector: Any, finalizer: Callable[[], object]) -> None:
        def watched() -> None:
            __tracebackhide__ = True
            with watch():
                finalizer()

        real_add(collector, watched)

    FixtureDef.finish = finish  # type: ignore[method-assign,assignment]
    pytest.Collector.addfinalizer = addfinalizer  # type: ignore[method-assign,assignment]


def items_in_order(keys: Iterable[Key], items: Mapping[Key, Any]) -> list[Any]:
    """Returns the item for each key. Where a key comes again, it gets a new copy of its item."""
    seen, ordered = set(), []
    for key in keys:
        item = items[key]
        if key in seen:
            item = copy_item(item)
        ordered.append(item)
        seen.add(key)
    return ordered


def copy_item(item: Any) -> Any:
    """Copies an item that has not run, so that pytest gives it its own fixtures and instance of a class."""
    twin = copy.copy(item)
    twin._report_sections, twin.user_properties = [], list(item.user_properties)
    for name in ("stash", "_store"):  # Before pytest 7, it has only the second name.
        if name in vars(item):
            setattr(twin, name, _copy_stash(getattr(item, name)))
    if getattr(item, "cls", None) is not None:
        vars(twin).pop("_instance", None)
        twin._obj = None
    if hasattr(twin, "_initrequest"):
        twin._initrequest()
    return twin


def _copy_stash(stash: Any) -> Any:
    """Copies the dictionary in which plugins keep their data about an item."""
    twin = copy.copy(stash)
    for storage in stash.__slots__:
        setattr(twin, storage, dict(getattr(stash, storage)))
    return twin


def fail_test(item: Any, reason: str) -> None:
    """Makes a test fail without running its body."""
    item.runtest = _Failure(reason)


def fixture_value(item: Any, name: str) -> Any:
    """Returns the value that a running test has for a fixture, or None."""
    return (getattr(item, "funcargs", None) or {}).get(name)


def named_fixtures(item: Any) -> set[str]:
    """Returns the fixtures that a test asks for itself, as opposed to those that are used for it automatically."""
    names = set(getattr(getattr(item, "_fixtureinfo", None), "argnames", ()))
    for mark in item.iter_markers("usefixtures"):
        names.update(mark.args)
    return names


def shared_with_others(item: Any) -> list[str]:
    """Returns the names of what a test has in common with others of its file: its class and a module's fixtures."""
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    shared = [name for name, found in definitions.items() if found and found[-1].scope == "module"]
    # A hook may have renamed the test, so that its id no longer shows the class.
    if getattr(item, "cls", None):
        shared.append(f"class {item.cls.__name__}")
    return shared


def fixture_key(fixturedef: Any, request: Any) -> str:
    """Names one set-up of a fixture, the same in every process: its name, its scope's node and its parameter."""
    return f"{fixturedef.argname} {request.node.nodeid} {getattr(request, 'param_index', 0)}"


@contextlib.contextmanager
def failing_fixture(fixturedef: Any, reason: str) -> Iterator[None]:
    """Makes a fixture fail without running its function."""
    function, fixturedef.func = fixturedef.func, _Failure(reason)
    try:
        yield
    finally:
        fixturedef.func = function


class _Failure:
    """Stands in for a function or a method, and fails when it is called."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __get__(self, instance: object, owner: object = None) -> _Failure:
        return self

    def __call__(self, *args: object, **kwargs: object) -> None:
        pytest.fail(self._reason, pytrace=False)


def approx_classes() -> tuple[type, list[type]]:
    """Returns the class that `pytest.approx` makes for one number, and all the classes that it makes."""
    scalar = type(pytest.approx(0.0))
    base = scalar.__mro__[1]
    return scalar, [base, *base.__subclasses__()]


def wrap_rewriter(wrap: Callable[[Rewriter], Rewriter]) -> bool:
    """Wraps the function that rewrites a file's assertions. Returns False if pytest no longer calls it so."""
    is_called = "_rewrite_test" in rewrite.AssertionRewritingHook.exec_module.__code__.co_names
    if not is_called or len(inspect.signature(rewrite._rewrite_test).parameters) != 2:
        return False
    rewrite._rewrite_test = wrap(rewrite._rewrite_test)  # type: ignore[assignment]
    return True


def watch_bounds(callback: Callable[[Any, Any], None], is_wanted: Callable[[str], bool]) -> None:
    """Calls back with the smaller and the larger side of each `assert a < b`, in the functions of some names.

    pytest gives each side a name of its own, so the call evaluates nothing again. Another pytest may load the
    cached bytecode, and so that falls back on `slice`, which takes any two values.
    """
    real = rewrite.rewrite_asserts

    def rewrite_asserts(module: ast.Module, *args: Any, **kwargs: Any) -> None:
        real(module, *args, **kwargs)
        _BoundWatcher(is_wanted).visit(module)

    vars(rewrite).update(rewrite_asserts=rewrite_asserts, benchgrid_bound=callback)


class _BoundWatcher(ast.NodeTransformer):
    def __init__(self, is_wanted: Callable[[str], bool]) -> None:
        self._is_wanted, self._is_inside = is_wanted, False

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        was_inside, self._is_inside = self._is_inside, self._is_wanted(node.name)
        self.generic_visit(node)
        self._is_inside = was_inside
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        value, name = node.value, getattr(node.targets[0], "id", "")
        if not (self._is_inside and name.startswith("@py_assert") and isinstance(value, ast.Compare)):
            return node
        sides = [value.left, value.comparators[0]]
        if isinstance(value.ops[0], (ast.Gt, ast.GtE)):
            sides.reverse()
        elif not isinstance(value.ops[0], (ast.Lt, ast.LtE)):
            return node
        if not all(isinstance(side, (ast.Name, ast.Constant)) for side in sides):
            return node
        built_ins, pytests = ast.Name("@py_builtins", ast.Load()), ast.Name("@pytest_ar", ast.Load())
        lookup = [pytests, ast.Constant("benchgrid_bound"), ast.Attribute(built_ins, "slice", ast.Load())]
        callback = ast.Call(ast.Attribute(built_ins, "getattr", ast.Load()), lookup, [])
        return [
            node,
            ast.fix_missing_locations(ast.copy_location(ast.Expr(ast.Call(callback, sides, [])), node)),
        ]

    def generic_visit(self, node: ast.AST) -> ast.AST:
        return node if isinstance(node, ast.expr) else super().generic_visit(node)  # Only statements matter.


def before_rewriting_asserts(change: Callable[[ast.Module, str], None]) -> None:
    """Has a function change each module's tree before pytest does. pytest's cached bytecode is then not used."""
    real = rewrite.rewrite_asserts

    def rewrite_asserts(module: ast.Module, source: bytes, path: Any = None, config: Any = None) -> None:
        change(module, str(path))
        real(module, source, path, config)

    vars(rewrite).update(
        rewrite_asserts=rewrite_asserts, _read_pyc=lambda *_: None, _write_pyc=lambda *_: False
    )

"""The hooks that rewritten code calls. They record the calls and the operators that make arrays."""

from __future__ import annotations

import functools
import operator
import sys
from typing import TYPE_CHECKING, Any, Callable, Sequence

from . import LibraryLayout
from .stacks import FileKind

if TYPE_CHECKING:
    from .recorder import Recorder
    from .rounding import Rounding

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = dict(vars(operator))
_OPERATOR_NAMES = {
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "pow": "power",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
"""NumPy's names, where they differ from those in `operator`."""
_PLAIN = frozenset({int, float, bool, str, bytes, list, tuple, dict, set, type(None)})
_COMPUTING_BUILT_INS = (sum, abs, pow, round, divmod)
_COMPUTING_MODULES = frozenset({"math", "cmath", "statistics", "numpy", "scipy"})
"""Their results count even if no array goes in or comes out."""
_FORWARDING_MODULES = frozenset({"_operator", "_functools", "functools"})
_UNFILLED = frozenset({"numpy.empty", "numpy.empty_like", "numpy.ndarray"})
_TESTING_MODULES = ("pytest", "_pytest", "numpy.testing")
"""Their functions are never recorded."""


class Hooks:
    """Passes everything through until it has a recorder, which is once NumPy has been imported.

    A framework's compiler may read these methods as it reads the code that calls them, so each first checks that
    the recorder is on, which it never is then.
    """

    def __init__(self, is_standard: Callable[[str], bool], layouts: Sequence[LibraryLayout] = ()) -> None:
        self.recorder: Recorder | None = None
        self.rounding: Rounding | None = None
        self._is_standard = is_standard
        self._testing_modules: tuple[str, ...] = _TESTING_MODULES
        self._public_names: dict[str, str] = {}
        for layout in layouts:
            self._testing_modules += layout.testing_modules
            self._public_names.update(layout.public_names)

    def callee(self, function: Any) -> Any:
        """Returns a function, or one that calls it and records that."""
        if self.recorder is None or not self.recorder.is_on_here or type(function) in _PLAIN:
            return function
        module, name = _names_of(function)
        package = module.partition(".")[0]
        is_computing = package in _COMPUTING_MODULES or any(function is each for each in _COMPUTING_BUILT_INS)
        is_standard = self._is_standard(package) and package not in _FORWARDING_MODULES
        if (is_standard and not is_computing) or module.startswith(self._testing_modules):
            return function
        title = _public_name(module, name, self._public_names.get(package, package))
        return functools.partial(_call, self, function, title, is_computing)

    def operate(self, name: str, left: Any, right: Any) -> Any:
        """Applies a binary operator, by its name in `operator`, and records that."""
        __tracebackhide__ = True
        recorder = self.recorder
        if recorder is None or not recorder.is_on_here:
            return _OPERATORS[name](left, right)
        is_rounded = self.rounding and float in (type(left), type(right))
        if type(left) in _PLAIN and type(right) in _PLAIN and not is_rounded:
            return _OPERATORS[name](left, right)
        from .recorder import Operation

        operation = Operation(
            self._operator_title(name, left, right),
            self.altered(_OPERATORS[name], name),
            (left, right),
            {},
            recorder.stacks.current(),
            is_call=True,
            is_open=True,
            needs_arrays=not is_rounded,
        )
        return recorder.run(operation)

    def altered(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        """Returns a function as it is, or with the other rounding that the host has asked for."""
        if (
            self.rounding
            and self.recorder
            and self.recorder.stacks.kind_of(_file_of(function)) is not FileKind.PROJECT
        ):
            return self.rounding.altered(function, name)
        return function

    def branch(self, condition: Any) -> Any:
        """Evaluates a condition, and notes which way its line went."""
        __tracebackhide__ = True
        if self.recorder is None or not self.recorder.is_on_here:
            return condition
        is_taken, caller = bool(condition), sys._getframe(1)
        self.recorder.note_branch(caller.f_code.co_filename, caller.f_lineno, is_taken)
        return is_taken

    def _operator_title(self, name: str, left: Any, right: Any) -> str:
        """Names an operator after the library that computes it: a framework before NumPy, and that before Python."""
        package = str(type(left).__module__).partition(".")[0]
        other = str(type(right).__module__).partition(".")[0]
        if package == "builtins" or (package == "numpy" and other != "builtins"):
            package = other
        if name.startswith("i"):  # As in `iadd`, for `+=`.
            name = name[1:]
        return f"{self._public_names.get(package, package)}.{_OPERATOR_NAMES.get(name, name)}"


def _call(hooks: Hooks, function: Any, name: str, is_computing: bool, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    from .recorder import Operation

    recorder = hooks.recorder
    assert recorder
    operation = Operation(
        name,
        hooks.altered(_filling(function) if name in _UNFILLED else function, name),
        args,
        kwargs,
        recorder.stacks.current(),
        is_call=True,
        region=recorder.stacks.package_of(_file_of(function)),
        is_open=True,
        subject=_subject_of(function),
        needs_arrays=not is_computing,
    )
    return recorder.run(operation)


def _filling(make: Callable[..., Any]) -> Callable[..., Any]:
    """Makes an unfilled array hold zeros, since its garbage would differ between any two runs."""

    def make_filled(*args: Any, **kwargs: Any) -> Any:
        array = make(*args, **kwargs)
        if array.dtype.kind in "biufc" and array.flags.owndata:
            array.fill(0)
        return array

    return make_filled


def _is_method(function: Any) -> bool:
    return type(function).__name__ in ("method", "builtin_function_or_method", "method-wrapper")


def _subject_of(function: Any) -> Any:
    return function.__self__ if _is_method(function) else function


def _names_of(function: Any) -> tuple[str, str]:
    """Returns the module and the name of anything that can be called. An object goes by its class."""
    subject = _subject_of(function)
    if _is_method(function) and subject is not None and not isinstance(subject, type(sys)):
        if type(subject).__name__ == "ufunc":
            return "numpy", f"{subject.__name__}.{function.__name__}"
        owner = subject if isinstance(subject, type) else type(subject)
        return str(owner.__module__), f"{owner.__name__}.{function.__name__}"
    try:
        module, name = getattr(function, "__module__", None), function.__name__
    except Exception:  # An object's own `__getattr__` can raise anything.
        module, name = None, type(function).__name__
    if module is None and type(function).__name__ == "ufunc":
        module = "numpy" if hasattr(sys.modules["numpy"], name) else "scipy.special"
    return str(module or type(function).__module__), str(name)


@functools.lru_cache(maxsize=None)
def _public_name(module: str, name: str, public_package: str) -> str:
    """Returns a name under the shortest part of its module's path that offers it, as in `numpy.linalg.svd`."""
    if module == "builtins":
        return name
    package, *submodules = module.split(".")
    outer_name = name.partition(".")[0]
    own = _member(module, outer_name)
    if own is not None and _member(package, outer_name) is not own:
        path = package
        for submodule in submodules:
            if _is_private(package) or _is_private(submodule):
                break
            path = f"{path}.{submodule}"
            if _member(path, outer_name) is own:
                return f"{path}.{name}"
    return f"{public_package}.{name}"


def _member(module: str, name: str) -> Any:
    """Looks a name up in an imported module, without running the module's own `__getattr__`."""
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def _is_private(module: str) -> bool:
    return module.startswith("_") or module in ("src", "core", "python")


def _file_of(function: Any) -> str:
    """Returns the file that holds a callable's Python code, if it has any."""
    if type(function).__name__ not in ("function", "method"):
        function = type(function).__call__
    code = getattr(function, "__code__", None)
    return code.co_filename if code and not code.co_filename.endswith(".pyx") else "<compiled>"

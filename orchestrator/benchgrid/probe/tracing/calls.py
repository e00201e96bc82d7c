"""The hooks that rewritten code calls. They record the calls and the operators that make arrays."""

from __future__ import annotations

import functools
import operator
import sys
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from .recorder import Recorder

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
_NEVER_RECORDED = ("pytest", "_pytest", "numpy.testing", "torch.testing")
_UNFILLED = frozenset({"numpy.empty", "numpy.empty_like", "numpy.ndarray"})


class Hooks:
    """Passes everything through until it has a recorder, which is once NumPy has been imported.

    torch's compiler reads these methods as it reads the code that calls them, so each first checks that the
    recorder is on, which it never is then.
    """

    def __init__(self, is_standard: Callable[[str], bool]) -> None:
        self.recorder: Recorder | None = None
        self._is_standard = is_standard

    def callee(self, function: Any) -> Any:
        """Returns a function, or one that calls it and records that."""
        if self.recorder is None or not self.recorder.is_on_here or type(function) in _PLAIN:
            return function
        module, name = _names_of(function)
        package = module.partition(".")[0]
        is_computing = package in _COMPUTING_MODULES or any(function is each for each in _COMPUTING_BUILT_INS)
        is_standard = self._is_standard(package) and package not in _FORWARDING_MODULES
        if (is_standard and not is_computing) or module.startswith(_NEVER_RECORDED):
            return function
        return functools.partial(_call, self.recorder, function, _public_name(module, name), is_computing)

    def operate(self, name: str, left: Any, right: Any) -> Any:
        __tracebackhide__ = True
        recorder = self.recorder
        if recorder is None or not recorder.is_on_here or (type(left) in _PLAIN and type(right) in _PLAIN):
            return _OPERATORS[name](left, right)
        from .recorder import Operation

        packages = [_public_package(str(type(each).__module__)) for each in (left, right)]
        package = max(packages, key=lambda each: (each != "builtins", each != "numpy"))
        plain_name = name[1:] if name.startswith("i") else name
        title = f"{package}.{_OPERATOR_NAMES.get(plain_name, plain_name)}"
        stack = recorder.stacks.current()
        return recorder.run(
            Operation(
                title,
                _OPERATORS[name],
                (left, right),
                {},
                stack,
                is_call=True,
                is_open=True,
                needs_arrays=True,
            )
        )

    def branch(self, condition: Any) -> Any:
        __tracebackhide__ = True
        if self.recorder is None or not self.recorder.is_on_here:
            return condition
        is_taken, caller = bool(condition), sys._getframe(1)
        self.recorder.note_branch(caller.f_code.co_filename, caller.f_lineno, is_taken)
        return is_taken


def _call(
    recorder: Recorder, function: Any, name: str, is_computing: bool, /, *args: Any, **kwargs: Any
) -> Any:
    __tracebackhide__ = True
    from .recorder import Operation

    operation = Operation(
        name,
        _filling(function) if name in _UNFILLED else function,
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
        return "numpy" if hasattr(sys.modules["numpy"], name) else "scipy.special", name
    return str(module or type(function).__module__), str(name)


def _public_package(module: str) -> str:
    package = module.partition(".")[0]
    return {"jaxlib": "jax", "tensorflow": "tf"}.get(package, package)


@functools.lru_cache(maxsize=None)
def _public_name(module: str, name: str) -> str:
    """Returns a name under the shortest part of its module's path that offers it, as in `numpy.linalg.svd`."""
    if module == "builtins":
        return name
    parts, first = module.split("."), name.partition(".")[0]
    own = getattr(sys.modules.get(module), "__dict__", {}).get(first)
    for path in (".".join(parts[:end]) for end in range(2, len(parts) + 1)):
        is_public = not any(
            part.startswith("_") or part in ("src", "core", "python") for part in path.split(".")
        )
        offers = [
            getattr(sys.modules.get(each), "__dict__", {}).get(first) is own for each in (parts[0], path)
        ]
        if own is not None and is_public and offers == [False, True]:
            return f"{path}.{name}"
    return f"{_public_package(module)}.{name}"


def _file_of(function: Any) -> str:
    """Returns the file that holds a callable's Python code, if it has any."""
    is_function = type(function).__name__ in ("function", "method")
    code = getattr(function if is_function else type(function).__call__, "__code__", None)
    return code.co_filename if code else "<compiled>"

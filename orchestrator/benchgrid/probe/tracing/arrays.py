"""Finds the arrays in an operation's arguments and results, whichever library they belong to."""

from __future__ import annotations

import abc
import copy
from typing import Any, Callable, NamedTuple

import numpy as np

_MOST_ITEMS = 2_000
"""How many items of one value's containers are looked at."""
_MOST_NUMBERS = 8
_OPEN_OBJECTS = ("scipy.sparse.", "scipy.interpolate.", "numpy.polynomial.")
"""The modules whose objects are little more than some arrays."""
_NARROW = ("bfloat", "float8")


class ArrayType(abc.ABC):
    """How one library's arrays are read and changed."""

    @abc.abstractmethod
    def holds(self, value: Any) -> bool:
        """Checks whether a value is one of its arrays, with its numbers at hand."""

    @abc.abstractmethod
    def to_numpy(self, value: Any) -> Any:
        """Returns an array's numbers on the host. It may raise for one that has none, such as a sparse one."""

    @abc.abstractmethod
    def with_numbers(self, value: Any, numbers: Any) -> Any:
        """Returns the array with other numbers: itself, changed in place, where the library allows that."""

    def dtype_of(self, value: Any) -> str:
        return str(value.dtype.name)

    def widened(self, value: Any) -> Any:
        """Returns a copy of an array of floating-point numbers in double precision."""
        raise NotImplementedError

    def in_double(self, value: Any) -> Any:
        """Returns the same as `widened`, for the test to go on with. It keeps its place in a graph of gradients."""
        return self.widened(value)

    def widen_weights(self, model: Any) -> None:  # noqa: B027
        """Puts a model's weights into double precision, if the value is one of this library's models."""

    def written_by(self, name: str, subject: Any) -> list[Callable[[], Any]]:
        """Returns a getter for each array that a method is about to write, and neither takes nor returns."""
        return []


class NumPyArrays(ArrayType):
    def holds(self, value: Any) -> bool:
        return isinstance(value, (np.ndarray, np.generic))

    def to_numpy(self, value: Any) -> Any:
        return value

    def with_numbers(self, value: Any, numbers: Any) -> Any:
        if self.dtype_of(value).startswith(_NARROW):
            numbers = numbers.astype(value.dtype)
        if isinstance(value, np.generic):
            return numbers[()]
        if (value.shape, value.dtype) != (numbers.shape, numbers.dtype) or not value.flags.writeable:
            return numbers
        np.asarray(value)[...] = numbers
        return value

    def widened(self, value: Any) -> Any:
        return value.astype(np.complex128 if value.dtype.kind == "c" else np.float64)


class PythonFloats(ArrayType):
    """The results of such calls as `math.exp` and `scipy.integrate.quad`."""

    def holds(self, value: Any) -> bool:
        return type(value) in (float, complex)

    def to_numpy(self, value: Any) -> Any:
        return value

    def with_numbers(self, value: Any, numbers: Any) -> Any:
        return numbers.item()

    def dtype_of(self, value: Any) -> str:
        return "complex128" if type(value) is complex else "float64"


class Array(NamedTuple):
    """An array of any library, with its numbers as a NumPy array."""

    value: Any
    type: ArrayType
    numbers: Any

    @property
    def dtype(self) -> str:
        return self.type.dtype_of(self.value)

    @property
    def is_plain_number(self) -> bool:
        return isinstance(self.type, PythonFloats)


class Arrays:
    """The kinds of array that this process has."""

    def __init__(self) -> None:
        self.types: list[ArrayType] = [NumPyArrays(), PythonFloats()]

    def in_result(self, result: Any) -> list[Array]:
        found: list[Array] = []

        def collect(value: Any) -> Any:
            array = self._read(value)
            if array:
                found.append(array)
            return value

        _mapped(result, collect)
        return found

    def in_arguments(self, arguments: Any) -> tuple[list[Array], str]:
        """Returns the arrays among some arguments, and the first few plain numbers as text."""
        found: list[Array] = []
        numbers: list[str] = []

        def collect(value: Any) -> Any:
            if type(value) in (int, float, complex):
                if len(numbers) < _MOST_NUMBERS and abs(value) < 2**64:
                    numbers.append(repr(value))
                return value
            array = self._read(value)
            if array:
                found.append(array)
            return value

        _mapped(arguments, collect)
        return found, ", ".join(numbers)

    def written_by(self, name: str, subject: Any) -> list[Callable[[], Any]]:
        getters = []
        for kind in self.types:
            getters += kind.written_by(name, subject)
        return getters

    def changed(self, structure: Any, change: Callable[[Array], Any]) -> Any:
        """Returns a structure in which each array has been replaced by what `change` makes of it."""

        def apply(value: Any) -> Any:
            array = self._read(value)
            return change(array) if array else value

        return _mapped(structure, apply)

    def _read(self, value: Any) -> Array | None:
        for kind in self.types:
            if kind.holds(value):
                try:
                    numbers = np.asarray(kind.to_numpy(value))
                except Exception:
                    return None
                if numbers.dtype.name.startswith(_NARROW):
                    numbers = numbers.astype(np.float32)
                # A long double has padding, whose bytes are garbage.
                is_numeric = numbers.dtype.kind in "biufc" and numbers.dtype.char not in "gG"
                return Array(value, kind, numbers) if is_numeric else None
        return None


def _mapped(structure: Any, apply: Callable[[Any], Any]) -> Any:
    """Applies a function to the leaves of a structure. A container is copied only if an item of it is replaced."""
    room = _MOST_ITEMS

    def visit(value: Any, depth: int) -> Any:
        nonlocal room
        if isinstance(value, (tuple, list)):
            if len(value) > room:
                return value
            items = dict(enumerate(value))
        elif isinstance(value, dict):
            items = value
        elif str(type(value).__module__).startswith(_OPEN_OBJECTS):
            items = getattr(value, "__dict__", {})
        else:
            return apply(value)
        if len(items) > room or depth > 8:
            return value
        room -= len(items)
        replaced = {}
        for key, item in list(items.items()):
            new = visit(item, depth + 1)
            if new is not item:
                replaced[key] = new
        if not replaced:
            return value
        return _with_items(value, {**items, **replaced})

    return visit(structure, 0)


def _with_items(container: Any, items: dict[Any, Any]) -> Any:
    """Returns a copy of a tuple, a list, a dictionary or an object, with other items."""
    if isinstance(container, (tuple, list)):
        return getattr(container, "_make", type(container))(list(items.values()))
    changed = copy.copy(container)
    if isinstance(changed, dict):
        changed.update(items)
    else:
        vars(changed).update(items)
    return changed

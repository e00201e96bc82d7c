"""The state of a test process that one test can leave behind for another, and how to put it back.

All of it is read into slots: the settings of the interpreter and of well-known libraries, and the attributes of
the project's own modules. Each framework reads its settings in its own folder.
"""

from __future__ import annotations

import functools
import re
import reprlib
import sys
import threading
from types import ModuleType, SimpleNamespace
from typing import Any, Callable, Collection, Iterator, Mapping, Tuple

_MISSING = object()
"""The value of an attribute that does not exist."""
_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_CONTAINERS = (list, tuple, dict, set)
_CACHED_FUNCTION = type(functools.lru_cache(len))

_DEEPEST = 3
"""How far containers, and the objects of a module, are followed."""
_MOST_ITEMS = 5_000
_MOST_SLOTS = 200_000
_LONGEST_LITERAL = 200
_MOST_ITEMS_IN_LITERAL = 30

_SHORT = reprlib.Repr()
_SHORT.maxother = _SHORT.maxstring = 80


class Slot:
    """One place that holds state, with its value at one moment and the function that assigns another."""

    def __init__(self, value: Any, assign: Callable[[Any], object]) -> None:
        self.value = value
        self.assign = assign
        self._contents = _copy(value, _DEEPEST)

    def differs_from(self, other: Slot) -> bool:
        return not _is_same(self._contents, other._contents, _DEEPEST)

    def restore(self) -> None:
        """Puts the value back, with the contents that it had."""
        value, contents = self.value, self._contents
        # A container is refilled in place, since others may hold it too.
        if value is not contents:
            if isinstance(value, (dict, set)):
                value.clear()
                value.update(contents)
            elif isinstance(value, list):
                value[:] = contents
            elif _is_array(value):
                value[...] = contents
        self.assign(value)

    @property
    def literal(self) -> str | None:
        """Its value as a short literal of Python, if it is one, which means the same in another process."""
        if not _is_literal(self._contents, _DEEPEST):
            return None
        text = repr(self._contents)
        return text if len(text) <= _LONGEST_LITERAL else None

    @property
    def text(self) -> str | None:
        """Its value for a reader, without addresses, or None if it is missing."""
        if self.value is _MISSING:
            return None
        return self.literal or re.sub(r"( at)? 0x[0-9a-f]+", "", _SHORT.repr(self._contents))


Slots = Iterator[Tuple[str, Slot]]


def _is_array(value: Any) -> bool:
    return type(value).__name__ == "ndarray" and value.size <= _MOST_ITEMS and not value.dtype.hasobject


def _is_container(value: Any) -> bool:
    # `isinstance` would ask a lazy proxy for its class, and so load it.
    return issubclass(type(value), _CONTAINERS) and len(value) <= _MOST_ITEMS


def _copy(value: Any, depth: int) -> Any:
    """Copies containers and small arrays, and keeps every other object as it is."""
    if _is_array(value):
        return value.copy()
    if not depth or not _is_container(value):
        return value
    if isinstance(value, dict):
        return {key: _copy(item, depth - 1) for key, item in list(value.items())}
    if isinstance(value, list):
        return [_copy(item, depth - 1) for item in value]
    if isinstance(value, set):
        return set(value)
    return value


def _is_same(one: Any, other: Any, depth: int) -> bool:
    """Compares two copies. It calls no `__eq__` of the project's, so other objects must be identical."""
    if one is other:
        return True
    if type(one) is not type(other):
        return False
    if _is_array(one):
        return bool(one.shape == other.shape and one.tobytes() == other.tobytes())
    if type(one) in _PLAIN or type(one) is set:
        return bool(one == other)
    if not depth or not _is_container(one) or len(one) != len(other):
        return False
    if isinstance(one, dict):
        # The order of its keys is state too.
        return list(one) == list(other) and _is_same(list(one.values()), list(other.values()), depth)
    return all(_is_same(item, other_item, depth - 1) for item, other_item in zip(one, other))


def _is_literal(value: Any, depth: int) -> bool:
    if type(value) in _PLAIN:
        # Python has no literal for NaN or for infinity.
        return bool(value == value) and value not in (float("inf"), float("-inf"))
    if not depth or type(value) not in _CONTAINERS or len(value) > _MOST_ITEMS_IN_LITERAL:
        return False
    items = list(value)
    if isinstance(value, dict):
        items += value.values()
    return all(_is_literal(item, depth - 1) for item in items)


# The project's own state.


class ProjectState:
    """The attributes of the project's modules, of their classes and of the objects that they hold, as slots."""

    def __init__(self, root: str, packages: Collection[str]) -> None:
        """Reads the modules whose files lie beneath a root, or that belong to some installed packages."""
        self.slots: dict[str, Slot] = {}
        self._owners: dict[str, Any] = {}
        self._modules = _modules_of_project(root, packages)
        # Test files come last, as they often hold the library's objects too, under names that say less.
        for name in sorted(self._modules, key=lambda name: ("test" in name, name)):
            self._read(name, self._modules[name], _DEEPEST)

    def slot_for_absent(self, name: str) -> Slot | None:
        """Returns a slot for an attribute that did not exist, if its owner did."""
        path, _, attribute = name.rpartition(".")
        if path not in self._owners:
            return None
        return Slot(_MISSING, functools.partial(_assign_attribute, self._owners[path], attribute))

    def take_owners_of(self, later: ProjectState, prefix: str) -> None:
        """Also knows the objects that have since been made under some names."""
        for path, owner in later._owners.items():
            if path.startswith(prefix):
                self._owners.setdefault(path, owner)

    def has_plainer_name(self, name: str, known: Collection[str]) -> bool:
        """Checks whether the same attribute of the same object is also known by a path with fewer steps."""
        path, _, attribute = name.rpartition(".")
        for other, owner in self._owners.items() if path in self._owners else ():
            is_plainer = other.count(".") < path.count(".") and ("test" in path or "test" not in other)
            if is_plainer and owner is self._owners[path] and f"{other}.{attribute}" in known:
                return True
        return False

    def _read(self, path: str, owner: Any, depth: int) -> None:
        self._owners[path] = owner
        for attribute, value in list(vars(owner).items()):
            if str(attribute).startswith(("__", "_abc_")) or issubclass(type(value), ModuleType):
                continue
            name = f"{path}.{attribute}"
            self.slots[name] = Slot(value, functools.partial(_assign_attribute, owner, attribute))
            if type(value) is _CACHED_FUNCTION:
                self.slots[f"{name}'s cache"] = _slot_of_cache(value)
            elif depth > 1 and len(self.slots) < _MOST_SLOTS and self._has_own_state(value, path):
                self._read(name, value, depth - 1)

    def _has_own_state(self, value: Any, path: str) -> bool:
        """Checks for a class that is defined at this path, or an object whose attributes are the project's."""
        kind = type(value)
        if issubclass(kind, type):
            return bool(value.__module__ == path)
        if issubclass(kind, (threading.local, SimpleNamespace)):
            return True
        return kind.__module__ in self._modules and bool(kind.__dictoffset__)


def _modules_of_project(root: str, packages: Collection[str]) -> dict[str, ModuleType]:
    modules = {}
    for name, module in list(sys.modules.items()):
        if type(module) is not ModuleType:
            continue
        file = str(vars(module).get("__file__"))
        if file.startswith(f"{root}/") or name.partition(".")[0] in packages:
            modules[name] = module
    return modules


def _slot_of_cache(function: Any) -> Slot:
    """Returns the size of an `lru_cache`. Its entries cannot be put back, so assigning empties it."""
    return Slot(function.cache_info().currsize, lambda _: function.cache_clear())


def _assign_attribute(owner: Any, attribute: str, value: Any) -> None:
    if value is _MISSING:
        delattr(owner, attribute)
    elif vars(owner).get(attribute, _MISSING) is not value:
        setattr(owner, attribute, value)


# The state of the interpreter and of libraries. Each reader takes an imported module, and starts nothing in it.


def slots_of_table(prefix: str, values: Mapping[str, Any], assign: Callable[[str, Any], object]) -> Slots:
    """Yields a slot for each of some settings that one function assigns by name."""
    for name, value in values.items():
        yield f"{prefix}{name}", Slot(value, functools.partial(assign, name))


def _slots_of_keywords(prefix: str, values: Mapping[str, Any], setter: Callable[..., object]) -> Slots:
    return slots_of_table(prefix, values, lambda name, value: setter(**{name: value}))


def _read_sys(module: Any) -> Slots:
    yield "sys.path", Slot(module.path, functools.partial(setattr, module, "path"))
    yield "sys.recursionlimit", Slot(module.getrecursionlimit(), module.setrecursionlimit)


def _read_warnings(module: Any) -> Slots:
    def assign(filters: Any) -> None:
        module.resetwarnings()
        module.filters.extend(filters)

    yield "warnings.filters", Slot(list(module.filters), assign)


def _read_logging(module: Any) -> Slots:
    yield "logging.disable", Slot(module.root.manager.disable, module.disable)
    for name, logger in {"root": module.root, **module.root.manager.loggerDict}.items():
        if isinstance(logger, module.Logger):
            settings = {"propagate": logger.propagate, "disabled": logger.disabled}
            yield from slots_of_table(f"logging.{name}.", settings, functools.partial(setattr, logger))
            yield f"logging.{name}.level", Slot(logger.level, logger.setLevel)


def _read_locale(module: Any) -> Slots:
    yield "locale", Slot(module.setlocale(module.LC_ALL), functools.partial(module.setlocale, module.LC_ALL))


def _read_decimal(module: Any) -> Slots:
    context = module.getcontext()
    settings = {"prec": context.prec, "rounding": context.rounding}

    def assign(name: str, value: Any) -> None:
        setattr(module.getcontext(), name, value)  # A test may have replaced the context itself.

    return slots_of_table("decimal.", settings, assign)


def _read_random(module: Any) -> Slots:
    yield "random's generator", Slot(module.getstate(), module.setstate)


def _read_numpy(module: Any) -> Slots:
    yield from _slots_of_keywords("numpy.seterr.", module.geterr(), module.seterr)
    yield from _slots_of_keywords("numpy.printoptions.", module.get_printoptions(), module.set_printoptions)


def _read_numpy_random(module: Any) -> Slots:
    yield "numpy's generator", Slot(module.get_state(), module.set_state)


def _read_pandas(module: Any) -> Slots:
    options = module._config.config
    names = options._registered_options.keys() - options._deprecated_options.keys()
    values = {name: module.get_option(name) for name in sorted(names)}
    return slots_of_table("pandas.", values, module.set_option)


def _read_matplotlib(module: Any) -> Slots:
    # Looking up `backend` would choose one.
    values = {name: value for name, value in dict.items(module.rcParams) if name != "backend"}
    return slots_of_table("matplotlib.", values, module.rcParams.__setitem__)


def _read_sklearn(module: Any) -> Slots:
    return _slots_of_keywords("sklearn.", module.get_config(), module.set_config)


READERS: dict[str, Callable[[Any], Slots]] = {
    "numpy": _read_numpy,
    "pandas": _read_pandas,
    "matplotlib": _read_matplotlib,
    "sklearn": _read_sklearn,
    "numpy.random": _read_numpy_random,
    "random": _read_random,
    "decimal": _read_decimal,
    "locale": _read_locale,
    "logging": _read_logging,
    "warnings": _read_warnings,
    "sys": _read_sys,
}
"""By the name of the module that each reads."""

"""Makes the process seem to be on another machine: its CPUs, limits, folders, clock, listings and packages.

What a process inherits is set before it starts, and only checked here. The rest holds for this process and its forks.
"""

from __future__ import annotations

import functools
import gc
import importlib.machinery
import os
import re
import sys
import time
from typing import Any, Callable, Collection, Iterator

from .. import machine
from .base import Instrument, UnavailableError


class Machine(Instrument):
    is_optional = True
    needs_pytest = False

    def install(self) -> None:
        settings = self.context.settings
        if "cpu_count" in settings:
            os.cpu_count = lambda: int(settings["cpu_count"])
        for name, value in machine.of_this_process().items():
            if settings.get(name, value) != value:
                raise UnavailableError(f"this machine does not allow {name}={settings[name]}")
        if "clock" in settings:
            _set_clock(settings["clock"])
        if "listing" in settings:
            _sort_listings(reverse=settings["listing"] == "reversed")
        if "start_method" in settings:
            self.context.after_import("multiprocessing", self._set_start_method)
        if "hidden" in settings:
            _hide_packages(settings["hidden"], settings.get("added", ()))
        if settings.get("imports_sources"):
            root = self.context.request.root
            _put_on_path([os.path.join(root, "src"), root])

    def _set_start_method(self, module: Any) -> None:
        """Changes only the default, since `set_start_method` would keep the tests from calling it."""
        wanted = module.get_context(self.context.settings["start_method"])
        module.context._default_context._default_context = wanted


def _set_clock(moment: str) -> None:
    """Has the clocks of `time` and `datetime` go on from a moment."""
    from datetime import date, datetime, timezone

    real_time, start = time.time, datetime.fromisoformat(moment).timestamp()
    offset = start - real_time()

    def now() -> float:
        return real_time() + offset

    def by_default_now(function: Callable[[float], Any]) -> Callable[..., Any]:
        return lambda seconds=None: function(now() if seconds is None else seconds)

    real_strftime = time.strftime
    for name in ("localtime", "gmtime", "ctime"):
        setattr(time, name, by_default_now(getattr(time, name)))
    vars(time).update(
        time=now,
        time_ns=lambda: int(now() * 1e9),
        strftime=lambda format, when=None: real_strftime(format, when or time.localtime()),
    )
    _replace_method(date, "today", lambda cls: cls.fromtimestamp(now()))
    _replace_method(datetime, "now", lambda cls, tz=None: cls.fromtimestamp(now(), tz))
    _replace_method(datetime, "utcnow", lambda cls: cls.now(timezone.utc).replace(tzinfo=None))
    if abs(datetime.now().timestamp() - start) > 3600:
        raise UnavailableError("the clock of `datetime` cannot be set in this Python")


def _replace_method(built_in: type, name: str, function: Callable[..., Any]) -> None:
    """Replaces a class method of a built-in type. A subclass in the type's place would upset compiled code."""
    import ctypes

    (attributes,) = gc.get_referents(vars(built_in))
    attributes[name] = classmethod(function)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(built_in))


class _Entries:
    """What `os.scandir` returns, for entries that have been read already."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass


def _sort_listings(*, reverse: bool) -> None:
    """Has `os`, `glob` and `pathlib` list each folder by its names."""
    real_listdir, real_scandir = os.listdir, os.scandir

    def listdir(path: Any = None) -> list[Any]:
        return sorted(real_listdir(path), reverse=reverse)

    def scandir(path: Any = None) -> _Entries:
        return _Entries(sorted(real_scandir(path), key=lambda entry: entry.name, reverse=reverse))

    vars(os).update(listdir=listdir, scandir=scandir)
    # In some versions of Python, a class of these modules has kept the real function.
    for module in ("glob", "pathlib"):
        for owner in vars(importlib.import_module(module)).values():
            for name, real in (("listdir", real_listdir), ("scandir", real_scandir)):
                if isinstance(owner, type) and getattr(owner, name, None) is real:
                    setattr(owner, name, staticmethod(getattr(os, name)))


def _put_on_path(folders: list[str]) -> None:
    sys.path[:0] = folders
    os.environ["PYTHONPATH"] = os.pathsep.join([*folders, *filter(None, [os.environ.get("PYTHONPATH")])])


def _hide_packages(names: Collection[str], kept_folders: Collection[str]) -> None:
    """Keeps some packages from being imported and from being listed, which is how pytest finds its plugins.

    Another release of one, in one of the kept folders, takes its place.
    """
    import importlib.metadata

    def is_hidden(distribution: Any) -> bool:
        name = re.sub(r"[-_.]+", "-", distribution.metadata["Name"] or "").lower()
        return name in names and str(distribution.locate_file("")) not in kept_folders

    files: set[str] = set()
    for distribution in filter(is_hidden, importlib.metadata.distributions()):
        files.update(str(distribution.locate_file(file)) for file in distribution.files or ())

    finder: Any = importlib.machinery.FileFinder
    real_find_spec = finder.find_spec

    def find_spec(*args: Any, **kwargs: Any) -> Any:
        spec = real_find_spec(*args, **kwargs)
        return None if spec and spec.origin in files else spec

    def find_distributions(real: Callable[..., Any], *args: Any, **kwargs: Any) -> Iterator[Any]:
        return (each for each in real(*args, **kwargs) if not is_hidden(each))

    finder.find_spec = find_spec
    for each in sys.meta_path:
        if hasattr(each, "find_distributions"):
            each.find_distributions = functools.partial(find_distributions, each.find_distributions)


INSTRUMENT = Machine

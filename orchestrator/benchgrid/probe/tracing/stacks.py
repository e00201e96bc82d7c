"""Finds the lines of the project and of its libraries that led to an operation."""

from __future__ import annotations

import functools
import linecache
import sys
import sysconfig
from enum import Enum
from typing import Iterable, Iterator, Mapping, Sequence, Tuple

from ..protocol.tracing import CONTEXT, Frame

Line = Tuple[str, int, str]
"""A file, a line's number and a function's name."""
Stack = Tuple[Line, ...]
"""The innermost line comes first. A stack with no line of the project is empty."""


class Kind(Enum):
    """What a file is to a trace."""

    PROJECT = "project"
    LIBRARY = "library"
    WRAPPER = "wrapper"
    """A library's thin layer over a framework. Its line says less than the one that called it."""
    HIDDEN = "hidden"
    """The array libraries themselves, the standard library and the probe."""
    SILENT = "silent"
    """Imports, testing libraries and the measuring of margins, whose own arithmetic is not recorded."""
    RUNNER = "runner"
    """Where the test was started."""


_INSTALLED = {
    Kind.RUNNER: ("pluggy/",),
    Kind.SILENT: ("_pytest/", "torch/testing/_comparison.py", "torch/_tensor_str.py", "chex/_src/asserts"),
    Kind.HIDDEN: ("numpy/", "scipy/", "torch/", "jax/", "jaxlib/", "tensorflow/"),
    Kind.WRAPPER: ("keras/src/backend/", "keras/src/ops/", "keras/src/utils/traceback_utils.py"),
}
"""The starts of paths within site-packages. Any other file there is a library's."""
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_PROBE = __file__.rsplit("/", 2)[0]
_SHOWN = (Kind.PROJECT, Kind.LIBRARY, Kind.WRAPPER)


class Stacks:
    def __init__(self, root: str, test_files: Sequence[str], counterparts: Mapping[str, str]) -> None:
        """`counterparts` gives the sources of each of the project's packages that is installed from its wheel."""
        self._root, self._counterparts = f"{root}/", counterparts
        self._test_files = tuple(f"/{file}" for file in test_files)
        self.kind_of = functools.lru_cache(maxsize=None)(self._kind_of)
        self.is_standard = functools.lru_cache(maxsize=None)(self._is_standard)
        self.lines_of_checks: set[tuple[str, int]] = set()
        """The files and lines of the project's assertions."""

    def current(self) -> Stack:
        return self.of(_current_lines())

    def of(self, lines: Iterable[Line]) -> Stack:
        """Keeps the lines of a whole call stack that belong to the project, and to libraries that it has called."""
        kept: list[Line] = []
        end = 0
        for line in lines:
            kind = self.kind_of(line[0])
            if kind is Kind.RUNNER or (kind is Kind.SILENT and not end):
                break
            if kind in _SHOWN:
                kept.append(line)
                if kind is Kind.PROJECT:
                    end = len(kept)
        return tuple(kept[:end])

    def is_check(self, stack: Stack) -> bool:
        return (
            next(line[:2] for line in stack if self.kind_of(line[0]) is Kind.PROJECT) in self.lines_of_checks
        )

    def outline(self, stack: Stack) -> list[object]:
        """Returns what a stack shares with its counterpart in another cell, whose libraries may be other releases."""
        return [
            (self.short(file), number if self.kind_of(file) is Kind.PROJECT else function)
            for file, number, function in stack
            if self.kind_of(file) is not Kind.WRAPPER
        ]

    def frames(self, stack: Stack) -> list[Frame]:
        def source(file: str, number: int) -> list[str]:
            around = range(number - CONTEXT, number + CONTEXT + 1)
            return [linecache.getline(file, each).rstrip()[:300] for each in around]

        return [
            Frame(self.short(file), number, self.kind_of(file).value, source(file, number))
            for file, number, _ in stack
        ]

    def short(self, file: str) -> str:
        """Returns a file's path within the project, or within site-packages."""
        file = self._in_sources(file)
        return file[len(self._root) :] if file.startswith(self._root) else file.rpartition("-packages/")[2]

    def package_of(self, file: str) -> str:
        """Returns the library that a file belongs to, or nothing if it is no library's."""
        return self.short(file).partition("/")[0] if self.kind_of(file) is Kind.LIBRARY else ""

    def _in_sources(self, file: str) -> str:
        for installed, own in self._counterparts.items():
            if f"{file}/".startswith(f"{installed}/"):
                return own + file[len(installed) :]
        return file

    def _is_standard(self, module: str) -> bool:
        """Checks whether an imported module is part of Python itself."""
        file = str(getattr(sys.modules.get(module), "__file__", ""))
        return module in sys.builtin_module_names or (
            file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file
        )

    def _kind_of(self, file: str) -> Kind:
        if self._in_sources(file).startswith(self._root) or file.endswith(self._test_files):
            return Kind.PROJECT
        if "-packages/" in file:
            found = (kind for kind, starts in _INSTALLED.items() if self.short(file).startswith(starts))
            return next(found, Kind.LIBRARY)
        if file.startswith(("<frozen importlib", f"{_PROBE}/instruments/margins.py")):
            return Kind.SILENT
        return Kind.HIDDEN if file.startswith((_STANDARD_LIBRARY, _PROBE, "<")) else Kind.LIBRARY


def _current_lines() -> Iterator[Line]:
    frame = sys._getframe(1)
    while frame.f_back:
        frame = frame.f_back
        yield frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name

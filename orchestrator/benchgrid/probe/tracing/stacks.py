"""Finds the lines of the project and of its libraries that led to an operation."""

from __future__ import annotations

import contextlib
import filecmp
import functools
import linecache
import sys
import sysconfig
from enum import Enum
from typing import Iterable, Iterator, Mapping, Sequence, Tuple

from ..protocol.tracing import CONTEXT, Frame
from . import LibraryLayout

Line = Tuple[str, int, str]
"""A file, a line's number and a function's name."""
Stack = Tuple[Line, ...]
"""The innermost line comes first. A stack with no line of the project is empty."""


class FileKind(Enum):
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


_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_PROBE = __file__.rsplit("/", 2)[0]
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
_SHOWN = (FileKind.PROJECT, FileKind.LIBRARY, FileKind.WRAPPER)


def _installed_files(layouts: Iterable[LibraryLayout]) -> dict[FileKind, tuple[str, ...]]:
    """Returns the starts of the paths within site-packages that are of each kind. The first match counts."""
    starts: dict[FileKind, tuple[str, ...]] = {
        FileKind.RUNNER: ("pluggy/",),
        FileKind.SILENT: ("_pytest/",),
        FileKind.HIDDEN: ("numpy/", "scipy/"),
        FileKind.WRAPPER: (),
    }
    for layout in layouts:
        starts[FileKind.SILENT] += layout.silent_files
        starts[FileKind.HIDDEN] += layout.hidden_files
        starts[FileKind.WRAPPER] += layout.wrapper_files
    return starts


class Stacks:
    """Cuts call stacks down to the lines that matter, and names their files alike in every cell."""

    def __init__(
        self,
        root: str,
        test_files: Sequence[str],
        counterparts: Mapping[str, str],
        layouts: Sequence[LibraryLayout],
    ) -> None:
        """`counterparts` gives the sources of each of the project's packages that is installed from its wheel."""
        self._root, self._counterparts = f"{root}/", counterparts
        self._test_files = tuple(f"/{file}" for file in test_files)
        self._installed = _installed_files(layouts)
        self._in_sources = functools.lru_cache(maxsize=None)(self._find_in_sources)
        self.kind_of = functools.lru_cache(maxsize=None)(self._kind_of)
        self.is_standard = functools.lru_cache(maxsize=None)(self._is_standard)
        self.lines_of_checks: set[tuple[str, int]] = set()
        """The files and lines of the project's assertions."""

    def current(self) -> Stack:
        return self.of(_current_lines())

    def of(self, lines: Iterable[Line]) -> Stack:
        """Keeps the lines of a whole call stack that belong to the project, and to libraries that it has called."""
        kept: list[Line] = []
        end = 0  # Just past the outermost line of the project so far.
        for line in lines:
            kind = self.kind_of(line[0])
            if kind is FileKind.RUNNER or (kind is FileKind.SILENT and not end):
                break
            if kind in _SHOWN:
                kept.append(line)
                if kind is FileKind.PROJECT:
                    end = len(kept)
        return tuple(kept[:end])

    def is_check(self, stack: Stack) -> bool:
        """Checks whether the innermost line of the project is one of its assertions."""
        for file, number, _ in stack:
            if self.kind_of(file) is FileKind.PROJECT:
                return (file, number) in self.lines_of_checks
        return False

    def outline(self, stack: Stack) -> list[object]:
        """Returns what a stack shares with its counterpart in another cell."""
        outline: list[object] = []
        for position, (file, number, function) in enumerate(stack):
            kind = self.kind_of(file)
            if position and stack[position - 1][2] in _COMPREHENSIONS:
                continue  # From Python 3.12 on, a comprehension and the function around it are one frame.
            if function in _COMPREHENSIONS and position + 1 < len(stack):
                function = stack[position + 1][2]
            if kind is FileKind.PROJECT:
                outline.append((self.short(file), number))
            elif kind is not FileKind.WRAPPER:
                # The other cell may have another release of a library, whose lines have moved.
                outline.append((self.short(file), function))
        return outline

    def frames(self, stack: Stack) -> list[Frame]:
        """Returns a stack as it is stored, with the source around each line."""
        frames = []
        for file, number, _ in stack:
            around = range(number - CONTEXT, number + CONTEXT + 1)
            source = [linecache.getline(file, each).rstrip()[:300] for each in around]
            frames.append(Frame(self.short(file), number, self.kind_of(file).value, source))
        return frames

    def short(self, file: str) -> str:
        """Returns a file's path within the project, or within site-packages."""
        file = self._in_sources(file)
        if file.startswith(self._root):
            return file[len(self._root) :]
        return file.rpartition("-packages/")[2]

    def package_of(self, file: str) -> str:
        """Returns the library that a file belongs to, or nothing if it is no library's."""
        if self.kind_of(file) is not FileKind.LIBRARY:
            return ""
        return self.short(file).partition("/")[0]

    def _find_in_sources(self, file: str) -> str:
        """Returns the project's own file in place of an installed one that was made from it, or is a copy of it."""
        for installed, own in self._counterparts.items():
            if f"{file}/".startswith(f"{installed}/"):
                return own + file[len(installed) :]
        _, is_installed, inner = file.rpartition("-packages/")
        for own in (f"{self._root}{inner}", f"{self._root}src/{inner}") if is_installed else ():
            with contextlib.suppress(OSError):
                if filecmp.cmp(file, own, shallow=False):
                    return own
        return file

    def _is_standard(self, module: str) -> bool:
        """Checks whether an imported module is part of Python itself."""
        if module in sys.builtin_module_names:
            return True
        file = str(getattr(sys.modules.get(module), "__file__", ""))
        return file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file

    def _kind_of(self, file: str) -> FileKind:
        if self._in_sources(file).startswith(self._root) or file.endswith(self._test_files):
            return FileKind.PROJECT
        if "-packages/" in file:
            for kind, starts in self._installed.items():
                if self.short(file).startswith(starts):
                    return kind
            return FileKind.LIBRARY
        if file.startswith(("<frozen importlib", f"{_PROBE}/instruments/margins.py")):
            return FileKind.SILENT
        if file.startswith((_STANDARD_LIBRARY, _PROBE, "<")):
            return FileKind.HIDDEN
        return FileKind.LIBRARY


def _current_lines() -> Iterator[Line]:
    frame = sys._getframe(1)
    while frame.f_back:
        frame = frame.f_back
        yield frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name

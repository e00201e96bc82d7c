"""The files of a repository: its packaging, its tests, and what those import."""

import ast
import contextlib
import glob
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import tomli

from benchgrid.errors import UsageError
from benchgrid.matrix import document
from benchgrid.matrix.problems import Problems
from benchgrid.matrix.project import Metadata, read_metadata
from benchgrid.matrix.reading import UnreadableError, read_text
from benchgrid.run.sources import pytest_settings
from benchgrid.run.sources.imports import imported_modules

PACKAGING_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_OTHER_TEST_FILES = ("*tests.py", "test*.py")
_SIDE_FOLDERS = re.compile(r"(docs?|examples?|scripts?|tools?|bench(marks?)?|notebooks?|tutorials?)(_\w+)?")
_NOT_SOURCES = ("build", "dist", "node_modules", "__pycache__")


class Repository:
    """Reads the files beneath a folder. Paths are text, from that folder, and use `/`."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.notes: list[str] = []
        """Sentences about the files that could not be read."""
        self.unread: dict[str, list[str]] = {}
        """What was not understood in each job of the CI that may run tests."""
        self._metadata: dict[str, Metadata | None] = {}
        self._texts: dict[str, str] = {}

    def find(self, path: str, cwd: str | None = ".") -> str | None:
        """Returns the normal form of a path, if it exists within the repository and a matrix can name it."""
        if cwd is None or not path or not (cwd + path).isprintable() or "\\" in path or "::" in path:
            return None
        normal = os.path.normpath(os.path.join(cwd, path))
        if normal.startswith(("/", "..")) or normal != normal.strip():
            return None
        if not os.path.exists(self.folder / normal):
            return None
        # A link may lead out of the repository.
        if not Path(os.path.realpath(self.folder / normal)).is_relative_to(self.folder):
            return None
        return normal

    def find_file(self, path: str, cwd: str | None = ".") -> str | None:
        found = self.find(path, cwd)
        return found if found and os.path.isfile(self.folder / found) else None

    def find_module(self, module: str) -> str | None:
        """Returns the folder or the file of one of the repository's own modules."""
        path = module.replace(".", "/")
        for top in (".", "src"):
            if found := self.find(path, top) or self.find(f"{path}.py", top):
                return found
        return None

    def glob(self, pattern: str, cwd: str | None = ".") -> list[str]:
        if cwd is None or not pattern.isprintable() or pattern.startswith("/") or ".." in pattern:
            return []
        paths = []
        for match in sorted(glob.glob(pattern, root_dir=self.folder / cwd)):
            if found := self.find(match, cwd):
                paths.append(found)
        return paths

    def read(self, path: str) -> str:
        """Returns a file's text, or nothing if it is absent or cannot be read."""
        if path not in self._texts:
            try:
                self._texts[path] = read_text(self.folder / path) if self.find_file(path) else ""
            except UnreadableError as error:
                self._texts[path] = ""
                if not path.endswith(".py"):
                    self.notes.append(f"{path} was not read: it {error}")
        return self._texts[path]

    def read_yaml(self, path: str) -> dict[str, Any]:
        problems = Problems(Path(path))
        try:
            return as_mapping(document.parse(self.read(path), problems))
        except UsageError:
            self.notes.append(f"{path} was not read: its YAML has an error on line {problems.errors[-1][0]}.")
            return {}

    def read_toml(self, path: str) -> dict[str, Any]:
        try:
            return tomli.loads(self.read(path))
        except (tomli.TOMLDecodeError, RecursionError):
            self.notes.append(f"{path} was not read: it is not valid TOML.")
            return {}

    def read_python(self, path: str) -> ast.Module | None:
        """Returns the syntax tree of a Python file, or None if it is not valid."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(self.read(path))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return self.read_toml("pyproject.toml")

    def tool(self, *keys: str) -> dict[str, Any]:
        """Returns a table beneath `tool` in pyproject.toml."""
        table = as_mapping(self.pyproject.get("tool"))
        for key in keys:
            table = as_mapping(table.get(key))
        return table

    def metadata(self, path: str = ".") -> Metadata | None:
        """Returns what the packaging files in a folder say, if it has any that can be read."""
        if path not in self._metadata:
            self._metadata[path] = None
            if any(self.find_file(name, path) for name in PACKAGING_FILES):
                try:
                    self._metadata[path] = read_metadata(self.folder / path)
                except ValueError as error:
                    self.notes.append(f"The project is not installed: {self.without_folder(str(error))}")
        return self._metadata[path]

    def without_folder(self, message: str) -> str:
        """Returns a message without this machine's path to the repository, since the draft is committed."""
        return message.replace(f"{self.folder}/", "").replace(f" in {self.folder}", "")

    @cached_property
    def _pytest_settings(self) -> dict[str, Any]:
        """pytest's settings, from the file that pytest would choose."""
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            for name in pytest_settings.SETTINGS_FILES:
                if not self.find_file(name):
                    continue
                section = pytest_settings.read(self.folder / name)
                if section is not None:
                    return section
        return {}

    def pytest_setting(self, name: str) -> list[str]:
        value = self._pytest_settings.get(name, [])
        if isinstance(value, str):
            value = value.split()
        return [word.strip("\"'") for word in as_texts(value)]

    @cached_property
    def python_files(self) -> list[str]:
        files = []
        for parent, folders, names in os.walk(self.folder):
            folders[:] = sorted(name for name in folders if _holds_sources(Path(parent, name)))
            prefix = Path(parent).relative_to(self.folder)
            for name in sorted(names):
                if name.endswith(".py"):
                    files.append((prefix / name).as_posix())
        return files

    def python_files_in(self, paths: Sequence[str]) -> list[str]:
        return [file for file in self.python_files if is_within(file, paths)]

    def any_file_mentions(self, text: str) -> bool:
        """Checks whether some text is in any Python file."""
        return any(text in self.read(file) for file in self.python_files)

    @cached_property
    def other_test_pattern(self) -> str | None:
        """The pattern that pytest must be given for the test files, if its settings fit none of them."""
        if self._files_named(self._configured_patterns):
            return None
        for pattern in _OTHER_TEST_FILES:
            if self._files_named([pattern]):
                return pattern
        return None

    @cached_property
    def test_files(self) -> list[str]:
        if self.other_test_pattern:
            return self._files_named([self.other_test_pattern])
        return self._files_named(self._configured_patterns)

    def has_tests_in(self, folder: str) -> bool:
        return any(is_within(file, [folder]) for file in self.test_files)

    @property
    def _configured_patterns(self) -> list[str]:
        return self.pytest_setting("python_files") or ["test_*.py", "*_test.py"]

    def _files_named(self, patterns: list[str]) -> list[str]:
        return [file for file in self.python_files if pytest_settings.matches(self.folder / file, patterns)]

    @cached_property
    def test_paths(self) -> list[str]:
        """Where the tests are, if no command says: in `testpaths`, in a usual folder, or wherever there are any."""
        configured = []
        for pattern in self.pytest_setting("testpaths"):
            configured += self.glob(pattern)
        if configured:
            return list(dict.fromkeys(configured))
        with_tests = []
        for file in self.test_files:
            top = file.partition("/")[0]
            if top not in with_tests and self.find(top):
                with_tests.append(top)
        usual = [name for name in ("tests", "test") if self.find(name)]
        for name in usual:
            if name in with_tests:
                return [name]
        main = [top for top in with_tests if not is_aside(top)]
        return main or usual[:1] or with_tests

    def imports(self, files: Iterable[str]) -> Counter[str]:
        """Counts, for each top-level module, the files that import it anywhere."""
        counts: Counter[str] = Counter()
        for file in files:
            counts.update({module.partition(".")[0] for module in imported_modules(self.read(file))})
        return counts

    @cached_property
    def library_files(self) -> list[str]:
        """The Python files in folders that are neither tests, nor examples, documentation or scripts."""
        tests = set(self.test_files)
        files = []
        for file in self.python_files:
            is_test = file in tests or not {"test", "tests"}.isdisjoint(file.split("/"))
            if "/" in file and not is_test and not is_aside(file):
                files.append(file)
        return files


def _holds_sources(folder: Path) -> bool:
    """Checks that a folder is not hidden, a build's output, an environment or another repository."""
    if folder.name.startswith(".") or folder.name in _NOT_SOURCES:
        return False
    return not any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta", ".git"))


def is_aside(path: str) -> bool:
    """Checks whether a path is among the examples, the documentation or the scripts."""
    return bool(_SIDE_FOLDERS.fullmatch(path.partition("/")[0]))


def is_within(path: str, folders: Iterable[str]) -> bool:
    """Checks whether a path is one of some paths, or lies beneath one."""
    return any(folder == "." or f"{path}/".startswith(f"{folder}/") for folder in folders)


def folder_of(path: str) -> str:
    return str(PurePosixPath(path).parent)


# A repository's settings may hold anything. These take a value as the type that is expected, or as empty.


def as_mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_items(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_texts(value: object) -> list[str]:
    return [item for item in as_items(value) if isinstance(item, str)]

"""Finds the files that git ignores, and that pytest would collect or import all the same."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchgrid.matrix.cell import Matrix, Suite
from benchgrid.run.sources.imports import imported_modules, strings
from benchgrid.run.sources.pytest_settings import PytestSettings, matches
from benchgrid.run.sources.roots import located
from benchgrid.run.sources.tree import SourceTree

_COLLECT_HOOK = re.compile(r"(?ms)^def pytest_collect_file\(.*?(?=^[^\s)#]|\Z)")
_MOST_FILES_TO_CHECK = 1000
_PREFIX = re.compile(r"""startswith\(\s*["']([^"']+)""")


class NeededFiles:
    """Adds to a tree what the suites collect, and then whatever those files import, and so on."""

    def __init__(self, matrix: Matrix, tree: SourceTree) -> None:
        self._matrix, self._tree = matrix, tree
        project = matrix.cells[0].project
        # Where the cell compiles the project, an extension from an earlier build would only be in the way.
        self._suffixes = (".py",) if project and project.is_compiled else (".py", ".so")
        self._reached: set[Path] = set()
        self._unread: list[Path] = []
        self._path_entries: set[Path] = set()
        self._folders_with: dict[str, list[Path]] = defaultdict(list)
        """Those among the entries that have a module or a package of each name."""
        self._modules: dict[str, set[str]] = defaultdict(set)
        """The absolute imports so far, by their first name."""
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self.beside_tests: set[Path] = set()
        """The other files in the suites' folders."""

    def take_all(self, pytest_options: Sequence[str]) -> None:
        matrix, tree = self._matrix, self._tree
        packages = {file.parent for file in tree.files if file.name == "__init__.py"}
        self._add_path_entries([matrix.folder, *{each.parent for each in packages} - packages])
        for package in sorted(tree.roots.packages):
            self._add_path_entries([package, package / "src"])
        variables = [{**cell.changes.env, **suite.env} for cell in matrix.cells for suite in cell.suites]
        entries = {entry for env in variables for entry in env.get("PYTHONPATH", "").split(":")}
        self._add_path_entries(located(matrix, entry) for entry in entries)
        for name in {name for env in variables for name in env.get("PYTEST_PLUGINS", "").split(",")}:
            self._import(name)
        for suite in {suite.name: suite for cell in matrix.cells for suite in cell.suites}.values():
            self._collect(suite, [*suite.args, *pytest_options])
        if self._may_have_ignored_modules():
            while self._unread:
                self._read(self._unread.pop())

    def _may_have_ignored_modules(self) -> bool:
        """Checks whether it is worth reading the imports, which takes a second in a large project."""
        files = (file for path in self._tree.ignored for file in self._tree.files_beneath(path))
        first = list(itertools.islice(files, _MOST_FILES_TO_CHECK))
        return len(first) == _MOST_FILES_TO_CHECK or any(file.suffix in self._suffixes for file in first)

    def _collect(self, suite: Suite, arguments: Sequence[str]) -> None:
        """Reaches a suite's settings, its conftest.py files and its tests."""
        paths = [located(self._matrix, path) for path in suite.paths]
        start = Path(os.path.commonpath(paths or [self._matrix.folder]))
        settings = PytestSettings.find(start, self._tree.roots.root, self._matrix.folder, arguments)
        self._reach(filter(None, [settings.file]))
        self._add_path_entries(settings.python_path)
        for name in (*settings.plugins, *suite.pyargs):
            self._import(name)
        for name in suite.pyargs:
            paths += filter(os.path.isdir, (entry.joinpath(*name.split(".")) for entry in self._path_entries))
        for path in filter(self._tree.may_take, paths):
            files = list(self._tree.files_beneath(path, settings.skipped_folders))
            conftests = [
                *(file for file in files if file.name == "conftest.py"),
                *(f / "conftest.py" for f in path.parents),
            ]
            conftests = [file for file in conftests if os.path.isfile(file) and self._tree.may_take(file)]
            patterns = [*settings.test_files, *(each for file in conftests for each in _collected_by(file))]
            self._reach([*conftests, *(file for file in files if file == path or matches(file, patterns))])
            # At the top of a project, the folders that pytest skips hold its builds, and not the tests' inputs.
            self.beside_tests.update(
                files if path == self._tree.roots.home else self._tree.files_beneath(path)
            )

    def _reach(self, files: Iterable[Path]) -> None:
        for file in files:
            if (
                file not in self._reached
                and os.path.isfile(file)
                and (file in self._tree.files or self._tree.may_take(file))
            ):
                self._reached.add(file)
                self._unread.append(file)
                if file not in self._tree.files:
                    self._tree.take(file)

    def _read(self, file: Path) -> None:
        if file.suffix == ".so" or not os.access(file, os.R_OK):
            return
        source = file.read_text("utf-8-sig", errors="replace")
        self._reach([file.parent / "__init__.py"])
        if file.name == "__init__.py":
            self._reach([file.parent.parent / "__init__.py"])
            # A package may import its own modules in any way, so all count as imported unless git ignores them.
            siblings = (each for found in self._listing(file.parent).values() for each in found)
            self._reach(
                filter(self._tree.has, (each if each.suffix else each / "__init__.py" for each in siblings))
            )
        self._add_path_entries([next(f for f in file.parents if not os.path.isfile(f / "__init__.py"))])
        if "sys.path" in source or "syspath_prepend" in source:
            self._add_path_entries(self._folders_named(file, strings(source)))
        for name in imported_modules(source):
            level = len(name) - len(name.lstrip("."))
            if not level:
                self._import(name)
            elif level <= len(file.parents):
                self._find(file.parents[level - 1], name[level:])

    def _folders_named(self, file: Path, texts: Sequence[str]) -> set[Path]:
        """Returns the folders that a file may put on `sys.path`: its own, those above, and any that it names."""
        found = {folder for folder in file.parents if folder.is_relative_to(self._tree.roots.root)}
        names = {text.strip("/") for text in texts if re.fullmatch(r"[\w./-]{1,200}", text)}
        for _ in range(2):  # As in `ROOT / "build" / "lib"`.
            found |= {
                Path(os.path.normpath(f / name)) for f in found for name in names if os.path.isdir(f / name)
            }
        return found

    def _add_path_entries(self, folders: Iterable[Path]) -> None:
        for folder in {Path(os.path.normpath(folder)) for folder in folders} - self._path_entries:
            self._path_entries.add(folder)
            for first in self._listing(folder):
                self._folders_with[first].append(folder)
                for name in self._modules[first]:
                    self._find(folder, name)

    def _import(self, name: str) -> None:
        known = self._modules[name.partition(".")[0]]
        if name not in known:
            known.add(name)
            for folder in self._folders_with[name.partition(".")[0]]:
                self._find(folder, name)

    def _find(self, folder: Path, name: str) -> None:
        """Reaches the files that the import of a dotted name from a folder would run."""
        for part in name.split("."):
            found = self._listing(folder).get(part)
            if not found:
                return
            self._reach(each if each.suffix else each / "__init__.py" for each in found)
            folder /= part

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        """Returns the modules and the packages in a folder, by name."""
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict(list)
            for name in os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
                if name.endswith(self._suffixes) or "." not in name:
                    listing[name.partition(".")[0]].append(folder / name)
        return self._listings[folder]


def _collected_by(conftest: Path) -> list[str]:
    """Returns patterns for the files that a conftest.py collects, from the strings in its `pytest_collect_file`."""
    hook = os.access(conftest, os.R_OK) and _COLLECT_HOOK.search(conftest.read_text(errors="replace"))
    if not hook:
        return []
    prefixes = _PREFIX.findall(hook[0]) or [""]
    endings = [text for text in strings(hook[0]) if re.fullmatch(r"[\w*-]*\.[\w.]+", text)]
    return [
        ending if "*" in ending else f"{prefix or '[!.]'}*{ending}"
        for ending in endings
        for prefix in prefixes
    ]

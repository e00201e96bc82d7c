"""Finds the files that git ignores, and that pytest would collect or import all the same."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchgrid.matrix.cell import Matrix, Suite
from benchgrid.run.sources.imports import imported_modules, strings
from benchgrid.run.sources.pytest_settings import PytestSettings, folders_up_to, matches
from benchgrid.run.sources.roots import located, suites_of
from benchgrid.run.sources.tree import SourceTree

_COLLECT_HOOK = re.compile(r"(?ms)^def pytest_collect_file\(.*?(?=^[^\s)#]|\Z)")
_PREFIX = re.compile(r"""startswith\(\s*["']([^"']+)""")
_FILE_ENDING = re.compile(r"[\w*-]*\.[\w.]+")
_MOST_FILES_TO_CHECK = 1000


class NeededFiles:
    """Adds to a tree what the suites collect, and then whatever those files import, and so on."""

    def __init__(self, matrix: Matrix, tree: SourceTree) -> None:
        self._matrix, self._tree = matrix, tree
        project = matrix.cells[0].project
        # Where the cell compiles the project, an extension from an earlier build would only be in the way.
        self._suffixes = (".py",) if project and project.is_compiled else (".py", ".so")
        self._reached: set[Path] = set()
        self._unread: list[Path] = []
        """The reached files whose imports have not been followed yet."""
        self._path_entries: set[Path] = set()
        """The folders that may be on `sys.path`."""
        self._folders_with: dict[str, list[Path]] = defaultdict(list)
        """Those among the entries that have a module or a package of each name."""
        self._modules: dict[str, set[str]] = defaultdict(set)
        """The absolute imports so far, by their first name."""
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self.beside_tests: set[Path] = set()
        """The other files in the suites' folders."""

    def take_all(self, pytest_options: Sequence[str]) -> None:
        """Adds to the tree every file that pytest would read, given the user's own options."""
        matrix, tree = self._matrix, self._tree
        packages = {file.parent for file in tree.files if file.name == "__init__.py"}
        above_packages = {package.parent for package in packages} - packages
        self._add_path_entries([matrix.folder, *above_packages])
        for package in sorted(tree.roots.packages):
            self._add_path_entries([package, package / "src"])
        self._add_path_entries(located(matrix, entry) for entry in _listed_in(matrix, "PYTHONPATH", ":"))
        for plugin in _listed_in(matrix, "PYTEST_PLUGINS", ","):
            self._import(plugin)
        for suite in suites_of(matrix):
            self._collect(suite, [*suite.args, *pytest_options])
        if self._may_have_ignored_modules():
            while self._unread:
                self._read(self._unread.pop())

    def _may_have_ignored_modules(self) -> bool:
        """Checks whether it is worth reading the imports, which takes a second in a large project."""
        checked = 0
        for path in self._tree.ignored:
            for file in self._tree.files_beneath(path):
                checked += 1
                if file.suffix in self._suffixes or checked == _MOST_FILES_TO_CHECK:
                    return True
        return False

    def _collect(self, suite: Suite, arguments: Sequence[str]) -> None:
        """Reaches a suite's settings, its plugins, its conftest.py files and its tests."""
        paths = [located(self._matrix, path) for path in suite.paths]
        start = Path(os.path.commonpath(paths or [self._matrix.folder]))
        settings = PytestSettings.find(start, self._tree.roots.root, self._matrix.folder, arguments)
        if settings.file:
            self._reach(settings.file)
        self._add_path_entries(settings.python_path)
        for name in (*settings.plugins, *suite.pyargs):
            self._import(name)
        for name in suite.pyargs:
            for entry in self._path_entries:
                package = entry.joinpath(*name.split("."))
                if os.path.isdir(package):
                    paths.append(package)
        for path in paths:
            if self._tree.may_take(path):
                self._collect_path(path, settings)

    def _collect_path(self, path: Path, settings: PytestSettings) -> None:
        """Reaches the tests in a file or a folder, and the conftest.py files within it and above it."""
        tree = self._tree
        files = list(tree.files_beneath(path, settings.skipped_folders))
        conftests = [file for file in files if file.name == "conftest.py"]
        conftests += [folder / "conftest.py" for folder in path.parents]
        patterns = list(settings.test_files)
        for conftest in conftests:
            if os.path.isfile(conftest) and tree.may_take(conftest):
                self._reach(conftest)
                patterns += _collected_by(conftest)
        for file in files:
            if file == path or matches(file, patterns):
                self._reach(file)
        if path == tree.roots.home:
            # At the top of a project, the folders that pytest skips hold its builds, and not the tests' inputs.
            self.beside_tests.update(files)
        else:
            self.beside_tests.update(tree.files_beneath(path))

    def _reach(self, file: Path) -> None:
        """Takes a file that would be read, if there is one, and queues it to have its imports followed."""
        if file in self._reached or not os.path.isfile(file):
            return
        if file not in self._tree.files:
            if not self._tree.may_take(file):
                return
            self._tree.take(file)
        self._reached.add(file)
        self._unread.append(file)

    def _read(self, file: Path) -> None:
        """Reaches a file's package, and all that the file imports."""
        if file.suffix == ".so" or not os.access(file, os.R_OK):
            return
        source = file.read_text("utf-8-sig", errors="replace")
        self._reach(file.parent / "__init__.py")
        if file.name == "__init__.py":
            self._reach(file.parent.parent / "__init__.py")
            self._reach_modules_of(file.parent)
        self._add_path_entries([_folder_above_package(file)])
        if "sys.path" in source or "syspath_prepend" in source:
            self._add_path_entries(self._folders_named(file, strings(source)))
        for name in imported_modules(source):
            level = len(name) - len(name.lstrip("."))
            if not level:
                self._import(name)
            elif level <= len(file.parents):
                self._find(file.parents[level - 1], name[level:])

    def _reach_modules_of(self, package: Path) -> None:
        """Reaches the modules of a package that git does not ignore, since it may import them in any way."""
        for files in self._listing(package).values():
            for file in files:
                if self._tree.has(file):
                    self._reach(file)

    def _folders_named(self, file: Path, texts: Sequence[str]) -> set[Path]:
        """Returns the folders that a file may put on `sys.path`: its own, those above, and any that it names."""
        found = set(folders_up_to(self._tree.roots.root, file.parent))
        names = {text.strip("/") for text in texts if re.fullmatch(r"[\w./-]{1,200}", text)}
        for _ in range(2):  # As in `ROOT / "build" / "lib"`.
            for folder, name in itertools.product(list(found), names):
                if os.path.isdir(folder / name):
                    found.add(Path(os.path.normpath(folder / name)))
        return found

    def _add_path_entries(self, folders: Iterable[Path]) -> None:
        """Puts folders on the path, and looks in them for all that has been imported so far."""
        normal = {Path(os.path.normpath(folder)) for folder in folders}
        for folder in normal - self._path_entries:
            self._path_entries.add(folder)
            for first_name in self._listing(folder):
                self._folders_with[first_name].append(folder)
                for name in self._modules[first_name]:
                    self._find(folder, name)

    def _import(self, name: str) -> None:
        """Looks for an absolute import in all the folders that are on the path so far."""
        first_name = name.partition(".")[0]
        if name not in self._modules[first_name]:
            self._modules[first_name].add(name)
            for folder in self._folders_with[first_name]:
                self._find(folder, name)

    def _find(self, folder: Path, name: str) -> None:
        """Reaches the files that the import of a dotted name from a folder would run."""
        for part in name.split("."):
            files = self._listing(folder).get(part)
            if not files:
                return
            for file in files:
                self._reach(file)
            folder /= part

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        """Returns the modules and the packages in a folder, by name, each as the files that its import would run."""
        if folder in self._listings:
            return self._listings[folder]
        listing = self._listings[folder] = defaultdict(list)
        if os.path.isdir(folder) and os.access(folder, os.R_OK):
            for name in os.listdir(folder):
                if name.endswith(self._suffixes):
                    listing[name.partition(".")[0]].append(folder / name)
                elif "." not in name:
                    listing[name].append(folder / name / "__init__.py")
        return listing


def _listed_in(matrix: Matrix, variable: str, separator: str) -> set[str]:
    """Returns all the entries that a variable has in any suite of any cell."""
    entries: set[str] = set()
    for cell in matrix.cells:
        for suite in cell.suites:
            value = suite.env.get(variable, cell.changes.env.get(variable, ""))
            entries.update(value.split(separator))
    return entries


def _folder_above_package(file: Path) -> Path:
    """Returns the nearest folder above a file that is no package. pytest puts that on `sys.path`."""
    for folder in file.parents:
        if not os.path.isfile(folder / "__init__.py"):
            return folder
    return file.parents[-1]


def _collected_by(conftest: Path) -> list[str]:
    """Returns patterns for the files that a conftest.py collects, from the strings in its `pytest_collect_file`."""
    if not os.access(conftest, os.R_OK):
        return []
    hook = _COLLECT_HOOK.search(conftest.read_text(errors="replace"))
    if not hook:
        return []
    prefixes = _PREFIX.findall(hook[0]) or ["[!.]"]  # With none, any file that is not hidden.
    patterns = []
    for text in strings(hook[0]):
        if not _FILE_ENDING.fullmatch(text):
            continue
        if "*" in text:
            patterns.append(text)
        else:
            patterns += [f"{prefix}*{text}" for prefix in prefixes]
    return patterns

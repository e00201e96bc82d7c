"""Decides what a draft installs: what the CI does for its tests, or else what the project declares for them."""

import contextlib
import itertools
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchgrid.adopt.init.ci.credentials import is_credential, shown
from benchgrid.adopt.init.ci.installers import from_pip, left_out_for_its_address
from benchgrid.adopt.init.ci.model import ALL, Install, Kind
from benchgrid.adopt.init.ci.shell import Budget, Shell
from benchgrid.adopt.init.frameworks import framework_of_package
from benchgrid.adopt.init.imports import Imports, is_well_known
from benchgrid.adopt.init.repository import Repository, as_texts, folder_of
from benchgrid.adopt.init.requirements import (
    for_any_machine,
    for_linux,
    is_for_accelerators,
    is_for_other_work,
    is_older_than,
    is_tool,
    name_at_address,
    name_of,
    names_of,
    unpinned,
)
from benchgrid.adopt.init.suites import Suite
from benchgrid.frameworks import COMPANIONS
from benchgrid.matrix.constraints import read_constraints
from benchgrid.matrix.project import Metadata
from benchgrid.matrix.requirements import check_pip, conda_name, logical_lines, read_requirements

_FOR_TESTS = ("test", "tests", "testing", "dev")
_PLUGINS = {"pytest-xdist": "-n.*|--numprocesses.*|--dist.*", "pytest-cov": "--cov.*"}
_PLUGINS |= {f"pytest-{name}": f"--{name}.*" for name in ("benchmark", "timeout")}
_PLUGINS |= {"pytest-rerunfailures": "--reruns.*"}


@dataclass
class Packages:
    """What one cell installs, under the matrix's own keys."""

    project: str | None = None
    is_built: bool = False
    """Whether the CI installs the project as a built package."""
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    dependencies: set[str] = field(default_factory=set)
    """The names of the project's own dependencies."""
    names: set[str] = field(default_factory=set)
    """The names of all that is asked for, in any way."""
    notes: list[str] = field(default_factory=list)


def packages_for(
    repository: Repository,
    suite: Suite,
    installs: Sequence[Install],
    variants: Sequence[Sequence[Install]] = (),
) -> Packages:
    """Returns what to install for a suite. `variants` are the installs of the job's other combinations."""
    return _Chooser(repository, suite, installs, variants).packages()


class _Chooser:
    def __init__(
        self,
        repository: Repository,
        suite: Suite,
        installs: Sequence[Install],
        variants: Sequence[Sequence[Install]],
    ) -> None:
        self._repository, self._suite, self._installs = repository, suite, installs
        self._variants = [set(variant) for variant in variants]
        self._chosen = Packages()
        self._metadata = Metadata()
        self._direct: dict[str, str] = {}
        self._left_out: list[str] = []
        self._seen_files: set[str] = set()
        self._upgraded: set[str] = set()
        self._imports = Imports(repository, suite)

    def packages(self) -> Packages:
        chosen = self._chosen
        self._add_project()
        for install in self._installs:
            self._add(install)
        kinds = {install.kind for install in self._installs}
        has_sets = bool(kinds & {Kind.EXTRA, Kind.GROUP, Kind.FILE})
        if not has_sets and not any("pytest" in install.name for install in self._installs):
            self._add_declared(with_dev=not self._direct and not chosen.conda)
        if self._metadata.dependencies is None or not chosen.project:
            self._add_files("requirements.txt", "requirements/requirements.txt", "requirements/base.txt")
            if not self._installs:
                chosen.dependencies = set(chosen.names)
        self._add_plugins()
        if not (chosen.extras or chosen.groups or chosen.pip):
            self._add_imports()
        chosen.pip += self._direct.values()
        if chosen.constraints and self._upgraded & {ALL, *chosen.names}:
            chosen.notes.append(f"CI starts from {chosen.constraints[0]}, and upgrades. See `constraints`.")
            chosen.constraints = []
        if self._left_out:
            chosen.notes.append(
                f"Left out, as not for tests on a CPU: {', '.join(dict.fromkeys(self._left_out))}."
            )
        return chosen

    def _add_project(self) -> None:
        for path in [".", *(install.name for install in self._installs if install.kind is Kind.PROJECT)]:
            metadata = self._repository.metadata(path)
            if metadata and path == ".":
                self._metadata = metadata
            if metadata and metadata.is_package:
                try:
                    names = names_of(metadata.requirements([], []))
                    list(map(check_pip, metadata.build))
                except ValueError as error:
                    self._chosen.notes.append(f"The project is not installed: {shown(str(error))}")
                    return
                self._chosen.project, self._metadata = path, metadata
                self._chosen.dependencies, self._chosen.names = names, set(names)
                if metadata.dependencies is None:
                    self._chosen.notes.append(
                        "setup.py computes its dependencies. Check that `pip` lists them."
                    )
                return

    def _add(self, install: Install) -> None:
        kind, name = install.kind, install.name
        chosen = self._chosen
        if kind is Kind.PACKAGE:
            self._add_package(unpinned(name) if self._varies(install) else name)
        elif kind is Kind.FILE:
            self._add_file(name)
        elif kind in (Kind.EXTRA, Kind.GROUP):
            known = self._metadata.extras if kind is Kind.EXTRA else self._metadata.groups
            for each in known:
                if name == ALL or canonicalize_name(each) == canonicalize_name(name):
                    self._add_set(kind, each)
        elif kind is Kind.CONDA:
            self._add_conda(conda_name(name) if self._varies(install) else name)
        elif kind is Kind.CONSTRAINTS and name not in chosen.constraints:
            try:
                read_constraints(self._repository.folder / name)
                chosen.constraints.append(name)
            except (ValueError, OSError):
                chosen.notes.append(f"CI holds versions to {name}, which `constraints` cannot read.")
        elif kind is Kind.UPGRADE:
            self._upgraded.add(name)
        elif kind is Kind.PROJECT and name != (chosen.project or "."):
            chosen.notes.append(f"CI also installs the folder {name}. A matrix has only one `project`.")
        elif kind is Kind.PROJECT:
            chosen.is_built = install.is_built
        elif kind is Kind.UNCARRIED:
            chosen.notes.append(name)

    def _varies(self, install: Install) -> bool:
        """Checks whether a pin is one value of the job's matrix, and another value takes the newest version."""
        name = name_of(install.name) if install.kind is Kind.PACKAGE else conda_name(install.name)
        start = re.compile("(?i)" + "[-_.]".join(map(re.escape, (name or "").split("-"))) + r"\b.*[<=]")
        return any(not any(start.match(each.name) for each in variant) for variant in self._variants)

    def _add_package(self, text: str) -> None:
        name = name_of(text)
        if name and self._chosen.project and name == canonicalize_name(self._metadata.name):
            for extra in sorted(Requirement(text).extras):
                self._add(Install(Kind.EXTRA, extra))
        elif self._is_tool(text) or self._is_unused_companion(name) or not (text := for_linux(text)):
            pass
        elif is_credential("", text):
            self._chosen.notes.append(left_out_for_its_address(text))
        elif name and is_for_accelerators(name):
            self._left_out.append(name)
        elif self._chosen.project and is_older_than(text, self._metadata.build):
            self._chosen.notes.append(
                f"CI installs {text}, which is too old to install the project in a cell."
            )
        else:
            text = for_any_machine(self._as_release(text))
            name = name_of(text)
            # As with pip, a later version replaces an earlier one, and a later bare name changes nothing.
            key = f"{name or text};{text.partition(';')[2]}"
            if text != name or name not in self._chosen.names:
                self._direct[key] = text
            self._chosen.names |= names_of([text])

    def _is_unused_companion(self, name: str | None) -> bool:
        """Checks for a package that is there only because a framework's instructions name it."""
        return name in COMPANIONS and self._imports.is_unused(name)

    def _is_tool(self, text: str) -> bool:
        return is_tool(text) and name_of(text) not in self._imports.needed

    def _as_release(self, text: str) -> str:
        """Returns the plain name for an address of a package that the project itself takes from the index.

        For any other package, the index may have something else under that name.
        """
        declared = itertools.chain(
            self._metadata.dependencies or [], *map(as_texts, self._metadata.extras.values())
        )
        name = name_at_address(text)
        if name not in names_of(each for each in declared if "@" not in str(each)):
            return text
        self._chosen.notes.append(
            f"CI takes {name} from {shown(text.partition('@ ')[2] or text)}. The draft takes a release."
        )
        return str(name)

    def _add_conda(self, spec: str) -> None:
        name = conda_name(spec)
        if framework := framework_of_package(name):
            self._add_package(framework)
        elif is_for_accelerators(name):
            self._left_out.append(name)
        elif not is_tool(name) and spec not in self._chosen.conda:
            self._chosen.conda.append(spec)
            self._chosen.names.add(name)

    def _add_set(self, kind: Kind, name: str) -> None:
        """Adds an extra or a group, unless it is for something else than tests."""
        chosen, what = self._chosen, f"the {kind.name.lower()} {name}"
        listed = chosen.extras if kind is Kind.EXTRA else chosen.groups
        try:
            asked = self._metadata.requirements(*(([name], []) if kind is Kind.EXTRA else ([], [name])))
            own = self._metadata.requirements([], [])
        except (ValueError, LookupError) as error:
            chosen.notes.append(f"The draft lacks {what}: {shown(str(error))}")
            return
        added = [text for text in asked if text not in own]
        if name in listed or all(map(self._is_tool, added)):
            return
        if is_for_accelerators(name) or is_for_other_work(name):
            self._leave_out(what, added)
            return
        if chosen.project and name.isprintable() and not any(map(is_for_accelerators, added)):
            listed.append(name)
            chosen.names |= names_of(added)
            return
        for text in added:
            self._add_package(text)

    def _leave_out(self, what: str, requirements: Iterable[str]) -> None:
        """Leaves out some requirements, except the packages that the tests import."""
        self._left_out.append(what)
        for name in sorted(names_of(requirements) & self._imports.needed - self._chosen.names):
            self._add_package(name)

    def _add_files(self, *patterns: str) -> None:
        for pattern in patterns:
            for path in self._repository.glob(pattern):
                self._add_file(path)

    def _add_file(self, path: str) -> None:
        """Adds `-r FILE` if the file can be taken as it is, and otherwise those of its lines that can."""
        if path in self._seen_files or len(self._seen_files) > 100 or not self._repository.find_file(path):
            return
        self._seen_files.add(path)
        installs = list(self._installs_in(path))
        packages = [install.name for install in installs if install.kind is Kind.PACKAGE]
        if is_for_accelerators(path) or is_for_other_work(path):
            self._leave_out(path, packages)
            return
        if all(install.kind in (Kind.PACKAGE, Kind.FILE) for install in installs) and self._add_whole(path):
            return
        variants, self._variants = self._variants, []
        for install in installs:
            self._add(install)
        self._variants = variants

    def _add_whole(self, path: str) -> bool:
        """Adds `-r FILE`, and returns whether the file could be taken as it is."""
        try:
            lines = list(read_requirements(self._repository.folder / path))
        except ValueError:
            return False
        if path != path.strip("\"'") or canonicalize_name(self._metadata.name) in names_of(lines):
            return False
        if any(
            is_for_accelerators(text) or for_any_machine(self._as_release(text)) != text for text in lines
        ):
            return False
        if not all(self._is_tool(text) or text in (self._metadata.dependencies or ()) for text in lines):
            self._chosen.pip.append(f"-r {path}")
        self._chosen.names |= names_of(lines)
        return True

    def _installs_in(self, path: str) -> Iterator[Install]:
        shell = Shell(self._repository, lambda shell, words: None, Budget())
        for _, line in logical_lines(self._repository.read(path)):
            # pip looks for an included file beside this one, and for a folder where it was started.
            shell.cwd = folder_of(path) if re.match("-[rc]|--(requirement|constraint)", line) else "."
            if re.match("-[if]|--(index-url|extra-index-url|find-links)", line):
                yield Install(Kind.UNCARRIED, f"{path} names another index. If it is needed, see `indexes`.")
            with contextlib.suppress(ValueError):
                yield from from_pip(shell, shlex.split(line) if line.startswith("-") else [line])

    def _add_declared(self, *, with_dev: bool) -> None:
        """Adds the group, the extra or the files whose names say that they are for tests."""
        for name in _FOR_TESTS if with_dev else _FOR_TESTS[:-1]:
            for kind, known in ((Kind.GROUP, self._metadata.groups), (Kind.EXTRA, self._metadata.extras)):
                if name in known:
                    self._add_set(kind, name)
                    return
            usual = (
                f"*requirements*{name}*.txt",
                f"{name}*requirements*.txt",
                f"requirements/*{name}*.txt",
            )
            patterns = [*usual, f"{name}/requirements.txt"]
            if any(map(self._repository.glob, patterns)):
                self._add_files(*patterns)
                return

    def _add_plugins(self) -> None:
        words = [*self._repository.pytest_setting("addopts"), *self._suite.args]
        for plugin, options in _PLUGINS.items():
            if plugin not in self._chosen.names and any(re.fullmatch(options, word) for word in words):
                self._add_package(plugin)

    def _add_imports(self) -> None:
        """Adds the well-known packages that the tests import, and names the others that nothing asks for."""
        missing = sorted(
            name for name in self._imports.needed - self._chosen.names if not framework_of_package(name)
        )
        for name in filter(is_well_known, missing):
            self._add_package(name)
        if unknown := [name for name in missing if not is_well_known(name)]:
            self._chosen.notes.append(
                f"The tests import {', '.join(unknown)}, which nothing here asks for. If such an import fails, "
                "add the package that provides it to `pip`. Its name may differ from the module's."
            )

"""Decides what a draft installs: what the CI does for its tests, or else what the project declares for them."""

import contextlib
import functools
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchgrid.adopt.init.ci.credentials import is_credential, shown
from benchgrid.adopt.init.ci.installers import from_pip, left_out_for_its_address
from benchgrid.adopt.init.ci.model import ALL, Install, InstallKind, uncarried
from benchgrid.adopt.init.ci.shell import Shell, StepBudget
from benchgrid.adopt.init.frameworks import framework_of_package
from benchgrid.adopt.init.imports import Imports, is_well_known
from benchgrid.adopt.init.repository import Repository, as_texts, folder_of
from benchgrid.adopt.init.requirements import (
    for_any_machine,
    for_linux,
    has_floor,
    is_for_accelerators,
    is_for_other_work,
    is_linter_or_for_docs,
    is_older_than,
    is_tool,
    name_at_address,
    name_of,
    names_of,
    unpinned,
)
from benchgrid.adopt.init.suites import DraftSuite
from benchgrid.frameworks import COMPANIONS
from benchgrid.matrix.constraints import read_constraints
from benchgrid.matrix.project import Metadata
from benchgrid.matrix.requirements import check_pip, conda_name, logical_lines, read_requirements

# The plugins of pytest, each with the options that need it.
_PLUGINS = {
    "pytest-xdist": "-n.*|--numprocesses.*|--dist.*",
    "pytest-cov": "--cov.*",
    "pytest-benchmark": "--benchmark.*",
    "pytest-timeout": "--timeout.*",
    "pytest-rerunfailures": "--reruns.*",
}
_MOST_FILES = 100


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
    has_floors: bool = False
    """Whether any of those has a lower bound."""
    names: set[str] = field(default_factory=set)
    """The names of all that is asked for, in any way."""
    contents: dict[str, list[str]] = field(default_factory=dict, compare=False)
    """The requirements that each of `extras` and `groups`, and each `-r` in `pip`, stands for."""
    notes: list[str] = field(default_factory=list)

    @property
    def frameworks(self) -> set[str]:
        """The frameworks among all that is asked for."""
        found = map(framework_of_package, self.names)
        return {framework for framework in found if framework}

    def give_up_one_of(self, reason: str) -> str | None:
        """Loosens one of the CI's wishes that a solver's reason names. Returns the start of a sentence on that."""
        named = {canonicalize_name(word) for word in re.findall(r"\w[\w.-]*\w", reason)}
        for path in self.constraints:
            if path in reason:
                self.constraints.remove(path)
                return f"The constraints in {path} are left out"
        for listed in (self.extras, self.groups, self.pip):
            for item in list(listed):
                if named & (names_of(self.contents.get(item, ())) - self.dependencies):
                    listed.remove(item)
                    self.pip += [text for text in self.contents[item] if text not in self.pip]
        # A version is given up before a package is.
        for text in self.pip:
            if name_of(text) in named and unpinned(text) != text:
                self.pip[self.pip.index(text)] = unpinned(text)
                return f"{text} is taken in any version"
        for listed, name_in in ((self.pip, name_of), (self.conda, conda_name)):
            for text in listed:
                if name_in(text) in named and name_in(text) not in self.dependencies:
                    listed.remove(text)
                    return f"{shown(text)} is left out"
        return None


def packages_for(
    repository: Repository,
    suite: DraftSuite,
    installs: Sequence[Install],
    variants: Sequence[Sequence[Install]] = (),
) -> Packages:
    """Returns what to install for a suite. `variants` are the installs of the job's other combinations."""
    return _Chooser(repository, suite, installs, variants).packages()


class _Chooser:
    def __init__(
        self,
        repository: Repository,
        suite: DraftSuite,
        installs: Sequence[Install],
        variants: Sequence[Sequence[Install]],
    ) -> None:
        self._repository = repository
        self._suite = suite
        self._installs = installs
        self._variants = [set(variant) for variant in variants]
        self._imports = Imports(repository, suite)
        self._metadata = Metadata()
        self._chosen = Packages()
        self._requirements: dict[str, str] = {}
        """Those that are named one by one, under their name and marker."""
        self._left_out: list[str] = []
        self._seen_files: set[str] = set()
        self._upgraded: set[str] = set()

    def packages(self) -> Packages:
        chosen = self._chosen
        self._add_project()
        for install in self._installs:
            self._add(self._unless_varied(install))
        if not any(_may_bring_test_packages(install) for install in self._installs):
            self._add_declared(with_dev=not self._requirements and not chosen.conda)
        if self._metadata.dependencies is None or not chosen.project:
            self._add_files("requirements.txt", "requirements/requirements.txt", "requirements/base.txt")
            if not self._installs:
                chosen.dependencies = set(chosen.names)
        self._add_plugins()
        self._add_declared_imports()
        if not (chosen.extras or chosen.groups or chosen.pip):
            self._add_imports()
        chosen.pip += self._requirements.values()
        if chosen.constraints and self._upgraded & {ALL, *chosen.names}:
            self._note(f"CI starts from {chosen.constraints[0]}, and upgrades. See `constraints`.")
            chosen.constraints = []
        if self._left_out:
            self._note(f"Left out, as not for tests on a CPU: {', '.join(dict.fromkeys(self._left_out))}.")
        return chosen

    def _note(self, sentence: str) -> None:
        self._chosen.notes.append(sentence)

    def _add_project(self) -> None:
        """Takes the repository's root as the project, or else the first package that the CI installs from it."""
        self._metadata = self._repository.metadata() or Metadata()
        installed = [install.name for install in self._installs if install.kind is InstallKind.PROJECT]
        for path in [".", *installed]:
            metadata = self._repository.metadata(path)
            if metadata and metadata.is_package:
                break
        else:
            return
        try:
            names = names_of(metadata.requirements([], []))
            for requirement in metadata.build:
                check_pip(requirement)
        except ValueError as error:
            self._note(f"The project is not installed: {shown(str(error))}")
            return
        self._metadata = metadata
        self._chosen.project = path
        self._chosen.dependencies = names
        self._chosen.has_floors = any(map(has_floor, metadata.requirements([], [])))
        self._chosen.names = set(names)
        if metadata.dependencies is None:
            self._note("setup.py computes its dependencies. Check that `pip` lists them.")

    # What the CI installs

    def _unless_varied(self, install: Install) -> Install:
        """Drops a pin that the job's matrix varies. It would hold the oldest and the newest cell to one version."""
        if all(install in variant for variant in self._variants):
            return install
        if install.kind is InstallKind.PACKAGE:
            return install._replace(name=unpinned(install.name))
        if install.kind is InstallKind.CONDA:
            return install._replace(name=conda_name(install.name))
        return install

    def _add(self, install: Install) -> None:
        name = install.name
        match install.kind:
            case InstallKind.PACKAGE:
                self._add_package(name)
            case InstallKind.CONDA:
                self._add_conda(name)
            case InstallKind.FILE:
                self._add_file(name)
            case InstallKind.EXTRA | InstallKind.GROUP:
                for declared in self._declared(install.kind):
                    if name == ALL or canonicalize_name(declared) == canonicalize_name(name):
                        self._add_extra_or_group(install.kind, declared)
            case InstallKind.CONSTRAINTS:
                self._add_constraints(name)
            case InstallKind.UPGRADE:
                self._upgraded.add(name)
            case InstallKind.PROJECT if name == (self._chosen.project or "."):
                self._chosen.is_built = install.is_built
            case InstallKind.PROJECT:
                self._note(f"CI also installs the folder {name}. A matrix has only one `project`.")
            case InstallKind.UNCARRIED:
                self._note(name)

    def _add_package(self, text: str) -> None:
        name = name_of(text)
        if name and self._chosen.project and name == canonicalize_name(self._metadata.name):
            for extra in sorted(Requirement(text).extras):
                self._add(Install(InstallKind.EXTRA, extra))
            return
        if self._is_tool(text) or self._is_unused_companion(name):
            return
        text = for_linux(text)
        if not text:
            return
        if is_credential("", text):
            self._note(left_out_for_its_address(text))
        elif name and is_for_accelerators(name):
            self._left_out.append(name)
        elif self._chosen.project and is_older_than(text, self._metadata.build):
            self._note(f"CI installs {text}, which is too old to install the project in a cell.")
        else:
            self._require(self._as_in_draft(text))

    def _require(self, text: str) -> None:
        name = name_of(text)
        marker = text.partition(";")[2]
        # As with pip, a later version replaces an earlier one, and a later bare name changes nothing.
        if text != name or name not in self._chosen.names:
            self._requirements[f"{name or text};{marker}"] = text
        self._chosen.names |= names_of([text])

    def _is_unused_companion(self, name: str | None) -> bool:
        """Checks for a package that is there only because a framework's instructions name it."""
        return name in COMPANIONS and self._imports.is_unused(name)

    def _is_tool(self, text: str) -> bool:
        return is_tool(text) and name_of(text) not in self._imports.needed

    def _as_in_draft(self, text: str) -> str:
        """Returns a requirement for any machine, and without its address if the project takes it from the index.

        For any other package, the index may have something else under that name.
        """
        declared = list(self._metadata.dependencies or [])
        for requirements in self._metadata.extras.values():
            declared += as_texts(requirements)
        name = name_at_address(text)
        if name and name in names_of(each for each in declared if "@" not in str(each)):
            address = text.partition("@ ")[2] or text
            self._note(f"CI takes {name} from {shown(address)}. The draft takes a release.")
            return name
        return for_any_machine(text)

    def _add_conda(self, spec: str) -> None:
        name = conda_name(spec)
        if framework := framework_of_package(name):
            self._add_package(framework)
        elif is_for_accelerators(name):
            self._left_out.append(name)
        elif not is_tool(name) and spec not in self._chosen.conda:
            self._chosen.conda.append(spec)
            self._chosen.names.add(name)

    def _add_constraints(self, path: str) -> None:
        if path in self._chosen.constraints:
            return
        try:
            read_constraints(self._repository.folder / path)
        except (ValueError, OSError):
            self._note(f"CI holds versions to {path}, which `constraints` cannot read.")
        else:
            self._chosen.constraints.append(path)

    # Extras and groups

    def _declared(self, kind: InstallKind) -> list[str]:
        """Returns the names of the project's extras, or of its groups."""
        return list(self._metadata.extras if kind is InstallKind.EXTRA else self._metadata.groups)

    def _added_by(self, kind: InstallKind, name: str) -> list[str]:
        """Returns the requirements that an extra or a group adds to the project's own."""
        extras, groups = ([name], []) if kind is InstallKind.EXTRA else ([], [name])
        try:
            own = self._metadata.requirements([], [])
            return [text for text in self._metadata.requirements(extras, groups) if text not in own]
        except (ValueError, LookupError) as error:
            self._note(f"The draft lacks the {kind.name.lower()} {name}: {shown(str(error))}")
            return []

    def _add_extra_or_group(self, kind: InstallKind, name: str) -> None:
        """Adds an extra or a group, unless it is for something else than tests."""
        what = f"the {kind.name.lower()} {name}"
        listed = self._chosen.extras if kind is InstallKind.EXTRA else self._chosen.groups
        added = self._added_by(kind, name)
        if name in listed or all(map(self._is_tool, added)):
            return
        if is_for_accelerators(name) or is_for_other_work(name):
            self._leave_out(what, added)
        elif "test" not in name and any(map(self._is_for_other_work, added)):
            self._add_only_for_tests(what, added)
        elif self._chosen.project and name.isprintable() and not any(map(is_for_accelerators, added)):
            listed.append(name)
            self._chosen.contents[name] = added
            self._chosen.names |= names_of(added)
        else:
            for text in added:
                self._add_package(text)

    def _is_for_other_work(self, text: str) -> bool:
        """Checks for a linter or a tool for the documentation, by its name or by the only lists that have it."""
        name = name_of(text)
        if name in self._imports.needed:
            return False
        return is_linter_or_for_docs(text) or (
            name in self._of_other_work and self._imports.is_unused(name or "")
        )

    @functools.cached_property
    def _of_other_work(self) -> set[str]:
        """The packages that an extra or a group for other work has, and none for tests."""
        found: dict[bool, set[str]] = {True: set(), False: set()}
        for name, requirements in [*self._metadata.extras.items(), *self._metadata.groups.items()]:
            if is_for_other_work(name) or "test" in name:
                found["test" in name] |= names_of(as_texts(requirements))
        return found[False] - found[True]

    def _add_only_for_tests(self, what: str, requirements: Sequence[str]) -> None:
        """Adds what the tests may need of a list such as `dev`. A list for tests that it includes goes by its name."""
        for kind in (InstallKind.EXTRA, InstallKind.GROUP):
            for name in self._declared(kind):
                if "test" in name and set(self._added_by(kind, name)) <= set(requirements):
                    self._add_extra_or_group(kind, name)
        in_lists = [text for texts in self._chosen.contents.values() for text in texts]
        for text in requirements:
            if text not in in_lists and not self._is_for_other_work(text):
                self._add_package(text)
        self._left_out.append(f"the linters and documentation tools of {what}")

    def _leave_out(self, what: str, requirements: Iterable[str]) -> None:
        """Leaves out some requirements, except the packages that the tests import."""
        self._left_out.append(what)
        for name in sorted(names_of(requirements) & self._imports.needed - self._chosen.names):
            self._add_package(name)

    # Requirements files

    def _add_files(self, *patterns: str) -> None:
        for pattern in patterns:
            for path in self._repository.glob(pattern):
                self._add_file(path)

    def _add_file(self, path: str) -> None:
        """Adds `-r FILE` if the file can be taken as it is, and otherwise those of its lines that can."""
        if path in self._seen_files or len(self._seen_files) > _MOST_FILES:
            return
        if not self._repository.find_file(path):
            return
        self._seen_files.add(path)
        installs = list(self._installs_in(path))
        if is_for_accelerators(path) or is_for_other_work(path):
            self._leave_out(
                path, [install.name for install in installs if install.kind is InstallKind.PACKAGE]
            )
            return
        is_plain = all(install.kind in (InstallKind.PACKAGE, InstallKind.FILE) for install in installs)
        if is_plain and self._add_whole(path):
            return
        for install in installs:
            self._add(install)

    def _add_whole(self, path: str) -> bool:
        """Adds `-r FILE`, and returns whether the file could be taken as it is."""
        try:
            lines = list(read_requirements(self._repository.folder / path))
        except ValueError:
            return False
        if path != path.strip("\"'") or canonicalize_name(self._metadata.name) in names_of(lines):
            return False
        adds_something = False
        for text in lines:
            if is_for_accelerators(text) or self._as_in_draft(text) != text:
                return False
            if "test" not in path and is_linter_or_for_docs(text):
                return False
            if not self._is_tool(text) and text not in (self._metadata.dependencies or ()):
                adds_something = True
        if adds_something:
            self._chosen.pip.append(f"-r {path}")
            self._chosen.contents[f"-r {path}"] = lines
        self._chosen.names |= names_of(lines)
        return True

    def _installs_in(self, path: str) -> Iterator[Install]:
        shell = Shell(self._repository, lambda shell, words: None, StepBudget())
        for _, line in logical_lines(self._repository.read(path)):
            # pip looks for an included file beside this one, and for a folder where it was started.
            shell.cwd = folder_of(path) if re.match("-[rc]|--(requirement|constraint)", line) else "."
            if re.match("-[if]|--(index-url|extra-index-url|find-links)", line):
                yield uncarried(f"{path} names another index. If it is needed, see `indexes`.")
            with contextlib.suppress(ValueError):
                yield from from_pip(shell, shlex.split(line) if line.startswith("-") else [line])

    # What the CI does not say

    def _add_declared(self, *, with_dev: bool) -> None:
        """Adds the first group, extra or files whose names say that they are for tests."""
        names = ["test", "tests", "testing"]
        if with_dev:
            names.append("dev")
        for name in names:
            for kind in (InstallKind.GROUP, InstallKind.EXTRA):
                if name in self._declared(kind):
                    self._add_extra_or_group(kind, name)
                    return
            patterns = [
                f"*requirements*{name}*.txt",
                f"{name}*requirements*.txt",
                f"requirements/*{name}*.txt",
                f"{name}/requirements.txt",
            ]
            if any(map(self._repository.glob, patterns)):
                self._add_files(*patterns)
                return

    def _add_plugins(self) -> None:
        words = self._repository.pytest_setting("addopts") + self._suite.args
        for plugin, options in _PLUGINS.items():
            if plugin not in self._chosen.names and any(re.fullmatch(options, word) for word in words):
                self._add_package(plugin)

    def _add_declared_imports(self) -> None:
        """Adds what the tests cannot be imported without, if an extra or a group of the project's has it."""
        for requirements in [*self._metadata.extras.values(), *self._metadata.groups.values()]:
            for text in as_texts(requirements):
                if name_of(text) in self._imports.needed - self._chosen.names:
                    self._add_package(text)

    def _add_imports(self) -> None:
        """Adds the well-known packages that the tests import, and names the others that nothing asks for."""
        unknown = []
        for name in sorted(self._imports.needed - self._chosen.names):
            if is_well_known(name):
                self._add_package(name)
            elif not framework_of_package(name):
                unknown.append(name)
        if unknown:
            self._note(
                f"The tests import {', '.join(unknown)}, which nothing here asks for. If such an import fails, "
                "add the package that provides it to `pip`. Its name may differ from the module's."
            )


def _may_bring_test_packages(install: Install) -> bool:
    is_list = install.kind in (InstallKind.EXTRA, InstallKind.GROUP, InstallKind.FILE)
    return is_list or "pytest" in install.name

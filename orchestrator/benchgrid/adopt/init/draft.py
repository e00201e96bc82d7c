"""Decides what the first matrix of a repository says."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from benchgrid.adopt.init import leftovers
from benchgrid.adopt.init.choice import PYTHONS, CandidateRun, candidates_of, choose
from benchgrid.adopt.init.ci.credentials import shown
from benchgrid.adopt.init.ci.workflows import read_ci
from benchgrid.adopt.init.devices import DeviceSwitch, device_switch, may_choose_gpu
from benchgrid.adopt.init.frameworks import (
    FRAMEWORKS,
    built_in_env,
    framework_of_package,
    switches_in,
    without_framework,
)
from benchgrid.adopt.init.packages import Packages, packages_for
from benchgrid.adopt.init.repository import PACKAGING_FILES, Repository, is_aside, is_within
from benchgrid.adopt.init.suites import DraftSuite, default_suite
from benchgrid.errors import UsageError

_COLLECTS_DOCTESTS = re.compile(r"--(doctest-(modules|plus|glob|cython|rst)|xdoc(test(-modules)?)?)(=.*)?")


@dataclass
class FrameworkDraft:
    """What the cells of one value of the `framework` axis install and run."""

    name: str
    packages: Packages
    suite: DraftSuite


@dataclass
class MatrixDraft:
    """All that a first matrix says."""

    frameworks: list[FrameworkDraft]
    python: str
    """The one that is likeliest to work."""
    pythons: list[str] = field(default_factory=list)
    """All that the project supports, the oldest first. The first and the last get cells."""
    tries_oldest: bool = False
    """Whether a cell tries the lower bounds of the project's dependencies."""
    tries_newest: bool = True
    """Whether a cell does without the constraints that the CI has."""
    cuda: str | None = None
    """The major version of the cells that need a GPU, if there are such."""
    origin: str | None = None
    """The part of the CI that it follows."""
    installs_wheel: bool = False
    other_suites: list[DraftSuite] = field(default_factory=list)
    switch_to_ask_for: str | None = None
    """If the library may pick its back end in a way that was not found: a guess at the variable."""
    device_switch: DeviceSwitch | None = None
    computes_on_cpu: bool = False
    """Whether its tests would leave a card idle, since its framework takes none unless told to."""
    notes: list[str] = field(default_factory=list)
    """Sentences about what was not carried over."""

    @property
    def has_framework(self) -> bool:
        return [framework.name for framework in self.frameworks] != ["none"]

    @property
    def may_have_cuda(self) -> bool:
        """Whether it has a framework for each image. Those that share one seldom agree on a CUDA major."""
        return self.has_framework and all(len(each.packages.frameworks) < 2 for each in self.frameworks)


def draft_for(folder: Path) -> MatrixDraft:
    """Reads a repository, and returns its draft. Raises UsageError if it has no tests."""
    repository = Repository(folder)
    if not repository.test_paths:
        raise UsageError(
            "there are no tests here, named test_*.py or *_test.py. Run `init` at the repository's root."
        )
    candidates = candidates_of(repository, read_ci(repository))
    chosen = choose(candidates)
    frameworks = _as_in_ci(repository, chosen, candidates)
    used = _frameworks_used(repository, frameworks[0].suite)
    if len(frameworks) == 1 and frameworks[0].name == "none":
        frameworks = _for_each_framework(repository, frameworks[0], used)
    if len(frameworks) == 1:
        _keep_keras_on_tensorflow(repository, frameworks[0])

    draft = MatrixDraft(frameworks, _python(repository, frameworks[0].packages, chosen))
    if chosen:
        draft.origin = shown(chosen[0].job.origin)
    tested = {run.python for run in candidates if run.python and not run.suite.is_script}
    draft.pythons = _supported_pythons(repository, frameworks[0].packages, tested, draft.python)
    draft.tries_oldest = all(each.packages.has_floors for each in frameworks)
    draft.other_suites = leftovers.other_suites(chosen, candidates)
    draft.switch_to_ask_for = _switch_to_ask_for(repository, frameworks, used)

    _decide_on_device(repository, draft)
    draft.notes += leftovers.notes_on_what_was_not_read(repository, chosen)
    for framework in frameworks:
        draft.notes += framework.packages.notes + framework.suite.notes
    _decide_on_wheel(repository, draft)
    draft.notes += leftovers.notes_on_ci(chosen, candidates, tries_oldest=draft.tries_oldest)
    draft.notes += leftovers.notes_on_repository(repository)
    for suite in draft.other_suites:
        draft.notes += suite.notes
    draft.notes = list(dict.fromkeys(draft.notes))
    return draft


def _python(repository: Repository, packages: Packages, chosen: Sequence[CandidateRun]) -> str:
    """Returns the Python of the CI's main run, or else the likeliest one that the project allows."""
    tested = [run.python for run in chosen if run.python]
    if tested:
        return max(tested, key=tested.count)
    if any(re.match(r"3\.[0-7]\b", run.job.python) for run in chosen):
        return PYTHONS[-1]  # The CI's is too old for a cell, and this one is the nearest.
    pinned = ".".join(repository.read(".python-version").strip().split(".")[:2])
    likeliest_first = [version for version in (pinned, *PYTHONS) if version in PYTHONS]
    return (_allowed_pythons(repository, packages, likeliest_first) or PYTHONS)[0]


def _supported_pythons(repository: Repository, packages: Packages, tested: set[str], main: str) -> list[str]:
    """Returns the Pythons from the oldest that the project allows to the newest that it names or tests."""
    project = packages.project or "."
    named = set(tested) if len(tested) > 1 else set()  # A CI with one Python makes no claim about the others.
    for file in PACKAGING_FILES:
        named.update(re.findall(r"Python :: (3\.\d\d?)\b", repository.read(f"{project}/{file}")))
    known = sorted({*PYTHONS, *tested}, key=Version)
    allowed = _allowed_pythons(repository, packages, known)
    supported = [version for version in allowed if version in named]
    metadata = repository.metadata(project)
    if metadata and metadata.python:
        supported = allowed[:1] + (supported or allowed)
    ends = [known.index(version) for version in (main, *supported)]
    return known[min(ends) : max(ends) + 1]


def _allowed_pythons(repository: Repository, packages: Packages, versions: Sequence[str]) -> list[str]:
    metadata = repository.metadata(packages.project or ".")
    try:
        allowed = SpecifierSet(metadata.python if metadata else "")
    except InvalidSpecifier:
        return list(versions)
    return [version for version in versions if f"{version}.9" in allowed or version in allowed]


# The `framework` axis


def _as_in_ci(
    repository: Repository, chosen: Sequence[CandidateRun], candidates: Sequence[CandidateRun]
) -> list[FrameworkDraft]:
    """Returns a value for each of the CI's back ends, or the one value `none` if it has no back ends."""
    if not chosen:
        suite = default_suite(repository)
        return [FrameworkDraft("none", packages_for(repository, suite, []), suite)]
    frameworks = []
    for run in chosen:
        variants = []
        for other in candidates:
            if other.is_same_step(run) and other.back_end == run.back_end:
                variants.append(other.job.installs)
        packages = packages_for(repository, run.suite, run.job.installs, variants)
        frameworks.append(FrameworkDraft(run.back_end or "none", packages, run.suite))
    if len(chosen) == 1 and not chosen[0].switch:
        frameworks[0].name = "none"
    return frameworks


def _frameworks_used(repository: Repository, suite: DraftSuite) -> list[str]:
    """Returns the frameworks that the library or its tests import, the most often imported first."""
    counts = repository.imports({*repository.library_files, *repository.python_files_in(suite.paths)})
    used = [name for name in FRAMEWORKS if counts[name]]
    return sorted(used, key=lambda name: -counts[name])


def _for_each_framework(
    repository: Repository, only: FrameworkDraft, used: Sequence[str]
) -> list[FrameworkDraft]:
    """Gives the `framework` axis its values, where the CI has no back ends."""
    packages = only.packages
    own = _among(packages.dependencies, used)
    installed = _among(packages.names, used)
    if own or len(installed) > 1:
        # Frameworks that are installed together are tested together, in one cell.
        return [replace(only, name=(own or installed)[0])]
    if main := _built_on(repository, used):
        return [replace(only, name=main)]

    # A library that serves several frameworks often depends on none of them.
    imported = repository.imports(repository.python_files_in(only.suite.paths))
    names = [name for name in FRAMEWORKS if imported[name] or name in installed]
    if not names:
        names = FRAMEWORKS if _has_built_in_switch(packages) else ["none"]
    if installed:
        pip = without_framework(packages.pip, installed[0])
        if pip == packages.pip:
            names = installed  # An extra or a file brings it in, so every other framework's cell would have it too.
        packages = replace(packages, pip=pip)
    return [FrameworkDraft(name, packages, only.suite) for name in names]


def _keep_keras_on_tensorflow(repository: Repository, framework: FrameworkDraft) -> None:
    """Keeps Keras's default where TensorFlow brings it along, since the `framework` axis would switch it."""
    if framework.name == "none" or "tensorflow" not in framework.packages.frameworks:
        return
    is_set_by_ci = any(name.startswith("KERAS_") for name in framework.suite.env)
    if not is_set_by_ci and not repository.any_file_mentions("KERAS_BACKEND"):
        framework.suite.env["KERAS_BACKEND"] = "tensorflow"


def _among(packages: Iterable[str], used: Sequence[str]) -> list[str]:
    """Returns the frameworks among some packages, the most used first."""
    found = set(map(framework_of_package, packages))
    return [name for name in dict.fromkeys([*used, *FRAMEWORKS]) if name in found]


def _built_on(repository: Repository, used: Sequence[str]) -> str | None:
    """Returns the framework that half of the library's files import, if there is one."""
    counts = repository.imports(repository.library_files)
    for name in used:
        if counts[name] and counts[name] * 2 >= len(repository.library_files):
            return name
    return None


def _has_built_in_switch(packages: Packages) -> bool:
    """Checks whether benchgrid by itself chooses the back end of a package that is installed."""
    return any(f"{name.upper()}_BACKEND" in built_in_env(FRAMEWORKS[0]) for name in packages.names)


def _switch_to_ask_for(
    repository: Repository, frameworks: Sequence[FrameworkDraft], used: Sequence[str]
) -> str | None:
    """Returns a guess at the variable that chooses the back end, if nothing in the draft does that."""
    first, *others = frameworks
    if _has_built_in_switch(first.packages):
        return None
    if any((other.suite, other.packages) != (first.suite, first.packages) for other in others):
        return None
    has_one = len(used) < 2 or _among(first.packages.dependencies, used) or _built_on(repository, used)
    if has_one and not others:
        return None
    switches = switches_in(repository, repository.python_files)
    if switches:
        return switches[0]
    # Frameworks that are tested together in one cell need no switch, unless the code shows one.
    return "MY_BACKEND" if others else None


# The `cuda` axis


def _decide_on_device(repository: Repository, draft: MatrixDraft) -> None:
    if not draft.may_have_cuda:
        return
    paths = [path for framework in draft.frameworks for path in framework.suite.paths]
    draft.device_switch = device_switch(repository, paths)
    if draft.device_switch:
        for framework in draft.frameworks:
            draft.device_switch.take_from(framework.suite)
    elif [framework.name for framework in draft.frameworks] == ["torch"]:
        is_chosen_for_it = _has_built_in_switch(draft.frameworks[0].packages)
        draft.computes_on_cpu = not (is_chosen_for_it or may_choose_gpu(repository, paths))
    if not draft.computes_on_cpu:
        draft.cuda = "12"


# The project's wheel


def _decide_on_wheel(repository: Repository, draft: MatrixDraft) -> None:
    """Makes the draft test a wheel if the CI tests a built package. If it cannot, adds a note."""
    project = draft.frameworks[0].packages.project
    if not project or not any(framework.packages.is_built for framework in draft.frameworks):
        return
    for framework in draft.frameworks:
        if reason := _reason_against_wheel(repository, project, framework.suite):
            draft.notes.append(f"CI installs a built package. The draft tests the checkout, since {reason}.")
            return
    draft.installs_wheel = True


def _reason_against_wheel(repository: Repository, project: str, suite: DraftSuite) -> str | None:
    """Returns why pytest needs the checkout's packages to collect a suite, if it does. A wheel's run hides them."""
    paths = [path.partition("::")[0] for path in suite.paths]
    options = repository.pytest_setting("addopts") + suite.args
    has_doctests = any(map(_COLLECTS_DOCTESTS.fullmatch, options))
    for package in _packages_in_wheel(repository, project):
        is_named = any(is_within(path, [package]) for path in paths)
        is_reached = is_within(package, paths) and not is_within(package, suite.values_of("--ignore"))
        if has_doctests and (is_named or is_reached):
            return f"doctests are collected from {package}"
        if is_named or any(is_within(file, [package]) for file in suite.files(repository)):
            return f"the tests are inside {package}"
    return None


def _packages_in_wheel(repository: Repository, project: str) -> list[str]:
    """Returns the folders and the modules that the project's wheel is likely to hold."""
    metadata = repository.metadata(project)
    own_name = canonicalize_name(metadata.name if metadata else "")
    files, tests = set(repository.python_files), set(repository.test_files)
    packages = []
    for file in repository.python_files_in([project]):
        if file in tests or file.endswith("conftest.py"):
            continue
        inner = PurePosixPath(file).relative_to(project)
        # The file's package is the outermost of its folders that is one, or else the file itself.
        for part in (*reversed(inner.parents[:-1]), inner):
            path = str(project / part)
            # A namespace package has no __init__.py, and is known by its name or its place.
            if canonicalize_name(part.name.removesuffix(".py")) == own_name:
                packages.append(path)
                break
            if is_aside(str(part)) or re.search(r"(^|_)test(s|ing)?($|_)", part.name):
                break
            if f"{path}/__init__.py" in files or part.parent.name == "src":
                if repository.read(file).strip():  # A folder of tests may have an empty __init__.py too.
                    packages.append(path)
                break
    return list(dict.fromkeys(packages))

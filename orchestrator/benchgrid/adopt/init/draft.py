"""Decides what the first matrix of a repository says."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from benchgrid.adopt.init import leftovers
from benchgrid.adopt.init.choice import PYTHONS, Candidate, candidates_of, choose
from benchgrid.adopt.init.ci.credentials import shown
from benchgrid.adopt.init.ci.workflows import read_ci
from benchgrid.adopt.init.frameworks import (
    FRAMEWORKS,
    built_in_env,
    framework_of_package,
    switches_in,
    without_framework,
)
from benchgrid.adopt.init.packages import Packages, packages_for
from benchgrid.adopt.init.repository import Repository, is_within
from benchgrid.adopt.init.suites import Suite, default_suite
from benchgrid.adopt.init.wheels import reason_against_wheel
from benchgrid.errors import UsageError


@dataclass
class Setup:
    """What the cells of one value of the `framework` axis install and run."""

    framework: str
    packages: Packages
    suite: Suite


@dataclass
class Draft:
    """All that a first matrix says."""

    setups: list[Setup]
    python: str
    origin: str | None = None
    """The part of the CI that it follows."""
    installs_wheel: bool = False
    other_pythons: list[str] = field(default_factory=list)
    other_suites: list[Suite] = field(default_factory=list)
    switch_to_ask_for: str | None = None
    """If the library may pick its back end in a way that was not found: a guess at the variable."""
    notes: list[str] = field(default_factory=list)
    """Sentences about what was not carried over."""


def draft_for(folder: Path) -> Draft:
    """Reads a repository, and returns its draft. Raises UsageError if it has no tests."""
    repository = Repository(folder)
    if not repository.test_paths:
        raise UsageError(
            "there are no tests here, named test_*.py or *_test.py. Run `init` at the repository's root."
        )
    candidates = candidates_of(repository, read_ci(repository))
    chosen = choose(candidates)
    setups = [_setup_of(run, candidates) for run in chosen]
    if len(chosen) == 1 and not chosen[0].switch:
        setups[0].framework = "none"
    if not setups:
        suite = default_suite(repository)
        setups = [Setup("none", packages_for(repository, suite, []), suite)]
    used = _frameworks_used(repository, setups[0])
    if len(setups) == 1 and setups[0].framework == "none":
        setups = _for_each_framework(repository, setups[0], used)
    if len(setups) == 1:
        _keep_keras_on_tensorflow(repository, setups[0])

    tested = [python for run in candidates if not run.suite.is_script and (python := run.python)]
    python = _python(repository, setups[0].packages, chosen)
    notes = [note for setup in setups for note in (*setup.packages.notes, *setup.suite.notes)]
    installs_wheel = _installs_wheel(repository, setups, notes)
    notes += [*leftovers.notes_on_ci(chosen, candidates), *leftovers.notes_on_repository(repository)]
    other_suites = leftovers.other_suites(chosen, candidates)
    for suite in other_suites:
        notes += suite.notes
    return Draft(
        setups,
        python,
        origin=shown(chosen[0].command.job.origin) if chosen else None,
        installs_wheel=installs_wheel,
        other_pythons=sorted(set(tested) - {python}, key=lambda version: int(version[2:])),
        other_suites=other_suites,
        switch_to_ask_for=_switch_to_ask_for(repository, setups, used),
        notes=list(dict.fromkeys(notes)),
    )


def _setup_of(run: Candidate, candidates: Sequence[Candidate]) -> Setup:
    job = run.command.job
    variants = [
        other.command.job.installs
        for other in candidates
        if (other.command.job.origin, other.back_end, other.suite.args)
        == (job.origin, run.back_end, run.suite.args)
    ]
    packages = packages_for(run.repository, run.suite, job.installs, variants)
    return Setup(run.back_end or "none", packages, run.suite)


def _installs_wheel(repository: Repository, setups: Sequence[Setup], notes: list[str]) -> bool:
    """Checks whether the CI tests a built package and the draft can too. If it cannot, adds a note."""
    project = setups[0].packages.project
    if not project or not any(setup.packages.is_built for setup in setups):
        return False
    for setup in setups:
        if reason := reason_against_wheel(repository, project, setup.suite):
            notes.append(f"CI installs a built package. The draft tests the checkout, since {reason}.")
            return False
    return True


def _frameworks_used(repository: Repository, setup: Setup) -> list[str]:
    """Returns the frameworks that the library or its tests import, the most often imported first."""
    tests = [file for file in repository.python_files if is_within(file, setup.suite.paths)]
    counts = repository.imports(dict.fromkeys([*repository.library_files, *tests]))
    return sorted((name for name in FRAMEWORKS if counts[name]), key=lambda name: -counts[name])


def _for_each_framework(repository: Repository, setup: Setup, used: Sequence[str]) -> list[Setup]:
    """Gives the `framework` axis its values, where the CI has no back ends."""
    packages = setup.packages
    own = _among(packages.dependencies, used)
    installed = _among(packages.names, used)
    if own or len(installed) > 1:
        # Frameworks that are installed together are tested together, in one cell.
        frameworks = (own or installed)[:1]
    elif main := _built_on(repository, used):
        frameworks = [main]
    else:
        # A library that serves several frameworks often depends on none of them.
        imported = repository.imports(f for f in repository.python_files if is_within(f, setup.suite.paths))
        frameworks = [name for name in FRAMEWORKS if imported[name] or name in installed]
        frameworks = frameworks or (FRAMEWORKS if _has_built_in_switch(packages) else ["none"])
        for name in installed:
            pip = without_framework(packages.pip, name)
            # If an extra or a file brings it in, every other framework's cell would have it too.
            frameworks = frameworks if pip != packages.pip else installed
            packages = replace(packages, pip=pip)
    return [Setup(name, packages, setup.suite) for name in frameworks]


def _keep_keras_on_tensorflow(repository: Repository, setup: Setup) -> None:
    """Keeps Keras's default where TensorFlow brings it along, since the `framework` axis would switch it."""
    has_tensorflow = "tensorflow" in map(framework_of_package, setup.packages.names)
    is_chosen = any(name.startswith("KERAS_") for name in setup.suite.env) or any(
        "KERAS_BACKEND" in repository.read(file) for file in repository.python_files
    )
    if has_tensorflow and setup.framework != "none" and not is_chosen:
        setup.suite.env["KERAS_BACKEND"] = "tensorflow"


def _among(packages: Iterable[str], used: Sequence[str]) -> list[str]:
    """Returns the frameworks among some packages, the most used first."""
    found = set(map(framework_of_package, packages))
    return [name for name in dict.fromkeys([*used, *FRAMEWORKS]) if name in found]


def _built_on(repository: Repository, used: Sequence[str]) -> str | None:
    """Returns the framework that half of the library's files import, if there is one."""
    counts = repository.imports(repository.library_files)
    return next((name for name in used if counts[name] * 2 >= max(len(repository.library_files), 1)), None)


def _has_built_in_switch(packages: Packages) -> bool:
    """Checks whether benchgrid by itself chooses the back end of a package that is installed."""
    return any(f"{name.upper()}_BACKEND" in built_in_env(FRAMEWORKS[0]) for name in packages.names)


def _switch_to_ask_for(repository: Repository, setups: Sequence[Setup], used: Sequence[str]) -> str | None:
    packages = setups[0].packages
    if any(
        (setup.suite, setup.packages) != (setups[0].suite, packages) for setup in setups
    ) or _has_built_in_switch(packages):
        return None
    has_one = len(used) < 2 or _among(packages.dependencies, used) or _built_on(repository, used)
    if len(setups) == 1 and has_one:
        return None
    # Frameworks that are tested together in one cell need no switch, unless the code shows one.
    guess = "MY_BACKEND" if len(setups) > 1 else None
    return next(iter(switches_in(repository, repository.python_files)), guess)


def _python(repository: Repository, packages: Packages, chosen: Sequence[Candidate]) -> str:
    """Returns the Python of the CI's main run, or else the likeliest one that the project allows."""
    if tested := [run.python for run in chosen if run.python]:
        return max(tested, key=tested.count)
    if any(re.match(r"3\.[0-7]\b", run.command.job.python) for run in chosen):
        return PYTHONS[-1]
    metadata = repository.metadata(packages.project or ".")
    pinned = ".".join(repository.read(".python-version").strip().split(".")[:2])
    with contextlib.suppress(InvalidSpecifier):
        allowed = SpecifierSet(metadata.python if metadata else "")
        versions = sorted(PYTHONS, key=lambda version: version != pinned)
        return next((each for each in versions if f"{each}.9" in allowed or each in allowed), PYTHONS[0])
    return PYTHONS[0]

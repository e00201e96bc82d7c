"""Chooses, of all that the CI runs, what a first run should do: its main run of pytest, once for each back end."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from benchgrid.adopt.init.ci.model import UNREAD_MATRIX, Command, InstallKind, Job
from benchgrid.adopt.init.frameworks import FRAMEWORKS, SWITCH, framework_named, framework_of_package
from benchgrid.adopt.init.repository import Repository, is_within
from benchgrid.adopt.init.suites import DraftSuite, suite_of

PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9", "3.8")
"""In the order in which the frameworks are likely to have builds for them."""
_RUNS_FEW_TESTS = re.compile(r"--co|--nbval.*|--[\w-]+-only|--only-[\w-]+")
_OTHER_PURPOSE = re.compile("bench|perf|release|publish|deploy|wheel|downstream")


class Label(NamedTuple):
    """What tells a run's back end: a variable, an option or a key of the job's matrix, with its value."""

    name: str
    value: str


@dataclass(eq=False)
class CandidateRun:
    """A command of the CI, as a suite."""

    repository: Repository
    command: Command
    suite: DraftSuite

    @property
    def job(self) -> Job:
        return self.command.job

    @cached_property
    def reach(self) -> float:
        """Roughly how many of the library's test files it runs."""
        reach = 0.0
        for file in self.suite.files(self.repository):
            reach += 1 if is_within(file, self.repository.test_paths) else 0.1
        for expression in self.suite.values_of("-k") + self.suite.values_of("-m"):
            reach *= 0.9 if expression.lstrip("( ").startswith("not ") else 0.1
        if any(map(_RUNS_FEW_TESTS.fullmatch, self.suite.args)):
            reach *= 0.05
        if self.suite.is_guessed:
            reach *= 0.3
        return reach

    @cached_property
    def switch(self) -> Label | None:
        """The variable or the option of pytest that chooses a back end."""
        for name, value in self.suite.env.items():
            if SWITCH.fullmatch(name) and framework_named(value):
                return Label(name, value)
        words = []
        for word in self.suite.args:
            words += word.split("=", 1)
        for option, value in itertools.pairwise(words):
            if option.startswith("--") and framework_named(value):
                return Label(option, value)
        return None

    @cached_property
    def label(self) -> Label | None:
        """Its switch, or else the key of its job's matrix that names one framework."""
        if self.switch:
            return self.switch
        if _depends_on_framework(self.repository):
            return None
        for key, value in self.job.values.items():
            named = {}
            for word in re.split(r"[\W_]+", value):
                framework = framework_named(word)
                if framework:
                    named[framework] = word
            if len(named) > 1:
                named.pop("none", None)  # `numpy` beside a framework is only a package.
            if len(named) == 1:
                return Label(key, named.popitem()[1])
        return None

    @property
    def back_end(self) -> str | None:
        return framework_named(self.label.value) if self.label else None

    @property
    def python(self) -> str | None:
        """Its Python's minor version, if a cell can have that."""
        match = re.fullmatch(r"(?:python|py)?(3\.(?:[89]|[1-9][0-9]))(\.\w+)?", self.job.python.strip())
        return match[1] if match else None

    def installed(self, *kinds: InstallKind) -> list[str]:
        """Returns the names of what was installed for it, of some kinds."""
        return [install.name for install in self.job.installs if install.kind in kinds]

    @property
    def is_unusual(self) -> bool:
        return self.job.is_occasional or bool(self.installed(InstallKind.PRERELEASE, InstallKind.LOWEST))

    def is_same_step(self, other: "CandidateRun") -> bool:
        """Checks whether another is the same command of the same job, perhaps with other values of its matrix."""
        return self.job.origin == other.job.origin and self.suite.args == other.suite.args


def _depends_on_framework(repository: Repository) -> bool:
    metadata = repository.metadata()
    if not metadata or not metadata.dependencies:
        return False
    words = re.findall(r"[\w-]+", " ".join(map(str, metadata.dependencies)))
    return any(map(framework_of_package, words))


def candidates_of(repository: Repository, commands: Sequence[Command]) -> list[CandidateRun]:
    return [CandidateRun(repository, command, suite_of(repository, command)) for command in commands]


def choose(candidates: Sequence[CandidateRun]) -> list[CandidateRun]:
    """Returns the main run for each back end, or the one main run if the CI has no back ends, or nothing."""
    runs = [run for run in candidates if not run.suite.is_script and run.reach]
    if not runs:
        return []
    widest = max(run.reach for run in runs)
    usual = [run for run in runs if not run.is_unusual and run.reach >= widest / 10]
    runs = usual or runs
    main = _best(runs)
    by_back_end = defaultdict(list)
    for run in runs:
        if run.reach >= main.reach / 2 or run.is_same_step(main):
            by_back_end[run.back_end].append(run)
    chosen = [_best(by_back_end[name]) for name in (*FRAMEWORKS, "none") if name in by_back_end]
    if len(chosen) < 2:
        chosen = [main]
    return [_with_other_parts(run, runs) for run in chosen]


def _best(runs: Sequence[CandidateRun]) -> CandidateRun:
    """Returns the widest run. Among equals, it is the plainest variant of the first job that has a framework."""
    origins = list(dict.fromkeys(run.job.origin for run in runs))

    def rank(run: CandidateRun) -> tuple[object, ...]:
        pins = _pins_of(run)
        newest_first = [-int(number) for number in re.findall(r"[0-9]{1,9}", " ".join(pins))]
        return (
            -run.reach,
            not run.command.is_certain,
            bool(_OTHER_PURPOSE.search(run.job.origin)),
            UNREAD_MATRIX in run.job.unread,
            not _installs_framework(run),
            origins.index(run.job.origin),
            len(pins),
            PYTHONS.index(run.python) if run.python in PYTHONS else len(PYTHONS),
            newest_first,
            len(run.job.installs),
            len(run.suite.env),
        )

    return min(runs, key=rank)


def _pins_of(run: CandidateRun) -> list[str]:
    """Returns the bounds of the packages that a run keeps from their newest versions."""
    pins = []
    for package in run.installed(InstallKind.PACKAGE, InstallKind.CONDA):
        pins += re.findall("(?:<|==|~=).*", package)
    return pins


def _installs_framework(run: CandidateRun) -> bool:
    texts = run.installed(InstallKind.PACKAGE, InstallKind.CONDA, InstallKind.EXTRA, InstallKind.GROUP)
    for path in run.installed(InstallKind.FILE):
        texts.append(run.repository.read(path))
    installed = " ".join(texts)
    return any(framework in installed for framework in FRAMEWORKS)


def _with_other_parts(main: CandidateRun, runs: Sequence[CandidateRun]) -> CandidateRun:
    """Adds the folders that the CI runs in the same way, where it splits the tests only to save time."""
    paths = list(main.suite.paths)
    for run in runs:
        is_alike = (run.suite.args, run.suite.env) == (main.suite.args, main.suite.env)
        if not is_alike or run.suite.is_guessed or run.job.installs != main.job.installs:
            continue
        for path in run.suite.paths:
            if is_within(path, main.repository.test_paths) and not is_within(path, paths):
                paths.append(path)
    return replace(main, suite=replace(main.suite, paths=paths))

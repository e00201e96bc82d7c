"""Chooses, of all that the CI runs, what a first run should do: its main run of pytest, once for each back end."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from benchgrid.adopt.init.ci.model import Command, Kind
from benchgrid.adopt.init.frameworks import FRAMEWORKS, SWITCH, framework_named, framework_of_package
from benchgrid.adopt.init.repository import Repository, is_within
from benchgrid.adopt.init.suites import Suite, suite_of

PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9", "3.8")
"""In the order in which the frameworks are likely to have builds for them."""


@dataclass(eq=False)
class Candidate:
    """A command of the CI, as a suite."""

    repository: Repository
    command: Command
    suite: Suite

    @cached_property
    def reach(self) -> float:
        """Roughly how many of the library's test files it runs."""
        usual = self.repository.test_paths
        reach = sum(1 if is_within(file, usual) else 0.1 for file in self.suite.files(self.repository))
        for text in [*self.suite.values_of("-k"), *self.suite.values_of("-m")]:
            reach *= 0.9 if text.lstrip("( ").startswith("not ") else 0.1
        if any(re.fullmatch(r"--co|--nbval.*|--[\w-]+-only|--only-[\w-]+", word) for word in self.suite.args):
            reach *= 0.05
        return reach * (0.3 if self.suite.is_guessed else 1)

    @cached_property
    def switch(self) -> tuple[str, str] | None:
        """The variable or the option of pytest that chooses a back end, with its value."""
        words = [part for word in self.suite.args for part in word.split("=", 1)]
        options = [pair for pair in itertools.pairwise(words) if pair[0].startswith("--")]
        variables = [(name, value) for name, value in self.suite.env.items() if SWITCH.fullmatch(name)]
        return next(((name, value) for name, value in (*variables, *options) if framework_named(value)), None)

    @cached_property
    def label(self) -> tuple[str, str] | None:
        """Its switch, or else the key of its job's matrix that names one framework, with that name."""
        if self.switch:
            return self.switch
        metadata = self.repository.metadata()
        dependencies = " ".join(map(str, metadata.dependencies or [])) if metadata else ""
        if any(map(framework_of_package, re.findall(r"[\w-]+", dependencies))):
            return None
        for key, value in self.command.job.values.items():
            named = {
                framework_named(word): word for word in re.split(r"[\W_]+", value) if framework_named(word)
            }
            if len(named) > 1:
                named.pop("none", None)
            if len(named) == 1:
                return key, named.popitem()[1]
        return None

    @property
    def back_end(self) -> str | None:
        return framework_named(self.label[1]) if self.label else None

    @property
    def python(self) -> str | None:
        match = re.fullmatch(
            r"(?:python|py)?(3\.(?:[89]|[1-9][0-9]))(\.\w+)?", self.command.job.python.strip()
        )
        return match[1] if match else None

    def names(self, *kinds: Kind) -> list[str]:
        """Returns what was installed for it, of some kinds."""
        return [install.name for install in self.command.job.installs if install.kind in kinds]

    @property
    def is_unusual(self) -> bool:
        return self.command.job.is_occasional or bool(self.names(Kind.PRERELEASE, Kind.LOWEST))


def candidates_of(repository: Repository, commands: Sequence[Command]) -> list[Candidate]:
    return [Candidate(repository, command, suite_of(repository, command)) for command in commands]


def choose(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Returns the main run for each back end, or the one main run if the CI has no back ends, or nothing."""
    runs = [each for each in candidates if not each.suite.is_script and each.reach]
    if not runs:
        return []
    widest = max(each.reach for each in runs)
    runs = [each for each in runs if not each.is_unusual and each.reach >= widest / 10] or runs
    main = _best(runs)
    wide = [each for each in runs if each.reach >= main.reach / 2 or _is_same_step(each, main)]
    by_back_end = [[each for each in wide if each.back_end == name] for name in (*FRAMEWORKS, "none")]
    chosen = [_best(group) for group in by_back_end if group]
    return [_with_other_parts(each, runs) for each in (chosen if len(chosen) > 1 else [main])]


def _is_same_step(one: Candidate, other: Candidate) -> bool:
    return one.command.job.origin == other.command.job.origin and one.suite.args == other.suite.args


def _best(runs: Sequence[Candidate]) -> Candidate:
    """Returns the widest run. Among equals, it is the plainest variant of the first job that has a framework."""
    origins = list(dict.fromkeys(each.command.job.origin for each in runs))

    def rank(run: Candidate) -> tuple[object, ...]:
        packages = run.names(Kind.PACKAGE, Kind.CONDA)
        installed = " ".join([*packages, *run.names(Kind.EXTRA, Kind.GROUP)])
        installed += " ".join(map(run.repository.read, run.names(Kind.FILE)))
        pins = [match[0] for package in packages if (match := re.search("(<|==|~=).*", package))]
        return (
            -run.reach,
            not run.command.is_certain,
            bool(re.search("bench|perf|release|publish|deploy|wheel|downstream", run.command.job.origin)),
            not any(name in installed for name in FRAMEWORKS),
            origins.index(run.command.job.origin),
            len(pins),
            PYTHONS.index(run.python) if run.python in PYTHONS else len(PYTHONS),
            [-int(number) for number in re.findall(r"[0-9]{1,9}", " ".join(pins))],
            len(run.command.job.installs),
            len(run.suite.env),
        )

    return min(runs, key=rank)


def _with_other_parts(main: Candidate, runs: Sequence[Candidate]) -> Candidate:
    """Adds the folders that the CI runs in the same way, where it splits the tests only to save time."""
    usual, paths = main.repository.test_paths, list(main.suite.paths)
    for run in runs:
        is_alike = (run.suite.args, run.suite.env) == (main.suite.args, main.suite.env)
        if is_alike and not run.suite.is_guessed and run.command.job.installs == main.command.job.installs:
            paths += [
                path for path in run.suite.paths if is_within(path, usual) and not is_within(path, paths)
            ]
    return replace(main, suite=replace(main.suite, paths=paths))

"""Turns one of the CI's runs of pytest into a suite, without the options and variables that benchgrid replaces."""

import contextlib
import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.adopt.init.ci.credentials import is_credential, shown
from benchgrid.adopt.init.ci.model import UNKNOWN, Command
from benchgrid.adopt.init.ci.shell import ROOT
from benchgrid.adopt.init.repository import Repository, is_within

# benchgrid reports, measures and runs cells side by side by itself, and never stops at a first failure.
_DROPPED_FLAGS = re.compile(
    r"-[vqsxl]+|-r\w+|-n\w+|--(verbose|quiet|exitfirst|showlocals|full-trace|no-header|disable(-pytest)?-warnings"
    r"|cov-append|cov-branch|no-cov\S*|lf|ff|last-failed|failed-first|pdb|instafail|pyargs|store-durations)"
)
_DROPPED_WITH_VALUE = re.compile(
    r"-n|-r|--(numprocesses|maxprocesses|dist|max-worker-restart|cov|cov-(report|config|fail-under|context)|color"
    r"|durations(-min|-path)?|tb|junit-?xml|html|maxfail|capture|verbosity|basetemp|report-log|show-capture"
    r"|splits|group|splitting-algorithm|shard-id|num-shards|test-group(-count)?|timeout(-method)?)"
)
_TAKE_PATHS = ("--ignore", "--deselect", "-c", "--config-file", "--rootdir")
_TAKE_VALUES = (
    *_TAKE_PATHS,
    "-k",
    "-m",
    "-o",
    "-p",
    "-W",
    "--ignore-glob",
    "--doctest-glob",
    "--import-mode",
)
# Variables of the CI service, of installers and of reporters, and those that benchgrid's axes set.
_NOT_FOR_TESTS = re.compile(
    r"(GITHUB|GH|ACTIONS|RUNNER|PIP|UV|POETRY|CONDA|MAMBA|HATCH|TOX|NOX|COVERALLS|CODECOV|COVERAGE|PYTEST|CCACHE)_?\w*"
    r"|CC|CXX|\w*COLORS?|PATH|HOME|LD_\w+|OS|PYTHON|PYTHON_?(VERSION|UNBUFFERED|GIL)|DEBIAN_FRONTEND|TERM|COLUMNS"
    r"|(OMP|OPENBLAS|MKL|BLIS)_NUM_THREADS|CUDA_VISIBLE_DEVICES|JAX_PLATFORMS?(_NAME)?|CACHE_\w+"
)
# Unless the repository's code reads them, these tell the CI's own scripts what to install or start.
_FOR_SCRIPTS = re.compile(r"\w+_(VERSION|ENV)|TASK|SESSION")


@dataclass
class Suite:
    """A suite of the draft."""

    paths: list[str]
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    timeout: int = 0
    """The seconds that the CI gives each test, if it says."""
    is_guessed: bool = False
    """Whether the CI names tests that are not known, so that the usual paths stand in for them."""
    is_script: bool = False
    notes: list[str] = field(default_factory=list, compare=False)

    @property
    def is_selective(self) -> bool:
        """Whether its arguments may leave out some of the tests at its paths."""
        return any(word != "--doctest-modules" for word in self.args)

    def values_of(self, option: str) -> list[str]:
        following = [word for before, word in zip(self.args, self.args[1:], strict=False) if before == option]
        return [*following, *(word.partition("=")[2] for word in self.args if word.startswith(f"{option}="))]

    def files(self, repository: Repository) -> list[str]:
        """Returns the test files that it runs whole."""
        ignored = self.values_of("--ignore")
        return [f for f in repository.test_files if is_within(f, self.paths) and not is_within(f, ignored)]


def default_suite(repository: Repository) -> Suite:
    return Suite(list(repository.test_paths), _file_pattern(repository, []))


def suite_of(repository: Repository, command: Command) -> Suite:
    suite = Suite([], is_script=command.is_script)
    suite.env = dict(_variables(repository, command.env, suite.notes))
    if command.is_script:
        suite.paths = list(command.words)
        return suite
    with contextlib.suppress(ValueError):
        _read_arguments(repository, command, shlex.split(command.env.get("PYTEST_ADDOPTS", "")), suite)
    _read_arguments(repository, command, command.words, suite)
    if not suite.paths:
        is_inside = command.cwd not in (".", None) and any(
            is_within(file, [command.cwd or "."]) for file in repository.test_files
        )
        suite.paths = [command.cwd or "."] if is_inside else list(repository.test_paths)
    suite.paths = list(dict.fromkeys(suite.paths))
    suite.args += _file_pattern(repository, suite.args)
    return suite


def _file_pattern(repository: Repository, args: Sequence[str]) -> list[str]:
    is_needed = repository.other_test_pattern and not any("python_files" in word for word in args)
    return ["-o", f"python_files={repository.other_test_pattern}"] if is_needed else []


def _variables(repository: Repository, env: Mapping[str, str], notes: list[str]) -> Iterator[tuple[str, str]]:
    for name, value in env.items():
        if _NOT_FOR_TESTS.fullmatch(name) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            continue
        if _FOR_SCRIPTS.fullmatch(name) and not any(
            name in repository.read(f) for f in repository.python_files
        ):
            continue
        value = _relative(value)
        if value.isprintable() and not is_credential(name, value):
            yield name, value
        else:
            notes.append(f"CI sets {name}, whose value is secret or not known. Name it under `pass_env`.")


def _relative(text: str) -> str:
    return text.replace(f"{ROOT}/", "").replace(ROOT, ".")


def _read_arguments(repository: Repository, command: Command, words: Sequence[str], suite: Suite) -> None:
    pending = list(reversed(words))
    while pending:
        word = pending.pop()
        if not word.startswith("-"):
            paths = _tests_named(repository, command, word)
            suite.paths += paths
            suite.is_guessed |= bool(word) and not paths
            continue
        name, equals, value = word.partition("=")
        if _DROPPED_FLAGS.fullmatch(word) or word == "--":
            continue
        group = [word]
        if not equals and pending and _is_value(repository, command, name, pending[-1]):
            value = pending.pop()
            group.append(value)
            # A plugin's option may take a name and then its value, as `--metadata token X` does.
            is_pair = pending and name not in _TAKE_VALUES and is_credential(value, pending[-1])
            if is_pair and _is_value(repository, command, name, pending[-1]):
                group.append(pending.pop())
        if name == "--timeout" and re.fullmatch(r"[0-9]{1,6}", value):
            suite.timeout = int(value)
        if name in _TAKE_PATHS:
            path, colons, test = value.partition("::")
            found = _find(repository, command, path)
            group = [f"{name}={found}{colons}{test}"] if name[1] == "-" else [name, found or ""]
            if not found:
                continue
        if _DROPPED_WITH_VALUE.fullmatch(name):
            continue
        group = list(map(_relative, group))
        if all(map(str.isprintable, group)) and not _holds_credential(group):
            suite.args += group
        else:
            option = shown(name if name.startswith("--") else name[:2])
            suite.notes.append(
                f"CI gives pytest {option}, whose value is secret or not known. "
                "Have the tests read a secret from a variable, and name that under `pass_env`."
            )


def _holds_credential(group: Sequence[str]) -> bool:
    """Checks an option with its values, each of which is named by the word before it."""
    option, *values = group
    if option.startswith("--"):
        words = [*option.split("=", 1), *values]
    else:
        words = [option[:2], *filter(None, [option[2:].removeprefix("=")]), *values]
    return any(is_credential(name, value) for name, value in itertools.pairwise(["", *words]))


def _is_value(repository: Repository, command: Command, option: str, word: str) -> bool:
    """Checks whether the word after an option belongs to it. Of a plugin's option, that can only be guessed."""
    if option in _TAKE_VALUES:
        return True
    if word.startswith("-"):
        return False
    if _DROPPED_WITH_VALUE.fullmatch(option):
        return True
    if not option.startswith("--"):
        return len(option) == 2 and (UNKNOWN in word or is_credential("", word))
    paths = [path.partition("::")[0] for path in _tests_named(repository, command, word)]
    return not any(is_within(file, paths) for file in repository.python_files)


def _find(repository: Repository, command: Command, path: str) -> str | None:
    return repository.find(_relative(path), "." if path.startswith(ROOT) else command.cwd)


def _tests_named(repository: Repository, command: Command, word: str) -> list[str]:
    """Returns the paths that one of pytest's words stands for: a path, a glob, or a module under `--pyargs`."""
    path, colons, test = word.partition("::")
    found = _find(repository, command, path)
    if not found and "--pyargs" in command.words:
        found = repository.find_module(path)
    if not found and glob.has_magic(path):
        return [
            each for each in repository.glob(path, command.cwd) if os.path.basename(each) != "__pycache__"
        ]
    return [found + colons + test] if found and test.isprintable() and "\\" not in test else []

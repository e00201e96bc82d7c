"""Turns one of the CI's runs of pytest into a suite, without the options and variables that benchgrid replaces."""

import contextlib
import glob
import itertools
import os
import re
import shlex
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.adopt.init.ci.credentials import is_credential, shown
from benchgrid.adopt.init.ci.model import ROOT, UNKNOWN, Command
from benchgrid.adopt.init.repository import Repository, is_within

# benchgrid reports, measures and runs cells side by side by itself, and never stops at a first failure.
_DROPPED_FLAGS = re.compile(
    r"-[vqsxl]+|-r\w+|-n\w+|--(verbose|quiet|exitfirst|showlocals|full-trace|no-header|disable(-pytest)?-warnings"
    r"|cov-append|cov-branch|no-cov\S*|lf|ff|last-failed|failed-first|pdb|instafail|pyargs|store-durations)"
)
_DROPPED_WITH_VALUE = re.compile(
    r"-n|-r|--(numprocesses|maxprocesses|dist|max-worker-restart|cov|cov-(report|config|fail-under|context)|color"
    r"|durations(-min|-path)?|tb|junit-?xml|junit-prefix|html|maxfail|capture|verbosity|basetemp|report-log|show-capture"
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
class DraftSuite:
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
        values = []
        for before, word in itertools.pairwise(["", *self.args]):
            if before == option:
                values.append(word)
            elif word.startswith(f"{option}="):
                values.append(word.partition("=")[2])
        return values

    def files(self, repository: Repository) -> list[str]:
        """Returns the test files that it runs whole."""
        ignored = self.values_of("--ignore")
        return [f for f in repository.test_files if is_within(f, self.paths) and not is_within(f, ignored)]


def default_suite(repository: Repository) -> DraftSuite:
    return DraftSuite(list(repository.test_paths), _file_pattern(repository, []))


def suite_of(repository: Repository, command: Command) -> DraftSuite:
    suite = DraftSuite([], is_script=command.is_script)
    _add_variables(repository, command.env, suite)
    if command.is_script:
        suite.paths = list(command.words)
        return suite
    reader = _ArgumentReader(repository, command, suite)
    with contextlib.suppress(ValueError):
        reader.read(shlex.split(command.env.get("PYTEST_ADDOPTS", "")))
    reader.read(command.words)
    suite.paths = list(dict.fromkeys(suite.paths)) or _default_paths(repository, command.cwd)
    suite.args += _file_pattern(repository, suite.args)
    return suite


def _default_paths(repository: Repository, cwd: str | None) -> list[str]:
    """Returns what pytest collects in a folder when it is given no path."""
    if cwd and cwd != "." and repository.has_tests_in(cwd):
        return [cwd]
    return list(repository.test_paths)


def _file_pattern(repository: Repository, args: Sequence[str]) -> list[str]:
    """Returns the option without which pytest would find no test files, if it needs one."""
    if not repository.other_test_pattern or any("python_files" in word for word in args):
        return []
    return ["-o", f"python_files={repository.other_test_pattern}"]


def _add_variables(repository: Repository, env: Mapping[str, str], suite: DraftSuite) -> None:
    for name, value in env.items():
        if _NOT_FOR_TESTS.fullmatch(name) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            continue
        if _FOR_SCRIPTS.fullmatch(name) and not repository.any_file_mentions(name):
            continue
        value = _relative(value)
        if value.isprintable() and not is_credential(name, value):
            suite.env[name] = value
        else:
            suite.notes.append(
                f"CI sets {name}, whose value is secret or not known. Name it under `pass_env`."
            )


def _relative(text: str) -> str:
    return text.replace(f"{ROOT}/", "").replace(ROOT, ".")


class _ArgumentReader:
    """Sorts pytest's arguments into a suite's paths, its options and its notes."""

    def __init__(self, repository: Repository, command: Command, suite: DraftSuite) -> None:
        self._repository = repository
        self._command = command
        self._suite = suite

    def read(self, words: Sequence[str]) -> None:
        pending = deque(words)
        while pending:
            word = pending.popleft()
            if not word.startswith("-"):
                paths = self._tests_named(word)
                self._suite.paths += paths
                if word and not paths:
                    self._suite.is_guessed = True
            elif word != "--" and not _DROPPED_FLAGS.fullmatch(word):
                self._add_option(word, self._take_values(word, pending))

    def _take_values(self, option: str, pending: deque[str]) -> list[str]:
        """Removes and returns the words after an option that belong to it."""
        if "=" in option or not pending or not self._is_value(option, pending[0]):
            return []
        values = [pending.popleft()]
        # A plugin's option may take a name and then its value, as `--metadata token X` does.
        is_pair = pending and option not in _TAKE_VALUES and is_credential(values[0], pending[0])
        if is_pair and self._is_value(option, pending[0]):
            values.append(pending.popleft())
        return values

    def _is_value(self, option: str, word: str) -> bool:
        """Checks whether the word after an option belongs to it. Of a plugin's option, that can only be guessed."""
        if option in _TAKE_VALUES:
            return True
        if word.startswith("-"):
            return False
        if _DROPPED_WITH_VALUE.fullmatch(option):
            return True
        if not option.startswith("--"):
            return len(option) == 2 and (UNKNOWN in word or is_credential("", word))
        paths = [path.partition("::")[0] for path in self._tests_named(word)]
        return not self._repository.python_files_in(paths)

    def _add_option(self, option: str, values: list[str]) -> None:
        name, _, value = option.partition("=")
        if values:
            value = values[0]
        if name == "--timeout" and re.fullmatch(r"[0-9]{1,6}", value):
            self._suite.timeout = int(value)
        if _DROPPED_WITH_VALUE.fullmatch(name):
            return
        words = self._with_path(name, value) if name in _TAKE_PATHS else [option, *values]
        if not words:
            return
        words = [_relative(word) for word in words]
        if "".join(words).isprintable() and not _holds_credential(words[0], words[1:]):
            self._suite.args += words
            return
        if not name.startswith("--"):
            name = name[:2]  # The rest may be its value.
        self._suite.notes.append(
            f"CI gives pytest {shown(name)}, whose value is secret or not known. "
            "Have the tests read a secret from a variable, and name that under `pass_env`."
        )

    def _with_path(self, option: str, value: str) -> list[str]:
        """Returns an option with its path from the repository's root, or nothing if there is no such path."""
        path, colons, test = value.partition("::")
        found = self._find(path)
        if not found:
            return []
        if option.startswith("--"):
            return [f"{option}={found}{colons}{test}"]
        return [option, found]

    def _tests_named(self, word: str) -> list[str]:
        """Returns the paths that a word stands for: a path, a glob, or a module under `--pyargs`."""
        path, colons, test = word.partition("::")
        found = self._find(path)
        if not found and "--pyargs" in self._command.words:
            found = self._repository.find_module(path)
        if not found and glob.has_magic(path):
            matches = self._repository.glob(path, self._command.cwd)
            return [match for match in matches if os.path.basename(match) != "__pycache__"]
        if found and test.isprintable() and "\\" not in test:
            return [found + colons + test]
        return []

    def _find(self, path: str) -> str | None:
        return self._repository.find(_relative(path), "." if path.startswith(ROOT) else self._command.cwd)


def _holds_credential(option: str, values: list[str]) -> bool:
    """Checks an option with its values, each of which is named by the word before it."""
    if option.startswith("--"):
        words = option.split("=", 1)
    else:
        words = [option[:2]]
        if attached := option[2:].removeprefix("="):
            words.append(attached)
    return any(is_credential(name, value) for name, value in itertools.pairwise(["", *words, *values]))

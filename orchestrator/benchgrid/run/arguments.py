"""Reads the pytest arguments that the user gave after `--`, and works out what they select of each suite."""

import ast
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.matrix.cell import Driver, Matrix, Suite
from benchgrid.probe.protocol.ids import file_of, is_beneath, overlaps

# The options of pytest that benchgrid carries out itself, and so does not pass on.
COLLECT_ONLY = ("--collect-only", "--collectonly", "--co")
_LAST_FAILED = ("--lf", "--last-failed")
_FAILED_FIRST = ("--ff", "--failed-first")
_DEBUGGER = ("--pdb", "--trace")
_WITHOUT_FAILURES = ("--lfnf", "--last-failed-no-failures")

# The options that cannot work in a cell.
_ONLY_PRINT = (
    "-h",
    "--help",
    "-V",
    "--version",
    "--markers",
    "--fixtures",
    "--funcargs",
    "--fixtures-per-test",
    "--setup-plan",
    "--setupplan",
    "--setup-only",
    "--setuponly",
    "--cache-show",
)
_STEPWISE = ("--sw", "--stepwise", "--sw-skip", "--stepwise-skip", "--sw-reset", "--stepwise-reset")

# The word after one of these is its value, though it may look like a test.
_TAKES_VALUE = re.compile(
    r"-[ckmopW]|--(basetemp|confcutdir|config-file|cov|cov-config|deselect|doctest-glob|ignore|ignore-glob"
    r"|junit-?xml|log-file|rootdir|lfnf|last-failed-no-failures)"
)
_WRITES_FILE = re.compile(
    r"--(junit-?xml|html|log-file|report-log|benchmark-json)(?![\w-])|--cov-report(?==(xml|html|json|lcov))"
)
_EXPRESSION_OPTION = re.compile(r"(?s)-[vqxsl]*(?P<letter>[km])=?(?P<expression>.*)")
"""`-k` or `-m`. Short options can be run together, as in `-xk name`."""
_EXPRESSION_WORD = re.compile(r"""([\w:+\-.\[\]\\/]+)(\s*\(\s*\w+\s*=(?:"[^"]*"|'[^']*'|[^()"'])*\))?""")
"""An operator, or a name with any arguments that a mark is to have."""


@dataclass(frozen=True)
class Arguments:
    """The words after `--`, sorted into pytest's options, the tests that they name, and what benchgrid does itself."""

    options: tuple[str, ...] = ()
    """What pytest is given."""
    tests: tuple[str, ...] = ()
    """Ids, files and folders, from the root of the sources. They narrow each suite, as a user expects."""

    # Each of these has the options that asked for it, as the user spelt them.
    collects_only: tuple[str, ...] = ()
    last_failed: tuple[str, ...] = ()
    failed_first: tuple[str, ...] = ()
    debugger: tuple[str, ...] = ()

    without_failures: str = "all"
    """What `--lf` runs in a cell where nothing has failed: `all` or `none`."""

    @classmethod
    def of(cls, words: Sequence[str], matrix: Matrix, root: Path) -> "Arguments":
        """Sorts the words for a matrix whose sources start at `root`."""
        commands: set[str] = set()
        for cell in matrix.cells:
            commands.update(suite.name for suite in cell.suites if suite.command)
        return cls.parse(words, matrix.folder, root, commands)

    @classmethod
    def parse(
        cls, words: Sequence[str], folder: Path, root: Path, commands: Collection[str] = ()
    ) -> "Arguments":
        """Sorts the words. `folder` is the matrix's, and `commands` has the ids of the suites that are commands."""
        tests, options = [], []
        previous = ""
        for word in words:
            test = _as_test(word, previous, folder, root, commands)
            if test is None:
                options.append(word)
            else:
                tests.append(test)
            previous = word

        for_pytest, without_failures = [], "all"
        remaining = iter(options)
        for word in remaining:
            name, _, value = word.partition("=")
            if name in _WITHOUT_FAILURES:
                without_failures = value or next(remaining, "")
            elif word not in COLLECT_ONLY + _LAST_FAILED + _FAILED_FIRST + _DEBUGGER:
                for_pytest.append(word)

        def given(spellings: Collection[str]) -> tuple[str, ...]:
            return tuple(word for word in options if word in spellings)

        return cls(
            options=tuple(for_pytest),
            tests=tuple(tests),
            collects_only=given(COLLECT_ONLY),
            last_failed=given(_LAST_FAILED),
            failed_first=given(_FAILED_FIRST),
            debugger=given(_DEBUGGER),
            without_failures=without_failures,
        )

    def check(self, *, is_live: bool) -> None:
        """Raises UsageError for an option that cannot work. `is_live` says whether a user can answer a prompt."""
        for word in self.options:
            option = word.partition("=")[0]
            if option in _ONLY_PRINT:
                raise UsageError(
                    f"pytest's {option} runs no test. To see what it prints, "
                    f"use `benchgrid shell CELL -- python -m pytest {option}`."
                )
            if option in _STEPWISE:
                raise UsageError(
                    f"pytest's {option} needs pytest's cache, which does not outlive a cell. "
                    "Use `-x --ff`, or `run --failed`."
                )
            if option == "--looponfail":
                raise UsageError(
                    f"pytest's {option} waits for files to change, and a cell has a copy of them. "
                    "Use `run --failed`."
                )
        if self.debugger and not is_live:
            option = self.debugger[0]
            raise UsageError(f"pytest's {option} needs a prompt. Use `benchgrid single CELL -- {option}`.")
        if self.without_failures not in ("all", "none"):
            raise UsageError(f"pytest's --lfnf takes `all` or `none`, not {self.without_failures!r}.")

    @property
    def ignores_files(self) -> bool:
        """Whether an option hides whole files, whose tests pytest does not count as deselected."""
        return any(option.startswith("--ignore") for option in self.options)

    @property
    def picks_by_name(self) -> bool:
        """Whether `-k` chooses among the tests."""
        return any(
            match and match["letter"] == "k" for match in map(_EXPRESSION_OPTION.fullmatch, self.options)
        )

    @property
    def narrows(self) -> bool:
        """Whether they leave out any tests."""
        picks = any(
            _EXPRESSION_OPTION.fullmatch(word) or word.startswith("--deselect") for word in self.options
        )
        return bool(picks or self.tests or self.last_failed or self.ignores_files)

    @property
    def options_that_write(self) -> list[str]:
        """The names of the options that have pytest write a file."""
        names = []
        for option in self.options:
            match = _WRITES_FILE.match(option)
            if match and match[0] not in names:
                names.append(match[0])
        return names

    def targets(self, suite: Suite, cwd: str) -> list[str]:
        """Returns what is to be run of a suite. That is nothing if the user named or picked only other tests.

        `cwd` is the matrix's folder, from the root of the sources.
        """
        if suite.driver is Driver.COMMAND:
            is_named = suite.name in self.tests or not self.tests
            if is_named and picks_unmarked(self.options, suite.name):
                return [suite.name]
            return []

        targets = []
        for path in dict.fromkeys(self._named_paths(suite, cwd)):
            id = os.path.normpath(f"{cwd}/{path}")
            if suite.driver is Driver.SCRIPTS and not picks_unmarked(self.options, id):
                continue
            # pytest would take such a path for an option, or for a file of further arguments.
            targets.append(f"./{path}" if path.startswith(("-", "@")) else path)
        modules = [module for module in suite.pyargs if self._reaches(module)]
        if modules:
            targets += ["--pyargs", *modules]
        return targets

    def _named_paths(self, suite: Suite, cwd: str) -> list[str]:
        """Returns a suite's paths, narrowed to the files of the tests that the user named."""
        if not self.tests:
            return list(suite.paths)
        paths = []
        for path in suite.paths:
            from_root = os.path.normpath(os.path.join(cwd, path))
            if any(is_beneath(from_root, test) for test in self.tests):
                paths.append(path)
            for test in self.tests:
                if is_beneath(test, from_root):
                    paths.append(path if "::" in path else os.path.relpath(file_of(test), cwd))
        return paths

    def _reaches(self, module: str) -> bool:
        """Checks whether the named tests, if there are any, may be in one of a suite's `pyargs`."""
        if not self.tests:
            return True
        path = module.partition("::")[0].replace(".", "/")
        return any(overlaps(file_of(test).removesuffix(".py"), path) for test in self.tests)


def _as_test(word: str, previous: str, folder: Path, root: Path, commands: Collection[str]) -> str | None:
    """Returns the test that a word names, from the root of the sources, or None for an option or its value."""
    if word.startswith("-") or _TAKES_VALUE.fullmatch(previous):
        return None
    # A project's own option may take a value that is also a folder's name, as in `--backend jax`.
    may_be_value = previous.startswith("--") and "=" not in previous
    if word in commands and not may_be_value:
        return word
    path, colons, rest = word.partition("::")
    found = _find_in_sources(path, folder, root)
    if found and (not may_be_value or _holds_tests(found)):
        return found.relative_to(root).as_posix() + colons + rest
    if colons or path.endswith(".py"):
        return word
    return None


def _find_in_sources(path: str, folder: Path, root: Path) -> Path | None:
    """Looks for a path from the current folder, the matrix's folder and the root of the sources, in that order."""
    if not path:
        return None
    for start in (Path.cwd(), folder, root):
        place = Path(os.path.abspath(start / path))
        if place.is_relative_to(root) and os.path.exists(place):
            return place
    return None


def _holds_tests(path: Path) -> bool:
    return path.suffix == ".py" or any(path.rglob("test*.py")) or any(path.rglob("*_test.py"))


def picks_unmarked(options: Sequence[str], id: str) -> bool:
    """Checks whether `-k` and `-m` would pick a test that has an id and no marks, as a script or a command does.

    Raises UsageError for a bad expression.
    """
    expressions = {"k": "", "m": ""}
    words = iter(options)
    for word in words:
        option = _EXPRESSION_OPTION.fullmatch(word)
        if option:  # The last of each kind counts.
            expressions[option["letter"]] = option["expression"] or next(words, "")

    def is_in_id(name: str) -> bool:
        return any(name.lower() in part for part in id.lower().split("/"))

    if not _holds("-m", expressions["m"], lambda mark: False):
        return False
    return _holds("-k", expressions["k"], is_in_id)


def _holds(option: str, expression: str, matches: Callable[[str], bool]) -> bool:
    """Evaluates one of pytest's expressions, by putting True or False for each name and parsing that as Python."""

    def as_python(word: re.Match[str]) -> str:
        if word[1] in ("and", "or", "not"):
            return word[0]
        return f" {matches(word[1])} "

    python = _EXPRESSION_WORD.sub(as_python, expression).strip() or "True"
    try:
        return _value_of(ast.parse(python, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(
            f"{option} {expression!r} is not an expression. Join names with `and`, `or`, `not` and brackets."
        ) from error


def _value_of(node: ast.expr) -> bool:
    match node:
        case ast.Constant(bool(value)):
            return value
        case ast.UnaryOp(ast.Not(), operand):
            return not _value_of(operand)
        case ast.BoolOp(operator, operands):
            # Every operand is evaluated, so that a bad one is found wherever it stands.
            values = [_value_of(operand) for operand in operands]
            return all(values) if isinstance(operator, ast.And) else any(values)
    raise SyntaxError

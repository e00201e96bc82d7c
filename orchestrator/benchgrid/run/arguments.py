"""Combines a suite with the pytest arguments that the user gave after `--`."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchgrid.matrix.cell import Driver, Matrix, Suite
from benchgrid.probe.protocol.ids import file_of, is_beneath, overlaps
from benchgrid.run.expressions import picks_unmarked
from benchgrid.run.habits import NO_FAILURES_OPTIONS, Habits

# The word after one of these is its value, though it may look like a test.
_TAKE_VALUES = {
    *("-c", "-k", "-m", "-o", "-p", "-W", "--basetemp", "--confcutdir", "--config-file", "--cov"),
    *("--cov-config", "--deselect", "--doctest-glob", "--ignore", "--ignore-glob", "--junit-xml"),
    *("--junitxml", "--log-file", "--rootdir", *NO_FAILURES_OPTIONS),
}


@dataclass(frozen=True)
class Arguments:
    """The words after `--`, split into pytest's options and the tests that they name."""

    options: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """Ids, files and folders, from the root of the sources. They narrow each suite, as a user expects."""
    habits: Habits = field(default_factory=Habits)
    """What is asked by the options that pytest is not given."""

    @classmethod
    def of(cls, words: Sequence[str], matrix: Matrix, root: Path) -> "Arguments":
        commands = {suite.name for cell in matrix.cells for suite in cell.suites if suite.command}
        return cls.parse(words, matrix.folder, root, commands)

    @classmethod
    def parse(
        cls, words: Sequence[str], folder: Path, root: Path, commands: Collection[str] = ()
    ) -> "Arguments":
        """Sorts the words. `commands` has the ids of the suites that are commands."""
        options, tests = [], []
        for previous, word in zip(["", *words], words, strict=False):
            path, colons, rest = word.partition("::")
            places = [Path(os.path.abspath(start / path)) for start in (Path.cwd(), folder, root)]
            found = next((p for p in places if path and p.is_relative_to(root) and os.path.exists(p)), None)
            # A project's own option may take a value that is also a folder's name, as in `--backend jax`.
            may_be_value = previous.startswith("--") and "=" not in previous
            if found and may_be_value and not _holds_tests(found):
                found = None
            is_test = found or colons or path.endswith(".py")
            if word in commands and not may_be_value:
                found, is_test = None, True
            if word.startswith("-") or previous in _TAKE_VALUES or not is_test:
                options.append(word)
            else:
                tests.append((found.relative_to(root).as_posix() if found else path) + colons + rest)
        habits, others = Habits.take(options)
        return cls(others, tuple(tests), habits)

    @property
    def ignores_files(self) -> bool:
        """Whether an option hides whole files, whose tests pytest does not count as deselected."""
        return any(option.startswith("--ignore") for option in self.options)

    def targets(self, suite: Suite, cwd: str) -> list[str]:
        """Returns what is to be run of a suite. That is nothing if the user named or picked only other tests."""
        if suite.driver is Driver.COMMAND:
            is_named = suite.name in self.tests or not self.tests
            return [suite.name] if is_named and picks_unmarked(self.options, suite.name) else []
        paths = list(suite.paths)
        if self.tests:
            paths = []
            for path in suite.paths:
                own = os.path.normpath(os.path.join(cwd, path))
                if any(is_beneath(own, test) for test in self.tests):
                    paths.append(path)
                files = [file_of(test) for test in self.tests if is_beneath(test, own)]
                paths += [path if "::" in path else os.path.relpath(file, cwd) for file in files]
        if suite.driver is Driver.SCRIPTS:
            paths = [
                path for path in paths if picks_unmarked(self.options, os.path.normpath(f"{cwd}/{path}"))
            ]
        modules = [module for module in suite.pyargs if self._reaches(module)]
        paths = [f"./{path}" if path.startswith(("-", "@")) else path for path in dict.fromkeys(paths)]
        return [*paths, *(["--pyargs", *modules] if modules else [])]

    def _reaches(self, module: str) -> bool:
        own = module.partition("::")[0].replace(".", "/")
        files = [file_of(test).removesuffix(".py") for test in self.tests]
        return not files or any(overlaps(file, own) for file in files)


def _holds_tests(path: Path) -> bool:
    return path.suffix == ".py" or any(any(path.rglob(pattern)) for pattern in ("test*.py", "*_test.py"))

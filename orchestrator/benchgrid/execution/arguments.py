"""Combines a suite with the pytest arguments that the user gave after `--`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.matrix.cell import Suite
from benchgrid.probe.protocol.ids import file_of, is_beneath, overlaps

# The word after one of these is its value, though it may look like a test.
_TAKE_VALUES = {
    *("-c", "-k", "-m", "-o", "-p", "-W", "--basetemp", "--confcutdir", "--config-file", "--cov"),
    *("--cov-config", "--deselect", "--doctest-glob", "--ignore", "--ignore-glob", "--junit-xml"),
    *("--junitxml", "--log-file", "--rootdir"),
}


@dataclass(frozen=True)
class Arguments:
    """The words after `--`, split into pytest's options and the tests that they name."""

    options: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """Ids, files and folders, from the root of the sources. They narrow each suite, as a user expects."""

    @classmethod
    def parse(cls, words: Sequence[str], folder: Path, root: Path) -> "Arguments":
        options, tests = [], []
        for previous, word in zip(["", *words], words, strict=False):
            path, colons, rest = word.partition("::")
            places = [Path(os.path.abspath(start / path)) for start in (Path.cwd(), folder, root)]
            found = next((p for p in places if path and p.is_relative_to(root) and os.path.exists(p)), None)
            # A project's own option may take a value that is also a folder's name, as in `--backend jax`.
            if found and previous.startswith("--") and "=" not in previous and not _holds_tests(found):
                found = None
            is_test = found or colons or path.endswith(".py")
            if word.startswith("-") or previous in _TAKE_VALUES or not is_test:
                options.append(word)
            else:
                tests.append((found.relative_to(root).as_posix() if found else path) + colons + rest)
        return cls(tuple(options), tuple(tests))

    @property
    def ignores_files(self) -> bool:
        """Whether an option hides whole files, whose tests pytest does not count as deselected."""
        return any(option.startswith("--ignore") for option in self.options)

    def targets(self, suite: Suite, cwd: str) -> list[str]:
        """Returns what pytest is to collect of a suite. That is nothing if the user named only other tests."""
        paths = list(suite.paths)
        if self.tests:
            paths = []
            for path in suite.paths:
                own = os.path.normpath(os.path.join(cwd, path))
                if any(is_beneath(own, test) for test in self.tests):
                    paths.append(path)
                files = [file_of(test) for test in self.tests if is_beneath(test, own)]
                paths += [path if "::" in path else os.path.relpath(file, cwd) for file in files]
        modules = [module for module in suite.pyargs if self._reaches(module)]
        paths = [f"./{path}" if path.startswith(("-", "@")) else path for path in dict.fromkeys(paths)]
        return [*paths, *(["--pyargs", *modules] if modules else [])]

    def _reaches(self, module: str) -> bool:
        own = module.partition("::")[0].replace(".", "/")
        files = [file_of(test).removesuffix(".py") for test in self.tests]
        return not files or any(overlaps(file, own) for file in files)


def _holds_tests(path: Path) -> bool:
    return path.suffix == ".py" or any(any(path.rglob(pattern)) for pattern in ("test*.py", "*_test.py"))

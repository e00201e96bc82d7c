"""Tells from a repository's imports which packages its tests need, and which they do not."""

import re
import sys
from functools import cached_property

from packaging.utils import canonicalize_name

from benchgrid.adopt.init.repository import Repository, folder_of, is_aside, is_within
from benchgrid.adopt.init.suites import Suite

# The packages of the modules that tests most often import. For any other, a guess could install a stranger's code.
_WELL_KNOWN = {
    **{name: name for name in ("numpy", "scipy", "pandas", "matplotlib", "sympy")},
    **{name: name for name in ("hypothesis", "mock", "parameterized", "packaging", "requests", "tqdm")},
    **dict.fromkeys(("mpl_toolkits", "pylab"), "matplotlib"),
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "dateutil": "python-dateutil",
    "yaml": "pyyaml",
    "PIL": "pillow",
    "absl": "absl-py",
    "typing_extensions": "typing-extensions",
}
_UNGUARDED = re.compile(r"(?m)^(?:import (\w+)[\w.]*(?: as \w+)? *(?:#.*)?$|from (\w+)[\w.]* import )")


class Imports:
    """The imports of one suite."""

    def __init__(self, repository: Repository, suite: Suite) -> None:
        self._repository, self._suite = repository, suite

    @cached_property
    def needed(self) -> set[str]:
        """The likely packages of the modules without which the suite's files cannot be imported."""
        repository = self._repository
        conftests = [file for file in repository.python_files if file.endswith("conftest.py")]
        files = [file for file in conftests if folder_of(file) == "." or is_within(file, self._suite.paths)]
        texts = (repository.read(file) for file in (*self._suite.files(repository), *files))
        matches = (
            match for text in texts for match in _UNGUARDED.findall(text.partition("importorskip(")[0])
        )
        own = {part.removesuffix(".py") for file in repository.python_files for part in file.split("/")}
        modules = {plain or other for plain, other in matches} - own - sys.stdlib_module_names
        return set(map(_package_of, modules - {"pytest", "_pytest"}))

    def is_unused(self, package: str) -> bool:
        """Checks that neither the library nor the tests so much as name a package."""
        return package not in self._named

    @cached_property
    def _named(self) -> set[str]:
        repository = self._repository
        files = [f for f in repository.python_files if is_within(f, self._suite.paths) or not is_aside(f)]
        words = {
            word for file in files if file != "setup.py" for word in re.findall(r"\w+", repository.read(file))
        }
        return set(map(_package_of, words))


def is_well_known(package: str) -> bool:
    return package in _WELL_KNOWN.values()


def _package_of(module: str) -> str:
    return _WELL_KNOWN.get(module, canonicalize_name(module))

"""Tells from a repository's imports which packages its tests need."""

import re
import sys
from functools import cached_property

from packaging.utils import canonicalize_name

from benchgrid.adopt.init.repository import Repository, folder_of, is_aside, is_within
from benchgrid.adopt.init.suites import DraftSuite

# The packages of the modules that tests most often import. For any other, a guess could install a stranger's code.
_WELL_KNOWN = re.compile(
    r"numpy|scipy|pandas|matplotlib|sympy|hypothesis|mock|parameterized|packaging|requests|tqdm"
)
_NAMED_OTHERWISE = {
    "mpl_toolkits": "matplotlib",
    "pylab": "matplotlib",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "dateutil": "python-dateutil",
    "yaml": "pyyaml",
    "PIL": "pillow",
    "absl": "absl-py",
    "typing_extensions": "typing-extensions",
}
_UNGUARDED_IMPORT = re.compile(r"(?m)^(?:import (\w+)[\w.]*(?: as \w+)? *(?:#.*)?$|from (\w+)[\w.]* import )")


class Imports:
    """Tells from a repository's imports which packages a suite needs, and which it does not."""

    def __init__(self, repository: Repository, suite: DraftSuite) -> None:
        self._repository = repository
        self._suite = suite

    @cached_property
    def needed(self) -> set[str]:
        """The likely packages of the modules without which the suite's files cannot be imported."""
        files = self._suite.files(self._repository)
        provided = {"pytest", "_pytest"} | sys.stdlib_module_names
        for file in self._repository.python_files:
            provided.update(part.removesuffix(".py") for part in file.split("/"))
            if file.endswith("conftest.py") and (
                folder_of(file) == "." or is_within(file, self._suite.paths)
            ):
                files.append(file)
        modules = set()
        for file in files:
            before_any_skip = self._repository.read(file).partition("importorskip(")[0]
            for imported, imported_from in _UNGUARDED_IMPORT.findall(before_any_skip):
                modules.add(imported or imported_from)
        return {_package_of(module) for module in modules - provided}

    def is_unused(self, package: str) -> bool:
        """Checks that neither the library nor the tests so much as name a package."""
        return package not in self._named

    @cached_property
    def _named(self) -> set[str]:
        words = set()
        for file in self._repository.python_files:
            if file != "setup.py" and (is_within(file, self._suite.paths) or not is_aside(file)):
                words.update(re.findall(r"\w+", self._repository.read(file)))
        return {_package_of(word) for word in words}


def is_well_known(package: str) -> bool:
    return bool(_WELL_KNOWN.fullmatch(package)) or package in _NAMED_OTHERWISE.values()


def _package_of(module: str) -> str:
    return _NAMED_OTHERWISE.get(module, canonicalize_name(module))

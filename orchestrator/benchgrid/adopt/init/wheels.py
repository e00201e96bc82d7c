"""Decides whether a suite can test the project's wheel, for which the checkout's packages must be hidden."""

import re
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from benchgrid.adopt.init.repository import Repository, is_aside, is_within
from benchgrid.adopt.init.suites import Suite

_COLLECTS_DOCTESTS = re.compile(r"--(doctest-(modules|plus|glob|cython|rst)|xdoc(test(-modules)?)?)(=.*)?")


def reason_against_wheel(repository: Repository, project: str, suite: Suite) -> str | None:
    """Returns why pytest would have to import the checkout's own packages to collect a suite, if it would."""
    paths = [path.partition("::")[0] for path in suite.paths]
    options = [*repository.pytest_setting("addopts"), *suite.args]
    has_doctests = any(map(_COLLECTS_DOCTESTS.fullmatch, options))
    for package in _packages_of(repository, project):
        is_named = any(is_within(path, [package]) for path in paths)
        is_reached = is_within(package, paths) and not is_within(package, suite.values_of("--ignore"))
        if has_doctests and (is_named or is_reached):
            return f"doctests are collected from {package}"
        if is_named or any(is_within(file, [package]) for file in suite.files(repository)):
            return f"the tests are inside {package}"
    return None


def _packages_of(repository: Repository, project: str) -> list[str]:
    """Returns the folders and the modules that the project's wheel is likely to hold."""
    metadata = repository.metadata(project)
    own_name = canonicalize_name(metadata.name if metadata else "")
    files, tests = set(repository.python_files), set(repository.test_files)
    packages = []
    for file in repository.python_files:
        if file in tests or file.endswith("conftest.py") or not is_within(file, [project]):
            continue
        inner = PurePosixPath(file).relative_to(project)
        for part in (*reversed(inner.parents[:-1]), inner):
            path = str(project / part)
            # A namespace package has no __init__.py, and is known by its name or its place.
            if canonicalize_name(part.name.removesuffix(".py")) == own_name:
                packages.append(path)
                break
            if is_aside(str(part)) or re.search(r"(^|_)test(s|ing)?($|_)", part.name):
                break
            if f"{path}/__init__.py" in files or part.parent.name == "src":
                if repository.read(file).strip():  # A folder of tests may have an empty __init__.py too.
                    packages.append(path)
                break
    return list(dict.fromkeys(packages))

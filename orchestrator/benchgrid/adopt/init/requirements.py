"""Tells what a requirement is for, and makes it fit any cell."""

import re
from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from benchgrid.matrix.requirements import pip_name

_OTHER_WORK = re.compile(
    r"docs?|documentation|lint(ing)?|style|format|typing|typecheck\w*|mypy|release|publish"
)
_ACCELERATORS = re.compile(
    r"(cuda(toolkit)?|cudnn|cu1\d|gpu|tpu|xla|rocm|nvidia|cupy|triton|metal|cpuonly)[\dx]*"
)
_LINTERS_AND_DOCS = re.compile(
    r"pre-commit|prek|ruff|black|isort|yapf|autopep8|autoflake|pyupgrade|flake8(-.*)?|pylint(-.*)?|py(code|doc)style"
    r"|pyflakes|bandit|mypy|pytype|(based)?pyright|pyrefly|ty|types-.*|.*-stubs|toml-sort|codespell|docformatter"
    r"|.*sphinx.*|mkdocs.*|myst-.*|furo|numpydoc|pdoc3?|docutils|jupyter-book|towncrier|(py)?pandoc|recommonmark"
)
_TOOLS = re.compile(
    r"python|pip|uv|setuptools|wheel|build|twine|poetry|hatch|pdm|[nt]ox(-.*)?|virtualenv|bump-?(my-|2)?version"
    r"|coverage|coveralls|codecov|pytest(-sugar|-pretty|-github-actions-.*)?"
)


def name_of(requirement: str) -> str | None:
    """Returns the normal name of a requirement's package, or None if it has none or is not valid."""
    try:
        return pip_name(requirement)
    except (ValueError, AttributeError):
        return None


def names_of(requirements: Iterable[str]) -> set[str]:
    names = set()
    for requirement in requirements:
        name = name_of(requirement)
        if name:
            names.add(name)
    return names


def name_at_address(requirement: str) -> str | None:
    """Returns the package that a requirement takes from an address. A bare address names its repository."""
    name = name_of(requirement)
    if name:
        return name if Requirement(requirement).url else None
    match = re.search(r"#egg=([\w.-]+)", requirement) or re.search(r"/([\w.-]+)(@[^/]*)?$", requirement)
    return canonicalize_name(match[1].removesuffix(".git")) if match else None


def is_tool(requirement: str) -> bool:
    """Checks for an installer, a linter or a reporter, or for pytest in any version, which every cell has."""
    name = name_of(requirement) or ""
    is_capped = name in ("pytest", "setuptools") and re.search("<|==", requirement)
    return bool(_TOOLS.fullmatch(name) and not is_capped) or is_linter_or_for_docs(requirement)


def is_linter_or_for_docs(requirement: str) -> bool:
    return bool(_LINTERS_AND_DOCS.fullmatch(name_of(requirement) or ""))


def is_older_than(requirement: str, others: Iterable[str]) -> bool:
    """Checks whether a requirement stays below the lowest version that another on its package allows."""
    name = name_of(requirement)
    if not name:
        return False
    for floor in _lower_bounds(name, others):
        for cap in Requirement(requirement).specifier:
            is_cap = cap.operator in ("<", "<=", "==")
            if is_cap and floor not in cap and floor >= Version(cap.version.removesuffix(".*")):
                return True
    return False


def has_floor(requirement: str) -> bool:
    name = name_of(requirement)
    return bool(name and any(_lower_bounds(name, [requirement])))


def _lower_bounds(name: str, requirements: Iterable[str]) -> Iterator[Version]:
    for requirement in requirements:
        if name_of(requirement) == name:
            for clause in Requirement(requirement).specifier:
                if clause.operator == ">=":
                    yield Version(clause.version)


def is_for_accelerators(text: str) -> bool:
    """Checks whether a requirement, or the name of an extra or a file, is for a GPU or the like."""
    if text.startswith("git+"):
        return False
    before_marker_or_build = re.split("[;@+]", text)[0]
    return any(map(_ACCELERATORS.fullmatch, _words(before_marker_or_build)))


def is_for_other_work(name: str) -> bool:
    """Checks whether the name of an extra, a group or a file says that it is not for tests."""
    return any(map(_OTHER_WORK.fullmatch, _words(name))) and "test" not in name.lower()


def _words(text: str) -> list[str]:
    return re.split(r"[\W_]+", text.lower())


def unpinned(text: str) -> str:
    """Returns a requirement without its versions, if they have an upper bound."""
    if not name_of(text):
        return text
    requirement = Requirement(text)
    if not re.search(r"<|==|~=", str(requirement.specifier)):
        return text
    requirement.specifier = SpecifierSet()
    return str(requirement)


def for_any_machine(text: str) -> str:
    """Returns a requirement without the choice of a build, as in `[cuda12]` or `+cpu`."""
    if not name_of(text):
        return text
    requirement = Requirement(text)
    requirement.extras = {extra for extra in requirement.extras if not is_for_accelerators(extra)}
    requirement.specifier = SpecifierSet(re.sub(r"\+[\w.-]+", "", str(requirement.specifier)))
    return str(requirement)


def for_linux(text: str) -> str:
    """Returns a requirement without a marker that only names a system, or nothing if that is not Linux."""
    if not name_of(text):
        return text
    requirement = Requirement(text)
    marker = requirement.marker
    if not marker or not re.fullmatch(r'(sys_platform|platform_system) [=!]= "\w+"', str(marker)):
        return text
    if not marker.evaluate({"sys_platform": "linux", "platform_system": "Linux"}):
        return ""
    requirement.marker = None
    return str(requirement)

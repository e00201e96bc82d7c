"""Tells what a requirement, an extra or a requirements file is for, and makes a requirement fit any cell."""

import re
from collections.abc import Iterable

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
_TOOLS = re.compile(
    r"python|pip|uv|setuptools|wheel|build|twine|poetry|hatch|pdm|[nt]ox(-.*)?|virtualenv|pre-commit|prek"
    r"|ruff|black|isort|yapf|flake8(-.*)?|pylint(-.*)?|mypy|pytype|pyright|pyrefly|ty|types-.*|toml-sort|codespell"
    r"|coverage|coveralls|codecov|(nb)?sphinx.*|mkdocs.*|pytest(-sugar|-pretty|-github-actions-.*)?"
)


def name_of(requirement: str) -> str | None:
    """Returns the normal name of a requirement's package, or None if it has none or is not valid."""
    try:
        return pip_name(requirement)
    except (ValueError, AttributeError):
        return None


def names_of(requirements: Iterable[str]) -> set[str]:
    return set(filter(None, map(name_of, requirements)))


def name_at_address(requirement: str) -> str | None:
    """Returns the package that a requirement takes from an address. A bare address names its repository."""
    if name := name_of(requirement):
        return name if Requirement(requirement).url else None
    match = re.search(r"#egg=([\w.-]+)", requirement) or re.search(r"/([\w.-]+)(@[^/]*)?$", requirement)
    return canonicalize_name(match[1].removesuffix(".git")) if match else None


def is_tool(requirement: str) -> bool:
    """Checks for an installer, a linter or a reporter, or for pytest in any version, which every cell has."""
    name = name_of(requirement) or ""
    is_capped = name in ("pytest", "setuptools") and re.search("<|==", requirement)
    return bool(_TOOLS.fullmatch(name)) and not is_capped


def is_older_than(requirement: str, others: Iterable[str]) -> bool:
    """Checks whether a requirement stays below the lowest version that another on its package allows."""
    if not (name := name_of(requirement)):
        return False
    caps = [clause for clause in Requirement(requirement).specifier if clause.operator in ("<", "<=", "==")]
    clauses = (clause for text in others if name_of(text) == name for clause in Requirement(text).specifier)
    floors = [Version(clause.version) for clause in clauses if clause.operator == ">="]
    return any(
        floor not in cap and floor >= Version(cap.version.removesuffix(".*"))
        for cap in caps
        for floor in floors
    )


def is_for_accelerators(text: str) -> bool:
    """Checks whether a requirement, or the name of an extra or a file, is for a GPU or the like."""
    return not text.startswith("git+") and any(
        map(_ACCELERATORS.fullmatch, _words(re.split("[;@+]", text)[0]))
    )


def is_for_other_work(name: str) -> bool:
    """Checks whether the name of an extra, a group or a file says that it is not for tests."""
    return any(map(_OTHER_WORK.fullmatch, _words(name))) and "test" not in name.lower()


def _words(text: str) -> list[str]:
    return re.split(r"[\W_]+", text.lower())


def unpinned(text: str) -> str:
    """Returns a requirement without its versions, if they have an upper bound."""
    if not name_of(text) or not re.search(r"<|==|~=", str((requirement := Requirement(text)).specifier)):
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
    if not name_of(text) or not (marker := (requirement := Requirement(text)).marker):
        return text
    if not re.fullmatch(r'(sys_platform|platform_system) [=!]= "\w+"', str(marker)):
        return text
    requirement.marker = None
    return str(requirement) if marker.evaluate({"sys_platform": "linux", "platform_system": "Linux"}) else ""

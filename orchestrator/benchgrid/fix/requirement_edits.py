"""Finds a requirement in a file of metadata, and changes its clauses where they stand."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from benchgrid.fix.edits import Edit, Text

PACKAGING = ("pyproject.toml", "setup.cfg", "setup.py")
_CLAUSE = r"(?:[<>]=?|[=!~]=) *[0-9][\w.*+!-]*"
_REQUIREMENT = (
    r"""(?P<start>["']|^[ \t]*(?:[\w-]+ *= *)?)(?P<name>{name})(?P<extras> *\[[^\]\n]*\])?(?P<space> *\(?)"""
    rf"""(?P<clauses>{_CLAUSE}(?: *, *{_CLAUSE})*)?\)?(?= *(?:;(?P<marker>[^#\r\n]*)|["']|#|\\|\r?$))"""
)
_OF_POETRY = (
    r"""^[ \t]*["']?(?P<name>{name})["']? *= *(?:\{{[^}}\n]*?version *= *)?["'](?P<clauses>[^"'\n]*)["']"""
)
_SECTION = re.compile(r"(?m)^[ \t]*\[+([\w.\-\"' ]+)\]+[ \t]*(?:#.*)?\r?$")
_KEY = re.compile(r"""(?m)(?:^|[,({{])[ \t]*["']?([\w-]+)["']?[ \t]*(?:=(?!=)|:)""")
_LISTS_REQUIREMENTS = re.compile(r"(?i)dependenc|require|^(deps|reqs)$")


@dataclass(frozen=True)
class Bound:
    """What a release has been shown to need."""

    package: str
    failing: str
    passing: str
    excluded: Sequence[str] = ()
    """The only newer releases that fail, if a later one passes again."""

    @property
    def is_floor(self) -> bool:
        return Version(self.passing) > Version(self.failing)

    @property
    def clauses(self) -> list[str]:
        if self.is_floor:
            return [f">={self.passing}"]
        return [f"!={version}" for version in self.excluded] or [f"<{self.failing}"]


def edits_for(file: Text, bound: Bound, python: str) -> Iterator[Edit]:
    """Yields an edit for each requirement in a file that allows the failing release under a version of Python."""
    name = "[-_.]+".join(map(re.escape, canonicalize_name(bound.package).split("-")))
    text = file.text
    pattern = _REQUIREMENT.replace("{name}", name)
    if file.name.endswith((".yaml", ".yml")):
        pattern = pattern.replace("""(?P<start>["']|""", r"""(?P<start>["'\[]|[,:-] +|""").replace(
            "|#|", r"|#|[,\]}]|"
        )
    for match in re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE):
        clauses = match["clauses"] or ""
        is_pinned = file.name.endswith((".yaml", ".yml")) and (not clauses or "==" in clauses)
        if (
            _is_a_requirement(file, match)
            and _applies(match["marker"], python)
            and _allows(clauses, bound)
            and not is_pinned
        ):
            start = match.start("clauses") if clauses else match.end("extras" if match["extras"] else "name")
            yield Edit(start, start + len(clauses), _with_bound(clauses, bound))
    for match in re.finditer(_OF_POETRY.format(name=name), text, re.IGNORECASE | re.MULTILINE):
        if re.fullmatch(r"tool\.poetry.*dependencies", _section_at(text, match.start())):
            yield Edit(*match.span("clauses"), _for_poetry(match["clauses"], bound))


def _is_a_requirement(file: Text, match: re.Match[str]) -> bool:
    """Checks that a package's name is in a list of requirements, and not in a comment, the keywords or the build's."""
    before = file.text[: match.start("name")]
    if re.search(r"(^|\s)#", before.rpartition("\n")[2]):
        return False
    section, keys = _section_at(file.text, match.start()), _KEY.findall(before)
    if file.name.endswith((".py", ".toml")) and match["start"] not in ('"', "'"):
        return False
    if section == "build-system" or section.startswith("tool.") or (keys and keys[-1] == "setup_requires"):
        return False
    if match["clauses"] or not file.name.endswith(PACKAGING):
        return True
    return bool(_LISTS_REQUIREMENTS.search(section) or (keys and _LISTS_REQUIREMENTS.search(keys[-1])))


def _section_at(text: str, position: int) -> str:
    sections = _SECTION.findall(text, 0, position)
    return sections[-1] if sections else ""


def _applies(marker: str | None, python: str) -> bool:
    if not (marker and python):
        return True
    environment = {"python_version": ".".join(python.split(".")[:2]), "python_full_version": python}
    # It may end in the quote and the comma of the string around it.
    text = marker.replace("\\", "")
    for end in range(len(text), 0, -1):
        with contextlib.suppress(InvalidMarker):
            return Marker(text[:end]).evaluate(environment)
    return True


def _allows(clauses: str, bound: Bound) -> bool:
    try:
        specifier = SpecifierSet(clauses)
    except InvalidSpecifier:
        return False
    # A floor that is lower than the release which was tried is false too. A pin is moved by hand.
    is_pin = any(clause.operator == "==" and "*" not in clause.version for clause in specifier)
    return specifier.contains(bound.failing, prereleases=True) and not is_pin


def _with_bound(clauses: str, bound: Bound) -> str:
    """Returns the clauses of a requirement with a bound, in place of any that it makes idle."""
    own = re.findall(_CLAUSE, clauses)
    joint = ", " if ", " in clauses else ","
    space = " " if re.search(r"[<>=] ", clauses) else ""
    new = [re.sub(r"^([<>!=]+)", rf"\1{space}", clause) for clause in bound.clauses]
    if bound.is_floor:
        kept = []
        for clause in own:
            is_passed = (
                clause.startswith("!=") and "*" not in clause and Version(clause[2:]) < Version(bound.passing)
            )
            if not (clause.startswith(">") or is_passed):
                kept.append(clause)
        return joint.join([*kept, *new] if own and own[0].startswith(("<", "~")) else [*new, *kept])
    return joint.join([*(clause for clause in own if bound.excluded or not clause.startswith("<")), *new])


def _for_poetry(constraint: str, bound: Bound) -> str:
    if re.fullmatch(rf"{_CLAUSE}( *, *{_CLAUSE})*|\*", constraint):
        return _with_bound(constraint.strip("*"), bound)
    return ",".join([constraint, *bound.clauses])

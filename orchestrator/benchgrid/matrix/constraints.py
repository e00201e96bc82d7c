"""Reads the files that `constraints` names: a uv.lock, a pylock.toml, or a file of pip's constraints."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from benchgrid.files import digest
from benchgrid.matrix.changes import ConstraintsFile
from benchgrid.matrix.limits import MAX_DEPTH, MAX_REQUIREMENTS
from benchgrid.matrix.requirements import RequirementsFileError, check_pip, logical_lines, pip_name
from benchgrid.matrix.text import UnreadableError, read_text

_MAX_LOCK_BYTES = 64 * 2**20
_KINDS = "Name a uv.lock, a pylock.toml or a file of pip's constraints."
_OTHER_LOCKS = {
    "poetry.lock": "poetry export --output constraints.txt",
    "pdm.lock": "pdm export --output constraints.txt",
    "Pipfile.lock": "pipenv requirements > constraints.txt",
}
# Most of a uv.lock is its lists of wheels, which take seconds to parse and say nothing about versions.
_WHEEL_LINE = re.compile(r'(?m)^    \{ url = "[^"\n]*\.whl".*\},$')
_INCLUDE = re.compile(r"(?:-[rc]|--(?:requirement|constraint)[= ])\s*(.+)")
_OPTION = re.compile(
    r"-[ief]|--(editable|(extra-)?index-url|no-index|find-links|trusted-host|pre|prefer-binary|(no|only)-binary"
    r"|require-hashes|use-feature)\b"
)
_LOCAL_PATH = re.compile(r"[./]|file:|[\w.\[\],-]+ *@ *(file:|[./])")
_CHOICE_OF_EXTRAS = re.compile(
    r"""\bextra *[=!]= *["'][^"']*["']|["'][^"']*["'] +(not +)?in +(extras|dependency_groups)\b"""
)


@dataclass(frozen=True)
class Constraints(ConstraintsFile):
    """A file of constraints, with what it says."""

    requirements: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """A requirement for each entry. Its marker says where it holds."""
    python: str = field(default="", compare=False, repr=False)
    """The Pythons that a lock was made for."""
    is_lock: bool = field(default=False, compare=False, repr=False)
    """In a lock, two entries for one package are alternatives. In pip's constraints both hold."""

    def without(self, names: Collection[str], loosened: Collection[str]) -> "Constraints":
        """Returns these constraints, less those on `names` and the versions of the `loosened` packages."""
        kept = [
            text
            for text in self.requirements
            if pip_name(text) not in names and (pip_name(text) not in loosened or Requirement(text).url)
        ]
        return _constraints(self.path, kept, self.python, is_lock=self.is_lock)


def contents(file: ConstraintsFile) -> Constraints:
    """Returns what a file of constraints says."""
    return file if isinstance(file, Constraints) else read_constraints(file.path)


def read_constraints(path: Path) -> Constraints:
    """Reads a lock or a file of pip's constraints. Raises RequirementsFileError with advice."""
    if command := _OTHER_LOCKS.get(path.name):
        raise RequirementsFileError(f"{path.name} cannot be read. Run `{command}`, and name that file.")
    if os.path.isdir(path):
        raise RequirementsFileError(f"{path.name} is a folder. {_KINDS}")
    if path.suffix in (".lock", ".toml"):
        text = _read_lock(path)
        # Rye and others write pip's format into files that end in `.lock`.
        if path.suffix == ".toml" or path.name == "uv.lock" or re.search(r"(?m)^\[\[package", text):
            return _from_lock(path, text)
    errors: list[str] = []
    requirements = list(_from_pip_file(path, set(), errors, depth=0))
    if errors:
        more = [f"{path.name} has {len(errors) - 5} more bad lines. {_KINDS}"] if len(errors) > 5 else []
        raise RequirementsFileError(*errors[:5], *more)
    return _constraints(path, requirements)


def _constraints(
    path: Path, requirements: Iterable[str], python: str = "", *, is_lock: bool = False
) -> Constraints:
    entries = tuple(sorted(set(requirements)))
    if len(entries) > MAX_REQUIREMENTS:
        raise RequirementsFileError(f"{path.name} has more than the limit of {MAX_REQUIREMENTS:,} entries.")
    return Constraints(path, digest([entries, python]), entries, python, is_lock)


def _read_lock(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_LOCK_BYTES + 1)
    except OSError as error:
        raise RequirementsFileError(f"{path.name} cannot be read ({error.strerror}).") from error
    if len(raw) > _MAX_LOCK_BYTES:
        raise RequirementsFileError(f"{path.name} is larger than the limit of 64 MiB.")
    return raw.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _from_lock(path: Path, text: str) -> Constraints:
    try:
        lock = tomllib.loads(_WHEEL_LINE.sub("", text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RequirementsFileError(f"{path.name} is not valid TOML ({error}). Write it anew.") from error
    is_pylock = "lock-version" in lock
    if not is_pylock and not isinstance(lock.get("version"), int):
        raise RequirementsFileError(f"{path.name} is not a lock that benchgrid can read. {_KINDS}")
    if (version := str(lock["lock-version" if is_pylock else "version"])).partition(".")[0] != "1":
        raise RequirementsFileError(
            f"{path.name} is in format {version}, and benchgrid reads format 1. Export it as pip's constraints."
        )
    key, read_entry = ("packages", _from_pylock_entry) if is_pylock else ("package", _from_uv_entry)
    try:
        requirements = list(filter(None, map(read_entry, lock.get(key, []))))
        python = str(SpecifierSet(lock.get("requires-python", "")))
    except ValueError as error:
        raise RequirementsFileError(f"{path.name}: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise RequirementsFileError(f"{path.name} has an incomplete entry. Write it anew.") from error
    return _constraints(path, requirements, python, is_lock=True)


def _from_uv_entry(entry: Mapping[str, Any]) -> str | None:
    """Returns the constraint for a package in a uv.lock, or None for a member of the workspace or a path."""
    source, markers = entry["source"], entry.get("resolution-markers", [])
    if "git" in source:
        address = urlsplit(source["git"])
        repository = address._replace(query="", fragment="").geturl()
        within = parse_qs(address.query).get("subdirectory", [""])[0]
        return _entry(entry["name"], _at(f"git+{repository}@{address.fragment}", within), markers)
    if "url" in source:
        return _entry(entry["name"], _at(source["url"], source.get("subdirectory")), markers)
    return _entry(entry["name"], f"=={entry['version']}", markers) if "registry" in source else None


def _from_pylock_entry(entry: Mapping[str, Any]) -> str | None:
    """Returns the constraint for a package in a pylock.toml, or None for one that comes from a path."""
    markers = [entry["marker"]] if "marker" in entry else []
    vcs, archive = entry.get("vcs", {}), entry.get("archive", {})
    if "url" in vcs:
        address = f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}"
        return _entry(entry["name"], _at(address, vcs.get("subdirectory")), markers)
    if archive.get("url", "").startswith("http"):
        return _entry(entry["name"], _at(archive["url"], archive.get("subdirectory")), markers)
    if vcs or archive or "directory" in entry or "version" not in entry:
        return None
    return _entry(entry["name"], f"=={entry['version']}", markers)


def _at(address: str, subdirectory: str | None) -> str:
    return f" @ {address}#subdirectory={subdirectory}" if subdirectory else f" @ {address}"


def _entry(name: str, version: str, markers: Iterable[str]) -> str:
    """Returns a requirement that holds wherever one of the markers does, with any of the project's extras."""
    marker = _CHOICE_OF_EXTRAS.sub('python_version >= "0"', " or ".join(f"({each})" for each in markers))
    try:
        return _checked(f"{name}{version} ; {marker}" if marker else f"{name}{version}")
    except ValueError as error:
        raise ValueError(f"the entry for {name!r}: {error}") from error


def _checked(text: str) -> str:
    """Returns a constraint in its normal form. pip-compile writes extras, which constrain nothing."""
    if text.startswith("-") or not (name := pip_name(check_pip(text))):
        raise ValueError(f"{re.split('[ =]', text)[0]!r} is not a constraint. Write it as in 'numpy==2.1.0'.")
    requirement = Requirement(text)
    requirement.name, requirement.extras = name, set()
    return str(requirement)


def _from_pip_file(path: Path, seen: set[str], errors: list[str], depth: int) -> Iterator[str]:
    """Yields the constraints in a file and in those that it includes. pip's options and paths hold no version."""
    if depth > MAX_DEPTH:
        raise RequirementsFileError(f"{path.name} is included deeper than the limit of {MAX_DEPTH}.")
    if (real := os.path.realpath(path)) in seen:
        return
    seen.add(real)
    try:
        text = read_text(path)
    except UnreadableError as error:
        errors.append(f"{path.name} {error}")
        return
    for number, line in logical_lines(text):
        if included := _INCLUDE.fullmatch(line):
            name = included[1].strip("\"'").replace("\\", "/")
            if "://" in name:
                errors.append(
                    f"{path.name}:{number}: an address cannot be included. Commit a copy of the file."
                )
            else:
                yield from _from_pip_file(path.parent / name, seen, errors, depth + 1)
        elif not (_OPTION.match(line) or _LOCAL_PATH.match(line)):
            named = re.sub(r"^(git\+[^#\s]+)#egg=([\w.-]+)$", r"\2 @ \1", line)
            try:
                if not named.startswith("git+"):
                    yield _checked(re.sub(r" +--[a-z].*", "", named))
            except ValueError as error:
                errors.append(f"{path.name}:{number}: {error}")

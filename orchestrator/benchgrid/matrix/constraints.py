"""Reads the files that `constraints` names: a uv.lock, a pylock.toml, or a file of pip's constraints."""

import contextlib
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from benchgrid.files import digest
from benchgrid.matrix.changes import PYPI, ConstraintsFile, Index, PackageSource, Rank, Scoped, said
from benchgrid.matrix.project import path_in, read_metadata
from benchgrid.matrix.reading import MAX_DEPTH, MAX_REQUIREMENTS, UnreadableError, read_text
from benchgrid.matrix.requirements import (
    ALWAYS,
    RequirementsFileError,
    check_pip,
    logical_lines,
    pip_name,
)
from benchgrid.matrix.sources import NO_INDEX, as_override, as_scoped, files_in, index_at, is_remote, pooled

_MAX_LOCK_BYTES = 64 * 2**20
_MOST_ERRORS = 5
_KINDS = "Name a uv.lock, a pylock.toml or a file of pip's constraints."
_OTHER_LOCKS = {
    "poetry.lock": "poetry self add poetry-plugin-export && poetry export --output constraints.txt",
    "pdm.lock": "pdm export --output constraints.txt",
    "Pipfile.lock": "pipenv requirements --hash > constraints.txt",
}
# Most of a uv.lock is its lists of wheels, which take seconds to parse. Only their hashes are needed.
_WHEELS = re.compile(r"(?m)^wheels = \[\n((?:    \{ url = .*\},\n)+)\]$")
_SHA256 = re.compile(r"sha256:([0-9a-fA-F]+)")
_INDEX_OPTION = re.compile(r"(-[if]|--(?:index-url|extra-index-url|find-links)[= ])\s*(.+)")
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
    sources: tuple[PackageSource, ...] = field(default=(), compare=False, repr=False)
    """The index or the path of each entry that has one."""
    searched: tuple[Index, ...] = field(default=(), compare=False, repr=False)
    overrides: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The overrides with which a lock was made."""
    scoped: tuple[Scoped, ...] = field(default=(), compare=False, repr=False)
    hashes: Mapping[tuple[str, str], Mapping[str | None, Collection[str]]] = field(
        default_factory=dict, compare=False, repr=False
    )
    """The SHA-256 of the files, by a package's name and its version or address, and then by its index's address.

    That is None where the file names no index for the entry.
    """

    def without(self, names: Collection[str], loosened: Collection[str]) -> "Constraints":
        """Returns these constraints, less those on `names` and the versions of the `loosened` packages."""
        kept = []
        for text in self.requirements:
            name = pip_name(text)
            is_loosened = name in loosened and not Requirement(text).url
            if name not in names and not is_loosened:
                kept.append(text)
        return _with_digest(replace(self, requirements=tuple(kept)))


@dataclass
class _Entries:
    """What has been read of a file so far."""

    path: Path
    requirements: list[str] = field(default_factory=list)
    sources: list[PackageSource] = field(default_factory=list)
    searched: list[Index] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    scoped: list[Scoped] = field(default_factory=list)
    hashes: dict[tuple[str, str], dict[str | None, set[str]]] = field(default_factory=dict)
    files_read: set[str] = field(default_factory=set)
    """The real path of each of pip's files, so that a cycle of includes ends."""
    errors: list[str] = field(default_factory=list)

    def add(self, text: str, hashes: Iterable[str] = (), index: Index | None = None) -> None:
        """Adds a constraint, with the hashes of its files and the index that they are on."""
        self.requirements.append(text)
        entry = Requirement(text)
        release = _release_of(entry)
        if index:
            marker = str(entry.marker or "")
            self.sources.append(PackageSource(entry.name, marker, Rank.LOCKED, index, version=release))
        given = set(map(str.lower, hashes))
        if release and given:
            by_index = self.hashes.setdefault((entry.name, release), {})
            by_index.setdefault(index.url if index else None, set()).update(given)

    def add_path(self, name: str, path: str, markers: Iterable[str] = ()) -> None:
        """Adds a package that the file takes from a path. Only `project` can install one."""
        entry = Requirement(_entry(name, "", markers))
        problem = (
            f"{self.path.name} takes it from the path {path!r}. Set `project` to it, or to the project that has "
            "this path among its sources. To test a release in its place, name its index under `indexes`."
        )
        self.sources.append(PackageSource(entry.name, str(entry.marker or ""), Rank.LOCKED, problem=problem))

    def constraints(self, python: str = "", *, is_lock: bool = False) -> Constraints:
        entries = tuple(sorted(set(self.requirements)))
        if len(entries) > MAX_REQUIREMENTS:
            limit = f"the limit of {MAX_REQUIREMENTS:,} entries"
            raise RequirementsFileError(f"{self.path.name} has more than {limit}.")
        constraints = Constraints(
            path=self.path,
            digest="",
            requirements=entries,
            python=python,
            is_lock=is_lock,
            sources=tuple(self.sources),
            searched=pooled(self.searched),
            overrides=tuple(self.overrides),
            scoped=tuple(self.scoped),
            hashes=self.hashes,
        )
        return _with_digest(constraints)


def _release_of(entry: Requirement) -> str:
    """Returns the version that a requirement pins, or else its address, or else ""."""
    for bound in entry.specifier:
        if bound.operator == "==" and "*" not in bound.version:
            return str(Version(bound.version))
    return entry.url or ""


def _with_digest(file: Constraints) -> Constraints:
    """Returns constraints with their digest.

    Hashes and paths are left out, since a stored lock is compared with them directly.
    """
    elsewhere = [said(source) for source in file.sources if source.index and source.index != PYPI]
    searched = [said(index) for index in file.searched if index != PYPI]
    origins = [elsewhere, searched, file.overrides, file.scoped]
    parts: list[object] = [file.requirements, file.python]
    # Stored locks hold the digest without these for a file that takes everything from PyPI.
    if any(origins):
        parts += origins
    return replace(file, digest=digest(parts))


def contents(file: ConstraintsFile) -> Constraints:
    """Returns what a file of constraints says."""
    if isinstance(file, Constraints):
        return file
    return read_constraints(file.path)


def read_constraints(path: Path) -> Constraints:
    """Reads a lock or a file of pip's constraints. Raises RequirementsFileError with advice."""
    if path.name in _OTHER_LOCKS:
        command = _OTHER_LOCKS[path.name]
        raise RequirementsFileError(f"{path.name} cannot be read. Run `{command}`, and name that file.")
    if os.path.isdir(path):
        raise RequirementsFileError(f"{path.name} is a folder. {_KINDS}")
    if path.suffix in (".lock", ".toml"):
        try:
            text = read_text(path, _MAX_LOCK_BYTES)
        except UnreadableError as error:
            raise RequirementsFileError(f"{path.name} {error}") from error
        # Rye and others write pip's format into files that end in `.lock`.
        if path.suffix == ".toml" or path.name == "uv.lock" or re.search(r"(?m)^\[\[package", text):
            return _from_lock(path, text)
    entries = _Entries(path)
    _read_pip_file(path, entries)
    if not entries.errors:
        return entries.constraints()
    messages = entries.errors[:_MOST_ERRORS]
    if len(entries.errors) > _MOST_ERRORS:
        messages.append(f"{path.name} has {len(entries.errors) - _MOST_ERRORS} more bad lines. {_KINDS}")
    raise RequirementsFileError(*messages)


def hashes_in(path: Path) -> tuple[Constraints, ...]:
    """Returns the hashes in a valid requirements file, if it has any, as constraints that hold no version.

    They have no digest, since a stored lock is compared with the hashes directly.
    """
    entries = _Entries(path)
    _read_pip_file(path, entries)
    if not entries.hashes:
        return ()
    return (Constraints(path, "", hashes=entries.hashes),)


# uv.lock and pylock.toml


def _from_lock(path: Path, text: str) -> Constraints:
    try:
        lock = tomllib.loads(_WHEELS.sub(_only_hashes, text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RequirementsFileError(f"{path.name} is not valid TOML ({error}). Write it anew.") from error
    if "lock-version" in lock:
        version, key, add_entry = lock["lock-version"], "packages", _add_pylock_entry
    elif isinstance(lock.get("version"), int):
        version, key, add_entry = lock["version"], "package", _add_uv_entry
    else:
        raise RequirementsFileError(f"{path.name} is not a lock that benchgrid can read. {_KINDS}")
    if str(version).partition(".")[0] != "1":
        raise RequirementsFileError(
            f"{path.name} is in format {version}, and benchgrid reads format 1. Export it as pip's constraints."
        )
    entries = _Entries(path)
    try:
        for entry in lock.get(key, []):
            add_entry(entry, entries)
        _add_uv_overrides(lock.get("manifest", {}), entries)
        python = str(SpecifierSet(lock.get("requires-python", "")))
    except ValueError as error:
        raise RequirementsFileError(f"{path.name}: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise RequirementsFileError(f"{path.name} has an incomplete entry. Write it anew.") from error
    return entries.constraints(python, is_lock=True)


def _only_hashes(wheels: re.Match[str]) -> str:
    """Returns a uv.lock's list of wheels as a single wheel that has all of their hashes."""
    hashes = " ".join(found[0] for found in _SHA256.finditer(wheels[1]))
    return f'wheels = [{{ hash = "{hashes}" }}]'


def _add_uv_entry(entry: Mapping[str, Any], entries: _Entries) -> None:
    name, source, markers = entry["name"], entry["source"], entry.get("resolution-markers", [])
    hashes = []
    for file in (entry.get("sdist", {}), *entry.get("wheels", [])):
        hashes += _SHA256.findall(file.get("hash", ""))
    if "git" in source:
        address = urlsplit(source["git"])
        repository = address._replace(query="", fragment="").geturl()
        within = parse_qs(address.query).get("subdirectory", [""])[0]
        entries.add(_entry(name, _at(f"git+{repository}@{address.fragment}", within), markers))
    elif "url" in source:
        entries.add(_entry(name, _at(source["url"], source.get("subdirectory")), markers), hashes)
    elif "registry" in source:
        entries.add(_entry(name, f"=={entry['version']}", markers), hashes, index_at(source["registry"]))
    else:
        entries.add_path(name, next(iter(source.values()), ""), markers)


def _add_uv_overrides(manifest: Mapping[str, Any], entries: _Entries) -> None:
    """Adds the overrides and the exclusions with which a uv.lock was made."""
    for key, setting in (("overrides", "override-dependencies"), ("excludes", "exclude-dependencies")):
        for rule in manifest.get(key, []):
            if isinstance(rule, dict) and "package" in rule:
                requirements = map(_uv_requirement, rule["dependencies"])
                entries.scoped.append(as_scoped(setting, rule["package"], requirements))
            else:
                entries.overrides.append(check_pip(as_override(setting, _uv_requirement(rule))))


def _uv_requirement(entry: str | Mapping[str, Any]) -> str:
    if isinstance(entry, str):
        return entry
    text = str(entry["name"])
    if entry.get("extras"):
        text += f"[{','.join(entry['extras'])}]"
    text += str(entry.get("specifier", ""))
    if "marker" in entry:
        text += f" ; {entry['marker']}"
    return text


def _add_pylock_entry(entry: Mapping[str, Any], entries: _Entries) -> None:
    name = entry["name"]
    markers = [entry["marker"]] if "marker" in entry else []
    vcs, archive = entry.get("vcs", {}), entry.get("archive", {})
    hashes = []
    for file in (archive, entry.get("sdist", {}), *entry.get("wheels", [])):
        if "sha256" in file.get("hashes", {}):
            hashes.append(file["hashes"]["sha256"])
    if "url" in vcs:
        address = f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}"
        entries.add(_entry(name, _at(address, vcs.get("subdirectory")), markers))
    elif archive.get("url", "").startswith("http"):
        entries.add(_entry(name, _at(archive["url"], archive.get("subdirectory")), markers), hashes)
    elif vcs or archive or entry.get("directory"):
        place = vcs or archive or entry["directory"]
        entries.add_path(name, place.get("path") or place.get("url", ""), markers)
    elif "version" in entry:
        index = index_at(entry["index"]) if "index" in entry else None
        entries.add(_entry(name, f"=={entry['version']}", markers), hashes, index)


def _at(address: str, subdirectory: str | None) -> str:
    """Returns what follows the name in a requirement on an address."""
    if subdirectory:
        address += f"#subdirectory={subdirectory}"
    return f" @ {address}"


def _entry(name: str, version: str, markers: Iterable[str]) -> str:
    """Returns a requirement that holds wherever one of the markers does, with any of the project's extras."""
    marker = _CHOICE_OF_EXTRAS.sub(ALWAYS, " or ".join(f"({each})" for each in markers))
    text = f"{name}{version}"
    if marker:
        text += f" ; {marker}"
    try:
        return _checked(text)
    except ValueError as error:
        raise ValueError(f"the entry for {name!r}: {error}") from error


def _checked(text: str) -> str:
    """Returns a constraint in its normal form. pip-compile writes extras, which constrain nothing."""
    name = None if text.startswith("-") else pip_name(check_pip(text))
    if not name:
        raise ValueError(f"{re.split('[ =]', text)[0]!r} is not a constraint. Write it as in 'numpy==2.1.0'.")
    requirement = Requirement(text)
    requirement.name, requirement.extras = name, set()
    return str(requirement)


# pip's files


def _read_pip_file(path: Path, entries: _Entries, depth: int = 0) -> None:
    """Adds what a file says, and what those that it includes do."""
    if depth > MAX_DEPTH:
        raise RequirementsFileError(f"{path.name} is included deeper than the limit of {MAX_DEPTH}.")
    real_path = os.path.realpath(path)
    if real_path in entries.files_read:
        return
    entries.files_read.add(real_path)
    try:
        text = read_text(path)
    except UnreadableError as error:
        entries.errors.append(f"{path.name} {error}")
        return
    for number, line in logical_lines(text, with_hashes=True):
        where = f"{path.name}:{number}"
        include = _INCLUDE.fullmatch(line)
        if include:
            name = include[1].strip("\"'").replace("\\", "/")
            if "://" in name:
                entries.errors.append(f"{where}: an address cannot be included. Commit a copy of the file.")
            else:
                _read_pip_file(path.parent / name, entries, depth + 1)
            continue
        try:
            _add_pip_line(line, path.parent, entries)
        except ValueError as error:
            entries.errors.append(f"{where}: {error}")


def _add_pip_line(line: str, folder: Path, entries: _Entries) -> None:
    index_option = _INDEX_OPTION.fullmatch(line)
    if index_option:
        url = index_option[2].split(" --")[0].strip("\"'")
        _add_pip_index(index_option[1].rstrip("= "), url, folder, entries)
        return
    if line == "--no-index":
        entries.searched.append(NO_INDEX)
        return

    is_editable = line.startswith(("-e", "--editable"))
    text = re.sub(r"^(-e|--editable[= ])\s*", "", line)
    text = re.sub(r" +--[a-z].*", "", text)  # The options after a requirement, such as --hash.
    if _LOCAL_PATH.match(text) or (is_editable and "://" not in text):
        _add_pip_path(text, folder, entries)
    elif not _OPTION.match(text):
        # `git+ADDRESS#egg=NAME` means `NAME @ git+ADDRESS`. An address with no name constrains nothing.
        named = re.sub(r"^(git\+[^#\s]+)#egg=([\w.-]+)(?:&(\S+))?$", r"\2 @ \1#\3", text).removesuffix("#")
        if not named.startswith("git+"):
            entries.add(_checked(named), _SHA256.findall(line))


def _add_pip_index(option: str, url: str, folder: Path, entries: _Entries) -> None:
    is_default = option in ("-i", "--index-url")
    if not is_remote(url) and os.path.isdir(folder / path_in(url)):
        for name in files_in(folder / path_in(url)):
            entries.add_path(name, url)
        if is_default:
            entries.searched.append(NO_INDEX)
        return
    index = index_at(url, is_flat=option in ("-f", "--find-links"), is_default=is_default, is_merged=True)
    if index != PYPI or not is_default:  # PyPI is the default already.
        entries.searched.append(index)


def _add_pip_path(text: str, folder: Path, entries: _Entries) -> None:
    """Adds a line that names a path, if the package's name can be told."""
    address, _, marker = text.partition(";")
    name = None
    named = re.fullmatch(r"([\w.-]+)(?:\[.*\])? *@ *(.+)", address)
    if named:
        name, address = named.groups()
    path = re.sub(r"\[.*\]$", "", path_in(address.strip()))  # Extras may follow it.
    with contextlib.suppress(ValueError):
        name = name or _name_of_package_at(path, folder)
        entries.add_path(canonicalize_name(name), path, [marker] if marker else [])


def _name_of_package_at(path: str, folder: Path) -> str:
    if path.endswith((".whl", ".tar.gz", ".zip")):
        return re.split(r"-\d", os.path.basename(path))[0]
    return read_metadata(folder / path).name

"""Turns the addresses, paths and rules that a project or its lock gives into indexes, sources and overrides."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from benchgrid.matrix.changes import PYPI, Index, PackageSource, Scoped
from benchgrid.matrix.project import path_in
from benchgrid.matrix.requirements import NEVER, check_index, check_pip, check_url

Table = Mapping[str, Any]

NO_INDEX = Index("no-index", "", is_default=True, problem="the project allows no further index")
BUILD_LABEL = r"cpu|cu\d{3}|rocm[\d.]+|xpu"
_ARCHIVE = re.compile(r"(.+?)-\d.*\.(whl|tar\.gz|zip)")


@dataclass(frozen=True)
class DeclaredSource:
    """A source as a table gives it, which may hold only for an extra or a group. Its path is absolute."""

    source: PackageSource
    extra: str = ""
    group: str = ""


@dataclass
class Declarations:
    """All that a project's tables say about where packages come from."""

    sources: dict[str, list[DeclaredSource]] = field(default_factory=dict)
    """By the package's name."""
    searched: list[Index] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    scoped: list[Scoped] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)

    def add(self, source: PackageSource) -> None:
        """Adds a package's only source, unless a table that was read earlier has given it some."""
        self.add_alternatives([DeclaredSource(source)])

    def add_alternatives(self, alternatives: list[DeclaredSource]) -> None:
        """Adds the sources of one package, unless a table that was read earlier has given it some."""
        if alternatives:
            self.sources.setdefault(alternatives[0].source.package, alternatives)

    def indexes_at(self, folder: Path, url: str, name: str = "", **traits: Any) -> list[Index]:
        """Returns what to search for an index that a table names.

        No image can search a folder, so a folder's files are added as the sources of their packages instead.
        """
        local_folder = folder / path_in(url)
        if is_remote(url) or not os.path.isdir(local_folder):
            return [index_at(url, name, **traits)]
        for package in files_in(local_folder):
            self.add(in_folder(package, local_folder))
        return [NO_INDEX] if traits.get("is_default") else []


# Indexes


def is_remote(url: str) -> bool:
    """Checks whether an index's address is not a path. One that starts with a variable counts as remote."""
    return ("://" in url and not url.startswith("file:")) or url.startswith(("$", "{env:"))


def index_at(url: str, name: str = "", **traits: Any) -> Index:
    """Returns the index at an address that a project or a lock gives, without any credentials.

    An index with no name is named after its address, so that variables can give its credentials.
    """
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # Slow to load, and most projects name no index.

    bare_url = re.sub(r"(?<=://)[^/]*@", "", url)
    has_credentials = bare_url != url
    if bare_url.rstrip("/") == PYPI_SIMPLE_ENDPOINT.rstrip("/"):
        return PYPI
    place = re.sub(r"^\w+://|/\+?simple/?$", "", bare_url.partition("?")[0])
    index = Index(_index_name(name or place), "", **traits)
    if not is_remote(bare_url):
        return replace(index, problem="it is a path, which no image can be built from")
    try:
        check_index(bare_url)
    except ValueError:
        if "?" in bare_url:
            return replace(index, problem="its address has a query, which may hold a token")
        return replace(index, problem="its address is not a plain HTTP(S) address")
    if not index.is_flat:
        bare_url = bare_url.rstrip("/")
    return replace(index, url=bare_url, needs_login=index.needs_login or has_credentials)


def _index_name(text: str) -> str:
    """Returns a name that a matrix's `indexes` would allow too."""
    name = re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")
    if not name[:1].isalpha():
        name = f"index-{name}"
    return name[:40].rstrip("-")


def build_of(index: Index) -> str | None:
    """Returns the hardware that an index has its builds for, such as `cpu` or `cu128`, if its address tells.

    That is how PyTorch's index of releases is laid out, and its mirrors too.
    """
    found = re.search(rf"/(?:whl|pytorch-wheels)/({BUILD_LABEL})/?$", index.url)
    return found[1] if found else None


def pooled(indexes: Iterable[Index]) -> tuple[Index, ...]:
    """Orders the indexes of a tool that pools them: further ones first, then the default, and PyPI last.

    PyPI itself is left out, since it ends every search that no default index ends.
    """
    listed = list(dict.fromkeys(indexes))
    others = [index for index in listed if index != PYPI]
    others.sort(key=lambda index: index.is_default)
    if PYPI in listed:
        return tuple(replace(index, is_default=False) for index in others)
    return tuple(others)


def files_in(folder: Path) -> dict[str, list[Path]]:
    """Returns the files of a folder that serves as an index, flat or not, by their package's name."""
    files: dict[str, list[Path]] = {}
    with contextlib.suppress(OSError, ValueError):
        for file in sorted([*folder.glob("*"), *folder.glob("*/*")]):
            archive = _ARCHIVE.fullmatch(file.name)
            if archive:
                files.setdefault(canonicalize_name(archive[1]), []).append(file)
    return files


# Sources


def at_path(
    package: str, path: Path, *, is_editable: bool = False, is_virtual: bool = False
) -> PackageSource:
    return PackageSource(package, path=os.path.abspath(path), is_editable=is_editable, is_virtual=is_virtual)


def at_address(package: str, url: str) -> PackageSource:
    """Returns the source for an archive's or a repository's address. It keeps none that cannot be committed."""
    try:
        return PackageSource(package, address=check_url(url))
    except ValueError as error:
        problem = f"the project gives an address for it, but {error} Or give another under `pip`."
        return PackageSource(package, problem=problem)


def in_folder(package: str, folder: Path) -> PackageSource:
    """Returns the source for a package's one wheel in a folder that serves as an index."""
    files = files_in(folder).get(package, [])
    wheels = [file for file in files if file.suffix == ".whl"]
    if len(wheels) == 1:
        return at_path(package, wheels[0])
    problem = (
        f"the project takes it from the folder {folder.name!r}, which has {len(wheels)} wheels of it. "
        "Keep exactly one there, or serve the folder and name it under `indexes`."
    )
    return PackageSource(package, problem=problem)


def from_table(package: str, table: Table, folder: Path) -> PackageSource | None:
    """Returns the source in a table with `path`, `git` or `url`, which uv, Poetry and pixi spell alike."""
    path = table.get("path") or table.get("file")
    if path and "git" in table:
        return PackageSource(package, problem="it is a file in a repository. Give an address under `pip`.")
    if path:
        is_editable = bool(table.get("editable") or table.get("develop"))
        is_virtual = table.get("package") is False
        return at_path(package, folder / path, is_editable=is_editable, is_virtual=is_virtual)

    if "git" in table:
        address = _git_address(table)
    elif "url" not in table:
        return None
    elif table["url"].startswith("file:"):
        return at_path(package, folder / path_in(table["url"]))
    else:
        address = table["url"]
    if "subdirectory" in table:
        address += f"#subdirectory={table['subdirectory']}"
    return at_address(package, address)


def _git_address(table: Table) -> str:
    # pip does not read git's short form, `user@host:path`.
    repository = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", table["git"].removeprefix("git+"))
    revision = table.get("rev") or table.get("tag") or table.get("branch")
    return f"git+{repository}@{revision}" if revision else f"git+{repository}"


# Overrides


def as_override(setting: str, rule: str) -> str:
    """Returns one of uv's rules as an override. To exclude a package is to override it with nothing."""
    return rule if setting == "override-dependencies" else f"{rule} ; {NEVER}"


def as_scoped(setting: str, package: Table, requirements: Iterable[str]) -> Scoped:
    """Returns one of uv's rules that holds only for what one package requires."""
    version = str(package.get("version", ""))
    return Scoped(setting, check_pip(package["name"]), version, tuple(map(check_pip, requirements)))

"""Reads where a project takes its dependencies from, in the tables of uv, Poetry, PDM, Rye, pixi and Hatch."""

import functools
import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomli
from packaging.utils import canonicalize_name

from benchgrid.matrix.changes import PYPI, Index, PackageSource
from benchgrid.matrix.project import BAD_METADATA, Metadata, path_in
from benchgrid.matrix.reading import UnreadableError, read_text
from benchgrid.matrix.requirements import check_pip
from benchgrid.matrix.sources import (
    NO_INDEX,
    Declarations,
    DeclaredSource,
    Table,
    as_override,
    as_scoped,
    at_path,
    from_table,
    in_folder,
    index_at,
    is_remote,
    pooled,
)

_PlacedTable = tuple[Path, Table]
"""A table, with the folder that its paths start from."""


def read_declarations(folder: Path, metadata: Metadata) -> Declarations:
    """Reads the tables of the project in an absolute folder. Raises ValueError with advice for a bad one."""
    declared = Declarations()
    try:
        tools = metadata.pyproject.get("tool", {})
        _add_uv(declared, folder, tools.get("uv", {}))
        _add_poetry(declared, folder, tools.get("poetry", {}))
        _add_pdm(declared, folder, tools.get("pdm", {}), tools.get("rye", {}))
        _add_pixi(declared, folder, _read_toml(folder / "pixi.toml") or tools.get("pixi", {}))
        _add_hatch(declared, folder, _read_toml(folder / "hatch.toml") or tools.get("hatch", {}))
    except BAD_METADATA as error:
        detail = f"an entry lacks {error}" if isinstance(error, KeyError) else "an entry has the wrong type"
        message = f"the sources and indexes in {folder} cannot be read: {detail}. Correct it."
        raise ValueError(message) from error
    # PyPI ends every search that no default index ends, so to name it last says nothing.
    while declared.searched and declared.searched[-1] == PYPI:
        declared.searched.pop()
    return declared


# uv


def _add_uv(declared: Declarations, folder: Path, uv: Table) -> None:
    root, root_uv, member_folders = _uv_workspace(folder, uv)
    # The project's own tables come before those that it inherits, and a uv.toml before its pyproject.toml.
    tables: list[_PlacedTable] = []
    for place, table in {folder: uv, root: root_uv}.items():
        tables.append((place, _read_toml(place / "uv.toml")))
        tables.append((place, table))
    members = _editable_projects(member_folders)
    _add_uv_sources(declared, tables, members)
    for source in members.values():
        declared.add(source)
    _add_uv_indexes(declared, tables)
    # Like uv, this heeds only the root's overrides and constraints.
    _add_uv_overrides(declared, {**root_uv, **_read_toml(root / "uv.toml")})


def _uv_workspace(folder: Path, uv: Table) -> tuple[Path, Table, list[Path]]:
    """Returns the root of a project's workspace, its `tool.uv` and the members. A project alone is its own root."""
    for root in (folder, *folder.parents):
        if not _mentions_workspace(root / "pyproject.toml"):
            continue
        root_uv = _read_toml(root / "pyproject.toml").get("tool", {}).get("uv", {})
        if "workspace" not in root_uv:
            continue
        workspace = root_uv["workspace"]
        members = [root, *_members(root, workspace.get("members", []), workspace.get("exclude", []))]
        if folder in members:
            return root, root_uv, members
        break
    return folder, uv, []


def _mentions_workspace(file: Path) -> bool:
    """Checks a file's text without parsing it, since a file above the project may be someone else's, and broken."""
    try:
        return "workspace" in read_text(file)
    except UnreadableError:
        return False


def _add_uv_sources(
    declared: Declarations, tables: Sequence[_PlacedTable], members: Mapping[str, PackageSource]
) -> None:
    indexes: dict[str, _PlacedTable] = {}
    for place, table in tables:
        for index in table.get("index", []):
            indexes.setdefault(index.get("name", ""), (place, index))

    for place, table in tables:
        for name, listed in table.get("sources", {}).items():
            alternatives = []
            for entry in _as_list(listed):
                source = _uv_source(canonicalize_name(name), entry, place, indexes, members)
                source = _with_marker(source, entry.get("marker", ""))
                extra = canonicalize_name(entry.get("extra", ""))
                group = canonicalize_name(entry.get("group", ""))
                alternatives.append(DeclaredSource(source, extra, group))
            declared.add_alternatives(alternatives)


def _uv_source(
    package: str,
    entry: Table,
    folder: Path,
    indexes: Mapping[str, _PlacedTable],
    members: Mapping[str, PackageSource],
) -> PackageSource:
    if "index" in entry:
        if entry["index"] not in indexes:
            return _undefined(package, f"the index {entry['index']!r}")
        place, index = indexes[entry["index"]]
        if not is_remote(index["url"]):
            return in_folder(package, place / path_in(index["url"]))
        return PackageSource(package, index=index_at(index["url"], index["name"], **_uv_traits(index)))
    if "workspace" in entry:
        if package not in members:
            return _undefined(package, "a member of its workspace")
        return replace(members[package], is_editable=entry.get("editable", True))
    return from_table(package, entry, folder) or _undefined(package, "a kind of source")


def _uv_traits(index: Table) -> dict[str, Any]:
    return {
        "is_flat": index.get("format") == "flat",
        "needs_login": index.get("authenticate") == "always",
        "ignored_codes": tuple(map(int, index.get("ignore-error-codes", []))),
    }


def _add_uv_indexes(declared: Declarations, uv_tables: Sequence[_PlacedTable]) -> None:
    """Adds the indexes that uv searches: the plain ones in their order, and then the first default."""
    tables = list(uv_tables)
    for place, table in uv_tables:
        tables.append((place, table.get("pip", {})))
    is_merged = any(_merges_indexes(table) for _, table in tables)

    for place, table in tables:
        for url in table.get("find-links", []):
            declared.searched += declared.indexes_at(place, url, is_flat=True, is_merged=True)
    if any(table.get("no-index") for _, table in tables):
        declared.searched.append(NO_INDEX)
        return

    defaults = []
    for place, table in tables:
        for index in _uv_index_tables(table):
            is_default = bool(index.get("default"))
            traits = {"is_default": is_default, "is_merged": is_merged, **_uv_traits(index)}
            if index.get("explicit"):
                # It serves only the packages that name it. As the default, it still takes PyPI away.
                if is_default:
                    defaults.append(NO_INDEX)
                continue
            found = declared.indexes_at(place, index["url"], index.get("name", ""), **traits)
            if is_default:
                defaults += found
            else:
                declared.searched += found
    declared.searched += defaults[:1]


def _uv_index_tables(table: Table) -> list[Table]:
    """Returns a table's indexes, with those that it spells as pip does written as `[[index]]` would be."""
    indexes = list(table.get("index", []))
    for url in table.get("extra-index-url", []):
        indexes.append({"url": url})
    if "index-url" in table:
        indexes.append({"url": table["index-url"], "default": True})
    return indexes


def _add_uv_overrides(declared: Declarations, settings: Table) -> None:
    for setting in ("override-dependencies", "exclude-dependencies"):
        for rule in settings.get(setting, []):
            if isinstance(rule, str):
                declared.overrides.append(as_override(setting, rule))
            else:
                declared.scoped.append(as_scoped(setting, rule["package"], rule["dependencies"]))
    declared.limits += settings.get("constraint-dependencies", [])


# Poetry


def _add_poetry(declared: Declarations, folder: Path, poetry: Table) -> None:
    indexes = _add_poetry_indexes(declared, poetry.get("source", []))

    by_group = {"": poetry.get("dependencies", {}), "dev": poetry.get("dev-dependencies", {})}
    for group, table in poetry.get("group", {}).items():
        by_group[group] = {**by_group.get(group, {}), **table.get("dependencies", {})}

    by_package: dict[str, list[DeclaredSource]] = {}
    for group, dependencies in by_group.items():
        for name, listed in dependencies.items():
            package = canonicalize_name(name)
            for entry in _as_list(listed):
                source = _poetry_source(package, entry, folder, indexes)
                if source:
                    alternative = DeclaredSource(source, group=canonicalize_name(group))
                    by_package.setdefault(package, []).append(alternative)
    for alternatives in by_package.values():
        declared.add_alternatives(alternatives)


def _add_poetry_indexes(declared: Declarations, tables: Iterable[Table]) -> dict[str, Index]:
    """Adds the indexes that Poetry searches. Returns all of them by name, the explicit ones too."""
    by_name = {"pypi": PYPI}
    primary, supplemental = [], []
    for table in tables:
        name = table["name"].lower()
        if "url" in table:
            by_name[name] = index_at(table["url"], name)
        index = by_name[name]
        if index != PYPI:
            index = replace(index, is_merged=True)
        priority = table.get("priority", "secondary" if table.get("secondary") else "primary")
        if priority in ("primary", "default"):
            primary.append(index)
        elif priority != "explicit":
            supplemental.append(index)

    searched = primary + supplemental
    # A primary source takes the place of PyPI, unless PyPI is listed too.
    if primary and searched[-1] != PYPI:
        searched[-1] = replace(searched[-1], is_default=True)
    declared.searched += pooled(searched)
    return by_name


def _poetry_source(
    package: str, entry: str | Table, folder: Path, indexes: Mapping[str, Index]
) -> PackageSource | None:
    """Returns the source of one of Poetry's dependencies, or None if it only has a version."""
    from poetry.core.factory import Factory

    if isinstance(entry, str):
        return None
    source = from_table(package, entry, folder)
    if not source and "source" in entry:
        source = _on_poetry_index(package, entry["source"], indexes)
    conditions = {key: entry[key] for key in ("python", "platform", "markers") if key in entry}
    if not source or not conditions:
        return source
    dependency = Factory.create_dependency(package, {"version": "*", **conditions})
    return _with_marker(source, str(dependency.marker))


def _on_poetry_index(package: str, name: str, indexes: Mapping[str, Index]) -> PackageSource:
    if name.lower() not in indexes:
        return _undefined(package, f"the source {name!r}")
    return PackageSource(package, index=indexes[name.lower()])


# PDM and Rye, whose tables are spelt alike


def _add_pdm(declared: Declarations, folder: Path, pdm: Table, rye: Table) -> None:
    searched = []
    for table in pdm.get("source", []):
        searched += _pdm_indexes(declared, folder, table, default_name="pypi")
    for table in rye.get("sources", []):
        searched += _pdm_indexes(declared, folder, table, default_name="default")
    declared.searched += pooled(searched)

    for requirements in pdm.get("dev-dependencies", {}).values():
        for text in requirements:
            editable = re.fullmatch(r"-e +(?:\S+ *@ *)?((?:file:|\.)\S*)", text)
            if editable:
                _add_editable_projects(declared, [folder / path_in(editable[1])])
    _add_overrides(declared, pdm.get("resolution", {}).get("overrides", {}))


def _pdm_indexes(declared: Declarations, folder: Path, table: Table, default_name: str) -> list[Index]:
    """Returns what to search for one of PDM's sources, and adds the packages that are bound to it."""
    name = table["name"]
    # PDM's own configuration may hold the address, and `$` marks one that is not here.
    url = table.get("url", "$")
    traits = {"is_flat": table.get("type", "").startswith("find"), "needs_login": "username" in table}
    for pattern in table.get("include_packages", []):
        declared.add(PackageSource(canonicalize_name(pattern), index=index_at(url, name, **traits)))
    excluded = tuple(map(canonicalize_name, table.get("exclude_packages", [])))
    return declared.indexes_at(
        folder, url, name, is_default=name == default_name, is_merged=True, excluded=excluded, **traits
    )


# pixi


def _add_pixi(declared: Declarations, folder: Path, pixi: Table) -> None:
    """Adds what pixi's default feature says about Python's indexes."""
    for name, entry in pixi.get("pypi-dependencies", {}).items():
        if not isinstance(entry, dict):
            continue
        package = canonicalize_name(name)
        if "index" in entry:
            declared.add(PackageSource(package, index=index_at(entry["index"])))
            continue
        source = from_table(package, entry, folder)
        if source:
            declared.add(source)

    workspace = pixi.get("workspace") or pixi.get("project", {})
    options = {**workspace.get("pypi-options", {}), **pixi.get("pypi-options", {})}
    is_merged = _merges_indexes(options)
    for links in options.get("find-links", []):
        url = links.get("url") or links["path"]
        declared.searched += declared.indexes_at(folder, url, is_flat=True, is_merged=True)
    for url in options.get("extra-index-urls", []):
        declared.searched += declared.indexes_at(folder, url, is_merged=is_merged)
    if "index-url" in options:
        declared.searched += declared.indexes_at(folder, options["index-url"], is_default=True)
    _add_overrides(declared, options.get("dependency-overrides", {}))


# Hatch


def _add_hatch(declared: Declarations, folder: Path, hatch: Table) -> None:
    """Adds the members and the indexes of Hatch's environments for tests and by default."""
    searched = []
    for name in ("hatch-test", "test", "default"):
        environment = hatch.get("envs", {}).get(name, {})
        _add_editable_projects(declared, _hatch_members(folder, environment.get("workspace", {})))
        for variable, urls in environment.get("env-vars", {}).items():
            is_default = variable in ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX")
            if not is_default and variable not in ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"):
                continue
            for url in urls.split():
                address = re.sub(r"^[\w.-]+=", "", url)  # uv also takes `name=address`.
                searched += declared.indexes_at(folder, address, is_default=is_default, is_merged=True)
    declared.searched += pooled(searched)


def _hatch_members(folder: Path, workspace: Table) -> list[Path]:
    patterns = []
    for member in workspace.get("members", []):
        patterns.append(member if isinstance(member, str) else member["path"])
    return _members(folder, patterns, workspace.get("exclude", []))


# What several tools have in common


def _members(root: Path, patterns: Iterable[str], excluded: Sequence[str]) -> list[Path]:
    """Returns the folders of a workspace's members."""
    members = []
    for pattern in patterns:
        for match in sorted(glob.glob(pattern, root_dir=root, recursive=True)):
            path = os.path.normpath(match)
            is_excluded = any(fnmatchcase(path, os.path.normpath(other)) for other in excluded)
            if not is_excluded and os.path.isfile(root / path / "pyproject.toml"):
                members.append(Path(os.path.abspath(root / path)))
    return members


def _editable_projects(folders: Iterable[Path]) -> dict[str, PackageSource]:
    """Returns an editable source for each folder that holds a project, by the project's name."""
    sources: dict[str, PackageSource] = {}
    for folder in folders:
        name = _read_toml(folder / "pyproject.toml").get("project", {}).get("name")
        if name:
            package = canonicalize_name(name)
            sources.setdefault(package, at_path(package, folder, is_editable=True))
    return sources


def _add_editable_projects(declared: Declarations, folders: Iterable[Path]) -> None:
    for source in _editable_projects(folders).values():
        declared.add(source)


def _add_overrides(declared: Declarations, versions: Table) -> None:
    """Adds the overrides in a table from each name to a version, to bounds or to an address."""
    for name, given in versions.items():
        wanted = given if isinstance(given, str) else given.get("version", "*")
        if wanted == "*":
            declared.overrides.append(name)
        elif "://" in wanted:
            declared.overrides.append(f"{name} @ {wanted}")
        elif wanted[:1].isdigit():
            declared.overrides.append(f"{name}=={wanted}")
        else:
            declared.overrides.append(f"{name}{wanted}")


def _merges_indexes(settings: Table) -> bool:
    """Checks whether uv's or pixi's strategy looks beyond the first index that has a package."""
    strategy: str = settings.get("index-strategy", "")
    return strategy.startswith("unsafe")


def _undefined(package: str, what: str) -> PackageSource:
    """Returns a source that is an error once it is needed, since it names something that does not exist."""
    problem = (
        f"the project takes it from {what}, which it does not define. Define it, or name one under `indexes`."
    )
    return PackageSource(package, problem=problem)


def _with_marker(source: PackageSource, marker: str) -> PackageSource:
    """Returns a source that applies where a marker holds. Raises ValueError if the marker is not valid."""
    if marker:
        check_pip(f"{source.package} ; {marker}")
    return replace(source, marker=marker)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _read_toml(file: Path) -> Table:
    """Returns a file's table, which is empty if there is no such file."""
    if not os.path.isfile(file):
        return {}
    try:
        return _parse_toml(read_text(file))
    except ValueError as error:
        raise ValueError(f"{file} cannot be read: {error}") from error


@functools.lru_cache(maxsize=1024)
def _parse_toml(text: str) -> Table:
    """Parses each text once, since every member of a workspace reads the names of all the others."""
    return tomli.loads(text)

"""Reads where a project takes its dependencies from, in the tables of uv, Poetry, PDM, Rye, pixi and Hatch."""

import contextlib
import functools
import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomli
from packaging.utils import canonicalize_name

from benchgrid.matrix.changes import PYPI, Index, Scoped, Source
from benchgrid.matrix.project import BAD_METADATA, Metadata, path_in
from benchgrid.matrix.requirements import NEVER, check_index, check_pip, check_url
from benchgrid.matrix.text import UnreadableError, read_text

Table = Mapping[str, Any]

NO_INDEX = Index("no-index", "", is_default=True, problem="the project allows no further index")
BUILD_LABEL = r"cpu|cu\d{3}|rocm[\d.]+|xpu"
_ARCHIVE = re.compile(r"(.+?)-\d.*\.(whl|tar\.gz|zip)")


@dataclass(frozen=True)
class Entry:
    """A source as a table gives it, which may hold only for an extra or a group. Its path is absolute."""

    source: Source
    extra: str = ""
    group: str = ""


@dataclass
class Declared:
    """All that a project's tables say about where packages come from."""

    entries: dict[str, list[Entry]] = field(default_factory=dict)
    searched: list[Index] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    scoped: list[Scoped] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)

    def add(self, *entries: Entry) -> None:
        """Adds the sources of one package, unless a table that was read earlier has some."""
        if entries:
            self.entries.setdefault(entries[0].source.package, list(entries))


def read_sources(folder: Path, metadata: Metadata) -> Declared:
    """Reads the sources of the project in an absolute folder. Raises ValueError with advice for a bad table."""
    declared = Declared()
    try:
        tools = metadata.pyproject.get("tool", {})
        _add_uv(declared, folder, tools.get("uv", {}))
        _add_poetry(declared, folder, tools.get("poetry", {}))
        _add_pdm(declared, folder, tools.get("pdm", {}), tools.get("rye", {}))
        _add_pixi(declared, folder, _read_toml(folder / "pixi.toml") or tools.get("pixi", {}))
        _add_hatch(declared, folder, _read_toml(folder / "hatch.toml") or tools.get("hatch", {}))
    except BAD_METADATA as error:
        detail = f"an entry lacks {error}" if isinstance(error, KeyError) else "an entry has the wrong type"
        raise ValueError(
            f"the sources and indexes in {folder} cannot be read: {detail}. Correct it."
        ) from error
    # PyPI ends every search that no default index ends, so to name it last says nothing.
    while declared.searched and declared.searched[-1] == PYPI:
        declared.searched.pop()
    return declared


def is_remote(url: str) -> bool:
    return ("://" in url and not url.startswith("file:")) or url.startswith(("$", "{env:"))


def index_at(url: str, name: str = "", **traits: Any) -> Index:
    """Returns the index at an address that a project or a lock gives, without any credentials.

    An index with no name is named after its address, so that variables can give its credentials.
    """
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # Slow to load, and most projects name no index.

    bare = re.sub(r"(?<=://)[^/]*@", "", url)
    if bare.rstrip("/") == PYPI_SIMPLE_ENDPOINT.rstrip("/"):
        return PYPI
    place = re.sub(r"^\w+://|/\+?simple/?$", "", bare.partition("?")[0])
    name = re.sub("[^a-z0-9]+", "-", (name or place).lower()).strip("-")
    name = name if name[:1].isalpha() else f"index-{name}"
    index = Index(name[:40].rstrip("-"), "", **traits)
    if not is_remote(bare):
        return replace(index, problem="it is a path, which no image can be built from")
    try:
        check_index(bare)
    except ValueError:
        reason = "has a query, which may hold a token" if "?" in bare else "is not a plain HTTP(S) address"
        return replace(index, problem=f"its address {reason}")
    url, needs_login = bare if index.is_flat else bare.rstrip("/"), index.needs_login or bare != url
    return replace(index, url=url, needs_login=needs_login)


def build_of(index: Index) -> str | None:
    """Returns the hardware that an index has its builds for, such as `cpu` or `cu128`, if its address tells.

    That is how PyTorch's index of releases is laid out, and its mirrors too.
    """
    found = re.search(rf"/(?:whl|pytorch-wheels)/({BUILD_LABEL})/?$", index.url)
    return found[1] if found else None


def pooled(indexes: Iterable[Index]) -> tuple[Index, ...]:
    """Orders the indexes of a tool that pools them: further ones first, then the default, and PyPI last."""
    listed = list(dict.fromkeys(indexes))
    ordered = sorted((index for index in listed if index != PYPI), key=lambda index: index.is_default)
    return tuple(replace(index, is_default=False) if PYPI in listed else index for index in ordered)


def as_override(setting: str, rule: str) -> str:
    """Returns one of uv's rules as an override. To exclude a package is to override it with nothing."""
    return rule if setting == "override-dependencies" else f"{rule} ; {NEVER}"


def as_scoped(setting: str, package: Table, requirements: Iterable[str]) -> Scoped:
    version = str(package.get("version", ""))
    return Scoped(setting, check_pip(package["name"]), version, tuple(map(check_pip, requirements)))


def files_in(folder: Path) -> dict[str, list[Path]]:
    """Returns the files of a folder that serves as an index, flat or not, by their package's name."""
    files: dict[str, list[Path]] = {}
    with contextlib.suppress(OSError, ValueError):
        for file in sorted([*folder.glob("*"), *folder.glob("*/*")]):
            if found := _ARCHIVE.fullmatch(file.name):
                files.setdefault(canonicalize_name(found[1]), []).append(file)
    return files


def _read_toml(file: Path) -> Table:
    try:
        return _parse_toml(read_text(file)) if os.path.isfile(file) else {}
    except ValueError as error:
        raise ValueError(f"{file} cannot be read: {error}") from error


@functools.lru_cache(maxsize=1024)
def _parse_toml(text: str) -> Table:
    """Parses each text once, since every member of a workspace reads the names of all the others."""
    return tomli.loads(text)


def _add_searched(declared: Declared, folder: Path, url: str, name: str = "", **traits: Any) -> None:
    """Adds an index to those that are searched. A folder's files become the sources of their packages."""
    if is_remote(url) or not os.path.isdir(folder / path_in(url)):
        declared.searched.append(index_at(url, name, **traits))
        return
    for package in files_in(folder / path_in(url)):
        declared.add(Entry(_in_folder(package, folder / path_in(url))))
    if traits.get("is_default"):
        declared.searched.append(NO_INDEX)


def _in_folder(package: str, folder: Path) -> Source:
    files = files_in(folder).get(package, [])
    wheels = [file for file in files if file.suffix == ".whl"]
    if len(wheels) == 1:
        return _at_path(package, wheels[0])
    problem = (
        f"the project takes it from the folder {folder.name!r}, which has {len(wheels)} wheels of it. "
        "Keep exactly one there, or serve the folder and name it under `indexes`."
    )
    return Source(package, problem=problem)


def _at_path(package: str, path: Path, *, is_editable: bool = False, is_virtual: bool = False) -> Source:
    return Source(package, path=os.path.abspath(path), is_editable=is_editable, is_virtual=is_virtual)


def at_address(package: str, url: str) -> Source:
    """Returns the source for an archive's or a repository's address. It keeps none that cannot be committed."""
    try:
        return Source(package, address=check_url(url))
    except ValueError as error:
        problem = f"the project gives an address for it, but {error} Or give another under `pip`."
        return Source(package, problem=problem)


def _from_table(package: str, table: Table, folder: Path) -> Source | None:
    """Returns the source in a table with `path`, `git` or `url`, which uv, Poetry and pixi spell alike."""
    within = f"#subdirectory={table['subdirectory']}" if "subdirectory" in table else ""
    if path := table.get("path") or table.get("file"):
        if "git" in table:
            return Source(package, problem="it is a file in a repository. Give an address under `pip`.")
        is_editable = bool(table.get("editable") or table.get("develop"))
        return _at_path(
            package, folder / path, is_editable=is_editable, is_virtual=table.get("package") is False
        )
    if "git" in table:
        repository = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", table["git"].removeprefix("git+"))
        revision = table.get("rev") or table.get("tag") or table.get("branch")
        return at_address(package, f"git+{repository}{f'@{revision}' if revision else ''}{within}")
    if "url" in table and table["url"].startswith("file:"):
        return _at_path(package, folder / path_in(table["url"]))
    return at_address(package, f"{table['url']}{within}") if "url" in table else None


def _undefined(package: str, what: str) -> Source:
    problem = (
        f"the project takes it from {what}, which it does not define. Define it, or name one under `indexes`."
    )
    return Source(package, problem=problem)


def _marked(source: Source, marker: str) -> Source:
    if marker:
        check_pip(f"{source.package} ; {marker}")
    return replace(source, marker=marker)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _members(root: Path, patterns: Iterable[str], excluded: Sequence[str] = ()) -> list[Path]:
    """Returns the folders of a workspace's members."""
    members = []
    for pattern in patterns:
        for path in map(os.path.normpath, sorted(glob.glob(pattern, root_dir=root, recursive=True))):
            is_excluded = any(fnmatchcase(path, os.path.normpath(other)) for other in excluded)
            if not is_excluded and os.path.isfile(root / path / "pyproject.toml"):
                members.append(Path(os.path.abspath(root / path)))
    return members


def _add_members(declared: Declared, folders: Iterable[Path]) -> None:
    for folder in folders:
        pyproject = _read_toml(folder / "pyproject.toml")
        if name := pyproject.get("project", {}).get("name"):
            declared.add(Entry(_at_path(canonicalize_name(name), folder, is_editable=True)))


def _uv_workspace(folder: Path, uv: Table) -> tuple[Path, Table, list[Path]]:
    """Returns the root of a project's workspace, its `tool.uv` and the members. A project alone is its own root."""
    for root in (folder, *folder.parents):
        if "workspace" not in _text_if_readable(root / "pyproject.toml"):
            continue
        table = _read_toml(root / "pyproject.toml").get("tool", {}).get("uv", {})
        if "workspace" in table:
            listed = table["workspace"]
            members = [root, *_members(root, listed.get("members", []), listed.get("exclude", []))]
            return (root, table, members) if folder in members else (folder, uv, [])
    return folder, uv, []


def _text_if_readable(file: Path) -> str:
    """Returns the text of a file above the project, which may be someone else's."""
    try:
        return read_text(file)
    except UnreadableError:
        return ""


def _add_uv(declared: Declared, folder: Path, uv: Table) -> None:
    root, of_root, members = _uv_workspace(folder, uv)
    # The project's own tables come before those that it inherits, and a uv.toml before its pyproject.toml.
    tables: list[tuple[Path, Table]] = []
    for place, table in {folder: uv, root: of_root}.items():
        tables += [(place, _read_toml(place / "uv.toml")), (place, table)]
    named: dict[str, tuple[Path, Table]] = {}
    for place, table in tables:
        for index in table.get("index", []):
            named.setdefault(index.get("name", ""), (place, index))
    in_workspace = Declared()
    _add_members(in_workspace, members)
    for place, table in tables:
        for name, listed in table.get("sources", {}).items():
            package, entries = canonicalize_name(name), []
            for each in _as_list(listed):
                source = _marked(
                    _uv_source(package, each, place, named, in_workspace), each.get("marker", "")
                )
                extra, group = (canonicalize_name(each.get(key, "")) for key in ("extra", "group"))
                entries.append(Entry(source, extra, group))
            declared.add(*entries)
    for entries in in_workspace.entries.values():
        declared.add(*entries)
    _add_uv_indexes(declared, tables)
    # Like uv, this heeds only the root's.
    settings = {**of_root, **_read_toml(root / "uv.toml")}
    for setting in ("override-dependencies", "exclude-dependencies"):
        for rule in settings.get(setting, []):
            if isinstance(rule, str):
                declared.overrides.append(as_override(setting, rule))
            else:
                declared.scoped.append(as_scoped(setting, rule["package"], rule["dependencies"]))
    declared.limits += settings.get("constraint-dependencies", [])


def _uv_source(
    package: str, table: Table, folder: Path, named: Mapping[str, tuple[Path, Table]], workspace: Declared
) -> Source:
    if "index" in table:
        if table["index"] not in named:
            return _undefined(package, f"the index {table['index']!r}")
        place, index = named[table["index"]]
        if not is_remote(index["url"]):
            return _in_folder(package, place / path_in(index["url"]))
        return Source(package, index=index_at(index["url"], index["name"], **_uv_traits(index)))
    if "workspace" in table:
        if package not in workspace.entries:
            return _undefined(package, "a member of its workspace")
        return replace(workspace.entries[package][0].source, is_editable=table.get("editable", True))
    return _from_table(package, table, folder) or _undefined(package, "a kind of source")


def _uv_traits(index: Table) -> dict[str, Any]:
    return {
        "is_flat": index.get("format") == "flat",
        "needs_login": index.get("authenticate") == "always",
        "ignored_codes": tuple(map(int, index.get("ignore-error-codes", []))),
    }


def _add_uv_indexes(declared: Declared, tables: Sequence[tuple[Path, Table]]) -> None:
    """Adds the indexes that uv searches: the plain ones in their order, and then the first default."""
    tables = [*tables, *((place, table.get("pip", {})) for place, table in tables)]
    is_merged = any(table.get("index-strategy", "").startswith("unsafe") for _, table in tables)
    defaults = Declared(declared.entries)
    for place, table in tables:
        if table.get("no-index"):
            defaults.searched.insert(0, NO_INDEX)
        for url in table.get("find-links", []):
            _add_searched(declared, place, url, is_flat=True, is_merged=True)
    has_indexes = NO_INDEX not in defaults.searched
    for place, table in tables if has_indexes else ():
        indexes = [*table.get("index", []), *({"url": url} for url in table.get("extra-index-url", []))]
        if "index-url" in table:
            indexes.append({"url": table["index-url"], "default": True})
        for index in indexes:
            is_default = bool(index.get("default"))
            traits = {"is_default": is_default, "is_merged": is_merged, **_uv_traits(index)}
            if not index.get("explicit"):
                into = defaults if is_default else declared
                _add_searched(into, place, index["url"], index.get("name", ""), **traits)
            elif is_default:
                defaults.searched.append(NO_INDEX)
    declared.searched += defaults.searched[:1]


def _add_poetry(declared: Declared, folder: Path, poetry: Table) -> None:
    """Adds Poetry's sources. A primary one takes the place of PyPI, unless PyPI is listed too."""
    named, primary, supplemental = {"pypi": PYPI}, [], []
    for table in poetry.get("source", []):
        name = table["name"].lower()
        named[name] = index = index_at(table["url"], name) if "url" in table else named[name]
        priority = table.get("priority", "secondary" if table.get("secondary") else "primary")
        searched = index if index == PYPI else replace(index, is_merged=True)
        if priority in ("primary", "default"):
            primary.append(searched)
        elif priority != "explicit":
            supplemental.append(searched)
    if indexes := [*primary, *supplemental]:
        if primary:
            indexes[-1] = indexes[-1] if indexes[-1] == PYPI else replace(indexes[-1], is_default=True)
        declared.searched += pooled(indexes)

    by_group = {"": poetry.get("dependencies", {}), "dev": poetry.get("dev-dependencies", {})}
    for group, table in poetry.get("group", {}).items():
        by_group[group] = {**by_group.get(group, {}), **table.get("dependencies", {})}
    entries: dict[str, list[Entry]] = {}
    for group, dependencies in by_group.items():
        for name, listed in dependencies.items():
            for table in _as_list(listed):
                if source := _poetry_source(canonicalize_name(name), table, folder, named):
                    entry = Entry(source, group=canonicalize_name(group))
                    entries.setdefault(source.package, []).append(entry)
    for listed in entries.values():
        declared.add(*listed)


def _poetry_source(
    package: str, table: str | Table, folder: Path, named: Mapping[str, Index]
) -> Source | None:
    from poetry.core.factory import Factory

    if isinstance(table, str):
        return None
    source = _from_table(package, table, folder)
    if not source and "source" in table:
        index = named.get(table["source"].lower())
        source = (
            Source(package, index=index) if index else _undefined(package, f"the source {table['source']!r}")
        )
    conditions = {key: table[key] for key in ("python", "platform", "markers") if key in table}
    if source and conditions:
        return _marked(source, str(Factory.create_dependency(package, {"version": "*", **conditions}).marker))
    return source


def _add_pdm(declared: Declared, folder: Path, pdm: Table, rye: Table) -> None:
    """Adds the sources of PDM, and those of Rye, which are spelt alike."""
    found = Declared(declared.entries)
    for default, tables in (("pypi", pdm.get("source", [])), ("default", rye.get("sources", []))):
        for table in tables:
            # PDM's own configuration may hold the address, and `$` marks one that is not here.
            url, name = table.get("url", "$"), table["name"]
            traits: dict[str, Any] = {
                "is_flat": table.get("type", "").startswith("find"),
                "needs_login": "username" in table,
            }
            for pattern in table.get("include_packages", []):
                declared.add(Entry(Source(canonicalize_name(pattern), index=index_at(url, name, **traits))))
            excluded = tuple(map(canonicalize_name, table.get("exclude_packages", [])))
            traits |= {"is_default": name == default, "is_merged": True, "excluded": excluded}
            _add_searched(found, folder, url, name, **traits)
    declared.searched += pooled(found.searched)
    for listed in pdm.get("dev-dependencies", {}).values():
        for text in listed:
            if on_path := re.fullmatch(r"-e +(?:\S+ *@ *)?((?:file:|\.)\S*)", text):
                _add_members(declared, [folder / path_in(on_path[1])])
    _add_overrides(declared, pdm.get("resolution", {}).get("overrides", {}))


def _add_overrides(declared: Declared, versions: Table) -> None:
    """Adds the overrides in a table from each name to a version, to bounds or to an address."""
    for name, given in versions.items():
        wanted = given if isinstance(given, str) else given.get("version", "*")
        operator = " @ " if "://" in wanted else "==" if wanted[:1].isdigit() else ""
        declared.overrides.append(name if wanted == "*" else f"{name}{operator}{wanted}")


def _add_pixi(declared: Declared, folder: Path, pixi: Table) -> None:
    """Adds what pixi's default feature says about Python's indexes."""
    for name, table in pixi.get("pypi-dependencies", {}).items():
        if isinstance(table, dict):
            package = canonicalize_name(name)
            on_index = Source(package, index=index_at(table["index"])) if "index" in table else None
            if source := on_index or _from_table(package, table, folder):
                declared.add(Entry(source))
    workspace = pixi.get("workspace") or pixi.get("project", {})
    options = {**workspace.get("pypi-options", {}), **pixi.get("pypi-options", {})}
    is_merged = options.get("index-strategy", "").startswith("unsafe")
    for table in options.get("find-links", []):
        _add_searched(declared, folder, table.get("url") or table["path"], is_flat=True, is_merged=True)
    for url in options.get("extra-index-urls", []):
        _add_searched(declared, folder, url, is_merged=is_merged)
    if "index-url" in options:
        _add_searched(declared, folder, options["index-url"], is_default=True)
    _add_overrides(declared, options.get("dependency-overrides", {}))


def _add_hatch(declared: Declared, folder: Path, hatch: Table) -> None:
    """Adds the members and the indexes of Hatch's environments for tests and by default."""
    found = Declared(declared.entries)
    for name in ("hatch-test", "test", "default"):
        environment = hatch.get("envs", {}).get(name, {})
        workspace = environment.get("workspace", {})
        patterns = [each if isinstance(each, str) else each["path"] for each in workspace.get("members", [])]
        _add_members(declared, _members(folder, patterns, workspace.get("exclude", [])))
        for variable, urls in environment.get("env-vars", {}).items():
            is_default = variable in ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX")
            if is_default or variable in ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"):
                for url in urls.split():
                    address = re.sub(r"^[\w.-]+=", "", url)
                    _add_searched(found, folder, address, is_default=is_default, is_merged=True)
    declared.searched += pooled(found.searched)

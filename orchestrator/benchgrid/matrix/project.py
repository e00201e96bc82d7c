"""Reads what the library under test depends on, without running any of its code."""

import configparser
import email
import logging
import os
import re
import tomllib
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import dependency_groups
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchgrid.errors import suggest
from benchgrid.matrix.reading import read_text
from benchgrid.matrix.requirements import ALWAYS, NEVER, check_pip, pip_name, read_requirements
from benchgrid.matrix.setup_script import SetupScript

# The requirements that each build backend asks for only once it runs, which is too late for a lock.
_EXTRA_BUILD_REQUIREMENTS = {
    "flit_core": [],
    "hatchling": ["editables"],
    "mesonpy": ["ninja"],
    "pdm": ["editables"],
    "scikit_build_core": ["cmake", "ninja"],
    "setuptools": ["setuptools>=64", "wheel"],
}
_PACKAGING_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_COMPILING_BACKENDS = {"maturin", "mesonpy", "scikit_build_core"}
_EXTRA_CLAUSE = re.compile(r"""\bextra *([=!]=) *["']([^"']*)["']""")
_ON_A_PATH = re.compile(
    r"(?:-e +)?(?P<name>[\w.-]+) *(?P<extras>\[[^\]]*\])? *@ *"
    r"(?P<address>(?:file:|\{root:|\.)[^;]*?) *(?P<marker>;.*)?"
)
BAD_METADATA = (
    tomllib.TOMLDecodeError,
    configparser.Error,
    SyntaxError,
    AttributeError,
    TypeError,
    KeyError,
    RecursionError,
)
"""What reading a project's files raises if they do not parse, or if an entry has the wrong shape."""


@dataclass
class Metadata:
    """What a project's packaging files say about it."""

    name: str = ""
    python: str = ""
    dependencies: list[str] | None = None
    """Its requirements, or None if only running setup.py would tell."""
    extras: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, Any] = field(default_factory=dict)
    build: list[str] = field(default_factory=list)
    is_compiled: bool = False
    is_package: bool = False
    """Whether the files describe a package, and do not just hold the settings of tools."""
    pyproject: dict[str, Any] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    """The path of each package that `requirements` has found with a `file:` address."""

    def requirements(self, extras: Sequence[str], groups: Sequence[str]) -> list[str]:
        """Returns the project's dependencies, with those of the named extras and groups.

        Raises ValueError with advice for an unknown name or a bad requirement.
        """
        requirements, _ = self.selection(extras, groups)
        return requirements

    def selection(self, extras: Sequence[str], groups: Sequence[str]) -> tuple[list[str], set[str]]:
        """Returns what `requirements` does, and the extras that it covers, with those that others ask for."""
        _check_known("extra", extras, self.extras)
        _check_known("group", groups, self.groups)
        covered: set[str] = set()
        try:
            asked = list(self.dependencies or [])
            if extras:
                asked.append(f"{self.name}[{','.join(extras)}]")
            asked += dependency_groups.resolve(self.groups, *groups)
            requirements = list(dict.fromkeys(self._expand_self_references(asked, covered)))
        except (AttributeError, TypeError) as error:
            raise ValueError("its dependencies, extras and groups must be lists of requirements.") from error
        return requirements, covered

    def checked(self, text: str) -> str:
        """Returns a requirement in its normal form. One on a path loses its address, which `paths` gains."""
        found = _ON_A_PATH.fullmatch(text.strip())
        if found:
            self.paths[canonicalize_name(found["name"])] = path_in(found["address"])
            text = f"{found['name']}{found['extras'] or ''}{found['marker'] or ''}"
        return check_pip(text)

    def with_included(self, groups: Sequence[str]) -> set[str]:
        """Returns the normalised names of some groups, and of those that they include."""
        by_name = {canonicalize_name(name): entries for name, entries in self.groups.items()}
        covered: set[str] = set()
        pending = list(groups)
        while pending:
            name = canonicalize_name(pending.pop())
            if name in covered:
                continue
            covered.add(name)
            for entry in by_name.get(name, []):
                if isinstance(entry, dict):
                    pending.append(entry["include-group"])
        return covered

    def _expand_self_references(self, requirements: Sequence[str], seen: set[str]) -> Iterator[str]:
        """Yields the requirements, replacing each one on the project itself with its extras' requirements.

        An extra or a group may ask for the project's other extras.
        """
        extras = {canonicalize_name(name): listed for name, listed in self.extras.items()}
        for text in map(self.checked, requirements):
            if pip_name(text) != canonicalize_name(self.name):
                yield text
                continue
            for extra in sorted(set(map(canonicalize_name, Requirement(text).extras)) - seen):
                seen.add(extra)
                yield from self._expand_self_references(extras.get(extra, []), seen)


def _check_known(kind: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if canonicalize_name(name) not in map(canonicalize_name, known):
            raise ValueError(f"the project has no {kind} {name!r}. {suggest(name, known)}")


def read_metadata(folder: Path) -> Metadata:
    """Reads a project's metadata from its pyproject.toml, setup.cfg and setup.py.

    Raises ValueError with advice if there is none, or it cannot be read.
    """
    if not any((folder / name).is_file() for name in _PACKAGING_FILES):
        raise ValueError(f"{folder} has no pyproject.toml, setup.cfg or setup.py. Name the project's root.")
    try:
        metadata = _from_pyproject(folder)
        if metadata.dependencies is None and "poetry" in metadata.pyproject.get("tool", {}):
            _add_poetry(metadata, folder)
        elif metadata.dependencies is None:
            _add_setup_cfg(metadata, _read_if_present(folder / "setup.cfg"))
            _add_setup_py(metadata, folder)
        _check_types(metadata)
    except BAD_METADATA as error:
        raise ValueError(f"the project's metadata in {folder} cannot be read: {error}") from error
    metadata.is_package = bool(metadata.name) or (folder / "setup.py").exists()
    metadata.name = metadata.name or folder.resolve().name
    return metadata


def path_in(address: str) -> str:
    """Returns the path in a `file:` address. PDM's and Hatch's words for the project's folder become `.`."""
    address, _, fragment = address.partition("#")
    hatch = re.match(r"\{root((?::parent)*):uri\}", address)
    if hatch:
        address = "." + "/.." * hatch[1].count("parent") + address[hatch.end() :]
    address = re.sub(r"^file:/*\$\{PROJECT_ROOT\}", ".", address)
    path = unquote(re.sub("^file:(//)?", "", address))
    subdirectory = re.search(r"subdirectory=([^&]+)", fragment)
    if subdirectory:
        path = os.path.join(path, subdirectory[1])
    return path.rstrip("/")


def read_wheel(file: Path) -> Metadata:
    """Reads the name and the requirements of a wheel. Raises ValueError with advice if it is not one."""
    try:
        with zipfile.ZipFile(file) as wheel:
            (name,) = (name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
            headers = email.message_from_bytes(wheel.read(name))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is not a wheel that can be read. Build it anew.") from error
    listed = headers.get_all("Requires-Dist", [])
    metadata = Metadata(name=headers.get("Name", ""), is_package=True)
    metadata.dependencies = _for_extras(listed, set())
    for extra in headers.get_all("Provides-Extra", []):
        metadata.extras[extra] = _for_extras(listed, {canonicalize_name(extra)})
    return metadata


def _for_extras(requirements: Sequence[str], extras: set[str]) -> list[str]:
    """Returns a wheel's requirements, less those of any extras but these."""
    kept = []
    for text in requirements:
        named = extras_in(text)
        if not named or extras.intersection(named):
            kept.append(with_extras_decided(text, extras))
    return kept


def extras_in(marker: str) -> list[str]:
    """Returns the normalised names with which a marker compares `extra`, in their order."""
    return [canonicalize_name(clause[2]) for clause in _EXTRA_CLAUSE.finditer(marker)]


def with_extras_decided(marker: str, extras: Collection[str]) -> str:
    """Replaces each comparison of `extra` in a marker by one that always holds, or never does."""

    def decide(clause: re.Match[str]) -> str:
        operator, name = clause.groups()
        is_chosen = canonicalize_name(name) in extras
        return ALWAYS if is_chosen == (operator == "==") else NEVER

    return _EXTRA_CLAUSE.sub(decide, marker)


def _check_types(metadata: Metadata) -> None:
    if not all(isinstance(text, str) for text in (metadata.name, metadata.python, *metadata.build)):
        raise TypeError("its name, its Python versions and its build requirements must be text")
    if not isinstance(metadata.groups, dict) or not all(isinstance(name, str) for name in metadata.extras):
        raise TypeError("its extras and groups must be tables of names")


def _from_pyproject(folder: Path) -> Metadata:
    pyproject = tomllib.loads(_read_if_present(folder / "pyproject.toml"))
    project, system = pyproject.get("project", {}), pyproject.get("build-system", {})
    backend = system.get("build-backend", "setuptools").partition(".")[0]
    metadata = Metadata(
        name=project.get("name", ""),
        python=project.get("requires-python", ""),
        extras=dict(project.get("optional-dependencies", {})),
        groups=pyproject.get("dependency-groups", {}),
        build=[*system.get("requires", []), *_EXTRA_BUILD_REQUIREMENTS.get(backend, [])],
        is_compiled=backend in _COMPILING_BACKENDS or "ext_modules" in _read_if_present(folder / "setup.py"),
        pyproject=pyproject,
    )
    setuptools = pyproject.get("tool", {}).get("setuptools", {})
    metadata.is_compiled |= "ext-modules" in setuptools

    dynamic = setuptools.get("dynamic", {})
    for name, entry in dynamic.get("optional-dependencies", {}).items():
        metadata.extras[name] = _from_files(entry, folder)
    if "dependencies" in dynamic:
        metadata.dependencies = _from_files(dynamic["dependencies"], folder)
    elif project and "dependencies" not in project.get("dynamic", []):
        metadata.dependencies = list(project.get("dependencies", []))
    return metadata


def _from_files(entry: dict[str, Any], folder: Path) -> list[str]:
    """Returns the requirements of an entry such as `{file = "requirements.txt"}` in setuptools' `dynamic` table."""
    names = [entry["file"]] if isinstance(entry["file"], str) else entry["file"]
    requirements: list[str] = []
    for name in names:
        requirements += read_requirements(folder / name)
    return requirements


def _add_poetry(metadata: Metadata, folder: Path) -> None:
    from poetry.core.factory import Factory

    # Its advice about the project's own settings would be printed by every command.
    logging.getLogger("poetry.core").setLevel(logging.ERROR)
    try:
        package = Factory().create_poetry(folder.absolute()).package
    except RuntimeError as error:
        raise ValueError(f"Poetry cannot read the project in {folder}: {error}") from error

    def as_requirements(dependencies: Iterable[Any]) -> list[str]:
        return [dependency.to_pep_508(with_extras=False) for dependency in dependencies]

    metadata.name = package.name
    metadata.python = str(package.python_constraint)
    metadata.dependencies = as_requirements(each for each in package.requires if not each.is_optional())
    for extra, dependencies in package.extras.items():
        metadata.extras[extra] = as_requirements(dependencies)
    for name in package.dependency_group_names(include_optional=True) - {"main"}:
        metadata.groups.setdefault(name, as_requirements(package.dependency_group(name).dependencies))


def _as_list(value: str | Iterable[str]) -> list[str]:
    """Returns the entries of a setuptools list, without blank lines and comments.

    setuptools takes a string of lines wherever it takes a list.
    """
    lines = value.splitlines() if isinstance(value, str) else value
    return [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]


def _add_setup_cfg(metadata: Metadata, text: str) -> None:
    config = configparser.RawConfigParser(inline_comment_prefixes=["#"])
    config.read_string(text)
    metadata.name = metadata.name or config.get("metadata", "name", fallback="")
    metadata.python = metadata.python or config.get("options", "python_requires", fallback="")
    if config.has_section("options"):
        metadata.dependencies = _as_list(config.get("options", "install_requires", fallback=""))
    if config.has_section("options.extras_require"):
        for name, value in config.items("options.extras_require"):
            metadata.extras[name] = _as_list(value)


def _add_setup_py(metadata: Metadata, folder: Path) -> None:
    """Adds to the metadata the arguments of `setup()` that can be told from the text of setup.py."""
    script = SetupScript(_read_if_present(folder / "setup.py"), folder)
    # Literals come first, and what is computed only fills gaps, so that stored locks stay valid.
    metadata.name = metadata.name or script.literal("name") or ""
    for name, value in (script.literal("extras_require") or {}).items():
        metadata.extras[name] = _as_list(value)
    if script.gives("install_requires"):
        value = script.literal("install_requires")
        metadata.dependencies = None if value is None else _as_list(value)
    elif script.omits("install_requires"):
        metadata.dependencies = metadata.dependencies or []
    _fill_gaps(metadata, script.computed_arguments())


def _fill_gaps(metadata: Metadata, arguments: dict[str, Any]) -> None:
    """Takes what the metadata still lacks from the computed arguments of `setup()`."""
    if not metadata.name and isinstance(arguments.get("name"), str):
        metadata.name = arguments["name"]
    if not metadata.python and isinstance(arguments.get("python_requires"), str):
        metadata.python = arguments["python_requires"]
    if metadata.dependencies is None:
        metadata.dependencies = _as_requirements(arguments.get("install_requires"))
    if isinstance(arguments.get("extras_require"), dict):
        for name, value in arguments["extras_require"].items():
            requirements = _as_requirements(value)
            if requirements is not None:
                metadata.extras.setdefault(name, requirements)


def _as_requirements(value: object) -> list[str] | None:
    """Returns a computed value as requirements, or None if any part of it is unknown or not valid."""
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        return None
    try:
        return list(map(check_pip, _as_list(value)))
    except ValueError:
        return None


def _read_if_present(path: Path) -> str:
    return read_text(path) if path.is_file() else ""

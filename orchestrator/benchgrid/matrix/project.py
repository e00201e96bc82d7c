"""Reads what the library under test depends on, without running any of its code."""

import ast
import configparser
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dependency_groups
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchgrid.errors import suggest
from benchgrid.matrix.requirements import check_pip, pip_name, read_requirements
from benchgrid.matrix.text import read_text

# The requirements that each build backend asks for only once it runs, which is too late for a lock.
_LATE_NEEDS = {
    "flit_core": [],
    "hatchling": ["editables"],
    "mesonpy": ["ninja"],
    "pdm": ["editables"],
    "scikit_build_core": ["cmake", "ninja"],
    "setuptools": ["setuptools>=64", "wheel"],
}
_COMPILING = {"maturin", "mesonpy", "scikit_build_core"}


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

    def requirements(self, extras: Sequence[str], groups: Sequence[str]) -> list[str]:
        """Returns the project's dependencies, with those of the named extras and groups.

        Raises ValueError with advice for an unknown name or a bad requirement.
        """
        for kind, names, known in (("extra", extras, self.extras), ("group", groups, self.groups)):
            for name in names:
                if canonicalize_name(name) not in map(canonicalize_name, known):
                    raise ValueError(f"the project has no {kind} {name!r}. {suggest(name, known)}")
        own = [f"{self.name}[{','.join(extras)}]"] if extras else []
        asked = [*(self.dependencies or []), *own, *dependency_groups.resolve(self.groups, *groups)]
        return list(dict.fromkeys(self._without_itself(asked, set())))

    def _without_itself(self, requirements: Sequence[str], seen: set[str]) -> Iterator[str]:
        """Yields the requirements, replacing each one on the project itself with its extras' requirements.

        An extra or a group may ask for the project's other extras.
        """
        extras = {canonicalize_name(name): listed for name, listed in self.extras.items()}
        for text in map(check_pip, requirements):
            if pip_name(text) != canonicalize_name(self.name):
                yield text
                continue
            for extra in sorted(set(map(canonicalize_name, Requirement(text).extras)) - seen):
                seen.add(extra)
                yield from self._without_itself(extras.get(extra, []), seen)


def read_metadata(folder: Path) -> Metadata:
    """Reads a project's metadata from its pyproject.toml, setup.cfg and setup.py.

    Raises ValueError with advice if there is none, or it cannot be read.
    """
    if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.cfg", "setup.py")):
        raise ValueError(f"{folder} has no pyproject.toml, setup.cfg or setup.py. Name the project's root.")
    try:
        found = _from_pyproject(folder)
        if found.dependencies is None and "poetry" in found.pyproject.get("tool", {}):
            _add_poetry(found, folder)
        elif found.dependencies is None:
            _add_setup_cfg(found, _text(folder / "setup.cfg"))
            _add_setup_py(found, _text(folder / "setup.py"))
    except (tomllib.TOMLDecodeError, configparser.Error, SyntaxError, AttributeError, TypeError) as error:
        raise ValueError(f"the project's metadata in {folder} cannot be read: {error}") from error
    found.is_package = bool(found.name) or (folder / "setup.py").exists()
    found.name = found.name or folder.resolve().name
    return found


def _from_pyproject(folder: Path) -> Metadata:
    pyproject = tomllib.loads(_text(folder / "pyproject.toml"))
    project, system = pyproject.get("project", {}), pyproject.get("build-system", {})
    backend = system.get("build-backend", "setuptools").partition(".")[0]
    found = Metadata(
        name=project.get("name", ""),
        python=project.get("requires-python", ""),
        extras=dict(project.get("optional-dependencies", {})),
        groups=pyproject.get("dependency-groups", {}),
        build=[*system.get("requires", []), *_LATE_NEEDS.get(backend, [])],
        is_compiled=backend in _COMPILING or "ext_modules" in _text(folder / "setup.py"),
        pyproject=pyproject,
    )
    setuptools = pyproject.get("tool", {}).get("setuptools", {})
    found.is_compiled |= "ext-modules" in setuptools

    def from_files(entry: dict[str, Any]) -> list[str]:
        names = [entry["file"]] if isinstance(entry["file"], str) else entry["file"]
        return [requirement for name in names for requirement in read_requirements(folder / name)]

    dynamic = setuptools.get("dynamic", {})
    found.extras |= {
        name: from_files(entry) for name, entry in dynamic.get("optional-dependencies", {}).items()
    }
    if "dependencies" in dynamic:
        found.dependencies = from_files(dynamic["dependencies"])
    elif project and "dependencies" not in project.get("dynamic", []):
        found.dependencies = list(project.get("dependencies", []))
    return found


def _add_poetry(found: Metadata, folder: Path) -> None:
    from poetry.core.factory import Factory

    try:
        package = Factory().create_poetry(folder).package
    except RuntimeError as error:
        raise ValueError(f"Poetry cannot read the project in {folder}: {error}") from error

    def written(dependencies: Iterable[Any]) -> list[str]:
        return [dependency.to_pep_508(with_extras=False) for dependency in dependencies]

    found.name, found.python = package.name, str(package.python_constraint)
    found.dependencies = written(each for each in package.requires if not each.is_optional())
    found.extras |= {name: written(listed) for name, listed in package.extras.items()}
    for name in package.dependency_group_names(include_optional=True) - {"main"}:
        found.groups.setdefault(name, written(package.dependency_group(name).dependencies))


def _listed(value: str | Iterable[str]) -> list[str]:
    """Returns the entries of a setuptools list, without blank lines and comments.

    setuptools takes a string of lines wherever it takes a list.
    """
    lines = value.splitlines() if isinstance(value, str) else value
    return [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]


def _add_setup_cfg(found: Metadata, text: str) -> None:
    config = configparser.RawConfigParser(inline_comment_prefixes=["#"])
    config.read_string(text)
    found.name = found.name or config.get("metadata", "name", fallback="")
    if config.has_section("options"):
        found.dependencies = _listed(config.get("options", "install_requires", fallback=""))
    if config.has_section("options.extras_require"):
        found.extras |= {name: _listed(value) for name, value in config.items("options.extras_require")}


def _add_setup_py(found: Metadata, text: str) -> None:
    """Adds to the metadata the arguments of `setup()` that are literals, or names for literals."""
    tree = ast.parse(text)
    names = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    calls = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup")
    ]
    given = {keyword.arg: keyword.value for call in calls for keyword in call.keywords}

    def literal(name: str) -> Any:
        try:
            return ast.literal_eval(names.get(ast.unparse(given[name]), given[name]))
        except (KeyError, ValueError):
            return None

    found.name = found.name or literal("name") or ""
    found.extras |= {name: _listed(value) for name, value in (literal("extras_require") or {}).items()}
    if "install_requires" in given:
        value = literal("install_requires")
        found.dependencies = None if value is None else _listed(value)
    elif calls and None not in given:
        found.dependencies = found.dependencies or []


def _text(path: Path) -> str:
    return read_text(path) if path.is_file() else ""

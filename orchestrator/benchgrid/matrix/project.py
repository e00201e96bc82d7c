"""Reads what the library under test depends on, without running any of its code."""

import ast
import configparser
import contextlib
import email
import logging
import os
import re
import tomllib
import warnings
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
from benchgrid.matrix.limits import MAX_REQUIREMENTS
from benchgrid.matrix.requirements import ALWAYS, NEVER, check_pip, pip_name, read_requirements
from benchgrid.matrix.text import read_text

# The requirements that each build backend asks for only once it runs, which is too late for a lock.
_EXTRA_BUILD_REQUIREMENTS = {
    "flit_core": [],
    "hatchling": ["editables"],
    "mesonpy": ["ninja"],
    "pdm": ["editables"],
    "scikit_build_core": ["cmake", "ninja"],
    "setuptools": ["setuptools>=64", "wheel"],
}
_COMPILING_BACKENDS = {"maturin", "mesonpy", "scikit_build_core"}
EXTRA_CLAUSE = re.compile(r"""\bextra *([=!]=) *["']([^"']*)["']""")
_ON_A_PATH = re.compile(
    r"(?:-e +)?(?P<name>[\w.-]+) *(?P<extras>\[[^\]]*\])? *@ *"
    r"(?P<address>(?:file:|\{root:|\.)[^;]*?) *(?P<marker>;.*)?"
)
BAD_METADATA = (
    *(tomllib.TOMLDecodeError, configparser.Error, SyntaxError),
    *(AttributeError, TypeError, KeyError, RecursionError),
)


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
        return self.selection(extras, groups)[0]

    def selection(self, extras: Sequence[str], groups: Sequence[str]) -> tuple[list[str], set[str]]:
        """Returns what `requirements` does, and the extras that it covers, with those that others ask for."""
        for kind, names, known in (("extra", extras, self.extras), ("group", groups, self.groups)):
            for name in names:
                if canonicalize_name(name) not in map(canonicalize_name, known):
                    raise ValueError(f"the project has no {kind} {name!r}. {suggest(name, known)}")
        own = [f"{self.name}[{','.join(extras)}]"] if extras else []
        try:
            asked = [*(self.dependencies or []), *own, *dependency_groups.resolve(self.groups, *groups)]
            covered: set[str] = set()
            return list(dict.fromkeys(self._expand_self_references(asked, covered))), covered
        except (AttributeError, TypeError) as error:
            raise ValueError("its dependencies, extras and groups must be lists of requirements.") from error

    def checked(self, text: str) -> str:
        """Returns a requirement in its normal form. One on a path loses its address, which `paths` gains."""
        if found := _ON_A_PATH.fullmatch(text.strip()):
            self.paths[canonicalize_name(found["name"])] = path_in(found["address"])
            text = f"{found['name']}{found['extras'] or ''}{found['marker'] or ''}"
        return check_pip(text)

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


def read_metadata(folder: Path) -> Metadata:
    """Reads a project's metadata from its pyproject.toml, setup.cfg and setup.py.

    Raises ValueError with advice if there is none, or it cannot be read.
    """
    if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.cfg", "setup.py")):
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
    if hatch := re.match(r"\{root((?::parent)*):uri\}", address):
        address = "." + "/.." * hatch[1].count("parent") + address[hatch.end() :]
    address = re.sub(r"^file:/*\$\{PROJECT_ROOT\}", ".", address)
    within = re.search(r"subdirectory=([^&]+)", fragment)
    return os.path.join(unquote(re.sub("^file:(//)?", "", address)), within[1] if within else "").rstrip("/")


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
    return [canonicalize_name(clause[2]) for clause in EXTRA_CLAUSE.finditer(marker)]


def with_extras_decided(marker: str, extras: Collection[str]) -> str:
    """Replaces each comparison of `extra` in a marker by one that always holds, or never does."""

    def decide(clause: re.Match[str]) -> str:
        return ALWAYS if (canonicalize_name(clause[2]) in extras) == (clause[1] == "==") else NEVER

    return EXTRA_CLAUSE.sub(decide, marker)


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

    def from_files(entry: dict[str, Any]) -> list[str]:
        names = [entry["file"]] if isinstance(entry["file"], str) else entry["file"]
        return [requirement for name in names for requirement in read_requirements(folder / name)]

    dynamic = setuptools.get("dynamic", {})
    metadata.extras |= {
        name: from_files(entry) for name, entry in dynamic.get("optional-dependencies", {}).items()
    }
    if "dependencies" in dynamic:
        metadata.dependencies = from_files(dynamic["dependencies"])
    elif project and "dependencies" not in project.get("dynamic", []):
        metadata.dependencies = list(project.get("dependencies", []))
    return metadata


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

    metadata.name, metadata.python = package.name, str(package.python_constraint)
    metadata.dependencies = as_requirements(each for each in package.requires if not each.is_optional())
    metadata.extras |= {name: as_requirements(listed) for name, listed in package.extras.items()}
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
        metadata.extras |= {name: _as_list(value) for name, value in config.items("options.extras_require")}


def _add_setup_py(metadata: Metadata, folder: Path) -> None:
    """Adds to the metadata the arguments of `setup()` that can be told from the text of setup.py."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(_read_if_present(folder / "setup.py"))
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

    # Literals come first, and what is computed only fills gaps, so that existing locks stay valid.
    metadata.name = metadata.name or literal("name") or ""
    metadata.extras |= {name: _as_list(value) for name, value in (literal("extras_require") or {}).items()}
    if "install_requires" in given:
        value = literal("install_requires")
        metadata.dependencies = None if value is None else _as_list(value)
    elif calls and None not in given:
        metadata.dependencies = metadata.dependencies or []
    _add_computed(metadata, _SetupScript(tree, folder).arguments(given))


def _add_computed(metadata: Metadata, arguments: dict[str, Any]) -> None:
    def requirements(value: object) -> list[str] | None:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            with contextlib.suppress(ValueError):
                return list(map(check_pip, _as_list(value)))
        return None

    if isinstance(name := arguments.get("name"), str):
        metadata.name = metadata.name or name
    if isinstance(python := arguments.get("python_requires"), str):
        metadata.python = metadata.python or python
    if metadata.dependencies is None:
        metadata.dependencies = requirements(arguments.get("install_requires"))
    extras = arguments.get("extras_require")
    for name, value in extras.items() if isinstance(extras, dict) else ():
        if (listed := requirements(value)) is not None:
            metadata.extras.setdefault(name, listed)


class _SetupScript:
    """Works out the values of a setup.py that come from literals, sums of them, and requirements files.

    Any other value is None.
    """

    def __init__(self, tree: ast.Module, folder: Path) -> None:
        self._folder = folder
        self._names: dict[str, Any] = {}
        self._follow(tree.body)

    def arguments(self, given: dict[str | None, ast.expr]) -> dict[str, Any]:
        spread = self._value(given[None]) if None in given else None
        named = {name: self._value(node) for name, node in given.items() if name}
        return (spread if isinstance(spread, dict) else {}) | named

    def _follow(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    self._names[name] = self._value(value)
                case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant(str(key)))], value):
                    if isinstance(table := self._names.get(name), dict):
                        table[key] = self._value(value)
                case ast.AugAssign(ast.Name(name) as target, operator, value):
                    self._names[name] = self._value(ast.BinOp(target, operator, value))
                case ast.With([ast.withitem(opened, ast.Name(name))], inner):
                    self._names[name] = self._value(opened)
                    self._follow(inner)
                case ast.If(ast.Compare(ast.Name("__name__")), inner):
                    self._follow(inner)
                case ast.If() | ast.For() | ast.Try() | ast.Expr():
                    self._forget_changed(node)

    def _forget_changed(self, statement: ast.stmt) -> None:
        """Forgets the names that a statement may change in a way that is not followed."""
        for node in ast.walk(statement):
            match node:
                case ast.Name(name, ast.Store()) | ast.Attribute(
                    ast.Name(name), "append" | "extend" | "remove"
                ):
                    self._names.pop(name, None)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name):
                return self._names.get(name)
            case ast.List(items) | ast.Tuple(items):
                parts = [
                    self._value(i.value) if isinstance(i, ast.Starred) else [self._value(i)] for i in items
                ]
                return _joined(parts)
            case ast.BinOp(left, ast.Add(), right):
                return _joined([self._value(left), self._value(right)])
            case ast.Dict(keys, values):
                pairs = ((key and self._value(key), value) for key, value in zip(keys, values, strict=True))
                return {key: self._value(value) for key, value in pairs if isinstance(key, str)}
            case ast.Call(ast.Name("dict"), [], keywords):
                return {each.arg: self._value(each.value) for each in keywords if each.arg}
            case ast.Subscript(table, ast.Constant(str(key))):
                return value.get(key) if isinstance(value := self._value(table), dict) else None
            case ast.Call(ast.Attribute(owner, "read" | "read_text" | "readlines" | "splitlines" | "split")):
                return value if isinstance(value := self._value(owner), list) else self._file_named_in(node)
            case ast.ListComp(_, [ast.comprehension(_, lines)]) if ".strip()" in ast.unparse(node):
                return self._value(lines)
            case ast.Call():
                return self._file_named_in(node)
        return None

    def _file_named_in(self, call: ast.expr) -> list[str] | None:
        """Returns the requirements in the one `.txt` file that a call names, as in `read("requirements.txt")`."""
        texts = [
            node for node in ast.walk(call) if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
        parts = [str(node.value) for node in sorted(texts, key=lambda node: (node.lineno, node.col_offset))]
        last = next((position for position, part in enumerate(parts) if part.endswith(".txt")), None)
        if last is None or sum(part.endswith(".txt") for part in parts) > 1:
            return None
        path = self._folder.joinpath(*parts[: last + 1])
        with contextlib.suppress(ValueError):
            return list(read_requirements(path)) if os.path.isfile(path) else None
        return None


def _joined(parts: Sequence[Any]) -> list[Any] | None:
    if not all(isinstance(part, list) for part in parts) or sum(map(len, parts)) > MAX_REQUIREMENTS:
        return None
    return [item for part in parts for item in part]


def _read_if_present(path: Path) -> str:
    return read_text(path) if path.is_file() else ""

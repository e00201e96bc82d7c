"""Looks at a repository, and drafts the files that it takes to use benchgrid there."""

import configparser
import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from benchgrid.errors import UsageError
from benchgrid.fleet.github import UNKNOWN_ADDRESS, own_requirement, workflow
from benchgrid.matrix.project import Metadata, read_metadata
from benchgrid.matrix.requirements import RequirementsFileError, pip_name, read_requirements

NOXFILE = 'import benchgrid.nox\n\nbenchgrid.nox.add_sessions("matrix", "single")  # With no names: every command.\n'

_FRAMEWORKS = {
    "jax": r"jax|jaxlib|flax|dm-haiku|optax|equinox|chex",
    "torch": r"torch|torchvision|torchaudio|lightning|pytorch-lightning",
    "tensorflow": r"tensorflow|tensorflow-cpu|tf-keras",
}
_FOR_TESTS = ("test", "tests", "testing", "dev")
_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9", "3.8")
_RUNNERS = """
# The self-hosted runners. Say what hardware yours have, and give their labels.
runners:
  gpu: {gpu: any, labels: [self-hosted, linux, gpu]}
"""


class InitialisedFile(NamedTuple):
    path: Path
    is_new: bool
    lacks_address: bool = False
    """Whether it is a workflow that does not say yet where to install benchgrid from."""
    lacks_sessions: bool = False
    """Whether it is a noxfile that was there already, without benchgrid's sessions."""


def init_project(matrix_file: Path, *, github: bool) -> Iterator[InitialisedFile]:
    """Writes a matrix, a noxfile and perhaps a workflow, unless they exist, and yields what became of each."""
    noxfile = matrix_file.with_name("noxfile.py")
    drafts: dict[Path, Callable[[], str]] = {
        matrix_file: lambda: draft_matrix(matrix_file.parent, with_runners=github),
        noxfile: lambda: NOXFILE,
    }
    if github:
        drafts[Path(".github/workflows/matrix.yml")] = lambda: workflow(
            own_requirement(), matrix_file.as_posix()
        )
    for path, draft in drafts.items():
        if os.path.lexists(path):
            lacks_sessions = path == noxfile and "benchgrid" not in path.read_text(errors="replace")
            yield InitialisedFile(path, is_new=False, lacks_sessions=lacks_sessions)
        else:
            text = draft()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            yield InitialisedFile(path, is_new=True, lacks_address=UNKNOWN_ADDRESS in text)


def draft_matrix(folder: Path, *, with_runners: bool) -> str:
    metadata = None
    if any((folder / name).is_file() for name in ("pyproject.toml", "setup.cfg", "setup.py")):
        try:
            metadata = read_metadata(folder)
        except ValueError as error:
            raise UsageError(str(error)) from error
    installing, requirements = _installing(folder, metadata)
    names = set(filter(None, map(pip_name, requirements)))
    frameworks = [
        name for name, pattern in _FRAMEWORKS.items() if any(re.fullmatch(pattern, n) for n in names)
    ]
    tests = _tests(folder, metadata)
    files = [file for path in tests for file in _python_files(folder / path)]
    # A library that serves several frameworks often depends on none of them.
    frameworks = frameworks or _imported_by(files)
    if not frameworks and "keras" in names:
        frameworks = list(_FRAMEWORKS)

    lines = ["# Every combination of the axes is a cell. `benchgrid list` shows them.", "version: 1"]
    lines += [f'python: "{_python(metadata)}"', "", "axes:"]
    if frameworks:
        lines += [
            f"  framework: [{', '.join(frameworks)}]",
            "  cuda: [none, 12]  # Cells that need a GPU wait for one.",
        ]
    is_numeric = not frameworks and names & {"numpy", "scipy"}
    lines += [
        f"  {'' if is_numeric else '# '}blas: [openblas, mkl]",
        "  # cpu: [amd, intel]",
        "",
        *installing,
    ]
    lines += ["suites:", *_suite(tests, files), ""]
    return "\n".join(lines) + (_RUNNERS if with_runners else "")


def _installing(folder: Path, metadata: Metadata | None) -> tuple[list[str], list[str]]:
    """Returns the lines that say what to install, and the requirements that they come to."""
    lines, requirements = [], []
    has_test_needs = False
    if metadata and metadata.is_package:
        groups = [name for name in _FOR_TESTS if name in metadata.groups][:1]
        extras = [] if groups else [name for name in _FOR_TESTS if name in metadata.extras][:1]
        lines += ["# Its dependencies are locked. Its code is tested as it is now.", "project:", "  path: ."]
        lines += [
            f"  {key}: [{names[0]}]" for key, names in (("extras", extras), ("groups", groups)) if names
        ]
        with contextlib.suppress(ValueError):
            requirements += metadata.requirements(extras, groups)
        has_test_needs = bool(groups or extras)

    knows_dependencies = bool(metadata and metadata.is_package and metadata.dependencies is not None)
    patterns = [] if knows_dependencies else ["requirements.txt", "requirements/requirements.txt"]
    patterns += (
        []
        if has_test_needs
        else ["*requirements*test*.txt", "test*requirements*.txt", "requirements/*test*.txt"]
    )
    files = []
    for path in dict.fromkeys(path for pattern in patterns for path in sorted(folder.glob(pattern))):
        name = path.relative_to(folder).as_posix()
        try:
            requirements += read_requirements(path)
            files.append(f"-r {name}")
        except RequirementsFileError:
            lines.append(
                f"# {json.dumps(name)} has lines that cannot be locked. List what the tests need under `pip`."
            )
    if files:
        lines.append(f"pip: {json.dumps(files)}")
    return [*lines, ""] if lines else [], requirements


def _python(metadata: Metadata | None) -> str:
    with contextlib.suppress(InvalidSpecifier):
        allowed = SpecifierSet(metadata.python if metadata else "")
        return next(
            (version for version in _PYTHONS if f"{version}.9" in allowed or version in allowed), _PYTHONS[0]
        )
    return _PYTHONS[0]


def _tests(folder: Path, metadata: Metadata | None) -> list[str]:
    for candidates in (_configured_paths(folder, metadata), ["tests"], ["test"]):
        if found := [name for name in candidates if (folder / name).exists()]:
            return found
    files = [file for file in _python_files(folder) if _is_collected(file)]
    if not files:
        raise UsageError(
            "there are no tests here, named test_*.py or *_test.py. Run `init` at the repository's root."
        )
    return sorted({file.relative_to(folder).parts[0] for file in files})


def _configured_paths(folder: Path, metadata: Metadata | None) -> list[str]:
    """Returns pytest's `testpaths`, wherever it is set."""
    pytest = metadata.pyproject.get("tool", {}).get("pytest", {}) if metadata else {}
    paths = pytest.get("ini_options", pytest).get("testpaths", [])
    for name, section in (("pytest.ini", "pytest"), ("tox.ini", "pytest"), ("setup.cfg", "tool:pytest")):
        config = configparser.RawConfigParser()
        with contextlib.suppress(configparser.Error, UnicodeError):
            config.read(folder / name, "utf-8-sig")
            paths = paths or config.get(section, "testpaths")
    return paths.split() if isinstance(paths, str) else list(paths)


def _python_files(path: Path) -> Iterator[Path]:
    """Yields the Python files at a path, outside hidden folders and virtual environments."""
    if path.is_file():
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = [
            name for name in folders if name[0] != "." and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(parent, name) for name in names if name.endswith(".py"))


def _is_collected(file: Path) -> bool:
    return file.match("test_*.py") or file.match("*_test.py")


def _imported_by(files: Iterable[Path]) -> list[str]:
    found = set()
    for file in files:
        with contextlib.suppress(OSError):
            found.update(re.findall(r"(?m)^\s*(?:import|from) (\w+)", file.read_text("utf-8", "replace")))
    return [name for name in _FRAMEWORKS if name in found]


def _suite(paths: Sequence[str], files: Sequence[Path]) -> list[str]:
    if any(map(_is_collected, files)) or not any(file.match("*tests.py") for file in files):
        return [f"  tests: {_listed(paths)}"]
    return ["  tests:", f"    path: {_listed(paths)}", '    args: [-o, "python_files=*tests.py"]']


def _listed(paths: Iterable[str]) -> str:
    words = [path if re.fullmatch(r"\w[\w./-]*", path) else json.dumps(path) for path in paths]
    return words[0] if len(words) == 1 else f"[{', '.join(words)}]"

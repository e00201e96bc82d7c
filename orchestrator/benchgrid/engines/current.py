"""The engine that installs nothing: it runs the cells that an existing interpreter satisfies."""

import contextlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from packaging.requirements import Requirement

from benchgrid.axes import value_label
from benchgrid.axes.python import is_python
from benchgrid.cancel import Cancel
from benchgrid.engines.protocol import Build, Environment, Limits, Sandbox, probe_files
from benchgrid.engines.subprocess_sandbox import Interpreter, inherited_settings, open_sandbox, require_linux
from benchgrid.errors import UsageError, tail
from benchgrid.files import digest
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.hardware.host import Host, this_machine
from benchgrid.images.lock import Image, cuda_majors
from benchgrid.images.recipe import Recipe
from benchgrid.images.single_package import Wheels
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.requirements import pip_name
from benchgrid.probe import NAME_IN_CELL
from benchgrid.probe.machine import EMPTY
from benchgrid.probe.protocol.events import Observation
from benchgrid.probe.protocol.facts import Facts

# These differ from one terminal or command to the next, and mean nothing to a test.
_OF_THE_SHELL = re.compile(r"_|(OLD)?PWD|SHLVL|WINDOWID|(SSH|TMUX|XDG_SESSION|BENCHGRID)\w*")
_UNCHECKED = (
    "conda",
    "apt",
    "as_of",
    "resolution",
    "constraints",
    "prerelease",
    "indexes",
    "from_pypi",
    "relock",
)


def find_python(given: str | None) -> str:
    """Returns the path of an interpreter. Links are not followed, since a virtual environment is one."""
    if not given:
        folders = os.get_exec_path()
        # uvx puts benchgrid's own environment first, though that has nothing of the project's.
        if _is_only_for_benchgrid():
            folders = [folder for folder in folders if Path(folder) != Path(sys.executable).parent]
        path = os.pathsep.join(folders)
        found = shutil.which("python", path=path) or shutil.which("python3", path=path)
    elif os.path.isdir(given):
        found = shutil.which(os.path.join(given, "bin", "python"))
    else:
        found = shutil.which(given)
    if not found:
        raise UsageError(f"there is no interpreter at {given or 'python'!r}. Name one with --python PATH.")
    return os.path.abspath(found)


def usual_python(folder: Path) -> str | None:
    """Returns the environment of a project that is there though none is activated, if any is."""
    active = os.environ.get("VIRTUAL_ENV")
    if active and not (Path(active) == Path(sys.prefix) and _is_only_for_benchgrid()):
        return None
    if os.environ.get("CONDA_DEFAULT_ENV", "base") != "base":
        return None
    with contextlib.suppress(UsageError):
        if Path(find_python(None)).parents[1].joinpath("pyvenv.cfg").exists():
            return None
    for name in (".venv", "venv"):
        if (folder / name / "bin/python").exists():
            return str(folder / name)
    return None if _is_only_for_benchgrid() else sys.executable


def _is_only_for_benchgrid() -> bool:
    """Checks whether this interpreter was made for benchgrid alone, as by uvx or pipx."""
    return sys.prefix != sys.base_prefix and not importlib.util.find_spec("pytest")


def inspect_interpreter(python: str) -> Facts:
    """Returns an interpreter's version, its packages, and the BLAS that its NumPy loads."""
    with tempfile.TemporaryDirectory(prefix="benchgrid-") as folder:
        for name, source in probe_files():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, Path(folder, name))
        report = Path(folder, "report")
        report.touch()
        arguments = json.dumps({"framework_name": "none", "instruments": None})
        command = [python, "-m", f"{NAME_IN_CELL}.observe", str(report), arguments]
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=300
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"{python} does not run ({error}). Name another with --python PATH.") from error
        facts = Observation.from_steps(report.read_text().splitlines(keepends=True)).facts
    if "packages" not in facts:
        raise UsageError(f"{python} is not Python 3.8 or later. It said:\n{tail(done.stderr, 5)}")
    return facts


def _own_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}


class CurrentEngine:
    """Runs cells in an interpreter that is there already."""

    name = "current"
    needs_locks = False
    isolates = False

    def __init__(self, python: str | None) -> None:
        require_linux(self.name)
        self._python = find_python(python)
        self.python: str | None = self._python
        self._facts = inspect_interpreter(self._python)
        self.wheels: Wheels | None = Wheels(self._python, self._facts, self.host().platform)

    def host(self) -> Host:
        return this_machine()

    def unavailable_reason(self, cell: Cell) -> str | None:
        missing, fitting = list(self._missing(cell)), self._own_values(cell)
        if "cpu" in fitting:
            reason = "the current engine does not emulate other CPUs"
        elif missing:
            reason = f"needs {', '.join(missing)}, which this interpreter does not have"
        else:
            return None
        if cell.is_as_found:
            return f"{reason}. It is {self._python}: activate the project's environment, or name one with --python"
        if fitting:
            labels = " ".join(value_label(axis, value) for axis, value in fitting.items())
            options = " ".join(f"--with {axis}={value}" for axis, value in fitting.items())
            reason += f". To use what is here, select `{labels}` if the matrix has that, or add `{options}`"
        return reason

    def _own_values(self, cell: Cell) -> dict[str, str]:
        """Returns the value that this interpreter has for each axis on which a cell asks for another."""
        values, facts, own = cell.values, self._facts, {}
        # CUDA may be the system's own, which only the cell's observation will show.
        majors = cuda_majors(facts["packages"])
        if cell.wants_gpu and majors and values["cuda"].partition(".")[0] not in majors:
            own["cuda"] = max(majors)
        if values["cpu"] not in ("any", self.host().cpu):
            own["cpu"] = self.host().cpu
        if "blas" in cell.stated and facts.get("blas") not in (None, values["blas"]):
            own["blas"] = str(facts["blas"])
        if "python" in cell.stated and not is_python(values["python"], facts):
            own["python"] = ".".join(facts["python"].split(".")[:2]) + "t" * facts.get("free_threaded", False)
        return own

    def standing_note(self, cell: Cell) -> str | None:
        if cell.is_as_found:
            return None  # It promises no more than bare pytest does.
        return "the current engine uses this interpreter as it is: no lock, and no network isolation"

    def caveats(self, cell: Cell) -> list[str]:
        if cell.is_as_found:
            return []
        caveats = []
        for name in _UNCHECKED:
            if getattr(cell.changes, name) not in (None, (), False, "highest"):
                caveats.append(f"the current engine does not check `{name}`")
        return caveats

    def installed_versions(self) -> Mapping[str, str]:
        return self._facts["packages"]

    def inherited_variables(self) -> Mapping[str, str]:
        return {name: value for name, value in _own_variables().items() if not _OF_THE_SHELL.fullmatch(name)}

    def machine(self) -> Mapping[str, str]:
        return inherited_settings(home=os.environ.get("HOME", EMPTY))

    def environment(self, image: Image | None, cancel: Cancel) -> Environment:
        contents = digest([self._facts.get(name) for name in ("python", "packages", "blas")])
        return Environment(contents[:20], self._python, self.host().platform)

    def prepare(self, image: Image | None, build: Build) -> AbstractContextManager[Environment]:
        return contextlib.nullcontext(self.environment(image, build.cancel))

    def open(self, environment: Environment, limits: Limits) -> AbstractContextManager[Sandbox]:
        """Makes a sandbox with the user's variables, which are part of the environment under test."""
        return open_sandbox(Interpreter(environment.python), {"PATH": os.defpath, **_own_variables()}, limits)

    def _missing(self, cell: Cell) -> Iterator[str]:
        """Yields what a cell asks for that the interpreter lacks."""
        values, installed = cell.values, self._facts["packages"]
        own = self._own_values(cell)
        if "python" in own:
            yield f"Python {values['python']}"
        framework = FRAMEWORKS.get(values["framework"])
        if framework and installed.keys().isdisjoint([*framework.packages, *framework.nightlies]):
            yield framework.name
        if "blas" in cell.stated and self._facts.get("blas") != values["blas"]:
            yield f"NumPy with {values['blas']}"
        if "cuda" in own:
            yield f"CUDA {values['cuda']}"
        for text in [*Recipe.of(cell, self.host().platform).own_requirements, "pytest>=6.2"]:
            # A project in pure Python can be tested without its build backend.
            is_for_build = any(text in package.build_requirements for package in cell.from_sources)
            is_fetched = pip_name(text) in cell.other_releases
            if not (is_for_build or is_fetched or self._satisfies(text)):
                yield text

    def _satisfies(self, requirement: str) -> bool:
        name, installed = pip_name(requirement), self._facts["packages"]
        if not name:
            return True  # A bare address does not say which package to look for.
        specifier = Requirement(requirement).specifier
        return name in installed and specifier.contains(installed[name], prereleases=True)

"""Makes the one cell of a repository that has no matrix: the user's interpreter, and what bare pytest collects."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

from benchgrid.engines.choose import EngineChoice, engine_name, python_of_project
from benchgrid.errors import UsageError
from benchgrid.git import git
from benchgrid.hardware.host import this_machine
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.load import from_text
from benchgrid.matrix.problems import Problems
from benchgrid.notices import notify
from benchgrid.run.sources.pytest_settings import SETTINGS_FILES, folders_up_to
from benchgrid.run.sources.roots import SourceRoots

_SIGNS_OF_TESTS = (*SETTINGS_FILES, "setup.py", "conftest.py", "test*", "*_test.py", "*/test*")

# It runs in the user's interpreter, and prints the folders from which that imports editable packages.
_FIND_EDITABLE = """
import importlib.metadata, importlib.util, json, os, sys
del sys.path[0]
folders = list(sys.path)
for package in importlib.metadata.distributions():
    if '"editable"' in (package.read_text("direct_url.json") or ""):
        for name in (package.read_text("top_level.txt") or package.metadata["Name"].replace("-", "_")).split():
            spec = importlib.util.find_spec(name.partition(".")[0])
            if spec and spec.origin:
                own = os.path.dirname(spec.origin)
                folders.append(os.path.dirname(own) if spec.submodule_search_locations else own)
print(json.dumps([folder for folder in folders if not folder.startswith(sys.prefix + "/")]))
"""


def does_without(file: Path) -> bool:
    """Checks whether a folder has tests and no matrix, not even one that is misnamed or lies further up."""
    folder = file.absolute().parent
    top = git(folder, "rev-parse", "--show-toplevel")
    if os.path.lexists(file) or file.with_suffix(".yml").exists():
        return False
    if top:
        return not any((parent / file.name).exists() for parent in folders_up_to(Path(top), folder))
    # Outside a repository, all of the folder would be copied.
    return folder != Path.home() and any(next(folder.glob(sign), None) for sign in _SIGNS_OF_TESTS)


def as_found(file: Path, choice: EngineChoice, *, names_packages: bool) -> tuple[Matrix, EngineChoice]:
    """Returns a matrix of one cell in place of a file that is not there, and the engine that runs it.

    An engine that installs packages would have only pytest, unless the command `names_packages` in `--with`.
    """
    name = engine_name(choice.name or "current", choice.python)
    if name == "auto":
        name = "current"
    if name != "current" and not names_packages:
        raise UsageError(
            f"there is no matrix at {file}, so nothing says what to install. "
            f"Drop --engine to use your own interpreter, or write a matrix for {name} with `benchgrid init`."
        )
    python = python_of_project(choice.python, file.absolute().parent)
    if name == "current":
        notify(f"There is no matrix here, so the tests run in {python}.")
    matrix = from_text("{suites: {tests: .}, images: results/images, relock: true}", Problems(file))
    (cell,) = matrix.cells
    matrix = replace(matrix, cells=(replace(cell, is_as_found=True),))
    env = _path_to_copy(python, matrix)
    # No number of threads is set. This one tells experiments what to vary, and how many cores a trial may take.
    values = {**cell.values, "threads": str(this_machine().cores)}
    cell = replace(matrix.cells[0], values=values, changes=replace(cell.changes, env=env))
    return replace(matrix, cells=(cell,), top_changes=cell.changes), EngineChoice(
        name, python if name == "current" else None
    )


def _path_to_copy(python: str, matrix: Matrix) -> dict[str, str]:
    """Returns a PYTHONPATH that leads to a cell's copy of whatever an interpreter imports from the checkout.

    Without it, an editable install would hide another commit from an experiment, and the project from `trace`.
    """
    done = subprocess.run([python, "-c", _FIND_EDITABLE], capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        return {}  # The engine says what is wrong with that interpreter.
    home = SourceRoots.of(matrix).home.resolve()
    given = [os.path.abspath(folder) for folder in os.environ.get("PYTHONPATH", "").split(":") if folder]
    folders = []
    for folder in dict.fromkeys([*given, *json.loads(done.stdout.splitlines()[-1])]):
        if Path(folder).resolve().is_relative_to(home):
            folders.append(os.path.relpath(Path(folder).resolve(), matrix.folder.resolve()))
        elif folder in given:
            folders.append(folder)
    if all(map(os.path.isabs, folders)):
        return {}
    return {"PYTHONPATH": ":".join(folders)}

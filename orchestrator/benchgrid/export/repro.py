"""Writes a folder that shows a failure with Docker alone."""

import json
import shlex
import tarfile
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import jinja2

from benchgrid.errors import UsageError
from benchgrid.execution.connection import project_arguments
from benchgrid.execution.programs import programs_of
from benchgrid.execution.secrets import secrets_of
from benchgrid.execution.sources.snapshot import FOLDER, Snapshot
from benchgrid.execution.trial import Trial
from benchgrid.export.reproduction import Reproduction, find_reproduction
from benchgrid.files import remove_tree
from benchgrid.hardware.fit import NO_GPU
from benchgrid.images.lock import Image
from benchgrid.investigate.history import ids_before_last
from benchgrid.investigate.investigation import Investigation
from benchgrid.investigate.why import FailureQuery, Observer, open_investigation
from benchgrid.matrix.cell import Driver
from benchgrid.probe.protocol.ids import file_of, is_phase
from benchgrid.reports.markdown import code, fenced

_WORK = "/work"
"""The folder in the reproducer's image that holds the sources and the scripts."""
_SOURCES = f"{_WORK}/{FOLDER}"
_REPLAY_PACKAGE = "benchgrid_replay"
_REPLAY_MODULES = ("__init__.py", "replay.py", "node_ids.py", "internals.py")


def write_reproducer(query: FailureQuery, folder: Path, observer: Observer) -> Reproduction:
    """Finds a trial that shows a failure, and writes a folder that runs that trial."""
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise UsageError(f"{folder} exists already. Choose a new --out.")
    with open_investigation(query, observer) as investigation:
        if not (image := investigation.runner.image(investigation.failing)):
            raise UsageError(
                "a reproducer needs a lock, and the current engine has none. Start with `benchgrid capture`."
            )
        reproduction = find_reproduction(investigation)
        _write(folder, investigation.runner.executor.snapshot, _files(investigation, image, reproduction))
    return reproduction


def _files(investigation: Investigation, image: Image, reproduction: Reproduction) -> dict[str, str]:
    """Returns the text of each file beside the sources."""
    failure, executor, trial = investigation.failure, investigation.runner.executor, reproduction.trial
    with executor.open(trial.placement, investigation.runner.build) as cell:
        env, project_paths = cell.connection.variables(trial), cell.connection.project_paths(_WORK)
    project, first = failure.cell.project, ids_before_last(trial, failure.test)
    secrets = list(secrets_of(failure.cell))
    # pytest does not know the number of a shared id, nor the name that stands for a secret.
    is_renamed = any(mark in failure.test for mark in ("[#", *(f"<{name}>" for name in secrets)))
    is_pytest = trial.driver is Driver.PYTEST
    needs_replay = is_pytest and (bool(first) or trial.repeat > 1 or is_phase(failure.test) or is_renamed)
    if needs_replay:
        arguments = ["-p", f"{_REPLAY_PACKAGE}.replay", "--continue-on-collection-errors", *trial.targets]
        arguments += trial.arguments
    else:
        arguments = [
            *failure.cell.arguments_of(investigation.failing.suite),
            _path_in_image(failure.test, executor.snapshot, image),
        ]
    programs = {} if is_pytest else programs_of(trial, "python", executor.snapshot.cwd)
    fields = {
        "failure": failure,
        "observed": failure.record.observed,
        "reproduction": reproduction,
        "first": first,
        "env": env,
        "project": project,
        "project_paths": ":".join(project_paths),
        "project_arguments": project and json.dumps(project_arguments(project, f"{_WORK}/site")),
        "needs_replay": needs_replay,
        "cwd": f"{_SOURCES}/{executor.snapshot.cwd}",
        "timeout": f"{trial.timeout:g}",
        "arguments": arguments,
        "programs": [shlex.join(programs[id]) for id in trial.tests or () if id in programs],
        "repeat": trial.repeat,
        "limit": round(trial.timeout * max(1, len(trial.tests or ())) * trial.repeat + 60),
        "needs_gpu": failure.cell.wants_gpu and NO_GPU not in failure.record.stand_ins,
        "lacks_switch": "full_precision" in trial.instruments and "tensorflow" in image.lock.pins,
    }
    texts = {**image.files, "run.sh": _render("run.sh", fields), "README.md": _render("README.md", fields)}
    texts["Dockerfile"] += _render("Dockerfile", fields)
    if project:
        texts["install_project.py"] = (files("benchgrid.probe") / "project.py").read_text()
    if needs_replay:
        texts |= _replay_files(trial, secrets)
    return texts


def _replay_files(trial: Trial, secrets: list[str]) -> dict[str, str]:
    """Returns a pytest plugin that runs a trial's tests in their order, with the list of those tests."""
    texts = {name: (files("benchgrid.probe.pytest_api") / name).read_text() for name in _REPLAY_MODULES}
    listing = {
        "root": _SOURCES,
        "files": trial.files,
        "tests": trial.tests,
        "repeat": trial.repeat,
        "secrets": secrets,
    }
    texts["trial.json"] = json.dumps(listing, indent=1) + "\n"
    return {f"replay/{_REPLAY_PACKAGE}/{name}": text for name, text in texts.items()}


def _path_in_image(id: str, snapshot: Snapshot, image: Image) -> str:
    """Returns the argument that names a test. An id starts at the root of the sources, or in site-packages."""
    if (snapshot.root / file_of(id)).exists():
        return f"{_SOURCES}/{id}"
    return f"/opt/env/lib/python{image.lock.python}/site-packages/{id}"


def _write(folder: Path, snapshot: Snapshot, texts: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(fileobj=snapshot.open(), mode="r|") as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(folder)
        (folder / "pytest.ini").unlink()
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8", errors="backslashreplace")
    except BaseException:
        remove_tree(folder)
        raise


def _render(name: str, fields: Mapping[str, object]) -> str:
    jinja = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    jinja.filters |= {"quote": shlex.quote, "code": code, "fenced": fenced}
    return jinja.from_string((files(__package__) / "templates" / f"{name}.j2").read_text()).render(fields)

"""Writes a folder that shows a failure with Docker alone."""

import functools
import json
import re
import shlex
import tarfile
import tempfile
from collections.abc import Collection, Mapping
from importlib.resources import files
from pathlib import Path

import jinja2

from benchgrid.axes.base import NO_GPU, TF32_SIMULATED
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.replay import held_instruments, replay_files
from benchgrid.causes.reproduction import Reproduction, find_reproduction
from benchgrid.causes.why import FailureQuery, open_failure
from benchgrid.errors import UsageError
from benchgrid.factors.kinds.earlier_test import order_of
from benchgrid.files import remove_tree, write_atomically
from benchgrid.images.lock import Image
from benchgrid.matrix.cell import Driver
from benchgrid.notices import notify
from benchgrid.probe import NAME_IN_CELL
from benchgrid.probe.protocol.execution import DEAD_CONTEXT
from benchgrid.probe.protocol.ids import file_of, is_phase
from benchgrid.probe.redaction import Redactor
from benchgrid.reports.markdown import code, fenced
from benchgrid.run import projects, secret_files
from benchgrid.run.programs import programs_of
from benchgrid.run.secrets import masked, redactor_for_files, secrets_of
from benchgrid.run.sources.snapshot import FOLDER, Snapshot

_WORK = "/work"
"""The folder in the reproducer's image that holds the sources and the scripts."""
_SOURCES = f"{_WORK}/{FOLDER}"


def write_reproducer(query: FailureQuery, folder: Path) -> Reproduction:
    """Finds a trial that shows a failure, and writes a folder that runs that trial."""
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise UsageError(f"{folder} exists already. Choose a new --out.")
    with open_failure(query) as (failure, oracle):
        if not oracle.runner.executor.engine.needs_locks:
            raise UsageError(
                "a reproducer needs a lock, and the current engine has none. Write a matrix with `benchgrid capture` "
                "or `benchgrid init`."
            )
        reproduction = find_reproduction(failure, oracle)
        texts = _files(failure, oracle, reproduction)
        withheld = _write(folder, oracle.runner.executor.snapshot, texts, redactor_for_files(failure.cell))
        for name, reason in withheld.items():
            notify(f"Warning: {name} was withheld: {reason}.")
    return reproduction


def _files(failure: RecordedFailure, oracle: Oracle, reproduction: Reproduction) -> dict[str, str]:
    """Returns the text of each file beside the sources."""
    runner, executor, trial = oracle.runner, oracle.runner.executor, reproduction.trial
    # The run of a hunt has only a pass to show.
    hunted = oracle.evidence(reproduction.setup).failures if failure.is_hunt else []
    draft, image = runner.resolve(reproduction.setup).draft, trial.placement.image
    assert image
    with executor.open(trial.placement, runner.build) as cell:
        env, search_paths = cell.connection.variables(trial), cell.connection.packages.search_paths(_WORK)
        project_modules = cell.connection.packages.modules
    first = order_of(reproduction.setup)
    packages = [projects.arguments_for(each, _WORK, executor.snapshot) for each in failure.cell.from_sources]
    secrets = list(secrets_of(failure.cell))
    # pytest does not know the number of a shared id, nor the name that stands for a secret.
    is_renamed = any(mark in failure.test for mark in ("[#", *(f"<{name}>" for name in secrets)))
    is_pytest = trial.driver is Driver.PYTEST
    needs_order = bool(first) or trial.repeat > 1 or is_phase(failure.test) or is_renamed
    needs_wait = failure.result.message.startswith(DEAD_CONTEXT)
    needs_replay = bool(trial.instruments) or (is_pytest and (needs_order or needs_wait))
    if needs_replay:
        arguments = ["-p", f"{NAME_IN_CELL}.replay.plugin", "--continue-on-collection-errors", *trial.targets]
        arguments += trial.arguments
    else:
        arguments = [masked(word, failure.cell) for word in draft.cell.arguments_of(draft.suite)]
        arguments.append(_path_in_image(failure.test, executor.snapshot, image))
    programs = {} if is_pytest else programs_of(trial, "python", executor.snapshot.cwd)
    fields = {
        "failure": failure,
        "seen": hunted[0] if hunted else failure.result,
        "title": oracle.title(reproduction.setup),
        "observed": failure.record.observed,
        "reproduction": reproduction,
        "first": first,
        "env": env,
        "packages": packages,
        "search_paths": search_paths,
        "needs_replay": needs_replay,
        "cwd": f"{_SOURCES}/{executor.snapshot.cwd}",
        "timeout": f"{trial.timeout:g}",
        "arguments": arguments,
        "programs": [programs[id] for id in trial.tests or () if id in programs],
        "repeat": trial.repeat,
        "limit": round(trial.timeout * max(1, len(trial.tests or ())) * trial.repeat + 60),
        "needs_gpu": draft.cell.wants_gpu and NO_GPU not in failure.record.stand_ins,
        "instruments": held_instruments(trial),
        # An instrument simulates TF32, so the folder holds that stand-in.
        "missing_stand_ins": sorted(
            {*failure.record.stand_ins, *trial.placement.fit.stand_ins} - {TF32_SIMULATED}
        ),
    }
    render = functools.partial(_render, fields=fields, variables=failure.cell.pass_env)
    texts = {**image.files, "run.sh": render("run.sh"), "README.md": render("README.md")}
    texts["Dockerfile"] += render("Dockerfile")
    for name in ("install.py", "at_startup.py") if packages else ():
        texts[f"project/{name}"] = (files("benchgrid.probe.project") / name).read_text()
    if needs_replay:
        texts |= replay_files(trial, secrets, project_modules)
    return texts


def _path_in_image(id: str, snapshot: Snapshot, image: Image) -> str:
    """Returns the argument that names a test. An id starts at the root of the sources, or in site-packages."""
    if (snapshot.root / file_of(id)).exists():
        return f"{_SOURCES}/{id}"
    return f"/opt/env/lib/python{image.lock.python}/site-packages/{id}"


def _write(folder: Path, snapshot: Snapshot, texts: Mapping[str, str], redactor: Redactor) -> dict[str, str]:
    """Writes the sources and the other files. Returns the reason for each of the sources that is withheld."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (
            tempfile.TemporaryDirectory() as sources,
            tarfile.open(fileobj=snapshot.open(), mode="r|") as tar,
        ):
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(sources)
            Path(sources, "pytest.ini").unlink()
            withheld = secret_files.move_cleaned(Path(sources), folder, redactor)
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, text)
    except BaseException:
        remove_tree(folder)
        raise
    return withheld


def _quote(word: str, variables: Collection[str]) -> str:
    """Quotes a word for the shell, which is to put the value of each secret's variable in place of its name."""
    pieces = re.split(r"<(\w+)>", word)
    quoted, text = "", pieces[0]
    for name, after in zip(pieces[1::2], pieces[2::2], strict=True):
        if name in variables:
            quoted, text = f'{quoted}{shlex.quote(text) if text else ""}"${{{name}?}}"', after
        else:
            text += f"<{name}>{after}"
    return quoted + (shlex.quote(text) if text or not quoted else "")


def _render(name: str, fields: Mapping[str, object], variables: Collection[str]) -> str:
    jinja = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    jinja.filters |= {
        "quote": functools.partial(_quote, variables=variables),
        "json": json.dumps,
        "code": code,
        "fenced": fenced,
    }
    return jinja.from_string((files(__package__) / "templates" / f"{name}.j2").read_text()).render(fields)

"""A run's folder: `run.json` says what was planned, and each cell has a folder for its journal."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from benchgrid import __version__
from benchgrid.errors import UsageError
from benchgrid.files import BusyError, locked, write_atomically

FORMAT = 1
MANIFEST = "run.json"
LOCK = ".lock"
"""The file that is locked for as long as a command writes to a run."""
IMAGES = "images"
"""The folder in a run or a plan that has the locks of the images with `relock`."""
PACKED_SUFFIX = ".zip"
PACKED_MARK = b"A run of benchgrid. Open it with: benchgrid why --run FILE"
"""The comment of a run that is packed into one file, and so its last bytes."""


class PlannedCell(BaseModel):
    name: str = Field(pattern=r"^\w[\w.+-]*$")
    axes: dict[str, str]
    values: dict[str, str]
    allow_failure: bool = False
    shards: int = Field(default=1, ge=1, le=999)

    @property
    def shard_numbers(self) -> list[int | None]:
        """The shard of each of its journals. A cell that is not split has one, and no number."""
        if self.shards == 1:
            return [None]
        return list(range(1, self.shards + 1))


class RunRequest(BaseModel):
    """What the user asked for, so that `--resume` alone can go on with it."""

    selectors: list[str] = []
    suites: list[str] = []
    pytest_args: list[str] = []
    repeat: int = 1
    fresh: bool = False
    shuffle: int | None = None
    emulate: bool = False
    single: bool = False
    pairwise: bool = False
    locked: bool = False
    strict: bool = False
    failed: bool = False
    since: str | None = None
    """The commit with which failures are compared: the merge base of what `--since` named."""
    overrides: dict[str, str] = {}
    """What `--with` gave."""
    engine: str | None = None
    """The engine that ran. When the run is resumed, `auto` might choose another."""
    python: str | None = None
    is_packed: bool = False
    """Whether the run has come in one file. This request then has only what is safe to take from a stranger."""
    withheld: list[str] = []
    """The names of the arguments and of the variables that such a request has lost."""


class Manifest(BaseModel):
    """The contents of `run.json`."""

    format: int = FORMAT
    benchgrid: str = __version__
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    created: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    plan: str = ""
    """Shared by the jobs of one plan. A run by itself is its own plan."""
    job: str = ""
    jobs: dict[str, list[str]] = {}
    """In a job's manifest, the cells of every job of the plan, so that a merge can tell which are lost."""
    shards: dict[str, list[int]] = {}
    """In a job's manifest, its own shards of each cell that has several."""
    attempt: int = 1
    matrix: str = ""
    """The matrix file, relative to this folder."""
    project: str = ""
    """The name of the project, or else of the folder that holds its sources."""
    axes: list[str] = []
    """Those that make up the name of any of the matrix's cells, selected or not."""
    request: RunRequest = RunRequest()
    cells: list[PlannedCell] = []
    """All those of the plan, whichever job runs them."""
    signatures: list[dict[str, Any]] = []
    hash_seed: int | None = None
    """Python's hash seed in every cell and every attempt. Some stored runs have None."""

    @property
    def plan_id(self) -> str:
        """The id that all the jobs and attempts of its run share."""
        return self.plan or self.id


def cell_folder(run: Path, cell: str, shard: int | None = None) -> Path:
    """Returns the folder that holds the journal of a cell, or of one of its shards."""
    folder = run / "cells" / cell
    if shard:
        return folder / f"shard-{shard}"
    return folder


def read_manifest(run: Path) -> Manifest:
    file = run / MANIFEST
    try:
        fields = json.loads(file.read_bytes())
        if fields["format"] > FORMAT:
            raise UsageError(
                f"{run} is in format {fields['format']}, from a newer benchgrid. Upgrade benchgrid."
            )
        return Manifest.model_validate(fields)
    except OSError as error:
        raise UsageError(f"{run} holds no run: cannot read {MANIFEST} ({error.strerror}).") from error
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise UsageError(f"{file} is damaged. Copy it again from the machine that ran it.") from error


def write_manifest(run: Path, manifest: Manifest) -> None:
    write_atomically(run / MANIFEST, manifest.model_dump_json(indent=1) + "\n")


def find_runs(folder: Path) -> list[Path]:
    """Returns the folder with its jobs if it is a run, or else the runs within it, as CI unpacks them."""
    if (folder / MANIFEST).exists():
        return [folder, *sorted(_runs_matching(folder, "jobs/*"))]
    return sorted(_runs_matching(folder, "*") + _runs_matching(folder, "*/*"))


def _runs_matching(folder: Path, pattern: str) -> list[Path]:
    return [file.parent for file in folder.glob(f"{pattern}/{MANIFEST}")]


def newest_first(results: Path) -> list[Path]:
    """Returns the runs in a results folder, by when their manifests were last written."""
    runs = _runs_matching(results, "*")
    return sorted(runs, key=lambda run: ((run / MANIFEST).stat().st_mtime, run.name), reverse=True)


def packed_runs(folder: Path) -> list[Path]:
    """Returns the files in a folder that each hold a run."""
    found = []
    for path in folder.glob(f"*{PACKED_SUFFIX}"):
        with contextlib.suppress(OSError), path.open("rb") as file:
            file.seek(-len(PACKED_MARK), os.SEEK_END)
            if file.read() == PACKED_MARK:
                found.append(path)
    return found


def latest(results: Path) -> Path | None:
    return next(iter(newest_first(results)), None)


def folder_to_resume(results: Path, given: Path | None) -> Path:
    folder = given or latest(results)
    if not folder:
        raise UsageError(f"there is no run in {results} to resume. Name one with --out.")
    return folder


def new_folder(results: Path) -> Path:
    """Makes a folder named for the time. Two runs that start in the same second get different folders."""
    results.mkdir(parents=True, exist_ok=True)
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    folder, number = results / stamp, 1
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
            folder = results / f"{stamp}_{number}"
        else:
            return folder


@contextlib.contextmanager
def claim(run: Path, *, resume: bool) -> Iterator[Manifest | None]:
    """Locks a folder for one run. Yields the manifest of the run to resume there, if any."""
    run.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(run / LOCK))
        except BusyError:
            raise UsageError(
                f"another run is writing to {run}. Wait for it, or choose another --out."
            ) from None
        earlier = earlier_run(run, resume=resume)
        # Keeps results out of git, and so out of the sources of later runs.
        if not (run / ".gitignore").exists():
            write_atomically(run / ".gitignore", "*\n")
        yield earlier


def earlier_run(run: Path, *, resume: bool) -> Manifest | None:
    """Returns the run to resume in a folder, if any. Raises UsageError if the folder cannot be used."""
    if run.exists() and not run.is_dir():
        raise UsageError(f"{run} is a file. Give --out a new folder.")
    if (run / MANIFEST).exists():
        if not resume:
            raise UsageError(
                f"{run} holds another run. Choose a new --out, or add --resume to finish that one."
            )
        return read_manifest(run)
    # A run that was killed at once leaves only these.
    beginnings: tuple[str, ...] = (LOCK, ".gitignore", "..gitignore", f".{MANIFEST}")
    if (run / LOCK).exists():
        beginnings += (IMAGES,)
    if run.exists() and not all(name.startswith(beginnings) for name in os.listdir(run)):
        raise UsageError(f"{run} holds other files. Give --out a new or empty folder.")
    return None

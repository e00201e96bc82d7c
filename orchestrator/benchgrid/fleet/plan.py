"""Splits cells into jobs, each for a runner that has its hardware."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from benchgrid.errors import UsageError, suggest
from benchgrid.files import write_atomically
from benchgrid.hardware.gpus import is_model
from benchgrid.hardware.host import ISA_LEVELS
from benchgrid.images.targets import ImageTargets, image_targets
from benchgrid.matrix.cell import Cell, Matrix, Runner
from benchgrid.results import store

MOST_JOBS = 256
"""GitHub's limit for one matrix."""
_FILE = "plan.json"


class PlannedJob(BaseModel):
    name: str = Field(pattern=r"^\w[\w.+-]*$")
    runner: str
    cells: list[str]


class Plan(BaseModel):
    jobs: list[PlannedJob]
    unprovided: dict[str, str]
    """The cells that no job has, with the reason."""

    def job(self, name: str) -> PlannedJob:
        jobs = {job.name: job for job in self.jobs}
        if name not in jobs:
            raise UsageError(f"--job: the plan has no job {name!r}. {suggest(name, jobs)}")
        return jobs[name]


def make_plan(matrix: Matrix, cells: Sequence[Cell], runners: Sequence[Runner], host_platform: str) -> Plan:
    """Cells that share an image and a runner go together, so that each image is fetched once."""
    images = image_targets(matrix, host_platform)
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    unprovided = {}
    for cell in cells:
        able = [runner for runner in runners if _provides(runner, cell, images)]
        if reason := _obstacle(cell, bool(able)):
            unprovided[cell.name] = reason
            continue
        # A GPU is too scarce to spend on a cell that needs none.
        runner = min(able, key=lambda runner: runner.gpu is not None)
        groups[runner.name, images.by_cell[cell.name][_platform(runner)].name].append(cell.name)

    jobs = [
        PlannedJob(name=f"{runner}-{image.rpartition('-linux-')[0]}"[:200], runner=runner, cells=names)
        for (runner, image), names in groups.items()
    ]
    while len(jobs) > MOST_JOBS:
        jobs = _join_smallest(jobs)
    return Plan(jobs=_with_unique_names(jobs), unprovided=unprovided)


def write_plan(folder: Path, plan: Plan, manifest: store.Manifest) -> None:
    """The plan is itself a run with no results, so a merge knows every cell even if no job reports."""
    for name, reason in plan.unprovided.items():
        with contextlib.closing(store.Journal(store.cell_folder(folder, name))) as journal:
            for event in ({"event": "begin"}, {"event": "unavailable", "reason": reason}, {"event": "end"}):
                journal.write(event)
    write_atomically(folder / _FILE, plan.model_dump_json(indent=1) + "\n")
    store.write_manifest(folder, manifest)


def is_plan(folder: Path) -> bool:
    return (folder / _FILE).exists()


def read_plan(folder: Path) -> tuple[Plan, store.Manifest]:
    try:
        return Plan.model_validate_json((folder / _FILE).read_bytes()), store.read_manifest(folder)
    except (OSError, ValidationError) as error:
        raise UsageError(
            f"{folder} holds no plan. Name a folder that `plan --out` or `submit` wrote."
        ) from error


def _provides(runner: Runner, cell: Cell, images: ImageTargets) -> bool:
    values = cell.values
    if values["cpu"] not in ("any", runner.cpu) or _platform(runner) not in images.by_cell[cell.name]:
        return False
    if values["isa"] != "native" and (
        runner.cpu == "arm64" or ISA_LEVELS.index(values["isa"]) > ISA_LEVELS.index(runner.isa)
    ):
        return False
    if runner.cores and cell.threads > runner.cores:
        return False
    if not cell.wants_gpu:
        return True
    has_model = runner.gpu is not None and (values["gpu"] == "any" or is_model(runner.gpu, values["gpu"]))
    return has_model and (not runner.cuda or values["cuda"].partition(".")[0] in runner.cuda)


def _obstacle(cell: Cell, has_runner: bool) -> str | None:
    if not cell.suites:
        return "no suite runs in it"
    if cell.values["precision"] == "tf32" and not cell.wants_gpu:
        return "TF32 on a CPU is a stand-in, and jobs use none"
    if has_runner:
        return None
    axes = ["cpu", "isa", "threads", *["cuda", "gpu"] * cell.wants_gpu]
    needs = [f"{axis}={cell.values[axis]}" for axis in axes if axis in cell.stated]
    return f"no runner provides {', '.join(needs) or 'a platform that it is locked for'}"


def _platform(runner: Runner) -> str:
    return "linux-aarch64" if runner.cpu == "arm64" else "linux-64"


def _join_smallest(jobs: Sequence[PlannedJob]) -> list[PlannedJob]:
    by_runner: dict[str, list[PlannedJob]] = defaultdict(list)
    for job in jobs:
        by_runner[job.runner].append(job)
    busiest = max(by_runner.values(), key=len)
    kept, joined = sorted(busiest, key=lambda job: len(job.cells))[:2]
    kept.cells += joined.cells
    return [job for job in jobs if job is not joined]


def _with_unique_names(jobs: Sequence[PlannedJob]) -> list[PlannedJob]:
    taken: set[str] = set()
    for number, job in enumerate(jobs):
        job.name += f"-{number}" * (job.name.casefold() in taken)
        taken.add(job.name.casefold())
    return list(jobs)

"""Splits cells into jobs, each for a runner that has its hardware."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from benchgrid.axes.fit import reason_against_card
from benchgrid.errors import Exit, NothingToDoError, UsageError
from benchgrid.files import append_whole
from benchgrid.findings.words import abridged
from benchgrid.fleet import github
from benchgrid.fleet.slurm import SbatchOptions
from benchgrid.fleet.workflows import HOSTED_RUNNERS, Side
from benchgrid.hardware.compatibility import Compatibility, capability_of
from benchgrid.hardware.gpus import is_model
from benchgrid.hardware.host import ISA_LEVELS, this_machine
from benchgrid.images import folder as image_folder
from benchgrid.images.targets import ImageTargets, Target, image_targets
from benchgrid.matrix.cell import Cell, Matrix, Runner
from benchgrid.matrix.select import select
from benchgrid.notices import notify
from benchgrid.results import store
from benchgrid.results.earlier import EarlierResults
from benchgrid.results.plan_file import Plan, PlannedJob, write_plan
from benchgrid.results.store import RunRequest
from benchgrid.run.listing import StoredVersions
from benchgrid.run.locking import lock_images
from benchgrid.run.request import select_work

MOST_JOBS = 256
"""GitHub's limit for one matrix."""

_RUNNER_EXAMPLES = {"labels": "labels: [self-hosted, gpu]", "slurm": "slurm: --partition=gpu"}


class _JobKey(NamedTuple):
    """What the cells of one job have in common."""

    runner: str
    image: str
    gpu_count: int
    shard: int | None

    @property
    def name(self) -> str:
        image_without_platform = self.image.rpartition("-linux-")[0]
        name = f"{self.runner}-{image_without_platform}"[:200]
        if self.gpu_count > 1:
            name += f"-{self.gpu_count}gpus"
        if self.shard:
            name += f"-shard{self.shard}"
        return name


class _NoRunnerError(Exception):
    """Says why a cell gets no job."""


@dataclass(frozen=True)
class DraftPlan:
    """A plan that is not stored yet, with all that its jobs must have in common."""

    plan: Plan
    manifest: store.Manifest
    earlier: EarlierResults

    def write(self, folder: Path) -> None:
        write_plan(folder, self.plan, self.manifest)
        self.earlier.write(folder)


def plan_matrix(
    matrix: Matrix, request: RunRequest, out: Path | None, *, for_github: bool, side: Side | None = None
) -> tuple[Plan, list[Runner]]:
    """Makes a plan, and stores it in `out` if that is given. Returns it with the runners that it is for."""
    outputs = github.step_file("GITHUB_OUTPUT", "a step of a workflow, with --out") if for_github else None
    if side is Side.HOSTED or not (side or matrix.runners):
        runners = list(HOSTED_RUNNERS)
    elif for_github or side:
        runners = [runner for runner in matrix.runners if runner.labels]
    else:
        runners = [under_slurm(runner) for runner in matrix.runners]
    if side:
        request = _for_one_workflow(matrix, request, side, runners)
    draft = plan_request(matrix, request, runners, "labels")
    plan = draft.plan
    if out:
        if for_github:
            # The same id when a workflow is run again, so that the later attempt replaces the earlier.
            draft.manifest.plan = f"github-{os.environ.get('GITHUB_RUN_ID')}"
        with store.claim(out, resume=False):
            _lock_anew(matrix, plan, runners, out)
            draft.write(out)
    if outputs and plan.jobs:
        locks = _digests_of_images(matrix, plan, runners) if side is Side.HOSTED else {}
        append_whole(outputs, f"matrix={github.job_matrix(plan, runners, locks)}\n")
    return plan, runners


def cells_of(side: Side, matrix: Matrix, cells: Sequence[Cell]) -> list[Cell]:
    """Returns those of some cells that GitHub's runners can run, or else the others."""
    not_hosted = make_plan(matrix, cells, HOSTED_RUNNERS, this_machine().platform).left_out
    return [cell for cell in cells if cell.suites and (cell.name in not_hosted) == (side is Side.SELF_HOSTED)]


def _for_one_workflow(
    matrix: Matrix, request: RunRequest, side: Side, runners: Sequence[Runner]
) -> RunRequest:
    """Narrows a request to a workflow's own cells. Raises NothingToDoError if it has none to run this time."""
    selected = select(matrix.cells, request.selectors)
    cells = cells_of(side, matrix, selected)
    nightly = [cell for cell in cells if cell.changes.relock]
    event = os.environ.get("GITHUB_EVENT_NAME")
    if event == "schedule":
        cells = nightly
    elif event and len(nightly) < len(cells):
        # Tonight's packages may not even install, which must not hold up a change.
        cells = [cell for cell in cells if not cell.changes.relock]
    if not cells:
        raise NothingToDoError(f"There is no cell for {side} runners to run now.", Exit.OK)
    if not runners:
        names = abridged([cell.name for cell in cells])
        raise NothingToDoError(f"The matrix has no runner with `labels`, so nothing runs {names}.", Exit.OK)
    if len(cells) == len(selected):
        return request
    return request.model_copy(update={"selectors": [cell.name for cell in cells]})


def _targets_of(matrix: Matrix, plan: Plan, runners: Sequence[Runner]) -> dict[str, list[Target]]:
    """Returns the images of each job's cells."""
    images = image_targets(matrix, this_machine().platform)
    platforms = {runner.name: _platform(runner) for runner in runners}
    targets = {}
    for job in plan.jobs:
        targets[job.name] = [images.by_cell[cell][platforms[job.runner]] for cell in job.cells]
    return targets


def _digests_of_images(matrix: Matrix, plan: Plan, runners: Sequence[Runner]) -> dict[str, str]:
    """Returns what identifies each job's image, unless that is not locked, or is locked anew for each run."""
    digests = {}
    for job, (target, *_) in _targets_of(matrix, plan, runners).items():
        image = None if target.recipe.relock else image_folder.read(matrix.images / target.name).image(target)
        if image:
            digests[job] = image.digest[:32]
    return digests


def _lock_anew(matrix: Matrix, plan: Plan, runners: Sequence[Runner], folder: Path) -> None:
    """Solves the images with `relock` into a plan, so that all its jobs install the same."""
    images = image_targets(matrix, this_machine().platform)
    targets = []
    for of_job in _targets_of(matrix, plan, runners).values():
        targets += [target for target in of_job if target.recipe.relock]
    locking = lock_images(matrix, images, targets, locked=True, run_folder=folder)
    for reason in locking.errors.values():
        notify(f"Warning: {reason}\nIts jobs will try again.")


def under_slurm(runner: Runner) -> Runner:
    """Returns a runner with no more GPUs than its own options for sbatch give a job."""
    count = SbatchOptions(runner.slurm or ()).gpu_count
    if not count:
        return runner
    if not runner.gpu:
        notify(
            f"Warning: the runner {runner.name} asks Slurm for GPUs, but gets no CUDA cell. Add `gpu: any`."
        )
    return replace(runner, gpu_count=min(count, runner.gpu_count or count))


def plan_request(
    matrix: Matrix,
    request: RunRequest,
    runners: Sequence[Runner],
    needed_key: str,
) -> DraftPlan:
    """Plans the cells that a request selects, for some runners.

    `needed_key` is what a runner needs in order to be among them: `labels` or `slurm`.
    """
    if not runners:
        example = f"runners: {{big: {{gpu: a100, {_RUNNER_EXAMPLES[needed_key]}}}}}"
        raise UsageError(f"the matrix has no runner with `{needed_key}`. Add one: `{example}`.")
    work = select_work(matrix, request)
    if work.arguments.collects_only:
        option = work.arguments.collects_only[0]
        raise UsageError(f"pytest's {option} leaves nothing to plan. Use `benchgrid run -- {option}`.")
    work.recall(matrix.folder / "results")
    work.narrow_to_failures()
    cells = work.cells
    plan = make_plan(matrix, cells, runners, this_machine().platform)
    return DraftPlan(plan, work.manifest(cells), work.earlier)


def make_plan(matrix: Matrix, cells: Sequence[Cell], runners: Sequence[Runner], host_platform: str) -> Plan:
    """Splits cells into jobs. Those that share an image and a runner go together, so it is fetched once.

    Cells that need several GPUs have jobs of their own, so that the others do not wait for those or hold them.
    So does each shard.
    """
    images = image_targets(matrix, host_platform)
    stored = StoredVersions(matrix, host_platform)
    cells_by_job = defaultdict(list)
    left_out = {}
    for cell in cells:
        try:
            runner = _choose_runner(cell, runners, images, stored)
        except _NoRunnerError as error:
            left_out[cell.name] = str(error)
            continue
        image = images.by_cell[cell.name][_platform(runner)].name
        shards = range(1, cell.shards + 1) if cell.shards > 1 else [None]
        for shard in shards:
            cells_by_job[_JobKey(runner.name, image, cell.gpu_count, shard)].append(cell.name)

    jobs = []
    for key, names in cells_by_job.items():
        job = PlannedJob(name=key.name, runner=key.runner, cells=names, gpu_count=key.gpu_count)
        if key.shard:
            job.shards = {name: [key.shard] for name in names}
        jobs.append(job)
    while len(jobs) > MOST_JOBS:
        jobs = _join_smallest(jobs)
    _make_names_unique(jobs)
    return Plan(jobs=jobs, left_out=left_out)


def _choose_runner(
    cell: Cell, runners: Sequence[Runner], images: ImageTargets, stored: StoredVersions
) -> Runner:
    """Returns the runner that suits a cell best. Raises _NoRunnerError if it should run on none."""
    if not cell.suites:
        raise _NoRunnerError("no suite runs in it")
    if cell.values["precision"] == "tf32" and not cell.wants_gpu:
        raise _NoRunnerError("TF32 on a CPU is a stand-in, and jobs use none")
    able, reasons = [], []
    for runner in runners:
        is_locked_for_it = _platform(runner) in images.by_cell[cell.name]
        if not (is_locked_for_it and _has_cpu_for(runner, cell) and _has_gpus_for(runner, cell)):
            continue
        reason = _reason_against_gpu(runner, cell, stored)
        if reason:
            reasons.append(reason)
        else:
            able.append(runner)
    if not able:
        raise _NoRunnerError(reasons[0] if reasons else _unmet_needs(cell))

    def drawbacks(runner: Runner) -> tuple[bool, bool]:
        # A GPU is too scarce to spend on a cell that needs none.
        # A cell that needs several goes where they are known to be.
        return runner.gpu is not None, cell.gpu_count > 1 and not runner.gpu_count

    return min(able, key=drawbacks)


def _has_cpu_for(runner: Runner, cell: Cell) -> bool:
    if cell.values["cpu"] not in ("any", runner.cpu):
        return False
    if runner.cores and cell.threads > runner.cores:
        return False
    isa = cell.values["isa"]
    if isa == "native":
        return True
    return runner.cpu != "arm64" and ISA_LEVELS.index(isa) <= ISA_LEVELS.index(runner.isa)


def _has_gpus_for(runner: Runner, cell: Cell) -> bool:
    if not cell.wants_gpu:
        return True
    if runner.gpu is None or (runner.gpu_count and cell.gpu_count > runner.gpu_count):
        return False
    if cell.values["gpu"] != "any" and not is_model(runner.gpu, cell.values["gpu"]):
        return False
    cuda_major = cell.values["cuda"].partition(".")[0]
    return not runner.cuda or cuda_major in runner.cuda


def _reason_against_gpu(runner: Runner, cell: Cell, stored: StoredVersions) -> str | None:
    """Returns why a cell's libraries do not run on a runner's card, as far as its name tells."""
    if not (cell.wants_gpu and runner.gpu):
        return None
    platform = _platform(runner)
    compatibility = Compatibility(stored.of(cell, platform), cell.values["framework"], platform)
    capability = capability_of(runner.gpu)
    return compatibility.reason_for_no_gpu() or reason_against_card(
        cell, runner.gpu, capability, compatibility
    )


def _unmet_needs(cell: Cell) -> str:
    """Says what a cell needs, when no runner has all of it."""
    axes = ["cpu", "isa", "threads"]
    if cell.wants_gpu:
        axes += ["cuda", "gpu"]
    needs = [f"{axis}={cell.values[axis]}" for axis in axes if axis in cell.stated]
    if cell.gpu_count > 1:
        needs.append(f"gpu_count={cell.gpu_count}")
    reason = f"no runner provides {', '.join(needs) or 'a platform that it is locked for'}"
    if cell.gpu_count > 1 and any(suite.gpu_count == 1 for suite in cell.suites):
        reason += ". To plan its other suites, name them with --suite"
    return reason


def _platform(runner: Runner) -> str:
    return "linux-aarch64" if runner.cpu == "arm64" else "linux-64"


def _join_smallest(jobs: Sequence[PlannedJob]) -> list[PlannedJob]:
    """Makes one job of the two smallest of the runner that has the most."""
    by_runner = defaultdict(list)
    for job in jobs:
        by_runner[job.runner].append(job)
    busiest = max(by_runner.values(), key=len)
    kept, joined = sorted(busiest, key=lambda job: len(job.cells))[:2]
    kept.cells = list(dict.fromkeys(kept.cells + joined.cells))
    for cell, shards in joined.shards.items():
        kept.shards[cell] = sorted(kept.shards.get(cell, []) + shards)
    kept.gpu_count = max(kept.gpu_count, joined.gpu_count)
    return [job for job in jobs if job is not joined]


def _make_names_unique(jobs: Sequence[PlannedJob]) -> None:
    """Adds a number to each name that an earlier job has, whatever its case."""
    taken = set()
    for number, job in enumerate(jobs):
        if job.name.casefold() in taken:
            job.name += f"-{number}"
        taken.add(job.name.casefold())

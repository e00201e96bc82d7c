"""Splits cells into jobs, each for a runner that has its hardware."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.axes.fit import reason_against_card
from benchgrid.errors import UsageError
from benchgrid.files import append_whole
from benchgrid.fleet import github
from benchgrid.fleet.slurm import SbatchOptions
from benchgrid.hardware.compatibility import Compatibility, capability_of
from benchgrid.hardware.gpus import is_model
from benchgrid.hardware.host import ISA_LEVELS, this_machine
from benchgrid.images.targets import ImageTargets, image_targets
from benchgrid.matrix.cell import Cell, Matrix, Runner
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


@dataclass(frozen=True)
class DraftPlan:
    """A plan that is not stored yet, with all that its jobs must have in common."""

    plan: Plan
    manifest: store.Manifest
    earlier: EarlierResults

    def write(self, folder: Path) -> None:
        write_plan(folder, self.plan, self.manifest)
        self.earlier.write(folder)


def plan_matrix(matrix: Matrix, request: RunRequest, out: Path | None, *, for_github: bool) -> Plan:
    """Makes a plan for the matrix's runners, and stores it in `out` if that is given."""
    outputs = github.step_file("GITHUB_OUTPUT", "a step of a workflow, with --out") if for_github else None
    if for_github:
        runners = [runner for runner in matrix.runners if runner.labels]
    else:
        runners = [under_slurm(runner) for runner in matrix.runners]
    draft = plan_request(matrix, request, runners, "labels")
    plan, manifest = draft.plan, draft.manifest
    if out:
        if for_github:
            # The same id when a workflow is run again, so that the later attempt replaces the earlier.
            manifest.plan = f"github-{os.environ.get('GITHUB_RUN_ID')}"
        with store.claim(out, resume=False):
            _lock_anew(matrix, plan, out)
            draft.write(out)
    if outputs and plan.jobs:
        append_whole(outputs, f"matrix={github.job_matrix(plan, runners)}\n")
    return plan


def _lock_anew(matrix: Matrix, plan: Plan, folder: Path) -> None:
    """Solves the images with `relock` into a plan, so that all its jobs install the same."""
    images, runners = (
        image_targets(matrix, this_machine().platform),
        {each.name: each for each in matrix.runners},
    )
    targets = [
        images.by_cell[cell][_platform(runners[job.runner])] for job in plan.jobs for cell in job.cells
    ]
    relocked = [target for target in targets if target.recipe.relock]
    for reason in lock_images(matrix, images, relocked, locked=True, run_folder=folder).errors.values():
        notify(f"Warning: {reason}\nIts jobs will try again.")


def under_slurm(runner: Runner) -> Runner:
    """Returns a runner with no more GPUs than its own options for sbatch give a job."""
    if not (count := SbatchOptions(runner.slurm or ()).gpu_count):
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
    """Plans the cells that a request selects, for the runners that have `labels` or `slurm`."""
    if not runners:
        example = f"runners: {{big: {{gpu: a100, {_RUNNER_EXAMPLES[needed_key]}}}}}"
        raise UsageError(f"the matrix has no runner with `{needed_key}`. Add one: `{example}`.")
    work = select_work(matrix, request)
    if options := work.arguments.collects_only:
        raise UsageError(
            f"pytest's {options[0]} leaves nothing to plan. Use `benchgrid run -- {options[0]}`."
        )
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
    images, stored = image_targets(matrix, host_platform), StoredVersions(matrix, host_platform)
    groups: dict[tuple[str, str, int, int], list[str]] = defaultdict(list)
    left_out = {}
    for cell in cells:
        candidates = [runner for runner in runners if _provides(runner, cell, images)]
        reasons = {runner: _reason_against_gpu(runner, cell, stored) for runner in candidates}
        able = [runner for runner in candidates if not reasons[runner]]
        if reason := _reason_to_leave_out(cell, bool(able), next(iter(reasons.values()), None)):
            left_out[cell.name] = reason
            continue
        # A GPU is too scarce to spend on a cell that needs none.
        # A cell that needs several goes where they are known to be.
        runner = min(able, key=lambda each: (each.gpu is not None, cell.gpu_count > 1 and not each.gpu_count))
        image = images.by_cell[cell.name][_platform(runner)].name
        for shard in range(1, cell.shards + 1) if cell.shards > 1 else [0]:
            groups[runner.name, image, cell.gpu_count, shard].append(cell.name)

    jobs = [
        PlannedJob(
            name=_job_name(runner, image, gpu_count, shard),
            runner=runner,
            cells=names,
            gpu_count=gpu_count,
            shards={name: [shard] for name in names if shard},
        )
        for (runner, image, gpu_count, shard), names in groups.items()
    ]
    while len(jobs) > MOST_JOBS:
        jobs = _join_smallest(jobs)
    return Plan(jobs=_with_unique_names(jobs), left_out=left_out)


def _job_name(runner: str, image: str, gpu_count: int, shard: int) -> str:
    name = f"{runner}-{image.rpartition('-linux-')[0]}"[:200]
    return name + (f"-{gpu_count}gpus" if gpu_count > 1 else "") + (f"-shard{shard}" if shard else "")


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
    if runner.gpu_count and cell.gpu_count > runner.gpu_count:
        return False
    has_model = runner.gpu is not None and (values["gpu"] == "any" or is_model(runner.gpu, values["gpu"]))
    return has_model and (not runner.cuda or values["cuda"].partition(".")[0] in runner.cuda)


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


def _reason_to_leave_out(cell: Cell, has_runner: bool, reason_against_gpu: str | None) -> str | None:
    if not cell.suites:
        return "no suite runs in it"
    if cell.values["precision"] == "tf32" and not cell.wants_gpu:
        return "TF32 on a CPU is a stand-in, and jobs use none"
    if has_runner:
        return None
    axes = ["cpu", "isa", "threads", "cuda", "gpu"] if cell.wants_gpu else ["cpu", "isa", "threads"]
    needs = [f"{axis}={cell.values[axis]}" for axis in axes if axis in cell.stated]
    if cell.gpu_count > 1:
        needs.append(f"gpu_count={cell.gpu_count}")
    reason = f"no runner provides {', '.join(needs) or 'a platform that it is locked for'}"
    if cell.gpu_count > 1 and any(suite.gpu_count == 1 for suite in cell.suites):
        reason += ". To plan its other suites, name them with --suite"
    return reason_against_gpu or reason


def _platform(runner: Runner) -> str:
    return "linux-aarch64" if runner.cpu == "arm64" else "linux-64"


def _join_smallest(jobs: Sequence[PlannedJob]) -> list[PlannedJob]:
    by_runner: dict[str, list[PlannedJob]] = defaultdict(list)
    for job in jobs:
        by_runner[job.runner].append(job)
    busiest = max(by_runner.values(), key=len)
    kept, joined = sorted(busiest, key=lambda job: len(job.cells))[:2]
    kept.cells = list(dict.fromkeys([*kept.cells, *joined.cells]))
    for cell, shards in joined.shards.items():
        kept.shards[cell] = sorted([*kept.shards.get(cell, []), *shards])
    kept.gpu_count = max(kept.gpu_count, joined.gpu_count)
    return [job for job in jobs if job is not joined]


def _with_unique_names(jobs: Sequence[PlannedJob]) -> list[PlannedJob]:
    taken: set[str] = set()
    for number, job in enumerate(jobs):
        if job.name.casefold() in taken:
            job.name += f"-{number}"
        taken.add(job.name.casefold())
    return list(jobs)

"""Works out what a run is to do, from its options and from the attempt or the plan that it continues."""

import os
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import UsageError
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.results import plan_file, store
from benchgrid.results.store import Manifest, PlannedCell, RunRequest

_MOST_HASH_SEEDS = 2**31
"""Python takes seeds up to twice this, which leaves room for fresh repeats to count on."""


@dataclass(frozen=True)
class RunOptions:
    """What the user said this time."""

    results: Path
    """The folder that holds the matrix's runs."""
    given: RunRequest = field(default_factory=RunRequest)
    """Only the fields that were set in it count as given."""
    shuffle_with_any_seed: bool = False
    engine: EngineChoice = field(default_factory=EngineChoice)
    out: Path | None = None
    resume: bool = False
    jobs: int | None = None
    plan: Path | None = None
    job: str | None = None


def earlier_manifest(options: RunOptions, folder: Path | None) -> Manifest | None:
    """Returns the manifest that a run continues: an earlier attempt's, or one for its job of a plan."""
    earlier = store.earlier_run(folder, resume=options.resume) if folder else None
    if folder and plan_file.is_plan(folder):
        raise UsageError(
            f"{folder} is a plan of several jobs. Use `submit --resume`, or name a job's own folder."
        )
    if earlier or not (options.plan or options.job):
        return earlier
    if not (options.plan and options.job):
        raise UsageError("--plan and --job go together. `benchgrid plan --out DIR` lists the jobs.")
    return _manifest_of_job(options.plan, options.job)


def full_request(options: RunOptions, earlier: Manifest | None) -> RunRequest:
    """Returns the request. What is not said again stays as the earlier attempt, or the plan, had it."""
    given = options.given.model_dump(include=options.given.model_fields_set)
    request = (earlier.request if earlier else RunRequest()).model_copy(update=given)
    if options.shuffle_with_any_seed and request.shuffle is None:
        request.shuffle = random.randrange(10**6)
    return request


def next_manifest(
    matrix: Matrix, cells: Sequence[Cell], request: RunRequest, earlier: Manifest | None
) -> Manifest:
    """Returns the manifest for an attempt. Resuming with fewer cells keeps the others, and what they found."""
    manifest = earlier.model_copy(update={"attempt": earlier.attempt + 1}) if earlier else Manifest()
    planned = {cell.name: cell for cell in manifest.cells}
    for cell in cells:
        planned[cell.name] = PlannedCell(
            name=cell.name,
            axes=dict(cell.axes),
            values=dict(cell.values),
            allow_failure=bool(cell.changes.allow_failure),
            shards=cell.shards,
        )
    manifest.plan = manifest.plan or manifest.id
    # It follows from the plan, so that an id means the same test in all of its jobs.
    manifest.hash_seed = manifest.hash_seed or random.Random(manifest.plan).randrange(1, _MOST_HASH_SEEDS)
    manifest.request, manifest.cells = request, list(planned.values())
    manifest.signatures = list(map(dict, matrix.signatures))
    return manifest


def _manifest_of_job(folder: Path, job: str) -> Manifest:
    """Returns a manifest for a job of a plan, as if from an attempt before its first."""
    plan = plan_file.read_plan(folder)
    whole = store.read_manifest(folder)
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT", "")
    return Manifest(
        plan=whole.plan,
        job=job,
        jobs=plan.cells_by_job,
        shards=plan.job(job).shards,
        attempt=int(attempt) - 1 if attempt.isdigit() else 0,
        request=whole.request.model_copy(update={"selectors": plan.job(job).cells, "pairwise": False}),
        cells=[cell for cell in whole.cells if cell.name not in plan.left_out],
    )

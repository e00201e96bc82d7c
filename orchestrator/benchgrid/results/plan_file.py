"""The stored form of a plan: a run with no results, and beside it `plan.json` with the jobs."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from benchgrid.errors import UsageError, suggest
from benchgrid.files import write_atomically
from benchgrid.results import journal, store
from benchgrid.results.events import AttemptBegan, AttemptEnded, CellUnavailable

FILE = "plan.json"


class PlannedJob(BaseModel):
    name: str = Field(pattern=r"^\w[\w.+-]*$")
    runner: str
    cells: list[str]
    gpu_count: int = 0
    """The most GPUs that any of its cells needs. Some stored plans do not say."""
    shards: dict[str, list[int]] = {}
    """Its own shards of each cell that has several."""


class Plan(BaseModel):
    """The contents of `plan.json`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    jobs: list[PlannedJob]
    left_out: dict[str, str] = Field(validation_alias="unprovided", serialization_alias="unprovided")
    """The cells that no job has, with the reason."""

    @property
    def cells_by_job(self) -> dict[str, list[str]]:
        return {job.name: job.cells for job in self.jobs}

    def job(self, name: str) -> PlannedJob:
        for job in self.jobs:
            if job.name == name:
                return job
        raise UsageError(f"--job: the plan has no job {name!r}. {suggest(name, self.cells_by_job)}")


def write_plan(folder: Path, plan: Plan, manifest: store.Manifest) -> None:
    """Stores a plan. It is itself a run, so that a merge knows every cell even if no job reports."""
    for cell in manifest.cells:
        if cell.name not in plan.left_out:
            continue
        events = AttemptBegan(), CellUnavailable(plan.left_out[cell.name]), AttemptEnded()
        for shard in cell.shard_numbers:
            journal.append(store.cell_folder(folder, cell.name, shard), *events)
    write_atomically(folder / FILE, plan.model_dump_json(indent=1) + "\n")
    store.write_manifest(folder, manifest)


def is_plan(folder: Path) -> bool:
    return (folder / FILE).exists()


def read_plan(folder: Path) -> Plan:
    try:
        return Plan.model_validate_json((folder / FILE).read_bytes())
    except OSError as error:
        raise UsageError(
            f"{folder} holds no plan. Name a folder that `plan --out` or `submit` wrote."
        ) from error
    except ValidationError as error:
        raise UsageError(f"{folder / FILE} is damaged. Copy it again, or make the plan again.") from error

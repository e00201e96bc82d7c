"""Reads a stored run: a summary of each cell, or the executions behind it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchgrid.probe.protocol.execution import Execution
from benchgrid.results import coverage_data, journal, plan_file, store
from benchgrid.results.events import AttemptBegan, TrialBegan
from benchgrid.results.model import CellResult, TestKey
from benchgrid.results.store import Manifest, PlannedCell
from benchgrid.results.summary import summarise


@dataclass(frozen=True)
class StoredRun:
    """One run's folder as it was read, before any merge."""

    folder: Path
    manifest: Manifest
    cells: Sequence[CellResult]
    """A record of each cell, or of each of its shards."""
    jobs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The cells of each job of its plan, as far as this run knows them."""


def read_run(folder: Path) -> StoredRun:
    manifest = store.read_manifest(folder)
    records = []
    for cell in manifest.cells:
        for shard in cell.shard_numbers:
            records.append(_read_cell(folder, manifest, cell, shard))
    return StoredRun(folder, manifest, records, _known_jobs(folder, manifest))


def read_own_part(folder: Path, cells: Collection[str]) -> StoredRun:
    """Reads some cells of one job, as if its plan had no other cells and no other jobs."""
    manifest = store.read_manifest(folder)
    records = []
    for cell in manifest.cells:
        if cell.name not in cells:
            continue
        for shard in manifest.shards.get(cell.name) or cell.shard_numbers:
            record = _read_cell(folder, manifest, cell, shard)
            record.is_narrowed |= sum(cell.name in names for names in manifest.jobs.values()) > 1
            if record.shard and cell.name in manifest.shards:
                record.notes += (f"this is shard {record.shard.number} of {record.shard.count}",)
                record.shard = None  # Otherwise a merge would miss the other jobs' shards.
            records.append(record)
    return StoredRun(folder, manifest, records)


def read_cell(folder: Path, manifest: Manifest, name: str, shard: int | None) -> CellResult:
    """Reads one journal of a run."""
    (planned,) = [cell for cell in manifest.cells if cell.name == name]
    return _read_cell(folder, manifest, planned, shard)


def read_executions(cell: CellResult) -> list[list[tuple[str, Execution]]]:
    """Returns a list for each of a cell's sandboxes: its executions, each with its suite, as they ended."""
    sandboxes: list[list[tuple[str, Execution]]] = []
    for folder in cell.folders:
        suite = ""
        for event in journal.current_events(folder):
            match event:
                case AttemptBegan():
                    sandboxes.append([])
                case TrialBegan(name):
                    suite = name
                case Execution() if sandboxes:
                    sandboxes[-1].append((cell.moved.get(TestKey(suite, event.id), suite), event))
    return sandboxes


def _read_cell(run: Path, manifest: Manifest, planned: PlannedCell, shard: int | None) -> CellResult:
    folder = store.cell_folder(run, planned.name, shard)
    with journal.reporting_damage(folder):
        cell = summarise(planned, journal.all_events(folder), shard)
    cell.folders, cell.request = (folder,), manifest.request
    # A resumed run may have been given another base.
    cell.compared = {
        test: each for test, each in cell.compared.items() if each.base == manifest.request.since
    }
    cell.coverage_files = tuple(folder / coverage_data.FOLDER / name for name in cell.coverage_files)
    return cell


def _known_jobs(folder: Path, manifest: Manifest) -> Mapping[str, Sequence[str]]:
    if plan_file.is_plan(folder):
        return plan_file.read_plan(folder).cells_by_job
    if manifest.job and not manifest.jobs:
        # Some stored jobs do not list the others. Their own cells are their selectors.
        return {manifest.job: manifest.request.selectors}
    return manifest.jobs

"""Reads a stored run: a summary of each cell, or the executions behind it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchgrid.probe.protocol.execution import Execution
from benchgrid.results import journal, plan_file, store
from benchgrid.results.events import AttemptBegan, TrialBegan
from benchgrid.results.model import CellResult
from benchgrid.results.store import Manifest, PlannedCell
from benchgrid.results.summary import summarise


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    manifest: Manifest
    cells: Sequence[CellResult]
    jobs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The cells of each job of its plan, as far as this run knows them."""


def read_run(folder: Path) -> StoredRun:
    manifest = store.read_manifest(folder)
    cells = [_read_cell(folder, planned) for planned in manifest.cells]
    return StoredRun(folder, manifest, cells, _known_jobs(folder, manifest))


def read_own_part(folder: Path, cells: Collection[str]) -> StoredRun:
    """Reads some cells of one job, as if its plan had no other cells and no other jobs."""
    manifest = store.read_manifest(folder)
    return StoredRun(
        folder, manifest, [_read_cell(folder, each) for each in manifest.cells if each.name in cells]
    )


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
                    sandboxes[-1].append((suite, event))
    return sandboxes


def _read_cell(run: Path, planned: PlannedCell) -> CellResult:
    folder = store.cell_folder(run, planned.name)
    with journal.reporting_damage(folder):
        cell = summarise(planned, journal.all_events(folder))
    cell.folders = (folder,)
    return cell


def _known_jobs(folder: Path, manifest: Manifest) -> Mapping[str, Sequence[str]]:
    if plan_file.is_plan(folder):
        return plan_file.read_plan(folder).cells_by_job
    if manifest.job and not manifest.jobs:
        # A job from before that field knows only its own cells, which it was given as selectors.
        return {manifest.job: manifest.request.selectors}
    return manifest.jobs

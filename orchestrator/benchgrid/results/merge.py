"""Merges runs into one grid. The order of the runs makes no difference, and nor does giving one twice."""

import contextlib
import gc
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.results import store
from benchgrid.results.model import CellResult, Grid, Status
from benchgrid.results.read import StoredRun, read_run

_MUST_MATCH = {"lock": "locks", "sources": "sources", "settings": "settings"}


def load(folders: Iterable[Path]) -> Grid:
    """Reads and merges the runs in some folders."""
    found: set[Path] = set()
    for folder in folders:
        runs = store.find_runs(folder)
        if not runs:
            raise UsageError(
                f"{folder} holds no run. Name a folder that `run` wrote, with a {store.MANIFEST}."
            )
        found.update(run.resolve() for run in runs)
    with _collector_paused():
        grid = merge([read_run(folder) for folder in sorted(found)])
    if not grid.cells:
        raise UsageError(f"{min(found) / store.MANIFEST} names no cell. Run the matrix again.")
    return grid


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector. Results hold no cycles, and looking among millions takes long."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # The pair moves everything to the oldest generation without a pass over it.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def merge(runs: Iterable[StoredRun]) -> Grid:
    kept = _latest_attempts(runs)
    by_name: dict[str, list[CellResult]] = defaultdict(list)
    for plan in _by_plan(kept):
        for cell in _with_lost_parts(plan):
            by_name[cell.name].append(cell)

    cells, warnings = [], []
    for name, records in by_name.items():
        shown = _choose(records)
        if len(shown) > 1:
            shown = [replace(cell, label=f"{name}@{number}") for number, cell in enumerate(shown, 1)]
            warnings.append(f"Runs of {name} are shown apart: {_difference(shown)}.")
        cells += shown
    if len({cell.origin["sources"] for cell in cells if cell.results and "sources" in cell.origin}) > 1:
        warnings.append(
            "These cells did not all run the same sources, so a difference may be due to the code."
        )
    signatures = {signature["id"]: signature for run in kept for signature in run.manifest.signatures}
    return Grid(cells, warnings, list(signatures.values()))


def _latest_attempts(runs: Iterable[StoredRun]) -> list[StoredRun]:
    latest = {(_plan(run), run.manifest.job): run for run in sorted(runs, key=_recency)}
    return sorted(latest.values(), key=lambda run: (run.manifest.created, run.manifest.id))


def _by_plan(runs: Sequence[StoredRun]) -> Iterable[list[StoredRun]]:
    plans: dict[str, list[StoredRun]] = defaultdict(list)
    for run in runs:
        plans[_plan(run)].append(run)
    return plans.values()


def _with_lost_parts(plan: Sequence[StoredRun]) -> Iterator[CellResult]:
    """Yields what the jobs of one plan reported of each cell, marked `missing` unless all its jobs did."""
    jobs = {job: cells for run in plan for job, cells in run.jobs.items()}
    records: dict[str, dict[str, CellResult]] = defaultdict(dict)
    for run in plan:
        for cell in run.cells:
            records[cell.name][run.manifest.job] = cell
    for name, by_job in records.items():
        # Every job lists all the cells of its plan, so a job is silent about most of them.
        reported = [cell for cell in by_job.values() if cell.status is not Status.MISSING]
        ran = [job for job, cell in by_job.items() if cell.status not in (Status.MISSING, Status.UNAVAILABLE)]
        lost = sorted(job for job, cells in jobs.items() if name in cells and job not in ran)
        if not reported:
            yield list(by_job.values())[-1]
        elif ran and lost:
            reason = f"a part of it was planned for {' and '.join(lost)}, which never reported running it"
            yield from (_as_missing(by_job[job], reason) for job in ran)
        else:
            yield from reported


def _as_missing(cell: CellResult, reason: str) -> CellResult:
    return replace(cell, status=Status.MISSING, reason="\n".join(filter(None, [reason, cell.reason])))


def _plan(run: StoredRun) -> str:
    return run.manifest.plan or run.manifest.id


def _recency(run: StoredRun) -> tuple[object, ...]:
    """Orders the attempts at a job. Of two copies of one attempt, the later has more in it."""
    size = sum(cell.counts.total() - cell.counts[Outcome.NOT_RUN] + (cell.seconds > 0) for cell in run.cells)
    return run.manifest.attempt, run.manifest.created, size, run.manifest.id


def _choose(records: Sequence[CellResult]) -> list[CellResult]:
    """Returns what to show of one cell's records, with those that are alike pooled.

    A real result supersedes a stand-in's. Only a whole real result clears `missing`.
    """
    silent = [record for record in records if record.status is Status.MISSING and not record.counts]
    attempted = [
        record for record in records if record.status is not Status.UNAVAILABLE and record not in silent
    ]
    real = [record for record in attempted if not record.stand_ins]
    groups: dict[Hashable, list[CellResult]] = defaultdict(list)
    for record in real or attempted:
        groups[_identity(record)].append(record)
    pooled = [_pool(group) for group in groups.values()]
    if silent and not real:
        return [silent[-1], *pooled]
    return pooled or [records[0]]


def _identity(cell: CellResult) -> tuple[Hashable, ...]:
    hardware = tuple(cell.observed.get(name) for name in ("cpu_model", "gpu", "driver"))
    return *map(cell.origin.get, _MUST_MATCH), hardware, cell.stand_ins, cell.is_true


def _difference(cells: Sequence[CellResult]) -> str:
    ran = [cell for cell in cells if cell.observed]
    kinds = [*_MUST_MATCH.values(), "hardware", "stand-ins", "claims"]
    differing = [
        kind for kind, *values in zip(kinds, *map(_identity, ran), strict=False) if len(set(values)) > 1
    ]
    return f"their {' and '.join(differing)} differ" if differing else "not all of them ran"


def _pool(group: Sequence[CellResult]) -> CellResult:
    if len(group) == 1:
        return group[0]
    pooled = replace(group[0], results={}, comparisons={}, seconds=sum(cell.seconds for cell in group))
    for cell in group:
        for suite, results in cell.results.items():
            known = pooled.results.setdefault(suite, {})
            for id, result in results.items():
                known[id] = known[id] + result if id in known else result
        for site, comparison in cell.comparisons.items():
            pooled.keep_worst(site, comparison)
    pooled.folders = tuple(folder for cell in group for folder in cell.folders)
    errors = [cell for cell in group if cell.status is Status.ERROR]
    if errors or all(cell.status is Status.MISSING for cell in group):
        pooled.status, pooled.reason = (errors or group)[0].status, (errors or group)[0].reason
    else:
        pooled.status, pooled.reason = Status.FAILED if pooled.failing else Status.PASSED, None
    return pooled

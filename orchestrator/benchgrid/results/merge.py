"""Merges runs into one grid. The order of the runs makes no difference, and nor does giving one twice."""

import contextlib
import gc
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.results import coverage_data, store
from benchgrid.results.model import ATTEMPTED, CellResult, Grid, ShardRecord, Status
from benchgrid.results.read import StoredRun, read_run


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
    with collector_paused():
        grid = merge([read_run(folder) for folder in sorted(found)])
    if not grid.cells:
        raise UsageError(f"{min(found) / store.MANIFEST} names no cell. Run the matrix again.")
    return grid


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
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
    missing, lost, whole = _missing(kept), _lost_jobs(kept), _run_whole(kept)
    by_name: dict[str, list[CellResult]] = defaultdict(list)
    for cell, lost_shards in _records(kept):
        by_name[cell.name].append(cell)
        if lost_shards:
            lost[cell.name] = ": ".join(filter(None, [lost_shards, lost.get(cell.name)]))

    cells, warnings = [], []
    for name, records in by_name.items():
        reported = [record for record in records if record.status is not Status.MISSING]
        shown = _choose(reported, missing.get(name))
        if name in lost and name not in whole:
            shown = [_as_missing(cell, lost[name]) for cell in shown]
        if len(shown) > 1:
            shown = [replace(cell, label=f"{name}@{number}") for number, cell in enumerate(shown, 1)]
            warnings.append(f"Runs of {name} are shown apart: {_difference(shown)}.")
        cells += shown
    if len({cell.origin["sources"] for cell in cells if cell.results and "sources" in cell.origin}) > 1:
        warnings.append(
            "These cells did not all run the same sources, so a difference may be due to the code."
        )
    signatures = {signature["id"]: signature for run in kept for signature in run.manifest.signatures}
    return Grid(cells, warnings, list(signatures.values()), manifests=[run.manifest for run in kept])


def _latest_attempts(runs: Iterable[StoredRun]) -> list[StoredRun]:
    latest = {(_plan(run), run.manifest.job): run for run in sorted(runs, key=_recency)}
    return sorted(latest.values(), key=lambda run: (run.manifest.created, run.manifest.id))


def _missing(runs: Sequence[StoredRun]) -> dict[str, CellResult]:
    """Returns the cells that no job of their plan reported. Every job lists all the cells of its plan."""
    planned = [(_plan(run), cell) for run in runs for cell in run.cells]
    reported = {(plan, cell.name) for plan, cell in planned if cell.status is not Status.MISSING}
    return {cell.name: cell for plan, cell in planned if (plan, cell.name) not in reported}


def _records(runs: Sequence[StoredRun]) -> Iterator[tuple[CellResult, str | None]]:
    """Yields each run's record of each cell. A plan's shards of a cell make one, with a sentence on any lost."""
    groups: dict[Hashable, list[CellResult]] = defaultdict(list)
    for run in runs:
        for cell in run.cells:
            groups[(_plan(run), cell.name) if cell.shard else id(cell)].append(cell)
    for group in groups.values():
        yield join_shards(group) if group[0].shard else (group[0], None)


def _lost_jobs(runs: Sequence[StoredRun]) -> dict[str, str]:
    """Returns, for each cell that only some of its jobs ran, a sentence on the jobs that did not."""
    attempted = [(run, cell) for run in runs for cell in run.cells if cell.status in ATTEMPTED]
    by_job = {(_plan(run), run.manifest.job, cell.name) for run, cell in attempted}
    by_plan = {(plan, cell) for plan, _, cell in by_job}
    planned = {(_plan(run), job, cell) for run in runs for job, cells in run.jobs.items() for cell in cells}
    lost: dict[str, list[str]] = defaultdict(list)
    for plan, job, cell in sorted(planned - by_job):
        if (plan, cell) in by_plan:
            lost[cell].append(job)
    return {
        cell: f"a part of it was planned for {' and '.join(jobs)}, which never reported running it"
        for cell, jobs in lost.items()
    }


def _run_whole(runs: Sequence[StoredRun]) -> set[str]:
    """Returns the cells that have had a real and whole run outside any plan, which makes up for lost parts."""
    whole = set()
    for run in runs:
        request = run.manifest.request
        if not (run.manifest.job or request.suites or request.pytest_args or request.failed):
            lacking = {cell.name for cell in run.cells if cell.status not in ATTEMPTED or cell.stand_ins}
            whole |= {cell.name for cell in run.cells} - lacking
    return whole


def _as_missing(cell: CellResult, reason: str) -> CellResult:
    return replace(cell, status=Status.MISSING, reason="\n".join(filter(None, [reason, cell.reason])))


def _plan(run: StoredRun) -> str:
    return run.manifest.plan_id


def _recency(run: StoredRun) -> tuple[object, ...]:
    """Orders the attempts at a job. Of two copies of one attempt, the later has more in it."""
    size = sum(cell.counts.total() - cell.counts[Outcome.NOT_RUN] + (cell.seconds > 0) for cell in run.cells)
    return run.manifest.attempt, run.manifest.created, size, run.manifest.id


def _choose(records: Sequence[CellResult], missing: CellResult | None) -> list[CellResult]:
    """Returns what to show of one cell's records, with those that are alike pooled.

    A real result supersedes a stand-in's. A stand-in never clears `missing`.
    """
    attempted = [record for record in records if record.status in ATTEMPTED]
    real = [record for record in attempted if not record.stand_ins]
    groups: dict[Hashable, list[CellResult]] = defaultdict(list)
    for record in real or attempted:
        groups[_identity(record)].append(record)
    pooled = [_pool(group) for group in groups.values()]
    if missing and not real:
        return [missing, *pooled]
    return pooled or [records[0]]


def _identity(cell: CellResult) -> tuple[Hashable, ...]:
    hardware = tuple(cell.observed.get(name) for name in ("cpu_model", "gpu", "driver"))
    return *map(cell.origin.get, MUST_MATCH), hardware, cell.stand_ins, cell.is_true


def _difference(cells: Sequence[CellResult]) -> str:
    ran = [cell for cell in cells if cell.observed]
    kinds = [*MUST_MATCH.values(), "hardware", "stand-ins", "claims"]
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
    pooled.coverage_files = tuple(file for cell in group for file in cell.coverage_files)
    pooled.settle_status([cell.reason or "" for cell in group if cell.status is Status.ERROR][:1])
    if any(cell.observed.get("framework_imported") for cell in group):
        pooled.observed = {**pooled.observed, "framework_imported": True}
    return pooled


MUST_MATCH = {"lock": "locks", "sources": "sources", "settings": "settings", "passed": "values of `pass_env`"}
"""The parts of their origin that two records must share to be shown as one, and the words for them."""


def join_shards(records: Sequence[CellResult]) -> tuple[CellResult, str | None]:
    """Joins what one plan's runs have of a cell's shards. Also returns a sentence on any that are lost."""
    by_number = {_shard(record).number: record for record in records if record.status in ATTEMPTED}
    if not by_number:
        return replace(max(records, key=lambda record: record.status is not Status.MISSING), shard=None), None
    shards = [by_number[number] for number in sorted(by_number)]
    count = max(_shard(record).count for record in records)
    lost = [str(number) for number in range(1, count + 1) if number not in by_number]

    cell = _added_up(shards)
    errors = [shard.reason or "" for shard in shards if shard.status is Status.ERROR]
    if not lost:
        errors += coverage_data.judge_thresholds(cell, [_shard(shard).coverage for shard in shards])
    cell.settle_status([*errors, *_disagreements(shards)])
    which = f"shard {lost[0]}" if len(lost) == 1 else f"shards {', '.join(lost)}"
    return cell, f"it lacks {which} of {count}" if lost else None


def _shard(record: CellResult) -> ShardRecord:
    assert record.shard
    return record.shard


def _added_up(shards: Sequence[CellResult]) -> CellResult:
    observed = [shard for shard in shards if shard.observed] or shards
    cell = replace(
        observed[0],
        shard=None,
        results={},
        comparisons={},
        preambles={suite: text for shard in reversed(shards) for suite, text in shard.preambles.items()},
        summaries={},
        seconds=max(shard.seconds for shard in shards),
        is_true=all(shard.is_true for shard in observed),
        stand_ins=tuple(dict.fromkeys(name for shard in shards for name in shard.stand_ins)),
        notes=tuple(dict.fromkeys(note for shard in shards for note in shard.notes)),
        folders=tuple(folder for shard in shards for folder in shard.folders),
        coverage_files=tuple(file for shard in shards for file in shard.coverage_files),
    )
    for shard in shards:
        for suite, results in shard.results.items():
            for id, result in results.items():
                cell.keep_worse(suite, id, result)  # Each shard reports a file that cannot be imported.
        for site, comparison in shard.comparisons.items():
            cell.keep_worst(site, comparison)
        for suite, text in shard.summaries.items():
            heading = f"Shard {_shard(shard).number}:\n" if suite in _shard(shard).shared_out else ""
            cell.add_summary(suite, heading + text)
    if any(shard.observed.get("framework_imported") for shard in shards):
        cell.observed = {**cell.observed, "framework_imported": True}
    machines = dict.fromkeys(
        " with ".join(filter(None, [shard.observed.get("cpu_model"), shard.observed.get("gpu")]))
        for shard in observed
    )
    if len(machines) > 1:
        cell.notes += (f"its shards ran on different hardware: {'; '.join(machines)}",)
    return cell


def _passed_differently(shards: Sequence[CellResult]) -> str:
    marks = [set(shard.origin.get("passed", "").split()) for shard in shards]
    names = {mark.partition("=")[0] for mark in set.union(*marks) - set.intersection(*marks)}
    return f"Give {', '.join(sorted(names))} one value in every job."


def _disagreements(shards: Sequence[CellResult]) -> Iterator[str]:
    ran = [shard for shard in shards if shard.observed]
    for key, words in MUST_MATCH.items():
        if len({shard.origin.get(key) for shard in ran}) > 1:
            remedy = _passed_differently(ran) if key == "passed" else "Run them all again from one checkout."
            yield f"its shards ran with different {words}. {remedy}"
    for suite in dict.fromkeys(suite for shard in ran for suite in _shard(shard).shared_out):
        if len({_shard(shard).shared_out.get(suite) for shard in ran} - {None}) > 1:
            yield (
                f"suite {suite}: its shards collected different tests, so a test may have been in none of them. "
                "Give the tests ids that are the same in every process and on every machine."
            )

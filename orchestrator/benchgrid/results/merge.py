"""Merges runs into one grid. The order of the runs makes no difference, and nor does giving one twice.

Each run has a record of each cell. The records of a cell's shards are joined into one, records of the same
set-up are pooled like repeats, and those that remain are shown apart.
"""

import contextlib
import gc
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.results import coverage_data, store
from benchgrid.results.answers import read_answers
from benchgrid.results.model import ATTEMPTED, CHOOSE_DEVICE, CellResult, Grid, ShardRecord, Status, any_used
from benchgrid.results.read import StoredRun, read_run

_MUST_MATCH = {
    "lock": "locks",
    "sources": "sources",
    "settings": "settings",
    "passed": "values of `pass_env`",
}
"""The parts of their origin that two records must share to be shown as one, and the words for them."""


def load(folders: Iterable[Path]) -> Grid:
    """Reads and merges the runs in some folders."""
    found: set[Path] = set()
    named = []
    for folder in folders:
        named.append(folder.resolve())
        runs = store.find_runs(folder)
        if not runs:
            raise UsageError(
                f"{folder} holds no run. Name a folder that `run` wrote, with a {store.MANIFEST}."
            )
        for run in runs:
            found.add(run.resolve())
    with collector_paused():
        grid = merge([read_run(folder) for folder in sorted(found)])
    if not grid.cells:
        raise UsageError(f"{min(found) / store.MANIFEST} names no cell. Run the matrix again.")
    # The answers about a plan's jobs are in the folder that holds them all.
    grid.answers = read_answers(sorted({*named, *found}))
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
    """Merges runs that have been read. Of several attempts at one job, only the latest counts."""
    runs = _latest_attempts(runs)
    never_reported = _never_reported(runs)
    lost_parts = _lost_jobs(runs)
    run_whole = _run_whole(runs)

    records: dict[str, list[CellResult]] = defaultdict(list)
    for group in _shards_together(runs):
        name = group[0].name
        if not group[0].shard:
            records[name] += group
            continue
        records[name].append(_join_shards(group))
        lost_shards = _lost_shards(group)
        if lost_shards:
            lost_parts[name] = _join_texts(": ", lost_shards, lost_parts.get(name))

    cells: list[CellResult] = []
    warnings = []
    for name, found in records.items():
        shown = _records_to_show(found, never_reported.get(name))
        if name in lost_parts and name not in run_whole:
            shown = [_as_missing(cell, lost_parts[name]) for cell in shown]
        if len(shown) > 1:
            shown = [replace(cell, label=f"{name}@{number}") for number, cell in enumerate(shown, 1)]
            warnings.append(f"Runs of {name} are shown apart: {_why_apart(shown)}.")
        cells += map(_judge_use_of_gpu, shown)
    if _ran_different_sources(cells):
        warnings.append(
            "These cells did not all run the same sources, so a difference may be due to the code."
        )

    manifests = [run.manifest for run in runs]
    signatures = {}
    for manifest in manifests:
        for signature in manifest.signatures:
            signatures[signature["id"]] = signature
    return Grid(cells, warnings, list(signatures.values()), manifests=manifests)


def _judge_use_of_gpu(cell: CellResult) -> CellResult:
    """Makes an error of a cell that would be green though it never used its GPU. Any one shard may do without."""
    if cell.status is Status.PASSED and cell.left_gpu_idle and not cell.is_narrowed:
        return replace(cell, status=Status.ERROR, reason=f"no test used the GPU. {CHOOSE_DEVICE}")
    return cell


def _latest_attempts(runs: Iterable[StoredRun]) -> list[StoredRun]:
    """Returns the latest attempt at each job, the oldest first."""
    latest = {}
    for run in sorted(runs, key=_recency):
        latest[run.manifest.plan_id, run.manifest.job] = run
    return sorted(latest.values(), key=lambda run: (run.manifest.created, run.manifest.id))


def _recency(run: StoredRun) -> tuple[object, ...]:
    """Returns a sort key for the attempts at a job. Of two copies of one attempt, the later has more in it."""
    progress = 0
    for cell in run.cells:
        progress += cell.counts.total() - cell.counts[Outcome.NOT_RUN]
        if cell.seconds > 0:  # It has ended.
            progress += 1
    return run.manifest.attempt, run.manifest.created, progress, run.manifest.id


def _ran_different_sources(cells: Sequence[CellResult]) -> bool:
    sources = set()
    for cell in cells:
        if cell.results and "sources" in cell.origin:
            sources.add(cell.origin["sources"])
    return len(sources) > 1


def _join_texts(separator: str, *texts: str | None) -> str:
    """Joins those of the texts that are there."""
    return separator.join(text for text in texts if text)


# What was planned, and is not there.


def _never_reported(runs: Sequence[StoredRun]) -> dict[str, CellResult]:
    """Returns the cells that no job of their plan reported. Every job lists all the cells of its plan."""
    reported = set()
    for run in runs:
        for cell in run.cells:
            if cell.status is not Status.MISSING:
                reported.add((run.manifest.plan_id, cell.name))
    missing = {}
    for run in runs:
        for cell in run.cells:
            if (run.manifest.plan_id, cell.name) not in reported:
                missing[cell.name] = cell
    return missing


def _lost_jobs(runs: Sequence[StoredRun]) -> dict[str, str]:
    """Returns, for each cell that only some of its jobs ran, a sentence on the jobs that did not."""
    planned = set()
    ran_in: dict[tuple[str, str], set[str]] = defaultdict(set)
    for run in runs:
        plan = run.manifest.plan_id
        for job, names in run.jobs.items():
            for name in names:
                planned.add((plan, job, name))
        for cell in run.cells:
            if cell.status in ATTEMPTED:
                ran_in[plan, cell.name].add(run.manifest.job)

    lost: dict[str, list[str]] = defaultdict(list)
    for plan, job, name in sorted(planned):
        if ran_in[plan, name] and job not in ran_in[plan, name]:
            lost[name].append(job)
    sentences = {}
    for name, jobs in lost.items():
        sentences[name] = (
            f"a part of it was planned for {' and '.join(jobs)}, which never reported running it"
        )
    return sentences


def _lost_shards(records: Sequence[CellResult]) -> str | None:
    """Returns a sentence on the shards of a cell that did not run, if others did."""
    ran = _attempted_shards(records)
    count = max(_shard_of(record).count for record in records)
    lost = [str(number) for number in range(1, count + 1) if number not in ran]
    if not ran or not lost:
        return None
    noun = "shard" if len(lost) == 1 else "shards"
    return f"it lacks {noun} {', '.join(lost)} of {count}"


def _run_whole(runs: Sequence[StoredRun]) -> set[str]:
    """Returns the cells that have had a real and whole run outside any plan, which makes up for lost parts."""
    whole = set()
    for run in runs:
        request = run.manifest.request
        if run.manifest.job or request.suites or request.pytest_args or request.failed:
            continue
        names = {cell.name for cell in run.cells}
        for cell in run.cells:
            if cell.status not in ATTEMPTED or cell.stand_ins:
                names.discard(cell.name)
        whole |= names
    return whole


def _as_missing(cell: CellResult, reason: str) -> CellResult:
    return replace(cell, status=Status.MISSING, reason=_join_texts("\n", reason, cell.reason))


# Joining the shards of a cell.


def _shards_together(runs: Sequence[StoredRun]) -> list[list[CellResult]]:
    """Groups the records that a plan's jobs have of one cell's shards. Every other record is a group alone."""
    groups: dict[Hashable, list[CellResult]] = defaultdict(list)
    for run in runs:
        for record in run.cells:
            if record.shard:
                groups[run.manifest.plan_id, record.name].append(record)
            else:
                groups[id(record)].append(record)
    return list(groups.values())


def _shard_of(record: CellResult) -> ShardRecord:
    assert record.shard
    return record.shard


def _attempted_shards(records: Sequence[CellResult]) -> dict[int, CellResult]:
    """Returns the record of each shard that ran, by its number. Every job lists all the shards."""
    shards = {}
    for record in records:
        if record.status in ATTEMPTED:
            shards[_shard_of(record).number] = record
    return shards


def _join_shards(records: Sequence[CellResult]) -> CellResult:
    """Returns one record for all that a plan's jobs have of a cell's shards."""
    by_number = _attempted_shards(records)
    if not by_number:
        return replace(_first_reported(records), shard=None)

    shards = [by_number[number] for number in sorted(by_number)]
    cell = _add_up_shards(shards)
    errors = _errors_of(shards)
    if not _lost_shards(records):
        errors += coverage_data.judge_thresholds(cell, [_shard_of(shard).coverage for shard in shards])
    _settle_status(cell, errors + _disagreements(shards))
    return cell


def _add_up_shards(shards: Sequence[CellResult]) -> CellResult:
    observed = [shard for shard in shards if shard.observed] or shards
    cell = _without_results(observed[0])
    cell.shard, cell.preambles, cell.summaries = None, {}, {}
    cell.seconds = max(shard.seconds for shard in shards)
    cell.is_true = all(shard.is_true for shard in observed)

    stand_ins: list[str] = []
    notes: list[str] = []
    for shard in shards:
        stand_ins += shard.stand_ins
        notes += shard.notes
        _add_files_and_observations(cell, shard)
        for suite, results in shard.results.items():
            for id, result in results.items():
                cell.add_result(suite, id, result)  # Each shard reports a file that cannot be imported.
        for suite, text in shard.summaries.items():
            if suite in _shard_of(shard).shared_out:
                text = f"Shard {_shard_of(shard).number}:\n{text}"
            cell.add_summary(suite, text)
    for shard in reversed(shards):  # The first shard's preamble is the one that is kept.
        cell.preambles.update(shard.preambles)
    cell.stand_ins = tuple(dict.fromkeys(stand_ins))
    cell.notes = tuple(dict.fromkeys(notes))

    machines = dict.fromkeys(_machine_of(shard) for shard in observed)
    if len(machines) > 1:
        cell.notes += (f"its shards ran on different hardware: {'; '.join(machines)}",)
    return cell


def _machine_of(record: CellResult) -> str:
    return _join_texts(" with ", record.observed.get("cpu_model"), record.observed.get("gpu"))


def _disagreements(shards: Sequence[CellResult]) -> list[str]:
    """Returns a sentence for each way in which the shards fail to be parts of one run."""
    ran = [shard for shard in shards if shard.observed]
    errors = []
    for key, words in _MUST_MATCH.items():
        if len({shard.origin.get(key) for shard in ran}) <= 1:
            continue
        if key == "passed":
            remedy = f"Give {', '.join(_variables_that_differ(ran))} one value in every job."
        else:
            remedy = "Run them all again from one checkout."
        errors.append(f"its shards ran with different {words}. {remedy}")

    splits: dict[str, set[str]] = defaultdict(set)
    for shard in ran:
        for suite, digest in _shard_of(shard).shared_out.items():
            splits[suite].add(digest)
    for suite, digests in splits.items():
        if len(digests) > 1:
            errors.append(
                f"suite {suite}: its shards collected different tests, so a test may have been in none of them. "
                "Give the tests ids that are the same in every process and on every machine."
            )
    return errors


def _variables_that_differ(records: Sequence[CellResult]) -> list[str]:
    """Returns the variables of `pass_env` that did not have one value in all the records."""
    marks = [set(record.origin.get("passed", "").split()) for record in records]
    not_in_all = set.union(*marks) - set.intersection(*marks)
    return sorted({mark.partition("=")[0] for mark in not_in_all})


# Pooling the runs of a cell.


def _records_to_show(records: Sequence[CellResult], missing: CellResult | None) -> list[CellResult]:
    """Returns what to show of one cell's records, with those of the same set-up pooled.

    A real result supersedes a stand-in's. A stand-in never clears `missing`.
    """
    attempted = [record for record in records if record.status in ATTEMPTED]
    real = [record for record in attempted if not record.stand_ins]
    alike: dict[Hashable, list[CellResult]] = defaultdict(list)
    for record in real or attempted:
        alike[tuple(_identity(record).values())].append(record)
    shown = [_pool(group) for group in alike.values()]
    if missing and not real:
        shown.insert(0, missing)
    return shown or [_first_reported(records)]


def _identity(record: CellResult) -> dict[str, Hashable]:
    """Returns all that two records must share to be pooled, under the words for it."""
    facts = record.observed
    identity: dict[str, Hashable] = {}
    for key, words in _MUST_MATCH.items():
        identity[words] = record.origin.get(key)
    identity["hardware"] = facts.get("cpu_model"), facts.get("gpu"), facts.get("driver")
    identity["machines' settings"] = frozenset(record.machine.items())
    identity["stand-ins"] = record.stand_ins
    identity["claims"] = record.is_true
    return identity


def _why_apart(records: Sequence[CellResult]) -> str:
    values: dict[str, set[Hashable]] = defaultdict(set)
    for record in records:
        if record.observed:
            for words, value in _identity(record).items():
                values[words].add(value)
    differing = [words for words in values if len(values[words]) > 1]
    if differing:
        return f"their {' and '.join(differing)} differ"
    return "not all of them ran"


def _pool(records: Sequence[CellResult]) -> CellResult:
    """Adds up several runs of one set-up, as if they were the repeats of one run."""
    if len(records) == 1:
        return records[0]
    cell = _without_results(records[0])
    cell.seconds = sum(record.seconds for record in records)
    for record in records:
        _add_files_and_observations(cell, record)
        for suite, results in record.results.items():
            pooled = cell.results.setdefault(suite, {})
            for id, result in results.items():
                if id in pooled:
                    pooled[id] += result
                else:
                    pooled[id] = result
    _settle_status(cell, _errors_of(records)[:1])
    return cell


# What joining and pooling share.


def _first_reported(records: Sequence[CellResult]) -> CellResult:
    """Picks among records of which none ran. One that gives a reason says more than one that is missing."""
    for record in records:
        if record.status is not Status.MISSING:
            return record
    return records[0]


def _without_results(record: CellResult) -> CellResult:
    return replace(record, results={}, comparisons={}, folders=(), coverage_files=())


def _add_files_and_observations(cell: CellResult, record: CellResult) -> None:
    cell.folders += record.folders
    cell.compared = cell.compared | record.compared
    cell.coverage_files += record.coverage_files
    for site, comparison in record.comparisons.items():
        cell.add_comparison(site, comparison)
    cell.is_narrowed = cell.is_narrowed and record.is_narrowed
    if record.observed.get("framework_imported"):
        cell.observed = {**cell.observed, "framework_imported": True}
    if "used_gpu" in cell.observed:
        used_gpu = any_used([cell.observed["used_gpu"], record.observed.get("used_gpu")])
        cell.observed = {**cell.observed, "used_gpu": used_gpu}
    if record.observed.get("gpu_memory", 0) > cell.observed.get("gpu_memory", 0):
        cell.observed = {**cell.observed, "gpu_memory": record.observed["gpu_memory"]}


def _errors_of(records: Sequence[CellResult]) -> list[str]:
    return [record.reason or "" for record in records if record.status is Status.ERROR]


def _settle_status(cell: CellResult, errors: Sequence[str]) -> None:
    if errors:
        cell.status, cell.reason = Status.ERROR, "\n".join(dict.fromkeys(errors))
    elif cell.failing:
        cell.status, cell.reason = Status.FAILED, None
    else:
        cell.status, cell.reason = Status.PASSED, cell.nothing_tested

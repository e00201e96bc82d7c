"""Joins the shards of a cell, checks that they shared out the same tests, and judges their coverage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchgrid.probe.protocol.events import CoverageShare
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.ids import SESSION
from benchgrid.results.model import ATTEMPTED, CellResult, Result, ShardRecord, Status, badness

MUST_MATCH = {"lock": "locks", "sources": "sources", "settings": "settings"}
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
    if not lost:
        _judge_coverage(cell, shards)
    errors = [shard.reason or "" for shard in shards if shard.status is Status.ERROR]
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
                _keep_worse(cell, suite, id, result)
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


def _keep_worse(cell: CellResult, suite: str, id: str, result: Result) -> None:
    """Adds a result. Each shard reports a file that cannot be imported, and that is one failure."""
    results = cell.results.setdefault(suite, {})
    results[id] = min(results[id], result, key=badness) if id in results else result


def _disagreements(shards: Sequence[CellResult]) -> Iterator[str]:
    ran = [shard for shard in shards if shard.observed]
    for key, words in MUST_MATCH.items():
        if len({shard.origin.get(key) for shard in ran}) > 1:
            yield f"its shards ran with different {words}. Run them all again from one checkout."
    for suite in dict.fromkeys(suite for shard in ran for suite in _shard(shard).shared_out):
        if len({_shard(shard).shared_out.get(suite) for shard in ran} - {None}) > 1:
            yield (
                f"suite {suite}: its shards collected different tests, so a test may have been in none of them. "
                "Give the tests ids that are the same in every process and on every machine."
            )


def _judge_coverage(cell: CellResult, shards: Sequence[CellResult]) -> None:
    """Holds each suite's combined coverage to its threshold, by the rule of coverage.py."""
    for suite in dict.fromkeys(suite for shard in shards for suite in _shard(shard).coverage):
        shares = [share for shard in shards for share in _shard(shard).coverage.get(suite, [])]
        threshold, precision = min(each.threshold for each in shares), max(each.precision for each in shares)
        percent = _percent_covered(shares)
        sentence = f"The shards together cover {percent:.2f}%, and {threshold:g}% is required."
        cell.add_summary(suite, sentence)
        if round(percent, precision) < threshold or percent < threshold == 100:
            _keep_worse(cell, suite, SESSION, Result.of(Execution(SESSION, Outcome.ERROR, message=sentence)))


def _percent_covered(shares: Sequence[CoverageShare]) -> float:
    totals: dict[str, int] = {}
    missed: dict[str, set[str]] = {}
    for share in shares:
        totals |= share.totals
        for file, parts in share.missed.items():
            missed[file] = missed[file].intersection(parts) if file in missed else set(parts)
    total = sum(totals.values())
    return 100 * (total - sum(map(len, missed.values()))) / total if total else 0

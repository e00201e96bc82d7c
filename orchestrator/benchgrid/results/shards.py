"""Joins the shards of a cell, and checks that they shared out the same tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchgrid.results import thresholds
from benchgrid.results.model import ATTEMPTED, CellResult, ShardRecord, Status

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
        errors += thresholds.judge(cell, [_shard(shard).coverage for shard in shards])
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

"""Judges a coverage threshold on all the parts of a suite together: its shards, and its sessions."""

from collections.abc import Mapping, Sequence

from benchgrid.probe.protocol.events import CoverageShare
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.ids import SESSION
from benchgrid.results.model import CellResult, CoverageRecord, Result


def judge(cell: CellResult, journals: Sequence[Mapping[str, CoverageRecord]]) -> list[str]:
    """Holds each suite's coverage to its threshold, by the rule of coverage.py, and adds the verdicts to a cell.

    Returns the cell's errors: a threshold that could not be judged must not leave it green.
    """
    not_judged = []
    for suite in dict.fromkeys(suite for journal in journals for suite in journal):
        records = [journal[suite] for journal in journals if suite in journal]
        shares = [share for record in records for share in record.shares]
        has_loss = any(record.has_loss for record in records)
        if shares:
            threshold = min(share.threshold for share in shares)
        else:  # Either pytest-cov has judged it, or no session came to its end.
            threshold = max(record.threshold for record in records) if has_loss else 0
        if not threshold:
            continue
        percent, precision = _percent_covered(shares), max((share.precision for share in shares), default=0)
        parts = "shards" if len(journals) > 1 else "sessions"
        sentence = f"The {parts} together cover {percent:.2f}%, and {threshold:g}% is required."
        if round(percent, precision) >= threshold and not percent < threshold == 100:
            cell.add_summary(suite, sentence)
        elif has_loss:
            not_judged.append(
                f"suite {suite}: its coverage threshold of {threshold:g}% was not judged, "
                "since a process ended early and lost some of its data"
            )
        else:
            cell.add_summary(suite, sentence)
            cell.keep_worse(suite, SESSION, Result.of(Execution(SESSION, Outcome.ERROR, message=sentence)))
    if cell.failing:
        cell.notes += tuple(not_judged)
        return []
    return not_judged


def _percent_covered(shares: Sequence[CoverageShare]) -> float:
    totals: dict[str, int] = {}
    missed: dict[str, set[str]] = {}
    for share in shares:
        totals |= share.totals
        for file, parts in share.missed.items():
            missed[file] = missed[file].intersection(parts) if file in missed else set(parts)
    total = sum(totals.values())
    return 100 * (total - sum(map(len, missed.values()))) / total if total else 0

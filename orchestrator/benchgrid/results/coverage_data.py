"""Keeps the data files of coverage.py with the results, and hands them out under a checkout's paths."""

import contextlib
import shutil
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchgrid.probe.protocol.events import CoverageShare
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.ids import SESSION
from benchgrid.results.model import CellResult, CoverageRecord, Result

STORED_ROOT = "/work/src"
"""Where the sources are in the files that a cell's folder keeps, whichever engine and machine ran it."""
FOLDER = "coverage"


def move_root(file: Path, old: str, new: str) -> bool:
    """Changes the folder at which the measured files' paths start. Returns False if it is no data file."""
    old, new = old.rstrip("/"), new.rstrip("/")
    try:
        with (
            contextlib.closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", uri=True)) as data,
            data,
        ):
            data.execute(
                "UPDATE OR REPLACE file SET path = :new || substr(path, length(:old) + 1) "
                "WHERE instr(path || '/', :old || '/') = 1",
                {"old": old, "new": new},
            )
    except sqlite3.Error:
        return False
    return True


def copy(file: Path, target: Path, old: str, new: str) -> bool:
    """Copies a data file, with its paths moved. Returns False, and leaves no copy, if it is not one."""
    if not file.is_file():
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, target)
    if not (is_data := move_root(target, old, new)):
        target.unlink()
    return is_data


def export(cells: Sequence[CellResult], checkout: Path, folder: Path) -> int:
    """Writes all the cells' data into a folder, for `coverage combine`. Returns the number of files."""
    return sum(
        copy(file, folder / f".coverage.{cell.name}.{file.stem}", STORED_ROOT, str(checkout))
        for cell in cells
        for file in cell.coverage_files
    )


def judge_thresholds(cell: CellResult, journals: Sequence[Mapping[str, CoverageRecord]]) -> list[str]:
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

"""A run's coverage: the data files of coverage.py, and the thresholds that no single session could judge."""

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
    uri = f"{file.absolute().as_uri()}?mode=rw"  # Without the mode, SQLite would create a missing file.
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as data, data:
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
    is_data = move_root(target, old, new)
    if not is_data:
        target.unlink()
    return is_data


def export(cells: Sequence[CellResult], checkout: Path, folder: Path) -> int:
    """Writes all the cells' data into a folder, for `coverage combine`. Returns the number of files."""
    written = 0
    for cell in cells:
        for file in cell.coverage_files:
            if copy(file, folder / f".coverage.{cell.name}.{file.stem}", STORED_ROOT, str(checkout)):
                written += 1
    return written


def judge_thresholds(cell: CellResult, journals: Sequence[Mapping[str, CoverageRecord]]) -> list[str]:
    """Checks each suite's coverage, over all its shards and sessions, and adds the verdicts to the cell.

    Returns the cell's errors: a threshold that could not be judged must not leave it green.
    """
    parts = "shards" if len(journals) > 1 else "sessions"
    not_judged = []
    for suite, coverage in _joined_by_suite(journals).items():
        threshold = _threshold_to_judge(coverage)
        if not threshold:
            continue
        percent = _percent_covered(coverage.shares)
        sentence = f"The {parts} together cover {percent:.2f}%, and {threshold:g}% is required."
        if _is_enough(percent, threshold, coverage.shares):
            cell.add_summary(suite, sentence)
        elif coverage.has_loss:
            not_judged.append(
                f"suite {suite}: its coverage threshold of {threshold:g}% was not judged, "
                "since a process ended early and lost some of its data"
            )
        else:
            cell.add_summary(suite, sentence)
            cell.add_result(suite, SESSION, Result.of(Execution(SESSION, Outcome.ERROR, message=sentence)))
    if cell.failing:  # It is red already, so a note is enough.
        cell.notes += tuple(not_judged)
        return []
    return not_judged


def _joined_by_suite(journals: Sequence[Mapping[str, CoverageRecord]]) -> dict[str, CoverageRecord]:
    suites: dict[str, CoverageRecord] = {}
    for journal in journals:
        for suite, record in journal.items():
            joined = suites.setdefault(suite, CoverageRecord())
            joined.threshold = max(joined.threshold, record.threshold)
            joined.shares += record.shares
            joined.has_loss |= record.has_loss
    return suites


def _threshold_to_judge(coverage: CoverageRecord) -> float:
    """Returns the percentage that a suite must cover, or 0 if nothing is left to judge."""
    if coverage.shares:
        return min(share.threshold for share in coverage.shares)
    if coverage.has_loss:  # No session came to its end.
        return coverage.threshold
    return 0  # pytest-cov has judged it.


def _is_enough(percent: float, threshold: float, shares: Sequence[CoverageShare]) -> bool:
    """Applies the rule of coverage.py: the total is rounded first, but only all of the code counts as 100%."""
    if threshold == 100 and percent < 100:
        return False
    precision = max((share.precision for share in shares), default=0)
    return round(percent, precision) >= threshold


def _percent_covered(shares: Sequence[CoverageShare]) -> float:
    totals: dict[str, int] = {}
    missed_by_all: dict[str, set[str]] = {}
    for share in shares:
        totals |= share.totals
        for file, missed in share.missed.items():
            if file in missed_by_all:
                missed_by_all[file].intersection_update(missed)
            else:
                missed_by_all[file] = set(missed)
    total = sum(totals.values())
    if not total:
        return 0
    covered = total - sum(len(missed) for missed in missed_by_all.values())
    return 100 * covered / total

"""Keeps the data files of coverage.py with the results, and hands them out under a checkout's paths."""

import contextlib
import shutil
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from benchgrid.results.model import CellResult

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

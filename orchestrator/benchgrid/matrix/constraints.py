"""Reads the files that `constraints` names."""

from pathlib import Path

from benchgrid.files import digest
from benchgrid.matrix.changes import ConstraintsFile
from benchgrid.matrix.requirements import read_requirements


def read_constraints(path: Path) -> ConstraintsFile:
    """Reads a lock or a file of pip's constraints. Raises RequirementsFileError with advice."""
    if path.suffix in (".lock", ".toml"):
        return ConstraintsFile(path, digest(path.read_text("utf-8-sig", errors="replace")))
    return ConstraintsFile(path, digest(sorted(read_requirements(path))))

"""Finds the path that was meant, for one that does not exist."""

import os
from pathlib import Path

from benchgrid.errors import nearest


def nearest_path(folder: Path, path: Path) -> Path | None:
    """Returns an existing path, relative to `folder`, with each misspelt part corrected, or else None."""
    found = Path()
    for part in path.parts:
        if os.path.exists(folder / found / part):
            found /= part
        elif near := nearest(part, _names_in(folder / found)):
            found /= near[0]
        else:
            return None
    return found if os.path.exists(folder / found) else None


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []

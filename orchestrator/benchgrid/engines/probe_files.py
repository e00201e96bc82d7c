"""The probe as it enters a cell: our own installed copy, so that no image holds a part of benchgrid."""

from collections.abc import Iterator
from pathlib import Path

import threadpoolctl

from benchgrid import probe


def files() -> Iterator[tuple[str, Path]]:
    package = Path(probe.__file__).parent
    for path in sorted(package.rglob("*.py")):
        yield f"{probe.NAME_IN_CELL}/{path.relative_to(package)}", path
    # Under a private name, so that a test which imports threadpoolctl gets the cell's own, or none.
    yield f"{probe.NAME_IN_CELL}/_threadpoolctl.py", Path(threadpoolctl.__file__)

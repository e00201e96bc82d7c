"""Keeps the arrays that the cells have saved, and hands them on. The host never reads what is in them."""

import contextlib
import shutil
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchgrid.probe.protocol.tracing import Step

MOST_BYTES = 256 * 2**20
MOST_STEPS = 20_000
"""These two limit what one run is asked to save."""


class ArrayStore:
    """Arrays by their digests, in the archives in which they came."""

    def __init__(self) -> None:
        self._archives: dict[str, zipfile.ZipFile] = {}

    def add(self, file: Path) -> None:
        """Takes in the archive that a run has saved."""
        # A test that has ended its process leaves no archive, or half of one.
        with contextlib.suppress(FileNotFoundError, zipfile.BadZipFile):
            archive = zipfile.ZipFile(file)
            if not archive.namelist():
                archive.close()
            for name in archive.namelist():
                self._archives.setdefault(name.removesuffix(".npy"), archive)

    def has(self, digests: Iterable[str]) -> bool:
        return all(digest in self._archives for digest in digests)

    def read(self, digest: str) -> bytes | None:
        return self._archives[digest].read(f"{digest}.npy") if digest in self._archives else None

    def write(self, digests: Iterable[str], file: Path) -> None:
        """Copies some of the arrays into a new archive."""
        with zipfile.ZipFile(file, "w") as archive:
            for digest in set(digests):
                name = f"{digest}.npy"
                with (
                    self._archives[digest].open(name) as source,
                    archive.open(name, "w", force_zip64=True) as copy,
                ):
                    shutil.copyfileobj(source, copy, 2**20)

    def close(self) -> None:
        for archive in set(self._archives.values()):
            archive.close()


def first_that_fit(steps: Sequence[Step]) -> list[Step]:
    """Returns as many steps from the start as one run can save the outputs of, and at least one."""
    fitting: list[Step] = []
    size = 0
    for step in steps[:MOST_STEPS]:
        size += step.output_bytes
        if size > MOST_BYTES and fitting:
            break
        fitting.append(step)
    return fitting


def spread_that_fits(steps: Sequence[Step]) -> list[Step]:
    """Returns all the steps if one run can save their inputs and outputs, and otherwise an even sample."""
    small = []
    size = 0
    for step in steps:
        own_size = step.input_bytes + step.output_bytes
        if own_size <= MOST_BYTES:
            small.append(step)
            size += own_size
    # An odd stride does not fall into step with the pairs of a call and its operation.
    stride = max(size // MOST_BYTES, len(small) // MOST_STEPS) + 1
    return small[:: stride | 1]

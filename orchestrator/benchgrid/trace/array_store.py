"""Keeps the arrays that the cells have saved, and hands them on. The host never reads what is in them."""

import contextlib
import itertools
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
        # A test that has ended its process leaves no archive, or half of one.
        with contextlib.suppress(FileNotFoundError, zipfile.BadZipFile):
            archive = zipfile.ZipFile(file)
            if not archive.namelist():
                archive.close()
            self._archives = {
                name.removesuffix(".npy"): archive for name in archive.namelist()
            } | self._archives

    def has(self, digests: Iterable[str]) -> bool:
        return all(digest in self._archives for digest in digests)

    def write(self, digests: Iterable[str], file: Path) -> None:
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
    sizes = itertools.accumulate(step.output_bytes for step in steps[:MOST_STEPS])
    return list(steps[: max(1, sum(size <= MOST_BYTES for size in sizes))])


def spread_that_fits(steps: Sequence[Step]) -> list[Step]:
    """Returns all the steps if one run can save their inputs and outputs, and otherwise an even sample."""
    small = [step for step in steps if step.input_bytes + step.output_bytes <= MOST_BYTES]
    size = sum(step.input_bytes + step.output_bytes for step in small)
    # An odd stride does not fall into step with the pairs of a call and its operation.
    stride = max(size // MOST_BYTES, len(small) // MOST_STEPS) + 1
    return small[:: stride | 1]

"""Finds the data files that coverage.py writes while a suite runs, however it was started."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import uuid
from typing import Iterator

from ..protocol.events import CoverageWritten
from ..protocol.requests import Launch
from .channel import HostChannel


@contextlib.contextmanager
def reporting_coverage_files(host: HostChannel, launch: Launch) -> Iterator[None]:
    """Tells the host of each data file that is written under its usual name during the block."""
    stem = glob.escape(os.path.join(launch.cwd, launch.env.get("COVERAGE_FILE") or ".coverage"))

    def versions() -> set[tuple[str, int]]:
        files = filter(os.path.isfile, [*glob.glob(stem), *glob.glob(f"{stem}.*")])
        return {(file, os.stat(file).st_mtime_ns) for file in files}

    before = versions()
    try:
        yield
    finally:
        for file, _ in sorted(versions() - before):
            host.send(CoverageWritten(file))


def set_aside(host: HostChannel, data_file: str, folder: str) -> None:
    """Keeps the data of a session that was cut short, for the next one to add to, and tells the host of it."""
    os.makedirs(folder, exist_ok=True)
    for file in [data_file, *glob.glob(f"{glob.escape(data_file)}.*")]:
        if os.path.isfile(file) and not file.endswith("-journal"):
            kept = os.path.join(folder, uuid.uuid4().hex)
            # The file itself may hold another suite's data too. The others are this session's parts.
            (shutil.copyfile if file == data_file else shutil.move)(file, kept)
            host.send(CoverageWritten(kept))

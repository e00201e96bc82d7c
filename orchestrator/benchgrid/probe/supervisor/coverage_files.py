"""Finds the data files that coverage.py writes while a suite runs, however it was started."""

from __future__ import annotations

import contextlib
import glob
import os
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
    yield
    for file, _ in sorted(versions() - before):
        host.send(CoverageWritten(file))

"""A job is a cell with all that was decided about it before the run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.cancel import Cancel
from benchgrid.engines.protocol import Engine
from benchgrid.execution.arguments import Arguments
from benchgrid.execution.budget import Budget
from benchgrid.execution.sources import Snapshot
from benchgrid.hardware.fit import Fit
from benchgrid.images.lock import Image
from benchgrid.matrix.cell import Cell
from benchgrid.results.store import Event, RunRequest

Listener = Callable[[str, Event], None]
"""Hears each cell's events. Besides the stored ones there are `activity`, `live` and `finished`."""


@dataclass(frozen=True)
class Job:
    cell: Cell
    fit: Fit
    image: Image | None = None
    refusal: Event | None = None
    """An `error` or `unavailable` event, for a cell that is known not to run."""
    notes: Sequence[str] = ()
    rerun: Sequence[str] = ()


@dataclass(frozen=True)
class Context:
    """What the jobs of one run share."""

    folder: Path
    engine: Engine
    snapshot: Snapshot
    request: RunRequest
    arguments: Arguments
    budget: Budget
    cancel: Cancel
    listener: Listener
    live: bool = False

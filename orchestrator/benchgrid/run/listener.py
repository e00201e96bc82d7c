"""What a run tells whoever is watching it, beside the events that it stores."""

from collections.abc import Callable
from dataclasses import dataclass

from benchgrid.probe.protocol.events import LiveText
from benchgrid.results.events import JournalEvent


@dataclass(frozen=True)
class StatusChanged:
    """What a cell is doing now, such as building or waiting."""

    text: str


@dataclass(frozen=True)
class WriteFailed:
    """Says that a cell's results could not be stored."""

    reason: str


@dataclass(frozen=True)
class CellFinished:
    """The last that is heard of a cell, however it ended."""


CellEvent = JournalEvent | LiveText | StatusChanged | WriteFailed | CellFinished
Listener = Callable[[str, CellEvent], None]
"""Is called with a task's title and an event, from any thread."""

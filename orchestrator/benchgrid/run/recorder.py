"""Sends all that happens in a cell to its journal, its progress, and whoever is watching."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchgrid.probe.protocol.events import LiveText
from benchgrid.results import store
from benchgrid.results.events import JournalEvent
from benchgrid.results.journal import Journal
from benchgrid.run.resuming import CellProgress
from benchgrid.run.tasks import Task

_LOG_BYTES = 16 * 2**20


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


class CellRecorder:
    """Records one task's events."""

    def __init__(self, run: Path, task: Task, listener: Listener) -> None:
        self.folder = store.cell_folder(run, task.cell.name, task.shard)
        self.progress = CellProgress()
        self._title, self._listener = task.title, listener

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Keeps the journal open during the block."""
        with contextlib.closing(Journal(self.folder)) as self._journal:
            yield

    def record(self, event: JournalEvent) -> None:
        """Stores an event, and passes it to the listener."""
        self._journal.write(event)
        self.progress.add(event)
        self.broadcast(event)

    def broadcast(self, event: CellEvent) -> None:
        """Passes an event to the listener, without storing it."""
        self._listener(self._title, event)

    def set_status(self, text: str) -> None:
        self.broadcast(StatusChanged(text))

    def log_console(self, text: str) -> None:
        """Appends what pytest wrote to its terminal to `pytest.log`."""
        with (self.folder / "pytest.log").open("a", errors="backslashreplace") as log:
            if log.tell() < _LOG_BYTES:
                log.write(text)

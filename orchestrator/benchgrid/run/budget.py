"""Shares the host's cores and memory among cells, in the order in which they ask."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from benchgrid.cancel import Cancel
from benchgrid.hardware.host import Host
from benchgrid.matrix.cell import Cell

# For a cell without `memory`: about what importing a framework and running small tests takes.
_MEMORY_WITH_FRAMEWORK = 2 * 2**30
_MEMORY_WITHOUT = 2**29


@dataclass(frozen=True)
class Need:
    """A share of the host: cores, and bytes of memory."""

    cores: int
    memory: int = 0

    @classmethod
    def of(cls, cell: Cell) -> "Need":
        """Returns the share that a cell takes while it runs."""
        usual = _MEMORY_WITHOUT if cell.values["framework"] == "none" else _MEMORY_WITH_FRAMEWORK
        return cls(cell.threads, cell.memory or usual)


class Budget:
    """The host's cores and memory, and who holds how much of them."""

    def __init__(self, host: Host, jobs: int | None, cancel: Cancel) -> None:
        self.jobs = jobs or host.cores
        # Asking for more jobs than there are cores is asking to share them.
        self.everything = Need(max(host.cores, self.jobs), host.memory)
        self._cancel = cancel
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()
        self._held: dict[object, Need] = {}

    @contextlib.contextmanager
    def hold(self, need: Need) -> Iterator[None]:
        """Waits for its turn and for room, and holds the share until the block ends."""
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            try:
                while self._queue[0] is not ticket or not self._has_room(need):
                    self._cancel.check()
                    self._changed.wait(0.2)
                self._held[ticket] = need
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                del self._held[ticket]
                self._changed.notify_all()

    def room_for(self, need: Need) -> int:
        """Returns how many such shares the host has, and at least 1."""
        by_memory = self.everything.memory // need.memory if need.memory else self.jobs
        return max(1, min(self.jobs, self.everything.cores // need.cores, by_memory))

    def _has_room(self, need: Need) -> bool:
        """Checks whether a share fits beside those that are held. One larger than the host runs alone."""
        if not self._held:
            return True
        shares = [*self._held.values(), need]
        return (
            len(shares) <= self.jobs
            and sum(share.cores for share in shares) <= self.everything.cores
            and sum(share.memory for share in shares) <= self.everything.memory
        )

"""Lets the shards of a cell share the card that it was lent, as far as the card's memory allows.

Most suites leave a card idle while they compile, so several processes keep it busier than one does.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchgrid.cancel import Cancel
from benchgrid.frameworks import PREALLOCATION
from benchgrid.hardware import gpu_locks
from benchgrid.hardware.gpus import Gpu
from benchgrid.matrix.cell import Cell

CONTEXT_MEMORY = 2**29
"""About the least that a process takes of a card. It stands for the need of a shard that was never measured."""
_NO_LIMIT = 999


def room_on(gpu: Gpu, cell: Cell, size: int) -> int:
    """Returns how many of a cell's shards fit on a card if each takes so many bytes, and at least 1."""
    # Processes that each span several cards can deadlock in their collectives.
    if gpu.is_exclusive or cell.gpu_count > 1 or _preallocates(cell):
        return 1
    if gpu.free_memory is None:
        return _NO_LIMIT
    return max(1, gpu.free_memory // max(size, CONTEXT_MEMORY))


def _preallocates(cell: Cell) -> bool:
    for env in (cell.changes.env, *(suite.env for suite in cell.suites)):
        for name, (off, _) in PREALLOCATION.items():
            if env.get(name, off).lower() != off:
                return True
    return False


@dataclass(eq=False)
class Seat:
    """One sandbox's place on some GPUs."""

    loan: "_Loan"
    had_company: bool = False

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        return self.loan.gpus

    def share_of(self, in_use: int) -> int:
        """Takes a measure of the whole card's memory, and returns what that comes to for each shard on it."""
        share = in_use // len(self.loan.seats)
        self.loan.owner.size = max(self.loan.owner.size, share)
        return share


@dataclass(eq=False)
class _Loan:
    """GPUs that are locked for a cell until the last of its seats on them is given up."""

    owner: "_Owner"
    gpus: tuple[Gpu, ...]
    lock: contextlib.ExitStack
    seats: list[Seat] = field(default_factory=list)


@dataclass
class _Owner:
    """What a cell holds."""

    loans: list[_Loan] = field(default_factory=list)
    size: int = 0
    """The bytes that one of its shards takes, as far as that has been measured."""
    turn: threading.Lock = field(default_factory=threading.Lock)
    """Only one of its shards looks for a seat at a time, so that they all find the same card."""


class Cards:
    """The GPUs that one executor holds, and who is on each.

    Nothing waits for a seat while it holds one, or holds any cores, so there can be no deadlock.
    """

    def __init__(self, cancel: Cancel) -> None:
        self._cancel = cancel
        self._changing = threading.Lock()
        self._owners: dict[str, _Owner] = defaultdict(_Owner)

    @contextlib.contextmanager
    def seat(self, cell: Cell, candidates: Sequence[Gpu], size: int | None) -> Iterator[Seat]:
        """Waits for a seat. `size` is the memory of a shard that may share its card. With None it sits alone."""
        with self._changing:
            owner = self._owners[cell.name] if size and candidates else _Owner()
            owner.size = max(owner.size, size or 0)
        with owner.turn:
            seat = self._find(owner, cell, candidates)
        try:
            yield seat
        finally:
            with self._changing:
                seat.loan.seats.remove(seat)
                if not seat.loan.seats:
                    owner.loans.remove(seat.loan)
                    seat.loan.lock.close()

    def _find(self, owner: _Owner, cell: Cell, candidates: Sequence[Gpu]) -> Seat:
        """Joins the cell's other shards if there is room, and else takes whichever comes first: room or a free card."""
        joined: list[Seat] = []

        def join() -> bool:
            with self._changing:
                for loan in owner.loans:
                    if len(loan.seats) < room_on(loan.gpus[0], cell, owner.size):
                        joined.append(_sit_down(loan))
                        return True
            return False

        lock = contextlib.ExitStack()
        gpus = lock.enter_context(gpu_locks.borrow(candidates, cell.gpu_count, self._cancel, join))
        if joined:
            lock.close()
            return joined[0]
        with self._changing:
            owner.loans.append(_Loan(owner, gpus, lock))
            return _sit_down(owner.loans[-1])


def _sit_down(loan: _Loan) -> Seat:
    loan.seats.append(Seat(loan))
    for seat in loan.seats:
        seat.had_company |= len(loan.seats) > 1
    return loan.seats[-1]

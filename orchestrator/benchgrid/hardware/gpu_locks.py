"""Lends each GPU to one cell at a time, across all runs on a machine."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchgrid.cancel import Cancel
from benchgrid.files import BusyError, locked
from benchgrid.hardware.gpus import Gpu

# Not in the cache or TMPDIR, since all users and runners must share these files.
_LOCKS = Path("/tmp")
_RIGHT_TO_GATHER = "gathering"


@contextlib.contextmanager
def borrow(
    candidates: Sequence[Gpu], count: int, cancel: Cancel, unless: Callable[[], bool] = lambda: False
) -> Iterator[tuple[Gpu, ...]]:
    """Waits for so many candidates of one model, and holds them during the block.

    It gives none if there is no candidate, or once `unless` says that none is needed any more.

    Two cells that each kept one GPU while waiting for a second would wait for ever. A cell that kept none might
    never find two free at once. So one cell on the machine at a time has the right to keep what it has gathered.
    """
    with contextlib.closing(_HeldLocks()) as held:
        lent: tuple[Gpu, ...] = ()
        while not unless():
            lent = _take_set(candidates, count, held)
            if lent or not candidates:
                break
            if count == 1 or not held.take(_RIGHT_TO_GATHER):
                held.close()
            cancel.sleep(0.2)
        held.keep_only([gpu.uuid for gpu in lent])
        yield lent


class _HeldLocks:
    """Lock files that can be taken and released in any order."""

    def __init__(self) -> None:
        self._held: dict[str, contextlib.ExitStack] = {}

    def take(self, name: str) -> bool:
        """Takes a lock if it is free, and returns whether it is now held."""
        if name not in self._held:
            file = _LOCKS / f"benchgrid-{name.replace('/', '_')}.lock"
            stack = contextlib.ExitStack()
            try:
                stack.enter_context(locked(file))
            except BusyError:
                return False
            with contextlib.suppress(PermissionError):
                file.chmod(0o666)  # Under a strict umask, no other user could ever open it.
            self._held[name] = stack
        return True

    def keep_only(self, names: Sequence[str]) -> None:
        for name in self._held.keys() - names:
            self._held.pop(name).close()

    def close(self) -> None:
        self.keep_only([])


def _take_set(candidates: Sequence[Gpu], count: int, held: _HeldLocks) -> tuple[Gpu, ...]:
    """Takes free candidates until it holds enough of one model, and returns those, or none."""
    by_model: dict[str, list[Gpu]] = {}
    for gpu in candidates:
        if held.take(gpu.uuid):
            taken = by_model.setdefault(gpu.model, [])
            taken.append(gpu)
            if len(taken) == count:
                return tuple(taken)
    return ()

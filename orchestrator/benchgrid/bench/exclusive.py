"""Keeps two commands that time benchmarks on one machine from doing so at once."""

import contextlib
from collections.abc import Iterator

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.files import BusyError, locked
from benchgrid.notices import notify


@contextlib.contextmanager
def sole_timer(cancel: Cancel) -> Iterator[None]:
    """Waits until no other command with this cache is timing benchmarks. They would all pick the same cores."""
    file = settings.cache("logs") / "timing.lock"
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(file))
        except BusyError:
            notify("Waiting for another command that is timing benchmarks on this machine.")
            stack.enter_context(locked(file, wait=cancel.sleep))
        yield

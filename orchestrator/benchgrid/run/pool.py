"""Runs functions on threads, and stops them all within seconds on Ctrl-C."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Sequence

from benchgrid.cancel import Cancel

_SECONDS_TO_STOP = 15


def run_all(lanes: Sequence[tuple[Sequence[Callable[[], None]], int]], cancel: Cancel) -> bool:
    """Runs each list of functions on so many threads, and returns whether Ctrl-C stopped them.

    The first error in any of them is raised here.
    """
    errors: list[BaseException] = []
    endings = []
    for functions, width in lanes:
        pending: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        for function in functions:
            pending.put(function)
        for _ in range(min(width, len(functions))):
            done = threading.Event()
            endings.append(done)
            # A daemon, so that one which is stuck on a frozen Docker cannot keep the process alive.
            threading.Thread(target=_work, args=(pending, cancel, errors, done), daemon=True).start()
    is_interrupted = False
    try:
        for done in endings:
            done.wait()
    except KeyboardInterrupt:
        is_interrupted = True
        _stop(endings, cancel)
    if errors:
        raise errors[0]
    return is_interrupted


def run_each(functions: Sequence[Callable[[], None]], width: int, cancel: Cancel) -> None:
    """Runs one list of functions on so many threads, and raises KeyboardInterrupt once Ctrl-C has stopped them."""
    if run_all([(functions, width)], cancel):
        raise KeyboardInterrupt


def _stop(endings: Sequence[threading.Event], cancel: Cancel) -> None:
    """Tells the threads to stop, and gives them some seconds to clean up."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while time.monotonic() < deadline and not all(done.is_set() for done in endings):
        # A second signal may only be nox passing on the first, so it does not cut the clean-up short.
        with contextlib.suppress(KeyboardInterrupt):
            if not cancel.requested:
                cancel.request()
            time.sleep(0.02)
    cancel.request()


def _work(
    pending: queue.SimpleQueue[Callable[[], None]],
    cancel: Cancel,
    errors: list[BaseException],
    done: threading.Event,
) -> None:
    """Runs the pending functions until none is left. An error in one stops all the threads."""
    try:
        with contextlib.suppress(queue.Empty):
            while not cancel.requested:
                pending.get_nowait()()
    except BaseException as error:
        errors.append(error)
        cancel.request()
    finally:
        done.set()

"""The supervisor's end of the pipe from which a debugger reads what the user types."""

from __future__ import annotations

import contextlib
import os

from .channel import HostChannel


class Keyboard:
    def __init__(self, host: HostChannel, path: str) -> None:
        os.mkfifo(path)
        self.is_wanted = False
        """Whether a debugger has opened the other end."""
        self._host = host
        self._pipe: int | None = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def pass_on(self) -> None:
        """Writes as much of the typed text as the pipe takes, and closes the pipe after the last of it."""
        if self._pipe is None or not self.is_wanted:
            return
        typed = self._host.typed
        with contextlib.suppress(BlockingIOError):
            del typed[: os.write(self._pipe, typed)]
        if self._host.has_typing_ended and not typed:
            self.close()

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None

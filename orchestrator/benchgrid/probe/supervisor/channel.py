"""The supervisor's channel to the host: requests on standard input, events on standard output.

What the user types for a debugger comes the same way, and `Keyboard` passes it on to the test process.
"""

from __future__ import annotations

import contextlib
import json
import os
import select

from ..protocol.events import Stopped, SupervisorEvent
from ..protocol.requests import Request, TypedText, parse_host_message


class HostGoneError(Exception):
    """The host has closed the channel, or asked to stop."""


class HostChannel:
    def __init__(self) -> None:
        self.typed = bytearray()
        """What the user has typed, and no debugger has been given yet."""
        self.has_typing_ended = False
        self._requests: list[Request] = []
        self._is_closed = self._is_asked_to_stop = False
        self._unread = b""
        self._unsent: list[str] = []

    def next_request(self) -> Request:
        self.flush()
        while not (self._requests or self._is_closed):
            self._read()
        if self._is_closed:
            raise HostGoneError
        return self._requests.pop(0)

    @property
    def is_gone(self) -> bool:
        """Whether the host wants the supervisor to stop. Asking also takes in what the user has typed."""
        if not self._is_closed and select.select([0], [], [], 0)[0]:
            self._read()
        return self._is_closed

    def acknowledge_stop(self) -> None:
        """Answers a request to stop, if there was one, and waits while the host takes the files that it wants."""
        if self._is_asked_to_stop:
            self.send(Stopped())
            self.flush()
            while os.read(0, 1 << 20):
                pass

    def send(self, event: SupervisorEvent) -> None:
        """Queues an event, which `flush` then writes with the others."""
        self._unsent.append(json.dumps(event.to_json()) + "\n")

    def flush(self) -> None:
        data, self._unsent = memoryview("".join(self._unsent).encode()), []
        try:
            while data:
                data = data[os.write(1, data) :]
        except OSError as error:
            raise HostGoneError from error

    def _read(self) -> None:
        """Reads what the host has sent. An empty line asks to stop, as the end of the input does."""
        data = os.read(0, 1 << 20)
        *lines, self._unread = (self._unread + data).split(b"\n")
        self._is_asked_to_stop = not all(lines)
        self._is_closed = self._is_asked_to_stop or not data
        for line in lines:
            if not line:
                continue
            message = parse_host_message(json.loads(line))
            if isinstance(message, TypedText):
                self.typed += message.text.encode(errors="surrogateescape")
                self.has_typing_ended = not message.text
            else:
                self._requests.append(message)


class Keyboard:
    """The supervisor's end of the pipe from which a debugger reads what the user types."""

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

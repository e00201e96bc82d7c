"""The supervisor's channel to the host: requests on standard input, events on standard output."""

from __future__ import annotations

import json
import os
import select

from ..protocol.events import SupervisorEvent
from ..protocol.requests import Request, parse_request


class HostGoneError(Exception):
    """The host has closed the channel, or asked to stop."""


class HostChannel:
    def __init__(self) -> None:
        self._unread = b""
        self._unsent: list[str] = []

    def next_request(self) -> Request:
        self.flush()
        while b"\n" not in self._unread:
            data = os.read(0, 1 << 20)
            if not data:
                raise HostGoneError
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        if not line:
            raise HostGoneError
        return parse_request(json.loads(line))

    @property
    def is_gone(self) -> bool:
        """Whether the host wants the supervisor to stop. During a request it sends nothing for any other reason."""
        return bool(self._unread or select.select([0], [], [], 0)[0])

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

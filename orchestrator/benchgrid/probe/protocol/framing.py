"""Carries a pytest process's events to the supervisor.

Events travel in the same pipe as the process's output, so each byte is known to belong to one test, even
the last bytes before a crash. Output cannot forge or split an event: a frame starts with a random token,
and is short enough for the system to write it in one piece.
"""

from __future__ import annotations

import signal
from json import loads
from os import O_WRONLY
from typing import Iterator

from ..originals import Original
from .events import PluginEvent, Stage, StageEntered, parse_plugin_event
from .ids import TestId

_PAYLOAD_BYTES = 4000  # With its header, within PIPE_BUF.


def _encode(event: PluginEvent) -> bytes:
    return Original.to_json(event.to_json()).encode()


# Half of all events are one of these, so they are encoded and parsed only once.
_PAYLOAD_OF_STAGE = {stage: _encode(StageEntered(stage)) for stage in Stage}
_EVENT_OF_PAYLOAD = {payload: StageEntered(stage) for stage, payload in _PAYLOAD_OF_STAGE.items()}


def stack_signal() -> int:
    """Returns the signal that asks a process for its stacks.

    Tests use SIGUSR1 and SIGUSR2, and QEMU renumbers real-time signals.
    """
    return signal.SIGPWR


class Sender:
    """Writes events to a pipe, in frames. In a forked child it writes nothing."""

    def __init__(self, pipe: str, token: str) -> None:
        self._pipe, self._token = pipe, token
        self._pid = Original.getpid()
        self._open()

    @property
    def descriptor(self) -> int:
        """The pipe's descriptor, which is opened again if a test has closed it."""
        try:
            if Original.fstat(self._descriptor).st_ino == self._inode:
                return self._descriptor
        except OSError:
            pass
        self._open()
        return self._descriptor

    @property
    def in_child(self) -> bool:
        return Original.getpid() != self._pid

    def send(self, event: PluginEvent) -> None:
        self._write(_encode(event))

    def enter(self, stage: Stage, id: TestId | None = None) -> None:
        """Announces a stage."""
        if id:
            self.send(StageEntered(stage, id))
        else:
            self._write(_PAYLOAD_OF_STAGE[stage])

    def _write(self, payload: bytes) -> None:
        if self.in_child:
            return
        descriptor = self.descriptor
        prefix = f"{self._token}{self._pid}.{Original.thread_id()} ".encode()
        for start in range(0, len(payload), _PAYLOAD_BYTES):
            end = start + _PAYLOAD_BYTES
            ending = b"+\n" if end < len(payload) else b".\n"  # A plus says that another frame follows.
            Original.write(descriptor, prefix + payload[start:end] + ending)

    def _open(self) -> None:
        self._descriptor = Original.open_descriptor(self._pipe, O_WRONLY)
        self._inode = Original.fstat(self._descriptor).st_ino


class Decoder:
    """Separates the frames in a pipe from the output around them."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        self._held = b""
        self._parts: dict[bytes, list[bytes]] = {}

    def feed(self, data: bytes) -> Iterator[bytes | PluginEvent]:
        """Yields output and events, in the order in which they were written."""
        data, position = self._held + data, 0
        while True:
            start = data.find(self._token, position)
            if start < 0:
                start = self._start_of_cut_token(data, position)
                break
            end = data.find(b"\n", start)
            if end < 0:
                break
            if start > position:
                yield data[position:start]
            position = end + 1
            sender, _, payload = data[start + len(self._token) : end].partition(b" ")
            self._parts.setdefault(sender, []).append(payload[:-1])
            if payload.endswith(b"."):
                whole = b"".join(self._parts.pop(sender))
                yield _EVENT_OF_PAYLOAD.get(whole) or parse_plugin_event(loads(whole))
        self._held = data[start:]
        if start > position:
            yield data[position:start]

    def flush(self) -> bytes:
        """Returns the output that was held back because it might have been the start of a frame."""
        held, self._held = self._held, b""
        return held

    def _start_of_cut_token(self, data: bytes, position: int) -> int:
        """Returns where the data ends in the first bytes of the token, or else its length."""
        for start in range(max(position, len(data) - len(self._token) + 1), len(data)):
            if self._token.startswith(data[start:]):
                return start
        return len(data)

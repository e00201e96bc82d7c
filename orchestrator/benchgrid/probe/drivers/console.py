"""Takes the place of pytest's terminal, so that its progress is not taken for a test's output."""

from __future__ import annotations

import contextlib
from io import BufferedWriter, FileIO, TextIOWrapper
from typing import Any, Iterator

from ..originals import Original
from ..protocol.events import ConsoleText
from ..protocol.framing import Sender


class Console:
    """A file that sends its text to the supervisor. Without a sender, it drops the text."""

    def __init__(self, sender: Sender | None, is_live: bool) -> None:
        self.is_live = is_live
        """Whether text is sent at each flush, and not in large pieces."""
        self._sender = sender
        self._terminal: Any = None
        self._unsent = ""
        self._copy: list[str] | None = None

    @contextlib.contextmanager
    def copying(self) -> Iterator[list[str]]:
        """Gives a list that gets all the text which is written during the block."""
        self._copy = []
        yield self._copy
        self._copy = None

    def in_place_of(self, terminal: Any) -> Console:
        self._terminal = terminal
        return self

    def write(self, text: str) -> None:
        self._unsent += text
        if self._copy is not None:
            self._copy.append(text)
        if len(self._unsent) > 3000:
            self.send()

    def flush(self) -> None:
        if self.is_live:
            self.send()
        # A test that has closed pytest's terminal breaks bare pytest, so it must not pass here.
        self._terminal.flush()
        if type(self._terminal) is TextIOWrapper and type(self._terminal.buffer) in (BufferedWriter, FileIO):
            Original.write(self._terminal.fileno(), b"")

    def send(self) -> None:
        text, self._unsent = self._unsent, ""
        if text and self._sender:
            self._sender.send(ConsoleText(text))

    def isatty(self) -> bool:
        return False

"""Makes the text of reports: the head and the tail of output of any size, and how a process ended."""

from __future__ import annotations

import signal

FAILING_BYTES = 64 * 1024
PASSING_BYTES = 8 * 1024


class Output:
    """Text with a limit on its size. The tail gets three quarters of that, since the cause is usually there."""

    def __init__(self, limit: int = FAILING_BYTES) -> None:
        self.size = 0
        self._limit = limit
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._kept += data
        if len(self._kept) > self._limit:
            del self._kept[self._limit // 4 : len(self._kept) - (self._limit - self._limit // 4)]

    def text(self, limit: int | None = None) -> str:
        limit = min(limit or self._limit, self._limit)
        kept = bytes(self._kept)
        if self.size > limit:
            gap = f"\n[... {self.size - limit:,} bytes left out ...]\n".encode()
            kept = kept[: limit // 4] + gap + kept[len(kept) - (limit - limit // 4) :]
        return kept.decode(errors="backslashreplace")


def shorten(text: str, limit: int) -> str:
    """Returns the head and the tail of a text that has more bytes than a limit."""
    output = Output(limit)
    output.add(text.encode(errors="backslashreplace"))
    return output.text()


def describe_exit(status: int | None) -> str:
    """Describes an exit status, which is negative for a signal and None if it is not known."""
    if status is None:
        return "ended"
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except ValueError:
        return f"was killed by signal {-status}"

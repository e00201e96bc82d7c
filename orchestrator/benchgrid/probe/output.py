"""Keeps the head and the tail of text that may be any size."""

from __future__ import annotations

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
    output = Output(limit)
    output.add(text.encode(errors="backslashreplace"))
    return output.text()

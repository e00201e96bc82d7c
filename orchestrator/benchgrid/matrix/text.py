"""Reads a text file however an editor saved it."""

import codecs
from pathlib import Path

from benchgrid.matrix.limits import MAX_BYTES


class UnreadableError(ValueError):
    """A file cannot be read as text. The message is written to follow the file's name."""

    def __init__(self, reason: str, line: int = 1) -> None:
        super().__init__(reason)
        self.line = line


def read_text(path: Path) -> str:
    """Returns the text of a UTF-8 or UTF-16 file, with plain line ends and spaces. Raises UnreadableError."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UnreadableError(f"cannot be read ({getattr(error, 'strerror', error)}).") from error
    if len(raw) > MAX_BYTES:
        raise UnreadableError("is larger than the limit of 1 MiB.")
    # Windows PowerShell redirects to UTF-16.
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UnreadableError("is not UTF-8 text. Save it as UTF-8.", line) from error
    # Text pasted from a web page is often indented with no-break spaces.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")

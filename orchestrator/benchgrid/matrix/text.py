"""Reads a text file however an editor saved it."""

from pathlib import Path

import webencodings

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
    try:
        # A byte order mark overrules UTF-8, as in the UTF-16 to which Windows PowerShell redirects.
        text, _ = webencodings.decode(raw, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableError("is not UTF-8 text. Save it as UTF-8.", line) from error
    # Text pasted from a web page is often indented with no-break spaces.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")

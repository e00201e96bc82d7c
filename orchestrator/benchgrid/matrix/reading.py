"""What all readers of a user's files share: the limits on their size, their decoding, and misspelt paths."""

import os
from pathlib import Path

import webencodings

from benchgrid.errors import nearest

# Each limit is far above real use, and is checked before the work that it bounds.
MAX_BYTES = 2**20
MAX_VALUES = 100_000
MAX_CHARACTERS = 4_000_000
MAX_DEPTH = 30
MAX_AXES = 50
MAX_CELLS = 10_000
MAX_RULES = 500
MAX_REQUIREMENTS = 20_000
MAX_NAME_BYTES = 200


class UnreadableError(ValueError):
    """A file cannot be read as text. The message is written to follow the file's name."""

    def __init__(self, reason: str, line: int = 1) -> None:
        super().__init__(reason)
        self.line = line


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    """Returns the text of a UTF-8 or UTF-16 file, with plain line ends and spaces. Raises UnreadableError."""
    try:
        with path.open("rb") as file:
            raw = file.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        raise UnreadableError(f"cannot be read ({getattr(error, 'strerror', error)}).") from error
    if len(raw) > most_bytes:
        raise UnreadableError(f"is larger than the limit of {most_bytes // 2**20} MiB.")
    try:
        # A byte order mark overrules UTF-8, as in the UTF-16 to which Windows PowerShell redirects.
        text, _ = webencodings.decode(raw, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableError("is not UTF-8 text. Save it as UTF-8.", line) from error
    # Text pasted from a web page is often indented with no-break spaces.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


def nearest_path(folder: Path, path: Path) -> Path | None:
    """Returns an existing path, relative to `folder`, with each misspelt part corrected, or else None."""
    found = Path()
    for part in path.parts:
        if not os.path.exists(folder / found / part):
            near = nearest(part, _names_in(folder / found))
            if not near:
                return None
            part = near[0]
        found /= part
    return found if os.path.exists(folder / found) else None


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []

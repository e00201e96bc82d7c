"""What it means to fail in the same way."""

import re
from dataclasses import dataclass
from typing import Self

from benchgrid.findings import tracebacks
from benchgrid.probe.protocol.execution import DEATHS, Execution
from benchgrid.probe.protocol.ids import file_of

_DEATH = "death"
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w+)(?::|$)")
_STATEMENT = re.compile(r"(?m)^>(.*)|^.*\d[:,] in \S+\n    (.*)")
"""pytest's long style marks the statement with `>`. The other styles put it under its frame."""


@dataclass(frozen=True)
class FailureMode:
    """The way in which a test failed: its exception, and the line that met it. Messages change between releases."""

    exception: str
    """One fault may abort, segfault or hang, so all deaths are one."""
    lines: tuple[int, ...]
    """The outermost and the innermost line in the test's file, if the traceback has any."""
    statement: str
    sources: str
    """The digest of the sources in which the lines are counted."""

    @classmethod
    def of(cls, execution: Execution, sources: str) -> Self:
        if execution.outcome in DEATHS:
            return cls(_DEATH, (), "", sources)
        exception = _EXCEPTION.match(execution.message)
        file = f"/{file_of(execution.id)}"
        lines = []
        for frame in tracebacks.parse(execution.details).frames:
            if f"/{frame.file}".endswith(file) or file.endswith(f"/{frame.file}"):
                lines.append(frame.line)
        statement = _STATEMENT.search(execution.details)
        return cls(
            exception[1] if exception else "AssertionError",
            (lines[0], lines[-1]) if lines else (),
            (statement[1] or statement[2] or "").strip() if statement else "",
            sources,
        )

    def is_same(self, other: "FailureMode") -> bool:
        """Checks whether two failures are in the same way."""
        if self.exception != other.exception:
            return False
        if self.lines == other.lines or not (self.lines and other.lines):
            return True
        # An edit moves a line, so in other sources its text stands for it.
        return self.sources != other.sources and self.statement == other.statement

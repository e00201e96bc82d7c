"""What the supervisor learns of one pytest session, and whether that explains its exit status."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..exit_status import describe_exit
from ..output import Output
from ..protocol import ids
from ..protocol.events import SessionFinished
from ..protocol.execution import Execution, Outcome

TESTS_FAILED, INTERRUPTED, INTERNAL_ERROR, USAGE_ERROR, NO_TESTS = range(1, 6)  # pytest's exit statuses.

_CONSOLE_BYTES = 4 << 20
_COMPLAINT = re.compile(r"(?m)^(?:FAIL |ERROR: |INTERNALERROR> ).*\S")


@dataclass
class Session:
    """One start of pytest, with any workers of xdist."""

    is_whole: bool
    """Whether it has all of the suite to run, and not what an earlier one has left."""
    console: Output = field(default_factory=lambda: Output(_CONSOLE_BYTES))
    has_collected: bool = False
    has_run_tests: bool = False
    finished: SessionFinished | None = None
    coverage_file: str = ""
    """The data file of pytest-cov, if that measures it."""
    has_died: bool = False
    """Whether a process ended before its time."""
    is_abandoned: bool = False
    is_judged: bool = False
    """Whether it came to an exit status that speaks for the suite."""

    def explains(self, status: int, *, has_failures: bool, is_stopped: bool) -> bool:
        """Checks whether an exit status follows from the outcomes. `has_failures` leaves out expected ones."""
        if status == 0:
            return True
        if self.is_whole and self.finished and self.finished.is_failed_by_plugin:
            return False
        if status == NO_TESTS:
            return not self.has_run_tests
        if status == INTERNAL_ERROR:
            return self.has_died  # xdist does not always survive the death of a worker.
        return has_failures and (status == TESTS_FAILED or (status == INTERRUPTED and is_stopped))

    def last_words(self, output: Output) -> str:
        return (self.console.text(3000) + output.text(3000)).strip()

    def unexplained_exit(self, status: int, output: Output, stop_reason: str | None) -> Execution:
        """Returns the error for an exit status that no test accounts for, as with a coverage threshold."""
        complaints = _COMPLAINT.findall(self.console.text() + output.text())
        lines = [f"pytest {describe_exit(status)}, which the tests' outcomes do not explain."]
        lines += filter(None, [stop_reason, *complaints[-1:]])
        if not self.is_whole:
            lines.append("This process ran only the tests that an earlier one had left.")
        return Execution(
            ids.SESSION, Outcome.ERROR, message="\n".join(lines), details=self.last_words(output)
        )

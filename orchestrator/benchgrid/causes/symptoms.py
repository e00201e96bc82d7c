"""Tells the failure under investigation from other ways of failing."""

import re

from benchgrid.findings import signatures
from benchgrid.probe.protocol.execution import DEATHS, Execution
from benchgrid.probe.protocol.ids import file_of
from benchgrid.results.model import Result

_FRACTION = re.compile(r"""(?<![\w.'"])\d+(\.\d*|(\.\d*)?e[-+]\d+)(?![\w.'"])|\bnan\b""")
"""A number that is not whole, and is no part of a version or of quoted text."""


def kind_of(test: str, outcome: str, message: str, details: str) -> str:
    """Names a failure by its exception and the test's line that met it, as messages change between releases."""
    if outcome in DEATHS:
        return " ".join([outcome, *re.findall(r"SIG[A-Z]+", message)])
    exception = re.match(r"(?:\w+\.)*(\w+)(?::|$)", message)
    name = exception[1] if exception else "AssertionError"
    line = re.search(rf"(?m)^\S*{re.escape(file_of(test))}:(\d+):", details)
    return f"{name} at line {line[1]}" if line else name


def resembles(kind: str, recorded: Result) -> bool:
    """Checks whether a kind of failure may be the recorded one.

    This is looser than equal kinds, since an edit moves a line, and one fault may abort, segfault or hang.
    """

    def family(kind: str) -> str:
        return "death" if kind.startswith(DEATHS) else kind.partition(" ")[0]

    # A test that also passed may have symptoms that its run did not meet.
    return recorded.failures < recorded.runs or any(
        family(kind) == family(kind_of("", outcome, message, "")) for outcome, message, _ in recorded.symptoms
    )


def is_numeric(failure: Execution) -> bool:
    """Checks whether a test failed in comparing numbers."""
    if kind_of(failure.id, failure.outcome, failure.message, "") != "AssertionError":
        return False
    matches = signatures.find(failure.message, signatures.built_in())
    return bool(_FRACTION.search(failure.message)) or any(match.id == "tolerance" for match in matches)

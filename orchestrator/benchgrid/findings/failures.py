"""One test's failure in one cell, with what its message and its traceback say."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from benchgrid.findings import messages, tracebacks
from benchgrid.findings.tracebacks import Traceback, TracebackLine
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.probe.protocol.ids import file_of, is_phase, is_test
from benchgrid.results.model import CellResult, Result, TestKey


@dataclass(frozen=True)
class FailureText:
    """What a failure's message and traceback say."""

    headline: str
    traceback: Traceback
    missing: str | None
    """The name that was not there, if that is the failure or its direct cause."""
    shape: tuple[str, ...]
    """Its headline and those of the exceptions before it, without their numbers."""

    @classmethod
    def of(cls, message: str, details: str) -> Self:
        headline, traceback = messages.gist(message), tracebacks.parse(details)
        missing = messages.missing_name(headline)
        for earlier in traceback.earlier:
            if missing or not earlier.is_direct_cause:
                break
            missing = messages.missing_name(earlier.headline)
        shapes = [messages.shape(headline)]
        for earlier in traceback.earlier:
            shapes.append(messages.shape(earlier.headline))
        return cls(headline, traceback, missing, tuple(shapes))

    @property
    def place(self) -> TracebackLine | None:
        """Where it was raised."""
        frames = self.traceback.frames
        return frames[-1] if frames else None

    @property
    def caller(self) -> TracebackLine | None:
        """The innermost line of the project."""
        for frame in reversed(self.traceback.frames):
            if not frame.is_installed:
                return frame
        return None


@dataclass(frozen=True, slots=True)
class Failure:
    """One test's failure in one cell."""

    test: TestKey
    cell: CellResult
    result: Result
    text: FailureText

    @property
    def place(self) -> tuple[str | None, int | None]:
        """The test's file, and the first line of it in the traceback, as far as there are such."""
        file = file_of(self.test.id)
        if not file.endswith(".py"):
            return None, None
        for frame in self.text.traceback.frames:
            if f"/{file}".endswith(f"/{frame.file}"):  # A traceback's paths start at the matrix's folder.
                return file, frame.line
        return file, None

    @property
    def is_import(self) -> bool:
        """Whether it is the failure to collect a file or a folder. A script never has an `error`."""
        id = self.test.id
        return self.result.outcome is Outcome.ERROR and not is_test(id) and not is_phase(id)


def tests_of(failures: Iterable[Failure]) -> list[TestKey]:
    """Returns the tests of some failures, each once, in their order."""
    return list(dict.fromkeys(failure.test for failure in failures))


def files_not_collected(failures: Iterable[Failure]) -> set[TestKey]:
    """Returns the files and the folders whose import is among some failures."""
    return {failure.test for failure in failures if failure.is_import}

"""Whether a failure is new or known. `history` works that out, and the findings are ordered by it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol

from benchgrid.results.model import CellResult, TestKey


class Age(StrEnum):
    """How a failure relates to the earlier runs. Reports list them in this order."""

    NEW = "new"
    FIRST = "with no earlier result"
    FLAKY = "flaky"
    KNOWN = "known"

    @property
    def heading(self) -> str:
        return f"Failures {self}" if self is Age.FIRST else f"{self.capitalize()} failures"

    @property
    def rank(self) -> int:
        return list(Age).index(self)


class Ages(Protocol):
    """What the earlier runs say of the failures in a grid."""

    unread: int
    """How many earlier runs there was no time to read."""

    def of(self, cell: CellResult, test: TestKey) -> Age: ...

    def counts(self, cells: Sequence[CellResult]) -> dict[Age, int]: ...

    def remarks(self, failures: Sequence[tuple[CellResult, TestKey]]) -> list[str]: ...

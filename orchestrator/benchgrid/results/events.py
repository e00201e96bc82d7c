"""The events of a cell's journal: those that the host adds, and those that it keeps of the probe's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self, TypedDict

from benchgrid.probe.protocol.events import (
    Collected,
    CoverageBegan,
    CoverageShare,
    CoverageWritten,
    FatalCauses,
    FrameworkImport,
    GpuMemory,
    GpuUse,
    InstrumentUnavailable,
    PluginSummary,
    Preamble,
    SuiteEnded,
)
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.facts import Facts
from benchgrid.probe.protocol.messages import Json, Message, parser_for


class Origin(TypedDict, total=False):
    """What a cell ran. `lock`, `sources` and `settings` are digests."""

    image: str | None
    environment: str | None
    lock: str | None
    sources: str
    settings: str
    passed: str
    """A word `NAME=mark` for each variable of `pass_env` that is no credential. Equal values have equal marks."""
    machine: dict[str, str]
    """The settings of the engine's machine. Each variable that tests get from it is there too, as `$NAME`."""
    commit: str | None
    dirty: bool | None
    hash_seed: int


class ExpectedFailure(TypedDict):
    test: str
    reason: str


@dataclass
class AttemptBegan(Message):
    """Starts an attempt at a cell. A resumed run makes another."""

    KIND = "begin"

    fingerprint: str | None = None
    """Identifies the cell's trials. A new fingerprint discards all earlier events."""
    engine: str | None = None
    origin: Origin = field(default_factory=Origin)
    stand_ins: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    standing_notes: int = 0
    """How many of those, from the first, are true of every run of the cell."""
    expect: list[ExpectedFailure] = field(default_factory=list)
    rerun: Sequence[str] = ()
    """The command that runs the cell again, up to pytest's arguments."""
    is_narrowed: bool = False
    """Whether the run has left out some of the cell's suites or tests."""


@dataclass
class AttemptEnded(Message):
    KIND = "end"

    seconds: float = 0.0


@dataclass
class Observed(Message):
    """What was found in the cell before its tests, and whether that bears out its claims."""

    KIND = "observed"

    facts: Facts
    is_true: bool


@dataclass
class Imported(Message):
    """The file from which the tests imported each of the project's modules."""

    KIND = "imported"

    files: dict[str, str]

    def to_json(self) -> Json:
        return {"event": self.KIND, "from": self.files}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        return cls(fields["from"])


@dataclass
class ClaimBroken(Message):
    """Says that the cell is not what it claims."""

    KIND = "untrue"

    reason: str


@dataclass
class Noted(Message):
    """Adds a note to the cell."""

    KIND = "note"

    text: str


@dataclass
class CellError(Message):
    """Says that something kept the cell from running, or from running to its end."""

    KIND = "error"

    reason: str


@dataclass
class CellUnavailable(Message):
    """Says that this machine cannot run the cell."""

    KIND = "unavailable"

    reason: str


@dataclass
class TrialBegan(Message):
    """Starts a trial of a suite. The executions that follow are that trial's."""

    KIND = "suite"

    name: str
    """The suite's name."""
    trial: Json | None = None
    """What exactly was run. Some stored results have None."""


class Verdict(StrEnum):
    """What a change has to do with a test's outcome. Reports list them in this order."""

    BROKEN = "broken"
    ADDED = "added"
    """The base has no such test."""
    DIFFERENT = "different"
    """It fails at the base too, but in another way."""
    UNKNOWN = "unknown"
    """The base could not be run."""
    UNDECIDED = "undecided"
    """It failed too seldom for the two sides to be told apart."""
    FLAKY = "flaky"
    KNOWN = "known"
    FIXED = "fixed"

    @property
    def is_regression(self) -> bool:
        return self in (Verdict.BROKEN, Verdict.ADDED, Verdict.DIFFERENT)


@dataclass
class Compared(Message):
    """What `--since` has found out about a test, after the cell's run."""

    KIND = "compared"

    base: str
    suite: str
    id: str
    verdict: Verdict
    before: Outcome | None
    """Its outcome at the base, or None if it is not there."""
    there: tuple[int, int] = (0, 0)
    """How many of how many runs at the base failed in the way in question."""
    here: tuple[int, int] = (0, 0)
    """The same for its further runs with the change."""
    message: str = ""
    """The first line of its message at the base, or why that could not be run."""
    needs_neighbours: bool = False
    """Whether it failed only after the tests before it."""
    packages: dict[str, str | None] = field(default_factory=dict)
    """The base's version of each package that it has otherwise."""

    def __post_init__(self) -> None:
        # A journal has plain text and lists.
        self.verdict = Verdict(self.verdict)
        self.before = Outcome(self.before) if self.before else None
        self.there, self.here = (self.there[0], self.there[1]), (self.here[0], self.here[1])


JournalEvent = (
    AttemptBegan
    | Observed
    | TrialBegan
    | Collected
    | Execution
    | Preamble
    | PluginSummary
    | CoverageBegan
    | CoverageWritten
    | CoverageShare
    | FatalCauses
    | InstrumentUnavailable
    | Imported
    | FrameworkImport
    | GpuMemory
    | GpuUse
    | SuiteEnded
    | Noted
    | ClaimBroken
    | CellError
    | CellUnavailable
    | AttemptEnded
    | Compared
)
parse_journal_event: Callable[[Json], JournalEvent | None] = parser_for(JournalEvent)
"""Gives None for a kind of event that a later release has added."""

"""What a test process tells the supervisor, and what the supervisor tells the host."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from enum import Enum
from typing import Callable, Iterable, Union

from .execution import Execution
from .facts import Facts
from .ids import TestId
from .messages import Json, Message, parser_for


class Stage(str, Enum):
    """What a pytest process is doing."""

    START_UP = "start-up"
    COLLECTION = "collection"
    IDLE = "idle"
    SETUP = "setup"
    CALL = "call"
    TEARDOWN = "teardown"
    FINISH = "finish"
    SHUTDOWN = "shutdown"


@dataclass
class StageEntered(Message):
    """Announces what the process is about to do, so that the supervisor knows it if the process dies."""

    KIND = "stage"

    stage: Stage
    id: TestId | None = None
    """The test, or the file being collected. With None it stays as it was."""

    @classmethod
    def from_json(cls, fields: Json) -> StageEntered:
        return cls(Stage(fields["stage"]), fields.get("id"))


@dataclass
class FixtureEntered(Message):
    """Announces the set-up of a fixture that tests share, or with None the end of that set-up."""

    KIND = "fixture"

    key: str | None


@dataclass
class SharedTeardownEntered(Message):
    """Announces the tear-down of a fixture that tests share. It lasts until the next stage or fixture."""

    KIND = "shared-teardown"


@dataclass
class WorkerStarted(Message):
    """Announces one of xdist's workers, which has a pipe of its own."""

    KIND = "worker"

    pid: int


@dataclass
class WarningIssued(Message):
    """A warning of the current test, which is kept only if the test ends its process."""

    KIND = "warning"

    text: str


@dataclass
class SessionStopped(Message):
    """Says that pytest is ending before it has run every test."""

    KIND = "stopped"

    reason: str


@dataclass
class SessionFinished(Message):
    """The status with which pytest means to exit, for the case that the interpreter then crashes."""

    KIND = "finished"

    status: int
    is_failed_by_plugin: bool = False
    """Whether a plugin has counted a failure that is no test's, as pytest-cov does for its threshold."""


@dataclass
class FrameworkImport(Message):
    """Says whether a test process has imported the cell's framework so far."""

    KIND = "framework-import"

    has_happened: bool


@dataclass
class GpuFault(Message):
    """Says that what the process is doing has left its context on the GPU unusable. The process is about to end."""

    KIND = "gpu-fault"

    error: str
    details: str = ""


@dataclass
class GpuMemory(Message):
    """The bytes that are in use on a process's GPU. A journal has the share of each shard that was on it."""

    KIND = "gpu-memory"

    size: int


@dataclass
class GpuUse(Message):
    """Says whether any process of a trial has used the GPU. None means that it cannot be known."""

    KIND = "gpu-use"

    has_happened: bool | None = None


@dataclass
class ConsoleText(Message):
    """Text that pytest wrote to its terminal."""

    KIND = "console"

    text: str


@dataclass
class LiveText(Message):
    """Output to show at once, while the tests run."""

    KIND = "live"

    text: str


@dataclass
class Collected(Message):
    """The tests that are to run, in their order."""

    KIND = "collected"

    ids: list[TestId]
    deferred: list[TestId] = field(default_factory=list)
    """The benchmarks among them, if those are left for a quiet moment."""
    deselected: int = 0
    max_failures: int = 0
    digests: list[str] = field(default_factory=list)
    """Digests of the ids, of the parameters, and of which id has which. Stored results may have none."""
    shared_out: str = ""
    """In a shard, a digest of how the tests were shared out among all the shards."""
    selects_none: bool = False
    """Whether the request selects none of the suite's tests, in any shard."""

    def differs_from(self, other: Collected) -> bool:
        """Checks whether two processes collected other ids, or gave the same parameters to other ids.

        Parameters that are simply new, such as random ones, leave each id the same test.
        """
        if not (self.digests and other.digests):
            return False
        ids, parameters, pairs = self.digests
        other_ids, other_parameters, other_pairs = other.digests
        return ids != other_ids or (parameters == other_parameters and pairs != other_pairs)


@dataclass
class ProcessFacts(Message):
    """What a test process ended up with, which a conftest.py can change."""

    KIND = "facts"

    blas: str | None
    sees_gpu: bool | None
    """None if the tests did not start the framework."""
    imported_from: dict[str, str]


@dataclass
class ClaimUndone(Message):
    """Says that a suite has changed a setting on which one of the cell's claims rests."""

    KIND = "claim-undone"

    claim: str
    setting: str
    is_partial: bool = False
    """Whether the claim held for some of the process's tests."""


@dataclass
class InstrumentUnavailable(Message):
    """Says that an instrument, or a part of it, does not work in this cell."""

    KIND = "instrument-unavailable"

    instrument: str
    reason: str


@dataclass
class Preamble(Message):
    """What a process printed outside any test, as on import."""

    KIND = "preamble"

    output: str


@dataclass
class PluginSummary(Message):
    """What plugins and options such as `--durations` added to pytest's closing summary."""

    KIND = "summary"

    text: str


@dataclass
class UncaughtException(Message):
    """The exception that is ending a script, or a Python process of a command."""

    KIND = "uncaught"

    message: str
    details: str


@dataclass
class DebuggerUsed(Message):
    """Says that a debugger is in use, so that no time limit must end the process."""

    KIND = "debugger"

    wants_input: bool = False


@dataclass
class CoverageBegan(Message):
    """Says that pytest-cov measures a session."""

    KIND = "coverage-began"

    threshold: float
    file: str = ""
    """Its data file, which only the supervisor is told."""


@dataclass
class CoverageWritten(Message):
    """Names a data file of coverage.py: by its path in the sandbox, and in a journal by its name in the results."""

    KIND = "coverage-file"

    file: str


@dataclass
class CoverageShare(Message):
    """What one part of a suite has left uncovered, and the threshold that all the parts together must reach."""

    KIND = "coverage-share"

    threshold: float
    precision: int
    totals: dict[str, int]
    """How many statements and branches each file has."""
    missed: dict[str, list[str]]
    """Those of each file that did not run."""


@dataclass
class FatalCauses(Message):
    """The files and the shared fixtures that have killed a process of this suite so far."""

    KIND = "fatal"

    collectors: list[TestId]
    fixtures: dict[str, str]


@dataclass
class SuiteEnded(Message):
    """The last event of a run of tests."""

    KIND = "suite-end"

    error: str | None = None
    """Why the suite could not be run, if it could not."""
    stopped: str | None = None
    """Why the remaining tests were not run, if pytest chose to stop."""


@dataclass
class Stopped(Message):
    """Answers the host's request to stop. The sandbox's files stay until the host closes the channel."""

    KIND = "supervisor-stopped"


@dataclass
class Installation(Message):
    """The result of installing a package from the sources."""

    KIND = "installation"

    paths: list[str] = field(default_factory=list)
    """What to put on PYTHONPATH."""
    modules: list[str] = field(default_factory=list)
    counterparts: dict[str, str] = field(default_factory=dict)
    """If it is tested as a wheel, where each of its top-level packages is installed, and where its sources are."""
    failure: str | None = None
    """How the installing process ended, if it did not end well."""
    output: str = ""


@dataclass
class Observation(Message):
    """What a process of its own found in the cell, as far as that process got."""

    KIND = "observation"

    facts: Facts
    unavailable: dict[str, str] = field(default_factory=dict)
    """The reason for each instrument that does not work."""
    failure: str | None = None
    """How the observing process ended, if it did not end well."""
    output: str = ""
    not_from_conda: dict[str, bool] = field(default_factory=dict)
    """The packages that conda did not install, each with whether it is in the environment or only on the path."""

    @classmethod
    def from_steps(cls, lines: Iterable[str]) -> Observation:
        """Combines the lines that the process wrote, one after each step. A line cut short is left out."""
        whole = cls({})
        for line in lines:
            if not line.endswith("\n"):
                continue
            step = cls.from_json(json.loads(line))
            whole.facts.update(step.facts)
            whole.unavailable.update(step.unavailable)
            whole.not_from_conda.update(step.not_from_conda)
        return whole


PluginEvent = Union[
    StageEntered,
    FixtureEntered,
    SharedTeardownEntered,
    WorkerStarted,
    WarningIssued,
    SessionStopped,
    SessionFinished,
    FrameworkImport,
    GpuFault,
    GpuMemory,
    ConsoleText,
    Collected,
    Execution,
    ProcessFacts,
    InstrumentUnavailable,
    PluginSummary,
    UncaughtException,
    DebuggerUsed,
    CoverageWritten,
    CoverageShare,
    CoverageBegan,
    ClaimUndone,
]
parse_plugin_event: Callable[[Json], PluginEvent] = parser_for(PluginEvent)

SupervisorEvent = Union[
    Installation,
    Observation,
    Collected,
    Execution,
    ProcessFacts,
    InstrumentUnavailable,
    FrameworkImport,
    GpuMemory,
    GpuUse,
    Preamble,
    PluginSummary,
    FatalCauses,
    ConsoleText,
    LiveText,
    DebuggerUsed,
    CoverageWritten,
    CoverageShare,
    CoverageBegan,
    ClaimUndone,
    SuiteEnded,
    Stopped,
]
parse_supervisor_event: Callable[[Json], SupervisorEvent] = parser_for(SupervisorEvent)

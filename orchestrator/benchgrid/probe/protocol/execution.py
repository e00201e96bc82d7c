"""The record of one run of one test."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from json import dumps, loads  # Bound now, because tests replace these with mocks.
from typing import Any, Sequence, TypedDict

from .ids import TestId
from .messages import Json, Message


class Outcome(str, Enum):
    """How a test ended. The worst comes first."""

    CRASHED = "crashed"
    OOM = "oom"
    TIMEOUT = "timeout"
    FAILED = "failed"
    ERROR = "error"
    FLAKY = "flaky"
    XFAILED = "xfailed"
    XPASSED = "xpassed"
    PASSED = "passed"
    SKIPPED = "skipped"
    NOT_RUN = "not-run"

    def __str__(self) -> str:
        return self.value


DEATHS = (Outcome.CRASHED, Outcome.TIMEOUT, Outcome.OOM)
"""The outcomes that cost the test its process."""
DEAD_CONTEXT = "The GPU's context was left unusable"
"""Starts the message of a crash that the probe has caught. Under bare pytest that test may pass."""
FAILING = frozenset({*DEATHS, Outcome.FAILED, Outcome.ERROR, Outcome.FLAKY})
PASSING = frozenset({Outcome.PASSED, Outcome.XPASSED})
IDLE = frozenset({Outcome.SKIPPED, Outcome.NOT_RUN})
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}  # Much faster than calling the class.


class Margin(TypedDict):
    """The worst numeric comparison at one call site. None stands for a number that is not finite."""

    site: str
    function: str
    dtype: str
    rtol: float | None
    atol: float | None
    margin: float | None
    error: float | None


class Benchmark(TypedDict):
    """pytest-benchmark's statistics, with times in seconds."""

    min: float
    median: float
    mean: float
    stddev: float
    iqr: float
    rounds: int


@dataclass
class Execution(Message):
    """One run of one test. A failure of a file's import, or of a phase, is recorded in the same way."""

    KIND = "result"

    id: TestId
    outcome: Outcome
    duration: float = 0.0
    process: int = 0
    """The number of its process within the cell, from 1."""
    position: int = 0
    """Its place among the executions of that process, from 1. Stored results that do not record it have 0."""
    message: str = ""
    details: str = ""
    output: str = ""
    notes: Sequence[str] = ()
    margins: Sequence[Margin] = ()
    """The worst comes first."""
    benchmark: Benchmark | None = None
    used_gpu: bool = False
    """Whether a framework has counted an allocation on the GPU. Without one, the test may still have used it."""
    gpu_peak: int | None = None
    """The most bytes that the frameworks held on the GPU, if no earlier test of the process had held more."""
    attachments: dict[str, Any] | None = None
    """Whatever else the instruments recorded, as JSON, under their names."""
    runs: int | None = None
    failures: int | None = None
    """These two are set only when a plugin ran the test again after a failure."""
    shared_failure: str = ""
    """The part of a failure that is not the test's own, such as a shared fixture's. `expect` never covers it."""

    @classmethod
    def from_json(cls, fields: Json) -> Execution:
        execution = super().from_json(fields)
        execution.outcome = _OUTCOMES[execution.outcome]
        return execution

    def attach(self, name: str, value: object) -> None:
        """Stores a copy of a value with the execution. Raises TypeError or ValueError if it is not JSON."""
        self.attachments = {**(self.attachments or {}), name: loads(dumps(value, allow_nan=False))}

"""Runs a test under the instrument `trace`, on either of the two sides."""

import json
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.causes.evidence import Evidence
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors.kinds.seed import SEED
from benchgrid.files import remove_tree
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.requests import EXCHANGE_IN
from benchgrid.probe.protocol.tracing import (
    CALLS,
    GIVEN_FILE,
    OPERATIONS,
    PLAN_FILE,
    SAVED_FILE,
    TRACE_FILE,
    Instruction,
    Settings,
    Step,
)
from benchgrid.run.trial import Trial
from benchgrid.trace.array_store import ArrayStore
from benchgrid.trace.records import Trace
from benchgrid.trace.sides import Side

Plan = Mapping[str, Instruction]
_NO_TIME_LIMIT = 10**6
_SLACK = 10
"""A run with swaps may never end. It gets this many times as long as the slowest run so far."""


@dataclass(frozen=True)
class Method:
    """How all the runs that are compared with each other are made."""

    hooks: tuple[str, ...] = (CALLS, OPERATIONS)
    """With none, the test is not traced."""
    seed: int | None = None
    opened: frozenset[str] = frozenset()
    rounding: tuple[str, ...] = ()
    """Another way to round, as the instrument's settings name it."""
    instruments: tuple[str, ...] = ()
    """Any others to use."""


@dataclass(frozen=True)
class TracedRun:
    evidence: Evidence
    gets_past: bool
    """Whether the line that failed in the recorded run has held. A later one may fail on the swapped numbers."""
    file: Path

    @property
    def has_failed(self) -> bool:
        """Whether the test failed as it did in the recorded run, and not in another way."""
        return bool(self.evidence.failures)

    @property
    def has_passed(self) -> bool:
        return bool(self.evidence.passes)

    @property
    def outcome(self) -> str:
        if self.evidence.other_way is not None:
            return f"failed in another way ({self.evidence.other_way})"
        return "passed" if self.has_passed else "failed"

    def read(self) -> Trace:
        return Trace.read(self.file)


class Tracer:
    """Makes the runs, keeps the arrays that they save, and lists what came of each."""

    def __init__(self, oracle: Oracle, folder: Path, arrays: ArrayStore) -> None:
        self.arrays = arrays
        self.log: list[tuple[str, str]] = []
        """What each run was, and its outcome."""
        self._oracle, self._folder = oracle, folder
        self._slowest = 0.0

    def run(self, side: Side, method: Method, purpose: str, plan: Plan | None = None) -> TracedRun:
        """Runs the test once on a side. Raises CannotRunError and OutOfTimeError."""
        oracle, plan = self._oracle, plan or {}
        has_swaps = any("swaps" in instruction for instruction in plan.values())
        trial = self._trial(side, method, has_swaps)
        folder, started = self._exchange_folder(plan), time.monotonic()
        # The result is not stored, since the folder that goes with it is not.
        evidence = Evidence.of(oracle.test, trial, oracle.runner.execute(trial, folder), oracle.modes)
        if not has_swaps:
            self._slowest = max(self._slowest, time.monotonic() - started)
        remove_tree(folder / EXCHANGE_IN)
        self.arrays.add(folder / SAVED_FILE)
        run = TracedRun(evidence, evidence.gets_past(oracle.modes), folder / TRACE_FILE)
        self.log.append((f"{side.name}, {purpose}", run.outcome))
        show_progress(": ".join(self.log[-1]))
        return run

    def _trial(self, side: Side, method: Method, has_swaps: bool) -> Trial:
        setup = side.setup
        if method.seed is not None:
            setup |= {SEED: str(method.seed)}
        trial = replace(self._oracle.trial(setup), hash_seed=self._oracle.hash_seed + (method.seed or 0))
        if not method.hooks:
            return trial
        settings = Settings(hooks=list(method.hooks), opened=sorted(method.opened))
        if method.rounding:
            settings["rounding"] = list(method.rounding)
        return replace(
            trial,
            instruments=(*trial.instruments, *method.instruments, "trace"),
            instrument_settings={**(trial.instrument_settings or {}), "trace": dict(settings)},
            timeout=max(trial.timeout, _SLACK * self._slowest if has_swaps else _NO_TIME_LIMIT),
        )

    def fetch(self, side: Side, method: Method, steps: Sequence[Step], *, with_inputs: bool = False) -> None:
        """Makes sure that it has the outputs of some of a side's steps, with another run if need be."""

        def missing() -> list[Step]:
            lacking = []
            for step in steps:
                if not self.arrays.has(step.outputs) or (with_inputs and not self.arrays.has(step.inputs)):
                    lacking.append(step)
            return lacking

        if wanted := missing():
            if side.recorded:
                raise CannotRunError("the recording had no room for some of its arrays")
            saving = Instruction(saves_outputs=True, saves_inputs=with_inputs)
            self.run(side, method, "to fetch arrays", {step.key: saving for step in wanted})
            if missing():
                raise CannotRunError(
                    f"{side.name} computed other numbers in a later run than in its first two"
                )

    def _exchange_folder(self, plan: Plan) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        (folder / EXCHANGE_IN).mkdir()
        (folder / PLAN_FILE).write_text(json.dumps(plan))
        digests: list[str] = []
        for instruction in plan.values():
            digests += _arrays_for(instruction)
        self.arrays.write(digests, folder / GIVEN_FILE)
        return folder


def _arrays_for(instruction: Instruction) -> Iterator[str]:
    yield from instruction.get("compare_inputs", ())
    yield from instruction.get("compare_outputs", ())
    for result in instruction.get("compare_float64", ()):
        yield from result
    for swap in instruction.get("swaps", ()):
        yield from swap["outputs"]
        yield from swap.get("instead_of", ())

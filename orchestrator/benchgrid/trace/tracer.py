"""Runs a test under the instrument `trace`, on either of the two sides."""

import json
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.causes.evidence import Evidence
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.symptoms import resembles
from benchgrid.files import remove_tree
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


@dataclass(frozen=True)
class TracedRun:
    evidence: Evidence
    has_failed: bool
    """Whether the test failed as it did in the recorded run, and not in another way."""
    file: Path

    @property
    def has_passed(self) -> bool:
        return bool(self.evidence.passes)

    @property
    def outcome(self) -> str:
        if self.has_passed or self.has_failed:
            return "passed" if self.has_passed else "failed"
        return f"failed in another way ({next(iter(self.evidence.symptoms.values()))})"

    def read(self) -> Trace:
        return Trace.read(self.file)


class Tracer:
    """Makes the runs, keeps the arrays that they save, and lists what came of each."""

    def __init__(self, failure: RecordedFailure, folder: Path) -> None:
        self.failure, self.arrays = failure, ArrayStore()
        self.log: list[tuple[str, str]] = []
        """What each run was, and its outcome."""
        self._folder = folder
        self._slowest = 0.0

    def run(self, side: Side, method: Method, purpose: str, plan: Plan | None = None) -> TracedRun:
        """Runs the test once on a side. Raises CannotRunError and OutOfTimeError."""
        plan, test, setup = plan or {}, self.failure.test, side.setup
        if method.seed is not None:
            setup = setup.with_instrument("seed", {"seed": method.seed})
        if method.hooks:
            settings = Settings(hooks=list(method.hooks), opened=sorted(method.opened))
            setup = setup.with_instrument("trace", dict(settings))
        trial = side.runner.trial(setup, [test])
        has_swaps = any("swaps" in instruction for instruction in plan.values())
        timeout = max(trial.timeout, _SLACK * self._slowest if has_swaps else _NO_TIME_LIMIT)
        trial = replace(trial, timeout=timeout if method.hooks else trial.timeout, hash_seed=method.seed or 0)

        folder, started = self._exchange_folder(plan), time.monotonic()
        evidence = side.runner.run(trial, test, setup.title, folder)
        if not has_swaps:
            self._slowest = max(self._slowest, time.monotonic() - started)
        remove_tree(folder / EXCHANGE_IN)
        self.arrays.add(folder / SAVED_FILE)
        has_failed = any(resembles(kind, self.failure.result) for kind in evidence.symptoms)
        run = TracedRun(evidence, has_failed, folder / TRACE_FILE)
        self.log.append((f"{side.name}, {purpose}", run.outcome))
        side.runner.notify(": ".join(self.log[-1]))
        return run

    def fetch(self, side: Side, method: Method, steps: Sequence[Step], *, with_inputs: bool = False) -> None:
        """Makes sure that it has the outputs of some of a side's steps, with another run if need be."""

        def missing() -> list[Step]:
            return [
                step
                for step in steps
                if not self.arrays.has([*step.outputs, *step.inputs] if with_inputs else step.outputs)
            ]

        if wanted := missing():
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
        self.arrays.write(
            (digest for each in plan.values() for digest in _arrays_for(each)), folder / GIVEN_FILE
        )
        return folder


def _arrays_for(instruction: Instruction) -> Iterator[str]:
    yield from instruction.get("compare_inputs", ())
    yield from instruction.get("compare_outputs", ())
    for result in instruction.get("compare_float64", ()):
        yield from result
    for swap in instruction.get("swaps", ()):
        yield from swap["outputs"]
        yield from swap.get("instead_of", ())

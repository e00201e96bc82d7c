"""Measures the comparisons of some tests in every cell, and over seeds where their numbers are random."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.setup import Factor, Setup
from benchgrid.findings import tracebacks
from benchgrid.fix.case import Case, Effort
from benchgrid.fix.proposal import Files
from benchgrid.probe.protocol.execution import FAILING, Execution
from benchgrid.probe.protocol.gauging import Caller, Reading
from benchgrid.probe.protocol.ids import TestId, twin_on_cpu

GAUGE = ("gauge",)
_LONGEST_ASSERT = 10
Site = tuple[tuple[str, int], ...]


@dataclass(frozen=True, eq=False)
class Sample:
    """One comparison in one run of a test, with all that it takes to make that run again."""

    reading: Reading
    test: TestId
    number: int
    """Its place among the test's comparisons. Unlike its line, that stays the same when the file is edited."""
    is_fatal: bool
    """Whether the test failed there."""
    cell: str
    setup: Setup
    """It has the seed that this run had."""
    process: int

    @property
    def site(self) -> Site:
        return tuple((caller["file"], caller["line"]) for caller in self.reading["callers"])

    @property
    def where(self) -> str:
        file, line = self.site[-1]
        return f"{file}:{line}"

    @property
    def error(self) -> float:
        """The largest difference, relative to the largest expected value."""
        return self.reading["gap"] / (self.reading["scale"] or 1)


class Gauge:
    def __init__(self, case: Case, tests: Sequence[TestId]) -> None:
        self.case, self.tests = case, tests
        self.is_random = case.is_left_to_chance
        """Whether the differences change from one run to the next."""
        self.failures: list[Execution] = []
        """Those of the latest measurement at which no comparison had failed."""

    def everywhere(self, files: Files) -> list[Sample]:
        """Measures in every cell. The first time, it also finds out whether one run stands for all."""
        self.failures, samples = [], []
        if not self.is_random:
            own, setup = next(iter(self.case.setups.items()))
            first, second = (self._in_cell(own, setup, files, Effort(1), start) for start in (0, 1))
            self.is_random = [each.reading["gap"] for each in first] != [
                each.reading["gap"] for each in second
            ]
        effort = self.case.effort(is_random=True) if self.is_random else Effort(1)
        for name, setup in self.case.setups.items():
            with contextlib.suppress(*([] if name == self.case.failure.cell.name else [CannotRunError])):
                samples += self._in_cell(name, setup, files, effort)
        if self.case.is_left_to_chance:
            samples += self.once(
                self.case.failure.cell.name, self.case.answer.witness, self.case.tests[:1], files
            )
        return samples

    def once(
        self,
        cell: str,
        setup: Setup,
        tests: Sequence[TestId],
        files: Files,
        process: int = 0,
        repeats: int = 1,
    ) -> list[Sample]:
        runner = self.case.copy.runner(files)
        setup = Setup({SEED: "1", **setup})
        if "numpy" not in runner.resolve(setup).packages:
            setup |= {Factor("package", "numpy"): ">=1"}  # The instrument needs it.
        samples = []
        for execution in self.case.run(runner, setup, tests, process, repeats, GAUGE):
            if execution.id not in self.tests and execution.id not in map(twin_on_cpu, self.tests):
                continue
            found = samples_of(execution, cell, setup, process)
            if execution.outcome in FAILING and not any(each.is_fatal for each in found):
                self.failures.append(execution)
            samples += found
        return samples

    def again(self, sample: Sample, files: Files) -> list[Sample]:
        """Makes a sample's run again, with the other tests after it."""
        tests = list(dict.fromkeys([sample.test, *self.tests]))
        return self.once(sample.cell, sample.setup, tests, files, sample.process)

    def _in_cell(self, cell: str, setup: Setup, files: Files, effort: Effort, start: int = 0) -> list[Sample]:
        samples = []
        for process in range(start, start + effort.processes):
            # Each run in a process takes the next seed.
            seed = {SEED: str(1 + process * effort.repeats * len(self.tests))}
            samples += self.once(cell, Setup({**seed, **setup}), self.tests, files, process, effort.repeats)
        return samples


def samples_of(execution: Execution, cell: str, setup: Setup, process: int) -> list[Sample]:
    attached = execution.attachments or {}
    readings: list[Reading] = attached.get("gauge", [])
    if "seed" in attached:
        setup = setup.without("seed") | {SEED: str(attached["seed"]["seed"])}
    samples = []
    for number, reading in enumerate(readings):
        # A comparison may fail on purpose, as under `assert not`. The traceback tells.
        innermost = reading["callers"][0]
        is_fatal = (
            execution.outcome in FAILING and reading["margin"] >= 1 and _ends_near(execution, innermost)
        )
        samples.append(Sample(reading, execution.id, number, is_fatal, cell, setup, process))
    return samples


def _ends_near(failure: Execution, caller: Caller) -> bool:
    """Checks whether a traceback goes through a caller. An `assert` over several lines raises on its first."""
    frames = tracebacks.parse(failure.details).frames
    own = [
        frame.line for frame in frames if f"/{caller['file']}".endswith(f"/{frame.file.removeprefix('../')}")
    ]
    return not own or any(0 <= caller["line"] - line <= _LONGEST_ASSERT for line in own)

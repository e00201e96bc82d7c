"""Results, cells and the grid, as the findings and the reports see them.

A `Result` sums up one test's executions in one cell, a `CellResult` holds a cell's results, and a `Grid` holds
the cells.
"""

import functools
import math
import re
import statistics
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchgrid.errors import Exit
from benchgrid.probe.protocol.events import CoverageShare
from benchgrid.probe.protocol.execution import (
    FAILING,
    IDLE,
    Benchmark,
    Execution,
    Margin,
    Outcome,
)
from benchgrid.probe.protocol.facts import Facts
from benchgrid.results.answers import StoredAnswer
from benchgrid.results.events import Compared, Origin, Verdict
from benchgrid.results.store import Manifest, RunRequest


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    UNAVAILABLE = "unavailable"
    MISSING = "missing"


ATTEMPTED = (Status.PASSED, Status.FAILED, Status.ERROR)
UNFINISHED = "the run ended before this cell did"
CHOOSE_DEVICE = (
    "Most suites compute on the CPU unless an option or a variable chooses the device. Set that on the axis value, "
    "as in cuda: {none: {}, 12: {args: --device cuda}} or 12: {env: {TEST_DEVICE: cuda}}"
)
LETTERS = dict(zip(Outcome, "CMTFE~xX.s?", strict=True))
"""The letter that stands for each outcome."""
_MOST_NOTES = 5
_LONGEST_HEADLINE = 300
_NUMBER = re.compile(r"[-+]?(?:0x[0-9a-f]+|\d+(?:\.\d*)?(?:e[-+]?\d+)?)\s*")
_NOT_RUN = Outcome.NOT_RUN  # Looking a member up on its class is slow.
_RANK = {outcome: rank for rank, outcome in enumerate(Outcome)}


class TestKey(NamedTuple):
    suite: str
    id: str


class Symptom(NamedTuple):
    """One way in which a test failed, and how often."""

    outcome: Outcome
    headline: str
    count: int  # type: ignore[assignment]


@dataclass(slots=True)
class Result:
    """What became of one test in one cell: a summary of its executions."""

    outcome: Outcome
    runs: int = 1
    failures: int = 0
    duration: float = 0.0
    """The time of all its runs together."""
    process: int = 0
    margin: float | None = None
    message: str = ""
    details: str = ""
    output: str = ""
    notes: tuple[str, ...] = ()
    symptoms: tuple[Symptom, ...] = ()
    benchmarks: tuple[Benchmark, ...] = ()
    """The statistics of each run that timed a benchmark."""
    shared_failure: str = ""
    """A failure in one of its runs that is not the test's own."""
    used_gpu: bool = False
    gpu_peak: int | None = None

    @classmethod
    def of(cls, execution: Execution) -> Self:
        """Returns the summary of a single execution."""
        outcome, runs, failures = execution.outcome, execution.runs, execution.failures
        is_failing = outcome in FAILING
        # An execution has counts of its own only if a plugin ran the test again.
        if runs is None:
            runs = outcome is not _NOT_RUN
        if failures is None:
            failures = is_failing
        margin = execution.margins[0]["margin"] if execution.margins else None
        result = cls(
            outcome,
            int(runs),
            int(failures),
            float(execution.duration),
            execution.process,
            margin,
            # Many results have the same text, which is then held once.
            sys.intern(execution.message),
            sys.intern(execution.details),
            sys.intern(execution.output),
            tuple(execution.notes),
        )
        if is_failing:
            kind = Outcome.FAILED if outcome is Outcome.FLAKY else outcome
            result.symptoms = (Symptom(kind, headline(result.message), result.failures),)
            result.shared_failure = execution.shared_failure
        if execution.benchmark:
            result.benchmarks = (execution.benchmark,)
        if execution.used_gpu:
            result.used_gpu, result.gpu_peak = True, execution.gpu_peak
        return result

    @property
    def benchmark(self) -> Benchmark | None:
        """The statistics of all its benchmarks together."""
        if not self.benchmarks:
            return None
        return pool_benchmarks(self.benchmarks)

    def __add__(self, other: "Result") -> "Result":
        """Pools two sets of runs, and keeps the worse one's text."""
        worse, better = sorted((self, other), key=badness)
        if better.outcome in IDLE and worse.outcome not in IDLE:
            return replace(worse)  # A skip says nothing about a rate or a duration.
        runs, failures = self.runs + other.runs, self.failures + other.failures
        outcome = worse.outcome
        if outcome in FAILING and failures < runs:
            outcome = Outcome.FLAKY
        margins = [margin for margin in (self.margin, other.margin) if margin is not None]
        return replace(
            worse,
            outcome=outcome,
            runs=runs,
            failures=failures,
            duration=self.duration + other.duration,
            margin=max(margins, default=None),
            notes=tuple(sorted({*self.notes, *other.notes}))[:_MOST_NOTES],
            symptoms=pool_symptoms([*self.symptoms, *other.symptoms]),
            benchmarks=self.benchmarks + other.benchmarks,
            shared_failure=worse.shared_failure or better.shared_failure,
            used_gpu=self.used_gpu or other.used_gpu,
            gpu_peak=max(self.gpu_peak or 0, other.gpu_peak or 0) or None,
        )


class NumericComparison(NamedTuple):
    """The worst numeric comparison at one call site."""

    test: TestKey
    function: str
    dtype: str
    rtol: float | None
    atol: float | None
    margin: float | None
    error: float | None

    @classmethod
    def of(cls, test: TestKey, found: Margin) -> Self:
        return cls(
            test,
            found["function"],
            found["dtype"],
            found["rtol"],
            found["atol"],
            found["margin"],
            found["error"],
        )

    @property
    def severity(self) -> float:
        """Its margin, as a number that can be compared. None stands for a margin that is not finite."""
        return math.inf if self.margin is None else self.margin


@dataclass
class CoverageRecord:
    """What one journal says of a suite's coverage, for a threshold that no single session could judge."""

    threshold: float = 0.0
    shares: list[CoverageShare] = field(default_factory=list)
    has_loss: bool = False
    """Whether a process ended before it had written all that it covered."""


@dataclass
class ShardRecord:
    """Which shard of a cell some results are, and what it takes to join them with the other shards'."""

    number: int
    count: int
    shared_out: dict[str, str] = field(default_factory=dict)
    """For each suite, a digest of how this shard shared the tests out."""
    coverage: dict[str, CoverageRecord] = field(default_factory=dict)
    """What each suite covered."""


@dataclass
class CellResult:
    """What became of one cell, or before a merge, of one of its shards."""

    name: str
    axes: Mapping[str, str]
    values: Mapping[str, str]
    status: Status = Status.MISSING
    reason: str | None = None
    label: str = ""
    """Its name, with a number if a merge shows several runs of it apart."""
    engine: str | None = None
    stand_ins: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    standing_notes: tuple[str, ...] = ()
    """Those of its notes that are true of every run of it. The terminal leaves them to `doctor`."""
    observed: Facts = field(default_factory=Facts)
    is_true: bool = False
    """Whether it was seen to be what it claims. Otherwise its results are no evidence."""
    origin: Origin = field(default_factory=Origin)
    request: RunRequest = field(default_factory=RunRequest, compare=False)
    """What its run was asked to do."""
    is_narrowed: bool = False
    """Whether it has only some of the cell's tests, as the user asked or as one job of several has."""
    rerun: Sequence[str] = ()
    """The command that runs it again, up to pytest's arguments."""
    seconds: float = 0.0
    results: dict[str, dict[str, Result]] = field(default_factory=dict)
    """By suite and id, in the order in which they ran."""
    preambles: dict[str, str] = field(default_factory=dict)
    """What each suite printed outside any test, as on import."""
    summaries: dict[str, str] = field(default_factory=dict)
    """What plugins and options such as `--durations` added to each suite's closing summary."""
    comparisons: dict[str, NumericComparison] = field(default_factory=dict)
    """The worst numeric comparison at each call site."""
    allow_failure: bool = False
    folders: tuple[Path, ...] = ()
    """Where its journals are, which hold the executions behind the results."""
    coverage_files: tuple[Path, ...] = ()
    shard: ShardRecord | None = None
    moved: Mapping[TestKey, str] = field(default_factory=dict)
    """The suite under which `results` has each test that its journals have under another."""
    compared: dict[TestKey, Compared] = field(default_factory=dict)
    """What `--since` has found out about its failures, and about the tests that the change has fixed."""

    def get(self, test: TestKey) -> Result | None:
        return self.results.get(test.suite, {}).get(test.id)

    def items(self) -> Iterator[tuple[TestKey, Result]]:
        for suite, results in self.results.items():
            for id, result in results.items():
                yield TestKey(suite, id), result

    def pairs_with_twin(self, test: TestKey) -> bool:
        """Checks whether `test_x[cpu]` speaks for `test_x[gpu]` here. If both run with no GPU, that is no device."""
        own = self.get(test)
        return not own or own.outcome in IDLE or self.observed.get("device") == "gpu"

    def where(self, outcomes: frozenset[Outcome]) -> list[TestKey]:
        """Returns the tests that have one of these outcomes."""
        tests = []
        for suite, results in self.results.items():
            for id, result in results.items():
                if result.outcome in outcomes:
                    tests.append(TestKey(suite, id))
        return tests

    @functools.cached_property
    def counts(self) -> Counter[Outcome]:
        """How many tests have each outcome."""
        counts = Counter[Outcome]()
        for results in self.results.values():
            counts.update([result.outcome for result in results.values()])
        return counts

    @property
    def failing(self) -> int:
        """How many tests fail."""
        return sum(self.counts[outcome] for outcome in FAILING)

    def verdict_on(self, test: TestKey) -> Verdict | None:
        """Returns what the change has to do with a failure, or None if the run had no `--since`."""
        if not self.request.since:
            return None
        return self.compared[test].verdict if test in self.compared else Verdict.UNKNOWN

    @property
    def is_red(self) -> bool:
        """Whether it has a failure that counts. Under `--since`, only a regression does."""
        if not (self.failing and self.request.since):
            return bool(self.failing)
        return any(each.verdict.is_regression for each in self.compared.values())

    @property
    def lacks_verdicts(self) -> bool:
        """Whether it has a failure that was to be compared with a base, and was not."""
        if not (self.failing and self.request.since):
            return False
        return any(self.verdict_on(test) is Verdict.UNKNOWN for test in self.where(FAILING))

    @property
    def is_excused(self) -> bool:
        """Whether it has failed or is in error, and the matrix allows that. A cell that was lost never is."""
        return (
            self.allow_failure
            and self.status in (Status.FAILED, Status.ERROR)
            and UNFINISHED not in (self.reason or "")
        )

    @property
    def nothing_tested(self) -> str | None:
        """Why no test ran to its end, if none did and none was meant to."""
        if self.counts.keys() - {Outcome.SKIPPED}:
            return None
        if self.counts:
            return "every test was skipped"
        return "no test was selected"

    @property
    def is_idle(self) -> bool:
        """Whether it has the status `passed` only because nothing could fail."""
        return self.status is Status.PASSED and self.nothing_tested is not None

    @property
    def unused_framework(self) -> str | None:
        """Its framework, if tests ran and never imported it."""
        has_run = self.counts.keys() - IDLE
        if has_run and self.observed.get("framework_imported") is False:
            return self.values["framework"]
        return None

    @property
    def left_gpu_idle(self) -> bool:
        """Whether it was lent a GPU, and its tests are known not to have used that."""
        has_gpu = self.values.get("cuda", "none") != "none" and self.observed.get("device") == "gpu"
        return has_gpu and bool(self.counts) and self.observed.get("used_gpu") is False

    @property
    def hardware(self) -> str:
        """The models of its CPU and its GPU."""
        return ", ".join(filter(None, [self.observed.get("cpu_model"), self.observed.get("gpu")]))

    @property
    def machine(self) -> dict[str, str]:
        """The recorded settings and variables of its machine, except the load, which changes all the time."""
        machine = {**self.origin.get("machine", {}), **self.observed.get("machine", {})}
        machine.pop("load", None)
        return machine

    def add_summary(self, suite: str, text: str) -> None:
        if suite in self.summaries:
            text = f"{self.summaries[suite]}\n{text}"
        self.summaries[suite] = text

    def add_result(self, suite: str, id: str, result: Result) -> None:
        """Adds a result, unless the test has a worse one."""
        results = self.results.setdefault(suite, {})
        if id not in results or badness(result) < badness(results[id]):
            results[id] = result
        vars(self).pop("counts", None)  # They are cached.

    def add_comparison(self, site: str, comparison: NumericComparison) -> None:
        """Adds a comparison, unless its call site has a worse one."""
        known = self.comparisons.get(site)
        if known is None or (comparison.severity, comparison.test) > (known.severity, known.test):
            self.comparisons[site] = comparison


@dataclass
class Grid:
    """The cells of one run, or of several that were merged."""

    cells: Sequence[CellResult]
    warnings: Sequence[str] = ()
    signatures: Sequence[Mapping[str, Any]] = ()
    may_be_empty: bool = False
    """Whether it is a job's shard, whose suite may have too few tests to leave it any."""
    manifests: Sequence[Manifest] = field(default=(), compare=False)
    """Those of the runs that were merged into it, oldest first."""
    answers: Sequence[StoredAnswer] = field(default=(), compare=False)
    """What `why` has found out about its failures."""

    def answer_about(self, cell: CellResult, test: TestKey) -> StoredAnswer | None:
        """Returns the answer that covers a test's failure in a cell."""
        answer = self._answers.get((cell.name, test.id))
        return answer if answer and answer.suite in ("", test.suite) else None

    @functools.cached_property
    def _answers(self) -> dict[tuple[str, str], StoredAnswer]:
        return {(answer.cell, id): answer for answer in reversed(self.answers) for id in answer.ids}

    @functools.cached_property
    def ids(self) -> dict[str, list[str]]:
        """The ids of each suite, over all cells."""
        found: dict[str, dict[str, object]] = {}
        for cell in self.cells:
            for suite, results in cell.results.items():
                found.setdefault(suite, {}).update(results)
        return {suite: list(ids) for suite, ids in found.items()}

    @functools.cached_property
    def tests(self) -> list[TestKey]:
        tests = []
        for suite, ids in self.ids.items():
            for id in ids:
                tests.append(TestKey(suite, id))
        return tests

    @functools.cached_property
    def counts(self) -> Counter[Outcome]:
        counts = Counter[Outcome]()
        for cell in self.cells:
            counts += cell.counts
        return counts

    @property
    def base(self) -> str | None:
        """The commit with which `--since` has compared it."""
        return next((cell.request.since for cell in self.cells if cell.request.since), None)

    @functools.cached_property
    def fixed(self) -> dict[TestKey, list[str]]:
        """The tests that were shown to fail at that commit and to pass now, each with the labels of its cells."""
        fixed: dict[TestKey, list[str]] = {}
        for cell in self.cells:
            for test, compared in cell.compared.items():
                if compared.verdict is Verdict.FIXED:
                    fixed.setdefault(test, []).append(cell.label)
        return fixed

    @property
    def exit_code(self) -> Exit:
        counted = [cell for cell in self.cells if not cell.is_excused]
        for cell in counted:
            if (
                cell.status in (Status.ERROR, Status.MISSING)
                or cell.counts[Outcome.NOT_RUN]
                or cell.lacks_verdicts
            ):
                return Exit.INCOMPLETE
        if any(cell.status is not Status.UNAVAILABLE for cell in counted):
            may_be_empty = self.may_be_empty
        else:
            # Where the only cell with something to run was allowed to fail, nothing more could be expected.
            may_be_empty = len(counted) < len(self.cells)
        if not self.counts and not may_be_empty:
            return Exit.INCOMPLETE
        if any(cell.is_red for cell in counted):
            return Exit.FAILED
        return Exit.OK


def any_used(answers: Collection[bool | None]) -> bool | None:
    """Returns whether the GPU was used, from the answers about its parts. None means that it cannot be known."""
    if any(answers):
        return True
    return None if None in answers or not answers else False


def headline(message: str) -> str:
    """Returns a message's first line, and its second too if the first ends in a colon."""
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    if not lines:
        return ""
    if lines[0].endswith(":"):  # NumPy's messages start with a bare `AssertionError:`.
        return " ".join(lines[:2])[:_LONGEST_HEADLINE]
    return lines[0][:_LONGEST_HEADLINE]


def shape_of(line: str) -> str:
    """Returns a line without its numbers, so that two messages about different values count as alike."""
    return _NUMBER.sub("#", line)


def pool_symptoms(symptoms: Iterable[Symptom]) -> tuple[Symptom, ...]:
    """Adds up the symptoms that differ only in their numbers, and puts the commonest first."""
    alike: dict[tuple[Outcome, str], Symptom] = {}
    for symptom in sorted(symptoms):
        kind = symptom.outcome, shape_of(symptom.headline)
        if kind in alike:
            alike[kind] = alike[kind]._replace(count=alike[kind].count + symptom.count)
        else:
            alike[kind] = symptom
    return tuple(sorted(alike.values(), key=lambda symptom: (-symptom.count, symptom)))


def badness(result: Result) -> tuple[object, ...]:
    """Returns a sort key that puts the worst result first. The text breaks ties, so order never matters."""
    worst = min((_RANK[symptom.outcome] for symptom in result.symptoms), default=_RANK[result.outcome])
    return result.outcome not in FAILING, worst, result.message, result.details, result.output, result.process


def pool_benchmarks(repeats: Sequence[Benchmark]) -> Benchmark:
    """Returns the statistics of all the repeats together.

    The minimum, mean and standard deviation are those of all their rounds. Single rounds are not stored, so
    the median is that of the repeats' medians, and the interquartile range is the usual one within a repeat
    or that of the medians, whichever is larger.
    """
    if len(repeats) == 1:
        return repeats[0]
    rounds = sum(repeat["rounds"] for repeat in repeats)
    mean = math.fsum(repeat["mean"] * repeat["rounds"] for repeat in repeats) / rounds
    squares = []
    for repeat in repeats:
        within = (repeat["rounds"] - 1) * repeat["stddev"] ** 2
        between = repeat["rounds"] * (repeat["mean"] - mean) ** 2
        squares.append(within + between)
    lower, median, upper = statistics.quantiles([repeat["median"] for repeat in repeats], method="inclusive")
    return Benchmark(
        min=min(repeat["min"] for repeat in repeats),
        median=median,
        mean=mean,
        stddev=math.sqrt(math.fsum(squares) / (rounds - 1)),
        iqr=max(upper - lower, statistics.median(repeat["iqr"] for repeat in repeats)),
        rounds=rounds,
    )


def versions_of(cell: CellResult) -> dict[str, str]:
    """Returns the version of each package and native library that was observed in a cell.

    NumPy's and SciPy's wheels each bring an OpenBLAS, and stored results list those in no fixed order. So a
    library has all its versions, sorted.
    """
    facts = cell.observed
    loaded: dict[str, set[str]] = {}
    for pool in facts.get("pools", []):
        if pool["version"]:
            loaded.setdefault(pool["library"], set()).add(pool["version"])
    versions = {library: " and ".join(sorted(found)) for library, found in loaded.items()}
    for name, value in facts.items():
        if name in ("python", "driver", "cudnn"):
            versions[name] = str(value)
    return versions | facts.get("packages", {})

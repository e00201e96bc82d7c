"""What `bench` stores and prints: `bench/<time>/bench.json` in the results folder. Times are in seconds."""

import json
import uuid
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, Field

from benchgrid.errors import UsageError
from benchgrid.files import write_atomically

FORMAT = 1
FOLDER = "bench"
FILE = "bench.json"


class Speed(StrEnum):
    """How a cell compares with the baseline."""

    BASELINE = "baseline"
    FASTER = "faster"
    SLOWER = "slower"
    UNDECIDED = "undecided"


class Timing(BaseModel):
    """One benchmark in one cell. It has no ratio if the baseline did not time it in the same rounds."""

    median: float
    """The median over the rounds."""
    first_call: float
    """That of the first call, with any compilation."""
    ratio: float | None = None
    """Its time divided by the baseline's."""
    interval: tuple[float, float] | None = None
    """The lowest and the highest ratio that the rounds allow."""
    verdict: Speed = Speed.UNDECIDED
    """`baseline`, `faster`, `slower` or `undecided`."""
    resolution: float | None = None
    """The smallest difference that these rounds could have shown. 0.05 stands for 5%."""
    rounds: dict[int, float] = {}
    """The median of each round, by the round's number."""


class TimedBenchmark(BaseModel):
    suite: str
    id: str
    cells: dict[str, Timing] = {}
    failures: dict[str, str] = {}
    """The message of each cell in which it failed. Such a cell has no timing."""
    skipped: dict[str, str] = {}
    """The reason for each other cell that has the benchmark and no timing."""


class BenchResult(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    created: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    commit: str | None = None
    machine: str
    """Its CPU, cores and GPUs. Results from different machines must not be compared."""
    engine: str
    baseline: str
    since: str | None = None
    """The commit with which `--since` has compared. Each cell then has a baseline of its own, named `CELL@COMMIT`."""
    confidence: float
    """The chance that all the intervals together hold their true ratios."""
    cells: list[str] = []
    """Those that were timed, with the baseline first."""
    not_timed: dict[str, str] = {}
    """The reason for each other selected cell."""
    notes: list[str] = []
    benchmarks: list[TimedBenchmark] = []

    def baseline_of(self, cell: str) -> str:
        if self.since:
            return name_at(cell.partition("@")[0], self.since)
        return self.baseline

    @property
    def compared_with(self) -> str:
        return f"the base, {self.since[:10]}" if self.since else self.baseline

    def to_json(self) -> str:
        # pydantic's own encoder refuses the lone surrogates that stand for undecodable bytes in a test's text.
        return json.dumps(self.model_dump(), indent=1, default=datetime.isoformat)


def name_at(cell: str, commit: str) -> str:
    return f"{cell}@{commit[:10]}"


def write_bench(folder: Path, result: BenchResult) -> None:
    write_atomically(folder / FILE, result.to_json() + "\n")


def find_benches(results: Path) -> list[Path]:
    """Returns the folders in which `bench` has stored a result."""
    return sorted(file.parent for file in results.glob(f"{FOLDER}/*/{FILE}"))


def read_bench(folder: Path) -> BenchResult:
    file = folder / FILE
    try:
        fields = json.loads(file.read_bytes())
        if fields["format"] > FORMAT:
            raise UsageError(f"{file} is from a newer benchgrid. Upgrade benchgrid.")
        return BenchResult.model_validate(fields)
    except OSError as error:
        raise UsageError(f"cannot read {file} ({error.strerror}).") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{file} is damaged. Copy it again, or remove it.") from error

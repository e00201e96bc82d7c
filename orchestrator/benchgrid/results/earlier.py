"""What a run takes from earlier runs: durations and memory to size its shards by, and failures to run again.

It is stored with the run or the plan, so that every shard and every attempt goes by the same.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from benchgrid.errors import UsageError
from benchgrid.files import write_atomically
from benchgrid.probe.protocol.execution import FAILING, Outcome
from benchgrid.probe.protocol.ids import file_of, is_beneath, is_phase, is_test
from benchgrid.results import store
from benchgrid.results.merge import load
from benchgrid.results.model import Result

_FILE = "earlier.json"
_MOST_RUNS = 10

Results = dict[str, Result]


class EarlierResults(BaseModel):
    """The contents of `earlier.json`. Each field is keyed by cell, and most then by suite."""

    milliseconds: dict[str, dict[str, dict[str, int]]] = {}
    failures: dict[str, dict[str, list[str]]] = {}
    maybe_fixed: dict[str, dict[str, list[str]]] = {}
    """For `--since`, what has failed at the base or after it."""
    gpu_memory: dict[str, int] = {}
    """The bytes that one shard took."""
    shards: dict[str, dict[str, int]] = {}
    """What `shards: auto` has come to."""

    @classmethod
    def read(cls, run: Path) -> Self:
        if not (run / _FILE).exists():
            return cls()
        try:
            return cls.model_validate_json((run / _FILE).read_bytes())
        except ValidationError as error:
            raise UsageError(f"{run / _FILE} is damaged. Copy it again, or start a new run.") from error

    def write(self, run: Path) -> None:
        if self.milliseconds or self.failures or self.shards or self.maybe_fixed:
            write_atomically(run / _FILE, self.model_dump_json() + "\n")


def failures_in(suites: Mapping[str, Results]) -> dict[str, list[str]]:
    """Returns the failing ids of each suite that has any."""
    failures = {}
    for suite, results in suites.items():
        failing = [id for id, result in results.items() if result.outcome in FAILING]
        if failing:
            failures[suite] = failing
    return failures


def milliseconds_of(results: Results) -> dict[str, int]:
    """Returns how long one run of each test took."""
    return {id: round(1000 * result.duration / (result.runs or 1)) for id, result in results.items()}


def last_results(
    folder: Path, wanted: Collection[tuple[str, str]]
) -> tuple[dict[str, dict[str, Results]], dict[str, int]]:
    """Returns each test's latest result in the runs in a folder, by cell and suite, and each cell's GPU memory.

    It goes back through a few runs, until each of the wanted cells has run each of its wanted suites whole.
    """
    found: dict[str, dict[str, Results]] = {}
    gpu_memory: dict[str, int] = {}
    settled: set[tuple[str, str]] = set()
    for run in store.newest_first(folder)[:_MOST_RUNS]:
        if settled.issuperset(wanted):
            break
        try:
            request = store.read_manifest(run).request
            cells = load([run]).cells
        except UsageError:
            continue  # A damaged run must not keep a new one from starting.
        is_selection = request.pytest_args or request.failed
        for cell in cells:
            is_whole = not (is_selection or cell.reason or cell.counts[Outcome.NOT_RUN])
            for suite, results in cell.results.items():
                if (cell.name, suite) not in settled:
                    if size := cell.observed.get("gpu_memory"):
                        gpu_memory[cell.name] = max(size, gpu_memory.get(cell.name, 0))
                    _add_older(found.setdefault(cell.name, {}).setdefault(suite, {}), results)
                if is_whole:
                    settled.add((cell.name, suite))
    return found, gpu_memory


def _add_older(newer: Results, older: Results) -> None:
    """Adds to the results of newer runs those of an older run that they have not overtaken."""
    files_run = {file_of(id) for id in newer}
    for id, result in older.items():
        if id in newer or result.outcome is Outcome.NOT_RUN:
            continue
        # A phase or an import that went well has no result. The tests that ran after it show that it did.
        if is_test(id):
            is_overtaken = False
        elif is_phase(id):
            is_overtaken = bool(files_run)
        else:
            is_overtaken = any(is_beneath(file, id) for file in files_run)
        if not is_overtaken:
            newer[id] = result

"""The `bench` command: selects the cells, prepares them, runs the rounds, and stores the result."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.bench import page
from benchgrid.bench.cells import NO_BENCHMARK, BenchCell, BenchCells
from benchgrid.bench.rounds import CONFIDENCE, STAGES, Comparison, Rounds
from benchgrid.bench.trials import sole_timer
from benchgrid.engines.choose import EngineChoice
from benchgrid.engines.protocol import Build
from benchgrid.errors import BenchgridError, CancelledError, Exit, UsageError
from benchgrid.files import write_atomically
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.select import select
from benchgrid.notices import notify
from benchgrid.results import bench_file, store
from benchgrid.results.bench_file import BenchResult
from benchgrid.results.store import RunRequest
from benchgrid.run.executor import Executor
from benchgrid.run.request import Work, select_work
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import RunPolicy, make_tasks

PAGE = "bench.html"
_WHAT_A_BENCHMARK_IS = (
    " A benchmark is a test that uses the fixture `benchmark`, and its cell needs `pip: [pytest-benchmark]`."
)


@dataclass(frozen=True)
class BenchOptions:
    selectors: Sequence[str]
    baseline: Sequence[str]
    """The selectors of the baseline. Without any, it is the first cell that can be timed."""
    rounds: int | None
    pytest_args: Sequence[str]
    engine: EngineChoice
    results: Path


@dataclass(frozen=True)
class FinishedBench:
    result: BenchResult
    folder: Path
    exit_code: Exit


def bench(matrix: Matrix, options: BenchOptions, on_round: Callable[[str], None]) -> FinishedBench:
    """Times the selected cells' benchmarks. After an interruption, it returns what the rounds so far have found."""
    selection, candidates = _select(matrix, options)
    engine = options.engine.open(matrix.cells[0].base)
    parent = options.results / bench_file.FOLDER
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(_new_folder(parent))
        tasks = make_tasks(matrix, selection.cells, engine, RunPolicy(), folder)
        snapshot = stack.enter_context(
            contextlib.closing(Snapshot(matrix, [parent], selection.arguments.options))
        )
        for notice in snapshot.notices:
            notify(notice)
        executor = Executor(engine, snapshot)
        cells = BenchCells(tasks, executor, Build(folder / "build.log", executor.cancel))
        notify("Preparing the cells, and finding their benchmarks.")
        cells.prepare(selection.arguments)
        timed = _with_baseline_first(cells, candidates)
        rounds = Rounds({name: cells.by_name[name].benchmarks for name in timed}, cells.take_turn)
        comparison = Comparison(rounds, [options.rounds] if options.rounds else STAGES)
        is_interrupted = False
        try:
            with sole_timer(executor.cancel):
                comparison.run(on_round)
        except (KeyboardInterrupt, CancelledError):
            is_interrupted = True

    result = BenchResult(
        commit=snapshot.commit,
        machine=str(engine.host()),
        engine=engine.name,
        baseline=rounds.baseline,
        confidence=CONFIDENCE,
        cells=timed,
        not_timed={name: cell.reason for name, cell in cells.by_name.items() if cell.reason},
        notes=list(_notes(cells, rounds, is_interrupted=is_interrupted)),
        benchmarks=comparison.benchmarks(),
    )
    bench_file.write_bench(folder, result)
    write_atomically(folder / PAGE, page.render(result))
    return FinishedBench(result, folder, Exit.INTERRUPTED if is_interrupted else _exit_code(result, cells))


@contextlib.contextmanager
def _new_folder(parent: Path) -> Iterator[Path]:
    """Makes a folder for the result, and removes it again if an error leaves it empty."""
    folder = store.new_folder(parent)
    write_atomically(parent / ".gitignore", "*\n")
    try:
        yield folder
    except BaseException:
        with contextlib.suppress(OSError):
            folder.rmdir()
        raise


def _select(matrix: Matrix, options: BenchOptions) -> tuple[Work, list[str]]:
    """Returns the cells to time, and the names of those that may be the baseline.

    A baseline that the other selectors leave out is added to them.
    """
    names = [cell.name for cell in select(matrix.cells, options.selectors)]
    matching = [cell.name for cell in select(matrix.cells, options.baseline)]
    candidates = [name for name in names if name in matching]
    if not candidates and len(matching) > 1:
        raise UsageError(
            f"--baseline matches none of the selected cells. Name one cell in full, such as {matching[0]}."
        )
    request = RunRequest(selectors=[*names, *(candidates or matching)], pytest_args=list(options.pytest_args))
    selection = select_work(matrix, request)
    habits = selection.arguments
    if unusable := [*habits.collects_only, *habits.last_failed, *habits.failed_first]:
        raise UsageError(f"`bench` does not take pytest's {unusable[0]}. Use it with `run`.")
    return selection, candidates or matching


def _with_baseline_first(cells: BenchCells, candidates: Sequence[str]) -> list[str]:
    """Returns the names of the cells that can be timed. Raises an error if no candidate for the baseline can."""
    timed = [name for name, cell in cells.by_name.items() if not cell.reason]
    if baseline := next((name for name in candidates if name in timed), None):
        return [baseline, *(name for name in timed if name != baseline)]
    reasons = _reasons([cells.by_name[name] for name in (candidates if timed else cells.by_name)])
    if timed:
        raise UsageError(
            f"the baseline cannot be timed. Choose another --baseline, such as {timed[0]}.\n{reasons}"
        )
    is_any_empty = any(cell.reason == NO_BENCHMARK and not cell.errors for cell in cells.by_name.values())
    raise BenchgridError(
        f"there is nothing to time.{_WHAT_A_BENCHMARK_IS if is_any_empty else ''}\n{reasons}"
    )


def _reasons(cells: Sequence[BenchCell]) -> str:
    """Returns a line for each reason why a cell is not timed, with the first cell that has it."""
    first: dict[str, str] = {}
    for cell in cells:
        for reason in cell.errors or [cell.reason or ""]:
            first.setdefault(reason, cell.task.cell.name)
    return "\n".join(f"  {name}: {reason}" for reason, name in first.items())


def _notes(cells: BenchCells, rounds: Rounds, *, is_interrupted: bool) -> Iterator[str]:
    if is_interrupted:
        yield f"It was interrupted in round {rounds.count}."
    for name, cell in cells.by_name.items():
        yield from (f"{name}: {error}" for error in dict.fromkeys(cell.errors) if error != cell.reason)
    threads = {cell.task.cell.threads for cell in cells.by_name.values() if not cell.reason}
    if len(threads) > 1:
        yield "The matrix gives these cells different numbers of threads, which is part of what is compared."
    for test, series in rounds.series.items():
        if any(sample.includes_first_call for each in series.values() for sample in each.samples.values()):
            yield f"{test.id} makes only one timed call, so its time includes any compilation."


def _exit_code(result: BenchResult, cells: BenchCells) -> Exit:
    """Returns the exit code, in which no verdict has a part."""
    counted = {name: cell for name, cell in cells.by_name.items() if not cell.task.cell.changes.allow_failure}
    if any(cell.errors for cell in counted.values()):
        return Exit.INCOMPLETE
    if any(benchmark.failures.keys() & counted.keys() for benchmark in result.benchmarks):
        return Exit.FAILED
    return Exit.OK if any(benchmark.cells for benchmark in result.benchmarks) else Exit.INCOMPLETE

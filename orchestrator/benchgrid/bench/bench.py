"""The `bench` command: selects the cells, prepares them, runs the rounds, and stores the result."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.bench import report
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
    "A benchmark is a test that uses the fixture `benchmark`, and its cell needs `pip: [pytest-benchmark]`."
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
    work, candidates = _select(matrix, options)
    engine = options.engine.open(matrix.cells[0].base)
    parent = options.results / bench_file.FOLDER
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(_new_folder(parent))
        tasks = make_tasks(matrix, work.cells, engine, RunPolicy(), folder)
        snapshot = Snapshot(matrix, [parent], work.arguments.options)
        stack.callback(snapshot.close)
        for notice in snapshot.notices:
            notify(notice)
        executor = Executor(engine, snapshot)

        cells = BenchCells(tasks, executor, Build(folder / "build.log", executor.cancel))
        notify("Preparing the cells, and finding their benchmarks.")
        cells.prepare(work.arguments)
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
    write_atomically(folder / PAGE, report.render_html(result))
    exit_code = Exit.INTERRUPTED if is_interrupted else _exit_code(result, cells)
    return FinishedBench(result, folder, exit_code)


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
    selected = [cell.name for cell in select(matrix.cells, options.selectors)]
    baselines = [cell.name for cell in select(matrix.cells, options.baseline)]
    candidates = [name for name in selected if name in baselines]
    if not candidates:
        if len(baselines) > 1:
            raise UsageError(
                f"--baseline matches none of the selected cells. Name one cell in full, such as {baselines[0]}."
            )
        candidates = baselines
    request = RunRequest(selectors=selected + candidates, pytest_args=list(options.pytest_args))
    work = select_work(matrix, request)
    arguments = work.arguments
    unusable = [*arguments.collects_only, *arguments.last_failed, *arguments.failed_first]
    if unusable:
        raise UsageError(f"`bench` does not take pytest's {unusable[0]}. Use it with `run`.")
    return work, candidates


def _with_baseline_first(cells: BenchCells, candidates: Sequence[str]) -> list[str]:
    """Returns the names of the cells that can be timed. Raises an error if no candidate for the baseline can."""
    timed = [cell.name for cell in cells.timed]
    if not timed:
        message = "there is nothing to time."
        if any(cell.reason == NO_BENCHMARK and not cell.errors for cell in cells.by_name.values()):
            message += f" {_WHAT_A_BENCHMARK_IS}"
        raise BenchgridError(f"{message}\n{_reasons(cells.by_name.values())}")
    for baseline in candidates:
        if baseline in timed:
            timed.remove(baseline)
            return [baseline, *timed]
    reasons = _reasons(cells.by_name[name] for name in candidates)
    raise UsageError(
        f"the baseline cannot be timed. Choose another --baseline, such as {timed[0]}.\n{reasons}"
    )


def _reasons(cells: Iterable[BenchCell]) -> str:
    """Returns a line for each reason why a cell is not timed, with the first cell that has it."""
    lines: dict[str, str] = {}
    for cell in cells:
        for reason in cell.errors or [cell.reason or ""]:
            lines.setdefault(reason, f"  {cell.name}: {reason}")
    return "\n".join(lines.values())


def _notes(cells: BenchCells, rounds: Rounds, *, is_interrupted: bool) -> Iterator[str]:
    """Yields what the reader must know besides the times."""
    if is_interrupted:
        yield f"It was interrupted in round {rounds.count}."
    for name, cell in cells.by_name.items():
        for error in dict.fromkeys(cell.errors):
            if error != cell.reason:
                yield f"{name}: {error}"
    thread_counts = {cell.task.cell.threads for cell in cells.timed}
    if len(thread_counts) > 1:
        yield "The matrix gives these cells different numbers of threads, which is part of what is compared."
    for test, by_cell in rounds.series.items():
        if any(series.includes_first_call for series in by_cell.values()):
            yield f"{test.id} makes only one timed call, so its time includes any compilation."


def _exit_code(result: BenchResult, cells: BenchCells) -> Exit:
    """Returns the exit code. That a cell is faster or slower has no part in it."""
    counted = [cell for cell in cells.by_name.values() if not cell.task.cell.changes.allow_failure]
    if any(cell.errors for cell in counted):
        return Exit.INCOMPLETE
    for benchmark in result.benchmarks:
        if any(cell.name in benchmark.failures for cell in counted):
            return Exit.FAILED
    if not any(benchmark.cells for benchmark in result.benchmarks):
        return Exit.INCOMPLETE
    return Exit.OK

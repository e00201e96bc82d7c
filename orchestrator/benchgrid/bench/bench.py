"""The `bench` command: selects the cells, prepares them, runs the rounds, and stores the result."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from benchgrid.probe.protocol.ids import file_of
from benchgrid.results import bench_file, store
from benchgrid.results.bench_file import BenchResult, name_at
from benchgrid.results.events import CellError, CellUnavailable
from benchgrid.results.store import RunRequest
from benchgrid.run.base import Base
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
    since: str | None = None
    """A commit at which each cell is timed too, as its own baseline."""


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

        notify("Preparing the cells, and finding their benchmarks.")
        selected = [BenchCell(task.cell.name, task, executor, work.arguments) for task in tasks]
        if options.since:
            base = stack.enter_context(Base(options.since, work, executor, folder))
            selected += [_at_base(cell, base) for cell in selected if not cell.task.failure]
        cells = BenchCells(selected, executor, Build(folder / "build.log", executor.cancel))
        cells.prepare()
        _check_any_is_timed(cells)
        baselines = _baselines_at(base.commit, cells) if options.since else _one_baseline(cells, candidates)

        timed = list(baselines)
        benchmarks = {name: cells.by_name[name].benchmarks for name in timed}
        rounds = Rounds(benchmarks, cells.take_turn, baselines=baselines)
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
        baseline=timed[0],
        since=options.since,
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


def _at_base(cell: BenchCell, base: Base) -> BenchCell:
    """Returns a cell as the base of the change has it."""
    name = name_at(cell.name, base.commit)
    try:
        found = base.of(cell.task)
    except BenchgridError as error:
        return replace(cell, name=name, task=replace(cell.task, failure=CellError(str(error))), errors=[])
    root, task = found.executor.snapshot.root, found.task
    named = tuple(test for test in cell.arguments.tests if (root / file_of(test)).exists())
    if cell.arguments.tests and not named:
        task = replace(task, failure=CellUnavailable(NO_BENCHMARK))
    return BenchCell(name, task, found.executor, replace(cell.arguments, tests=named))


def _baselines_at(commit: str, cells: BenchCells) -> dict[str, str]:
    """Returns the baseline of each cell that can be timed, with a cell at the base just before its counterpart."""
    timed = [cell.name for cell in cells.timed]
    baselines = {}
    for name in timed:
        at_base = name_at(name, commit)
        if at_base in timed:
            baselines[at_base] = at_base
        if at_base in cells.by_name:
            baselines[name] = at_base
    if not baselines:
        raise BenchgridError(f"there is nothing to time but at the base.\n{_reasons(cells.by_name.values())}")
    return baselines


def _check_any_is_timed(cells: BenchCells) -> None:
    if not cells.timed:
        message = "there is nothing to time."
        if any(cell.reason == NO_BENCHMARK and not cell.errors for cell in cells.by_name.values()):
            message += f" {_WHAT_A_BENCHMARK_IS}"
        raise BenchgridError(f"{message}\n{_reasons(cells.by_name.values())}")


def _one_baseline(cells: BenchCells, candidates: Sequence[str]) -> dict[str, str]:
    """Returns the one baseline for each cell that can be timed, itself first. Raises an error if no candidate can."""
    timed = [cell.name for cell in cells.timed]
    for baseline in candidates:
        if baseline in timed:
            return dict.fromkeys([baseline, *timed], baseline)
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
    if len(thread_counts) > 1 and len(set(rounds.baselines.values())) == 1:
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
        for cell in counted:
            # Under --since, only a failure that the change has brought counts.
            baseline = result.baseline_of(cell.name)
            if cell.name in benchmark.failures and not (result.since and baseline in benchmark.failures):
                return Exit.FAILED
    if not any(benchmark.cells for benchmark in result.benchmarks):
        return Exit.INCOMPLETE
    return Exit.OK

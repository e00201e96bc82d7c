"""The command `bench`."""

from typing import Annotated

import typer
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import UsageError


def bench(
    context: typer.Context,
    selectors: options.Selectors = None,
    baseline: Annotated[
        list[str] | None,
        Option(
            metavar="SEL", help="Compare with the first cell that this selects.  [default: the first cell]"
        ),
    ] = None,
    since: options.Since = None,
    rounds: Annotated[
        int | None,
        Option(
            min=2,
            max=1000,
            metavar="N",
            help="Exactly N rounds.  [default: 6, and up to 48 for the undecided]",
        ),
    ] = None,
    file: options.File = options.MATRIX,
    engine: options.EngineName = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Run the benchmarks in interleaved rounds, and compare the cells.

    A benchmark is a test that uses pytest-benchmark's fixture. Arguments after `--` go to pytest.

    \b
    Example:
      benchgrid bench mkl openblas --baseline openblas -- -k matmul
      benchgrid bench --since main
    """
    from rich.live import Live

    from benchgrid.bench.bench import PAGE, BenchOptions, bench
    from benchgrid.bench.report import render_terminal
    from benchgrid.engines.choose import EngineChoice

    if since and baseline:
        raise UsageError("--since makes each cell at the base its own baseline. Drop --baseline.")
    matrix = options.load(file)
    given = BenchOptions(
        selectors=selectors or [],
        baseline=options.selector_words(baseline),
        rounds=rounds,
        pytest_args=context.obj,
        engine=EngineChoice(engine, python),
        results=options.results_folder(file),
        since=options.base_of(file, since),
    )
    # It is drawn only between rounds, since a spinner would take time from them.
    with Live(console=console.err, auto_refresh=False, transient=True) as line:
        finished = bench(matrix, given, lambda text: line.update(text, refresh=True))
    if json:
        print(finished.result.to_json())
    else:
        console.notice("")
        where = f"Results: {console.short(finished.folder)} (open {PAGE})"
        console.show(render_terminal(finished.result, console.out.width, where))
    raise typer.Exit(finished.exit_code)

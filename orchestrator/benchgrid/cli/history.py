"""The command `history`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchgrid.cli import console, options
from benchgrid.errors import UsageError

if TYPE_CHECKING:
    from benchgrid.history.stored_runs import StoredRuns


def history(
    test: Annotated[
        str | None, Argument(help="A test's id, or a part of it such as its file.  [default: all tests]")
    ] = None,
    file: options.File = options.MATRIX,
    json: options.Json = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page of tests, margins and benchmarks.")
    ] = None,
) -> None:
    """Show which tests are new failures, failing, fixed or flaky over the stored runs, and what changed.

    \b
    Example:
      benchgrid history test_attention --out history.html
    """
    from benchgrid.history import json_report, terminal

    if out and out.is_dir():
        raise UsageError(f"--out: {out} is a folder. Name a file.")
    if out and out.suffix.lower() not in (".html", ".htm", ""):
        raise UsageError("--out writes a page, so end its name in .html. For JSON, use `--json > FILE`.")
    review = stored_runs(file).review(test)
    if out:
        from benchgrid.history import page
        from benchgrid.reports import formats

        formats.write_text([page.render(review)], out)
    if json:
        sys.stdout.writelines(json_report.render(review))
    else:
        bisect = [*console.launcher("bisect"), *options.same_options(file)]
        console.show(terminal.render(review, console.out.width, bisect))
    if out:
        console.notice(f"Wrote {out}.")


def stored_runs(file: Path) -> "StoredRuns":
    from benchgrid.history.stored_runs import StoredRuns

    return StoredRuns(options.results_folder(file), options.matrix_file(file))

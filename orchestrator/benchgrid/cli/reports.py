"""`report`, `compare` and `explain`."""

import contextlib
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from benchgrid.cli import console, options
from benchgrid.cli.history import stored_runs
from benchgrid.errors import Exit, UsageError, suggest

if TYPE_CHECKING:
    from benchgrid.findings.analysis import Analysis

_SUFFIXES = {".html": "html", ".md": "markdown", ".xml": "junit", ".json": "json"}


def report(
    runs: Annotated[
        list[Path] | None,
        Argument(metavar="DIR", help="Runs, their zip files, or folders of runs.  [default: the latest]"),
    ] = None,
    file: options.File = options.MATRIX,
    format: Annotated[
        str | None,
        Option(
            metavar="NAME", help="terminal, html, markdown, junit or json.  [default: by --out, or terminal]"
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write to this file instead of printing.")
    ] = None,
    github: Annotated[
        bool, Option("--github", help="Also write a summary, annotations and a history.")
    ] = False,
    coverage: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the coverage data here, for `coverage combine`.")
    ] = None,
) -> None:
    """Merge runs from any machines into one report.

    \b
    Example:
      benchgrid report results/amd results/a100 --format html --out grid.html
    """
    from benchgrid.reports import formats, terminal
    from benchgrid.results.merge import load

    format = _choose_format(format, out)
    if out and out.is_dir():
        raise UsageError(f"--out: {out} is a folder. Name a file.")
    runs = [options.run_folder(run) for run in runs or [_latest_run(file)]]
    analysis = stored_runs(file).analyse(load(runs))
    if coverage:
        _export_coverage(analysis, file, coverage)
    if github:
        _publish(analysis, runs, file)
    if out:
        formats.write(analysis, format, out)
        console.notice(f"Wrote {out}.")
    elif format == "terminal":
        console.show(terminal.render(analysis, console.out.width))
    else:
        for part in formats.render(analysis, format):
            sys.stdout.buffer.write(part.encode())
    raise typer.Exit(analysis.grid.exit_code)


def _choose_format(given: str | None, out: Path | None) -> str:
    from benchgrid.reports.formats import FORMATS

    if given:
        format = given.lower()
        if format not in FORMATS:
            raise UsageError(f"--format: there is no format {format!r}. {suggest(format, FORMATS)}")
        return format
    if not out or out.suffix.lower() in (".txt", ".log", ""):
        return "terminal"
    if out.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--out: end its name in one of {', '.join(_SUFFIXES)} or .txt, or give --format.")
    return _SUFFIXES[out.suffix.lower()]


def _latest_run(file: Path) -> Path:
    from benchgrid.results import store

    results = options.results_folder(file)
    latest = store.latest(results)
    if not latest:
        raise UsageError(f"there is no run in {results}. Name the folder of one.")
    return latest


def _export_coverage(analysis: "Analysis", file: Path, folder: Path) -> None:
    from benchgrid.results import coverage_data
    from benchgrid.run.sources.roots import SourceRoots

    if coverage_data.export(analysis.grid.cells, SourceRoots.of(options.load(file)).root, folder):
        console.notice(f"Wrote the coverage data to {folder}.")
    else:
        console.warn("these runs have no coverage data. Give pytest `--cov`.")


def _publish(analysis: "Analysis", runs: list[Path], file: Path) -> None:
    from benchgrid.fleet import github
    from benchgrid.git import git
    from benchgrid.matrix.load import load
    from benchgrid.results import store
    from benchgrid.run.sources.roots import SourceRoots

    parts = [part for run in runs for part in store.find_runs(run)]
    github.write_summary(analysis, parts)
    github.keep_in_history(parts, options.results_folder(file))
    root = options.matrix_file(file).absolute().parent
    with contextlib.suppress(UsageError):  # A report needs no matrix.
        root = SourceRoots.of(load(options.matrix_file(file))).root
    from_top = git(root, "rev-parse", "--show-prefix") or "."
    # The runner reads commands from both streams, and standard output may be holding a report.
    for line in github.annotations(analysis, from_top):
        print(line, file=sys.stderr)


def compare(
    old: Annotated[Path | None, Argument(help="The earlier run.  [default: the last but one]")] = None,
    new: Annotated[Path | None, Argument(help="The later run.  [default: the last]")] = None,
    file: options.File = options.MATRIX,
    json: options.Json = False,
) -> None:
    """Show what changed between two runs, beside the packages that changed.

    \b
    Example:
      benchgrid compare results/before results/after
    """
    from benchgrid.findings import compare
    from benchgrid.reports.changes import changes_as_json, render_changes
    from benchgrid.results.merge import load

    if old and not new:
        raise UsageError("name two runs, the earlier first, or none to compare the last two.")
    if old and new:
        cells = compare.compare(load([options.run_folder(old)]), load([options.run_folder(new)]))
    else:
        earlier, later = stored_runs(file).last_two()
        console.notice(f"Comparing {earlier.name} with the later {later.name}.")
        cells = compare.compare(load(earlier.folders), load(later.folders))
    if json:
        console.show_json(changes_as_json(cells))
    else:
        console.show(render_changes(cells, console.out.width))
    raise typer.Exit(Exit.FAILED if compare.has_new_failure(cells) else Exit.OK)


def explain(
    log: Annotated[Path, Argument(help="Any log, or - for standard input.", allow_dash=True)],
    file: options.File = options.MATRIX,
    json: options.Json = False,
) -> None:
    """Look for known failure signatures in any log, the matrix's own included.

    \b
    Example:
      benchgrid explain crash.log
    """
    from benchgrid.findings import signatures
    from benchgrid.findings.words import plural
    from benchgrid.reports.text_page import Page

    has_matrix = file != options.MATRIX or file.exists()  # A file that the user named must exist.
    own = options.load(file).signatures if has_matrix else ()
    matches = signatures.find(options.read_pasted(log), signatures.known(own))
    if json:
        console.show_json({"signatures": list(map(asdict, matches))})
        return
    page = Page(console.out.width)
    for match in matches:
        page.heading(f"{match.id} ({plural(match.count, 'line')})")
        page.quote(match.line, 1)
        page.paragraph(f"Cause: {match.cause}")
        if match.remedy:
            page.paragraph(f"Remedy: {match.remedy}")
    if matches:
        page.heading("A signature is a hint: some also appear in runs that are fine.", "dim")
    else:
        page.heading("No known signature.", "dim")
    console.show(page.lines)

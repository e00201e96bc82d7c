"""`fix`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from benchgrid.cli import console, options
from benchgrid.cli.investigating import ResumableBudget, RunFolder, TestOrAll, budget_in_seconds
from benchgrid.errors import Exit

if TYPE_CHECKING:
    from benchgrid.fix.fix import Fix, Fixes
    from benchgrid.reports.text_page import Page


def fix(
    test: TestOrAll = None,
    run: RunFolder = None,
    apply: Annotated[bool, Option("--apply", help="Also make the change in the working tree.")] = False,
    xfail: Annotated[
        bool, Option("--xfail", help="Where nothing mends a test, fix its seed or expect it to fail.")
    ] = False,
    budget: ResumableBudget = "60m",
    file: options.File = options.MATRIX,
    engine: options.RecordedEngineName = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Write the smallest patch for a failure, and prove it in every cell.

    \b
    Example:
      benchgrid fix
      benchgrid fix test_attention --apply
      benchgrid fix > fix.patch
    """
    from benchgrid.cli.failure_query import failure_query
    from benchgrid.cli.why_answer import showing_steps
    from benchgrid.fix.fix import fix as find_fixes

    seconds = budget_in_seconds(budget)
    query = failure_query(test or "", run, None, file, engine, python)
    with showing_steps(verbose=False):
        found = find_fixes(query, seconds, options.single_command(file), may_hide=xfail)
    if json:
        console.show_json(found.to_json())
    else:
        _show(found, suggests_xfail=not xfail)
    if apply and found.files:
        found.apply()
        console.notice(f"Changed {', '.join(console.short(path) for path in found.files)}.")
    elif found.files:
        console.notice("To make that change, add --apply. It reuses this proof.", "dim")
    raise typer.Exit(Exit.FAILED if found.unfixed else Exit.OK)


def _show(found: "Fixes", *, suggests_xfail: bool) -> None:
    """Prints the proofs, and then the diff. `git apply` passes over what comes before a diff."""
    from benchgrid.findings.words import abridged
    from benchgrid.fix.fix import OUT_OF_TIME
    from benchgrid.reports.safe_text import inert
    from benchgrid.reports.text_page import Page

    page = Page(console.out.width, cuts_words=False)
    for each in found.fixes:
        page.heading(f"Fix ({each.proposal.kind}): {abridged(each.tests)}", "bold green")
        page.paragraph(each.cause)
        page.paragraph(each.proposal.summary, "bold")
        _add_proof(page, each)
    for unfixed in found.unfixed:
        page.heading(f"No patch: {abridged(unfixed.tests)}" if unfixed.tests else "No patch", "bold yellow")
        page.paragraph(unfixed.reason)
    if suggests_xfail and any(each.reason != OUT_OF_TIME for each in found.unfixed):
        page.heading(
            "With --xfail, a test that has no patch gets a fixed seed, or is expected to fail.", "dim"
        )
    if not (found.fixes or found.unfixed):
        page.heading("No test failed, so there is nothing to fix.", "")
    console.notice("")
    console.show(page.lines)
    if not found.patch:
        return
    print(flush=True)
    if sys.stdout.isatty():
        print(inert(found.patch.decode(errors="backslashreplace").replace("\r\n", "\n")), flush=True)
    else:
        sys.stdout.buffer.write(found.patch)
        sys.stdout.buffer.flush()


def _add_proof(page: "Page", fix: "Fix") -> None:
    from benchgrid.findings.words import plural

    proof = fix.proof
    for cell, count in proof.with_it.items():
        without = proof.without[cell]
        page.paragraph(
            f"In {cell}, {without.failures:,} of {plural(without.runs, 'run')} failed without it, "
            f"and {count.failures:,} of {count.runs:,} with it."
        )
    if proof.others:
        page.paragraph(f"Of {plural(len(proof.others), 'other test')} that it reaches, none got worse.")
    for cell, reason in proof.not_run.items():
        page.paragraph(f"Not proved in {cell}: {reason}", "yellow")

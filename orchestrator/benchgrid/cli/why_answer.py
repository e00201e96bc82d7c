"""Shows `why` at work, and prints what it found."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from rich.live import Live
from rich.text import Text

from benchgrid import notices
from benchgrid.causes.answer import Answer
from benchgrid.causes.search.sampling import Count
from benchgrid.causes.whole_run import RunAnswers
from benchgrid.cli import console
from benchgrid.cli.trace_answer import show_command_for_them
from benchgrid.factors.kinds import describe
from benchgrid.factors.setup import passing_values
from benchgrid.findings.words import abridged, plural
from benchgrid.reports.text_page import Page, clip_end

_MOST_UNTESTED = 3
_LONGEST_REASON = 240


@contextlib.contextmanager
def showing_steps(*, verbose: bool) -> Iterator[None]:
    """Shows each step in one line that the next replaces. Where there is no terminal, only `verbose` lists them."""
    with contextlib.ExitStack() as stack:
        if console.err.is_terminal:
            line = Live(console=console.err, transient=True, auto_refresh=False, redirect_stdout=False)
            stack.enter_context(line)

            def show(step: str) -> None:
                line.update(Text(clip_end(f"  {step}", console.err.width - 1), "dim"), refresh=True)

            stack.enter_context(notices.steps_sent_to(show))
        elif not verbose:
            stack.enter_context(notices.steps_sent_to(lambda _: None))
        yield


def show_answer(answer: Answer, trace_command: str, *, verbose: bool) -> None:
    page = Page(console.out.width, cuts_words=False)
    page.heading(f"Verdict: {answer.verdict}", _style(answer))
    _add_cause(page, answer, verbose)
    if answer.command:
        page.heading("To see it")
        page.command(answer.command)
    if answer.can_be_traced and not answer.trace:
        page.heading("Then, to find the operation and its line")
        page.command(trace_command)
    console.notice("")
    console.show(page.lines)
    show_command_for_them(answer.trace or {})


def show_answers(
    found: RunAnswers, run: str, trace_command: Callable[[Answer], str], *, verbose: bool
) -> None:
    """Prints the answers about a run, which the user knows by the name `run`."""
    page = Page(console.out.width, cuts_words=False)
    for answer in found.answers:
        others = f" and {plural(len(answer.tests) - 1, 'other')}" if len(answer.tests) > 1 else ""
        page.heading(f"{answer.verdict}: {answer.failure.test}{others}", _style(answer))
        _add_cause(page, answer, verbose)
        if verbose and others:
            page.paragraph(f"The others: {', '.join(answer.tests[1:])}")
        if answer.can_be_traced and not answer.trace:
            page.command(trace_command(answer))
        elif answer.command:
            page.command(answer.command)

    settled = sum(len(answer.tests) for answer in found.answers if answer.is_conclusive)
    failing = sum(len(answer.tests) for answer in found.answers) + len(found.left)
    if not failing:
        page.heading(f"No test failed in {run}.", "")
    else:
        page.heading(f"Settled: {settled:,} of {plural(failing, 'failure')} in {run}.")
    if found.left:
        page.paragraph(
            f"Not examined: {abridged([test.id for test in found.left])}. Ask for each by its name."
        )
    console.notice("")
    console.show(page.lines)
    for answer in found.answers:
        show_command_for_them(answer.trace or {})


def _style(answer: Answer) -> str:
    return "bold green" if answer.is_conclusive else "bold yellow"


def _add_cause(page: Page, answer: Answer, verbose: bool) -> None:
    """Adds the cause, how sure it is, and the line. Without a cause, it adds the first things that are left open."""
    page.paragraph(answer.summary, "bold")
    if answer.conditions:
        cures = [describe(passing_values(pair.differences)) for pair in answer.conditions]
        page.paragraph(f"It also passes with {', or with '.join(cures)}.")
    if answer.verdict != "operation":
        page.paragraph(answer.certainty)
    if answer.trace:
        page.paragraph(answer.trace["summary"])
    if answer.line:
        page.paragraph(f"The line: {answer.line}")
        page.quote(answer.source_at(answer.line), 1)
    for lead in answer.trace["leads"] if answer.trace else []:
        page.paragraph(f"Inside that, the lead is {lead['operation']} at {lead['site']}.")
    if answer.trace and answer.trace["amplifier"]:
        amplifier = answer.trace["amplifier"]
        page.paragraph(f"{amplifier['operation']} at {amplifier['site']} amplifies the difference.")
    if verbose:
        _add_evidence(page, answer)
    elif not (answer.cause or answer.verdict == "operation") or answer.ran_out_of_time:
        for each in answer.untested[:_MOST_UNTESTED]:
            page.paragraph(f"Not tested: {clip_end(each.text, _LONGEST_REASON)}")
        page.paragraph("-v lists all that was tried.", "dim")


def _add_evidence(page: Page, answer: Answer) -> None:
    processes = "1 process" if answer.processes == 1 else f"{answer.processes:,} processes"
    evidence = f"Evidence ({plural(answer.oracle.runs, 'run')} in {processes})"
    sections = {
        evidence: list(_evidence_lines(answer.oracle.listed)),
        "Ruled out": answer.ruled_out,
        "Not tested": [each.text for each in answer.untested],
    }
    for heading, lines in sections.items():
        if lines:
            page.heading(heading)
        for line in lines:
            page.paragraph(line)


def _evidence_lines(counts: Mapping[str, Count]) -> Iterator[str]:
    """Yields a line for each set-up. The long names of an order's tests are given only once in a row."""
    earlier = ""
    for description, count in counts.items():
        order, _, setup = description.partition(", in ")
        if order == earlier and order.startswith("after"):
            description = f"in that order, in {setup}"
        yield f"{description}: {count}"
        earlier = order

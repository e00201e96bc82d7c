"""Prints what `why` and `bisect` found."""

from collections.abc import Iterator, Mapping

from benchgrid.causes.answer import Answer
from benchgrid.causes.bisection import Bisection
from benchgrid.causes.search.sampling import Count
from benchgrid.cli import console
from benchgrid.factors.kinds import describe
from benchgrid.factors.setup import passing_values
from benchgrid.reports.text_page import Page

_VERBS = {
    ("broke", False): ("broke", "passes"),
    ("fixed", False): ("was fixed", "fails"),
    ("broke", True): ("became slower", "is faster"),
    ("fixed", True): ("became faster", "is slower"),
}
"""What the test did and what it does just before, by the change and by whether its time was bisected."""


def show_why(answer: Answer, trace_command: str) -> None:
    oracle, page = answer.oracle, Page(console.out.width, cuts_words=False)
    page.heading(f"Verdict: {answer.verdict}", "bold green" if answer.is_conclusive else "bold yellow")
    page.paragraph(answer.summary, "bold")
    evidence = f"Evidence ({oracle.runs:,} runs in {oracle.runner.processes:,} processes)"
    sections = {
        "It also passes with": [describe(passing_values(pair.differences)) for pair in answer.conditions],
        evidence: list(_evidence_lines(oracle.listed)),
        "Ruled out": answer.ruled_out,
        "Not tested": [each.text for each in answer.untested],
    }
    for heading, lines in sections.items():
        if lines:
            page.heading(heading)
        for line in lines:
            page.paragraph(line)
    page.heading("To see it")
    page.command(answer.command)
    if answer.can_be_traced:
        page.heading("Then, to find the operation and its line")
        page.command(trace_command)
    console.notice("")
    console.show(page.lines)


def _evidence_lines(counts: Mapping[str, Count]) -> Iterator[str]:
    """Yields a line for each set-up. The long names of an order's tests are given only once in a row."""
    earlier = ""
    for description, count in counts.items():
        order, _, setup = description.partition(", in ")
        if order == earlier and order.startswith("after"):
            description = f"in that order, in {setup}"
        yield f"{description}: {count}"
        earlier = order


def show_bisect(answer: Bisection) -> None:
    page = Page(console.out.width)
    page.heading(_headline(answer), "bold green" if answer.before else "bold yellow")
    for remark in answer.remarks:
        page.paragraph(remark)
    if answer.moved:
        page.heading("Moved with it" if answer.package else "Packages that changed")
    for name, (before, after) in answer.moved.items():
        page.paragraph(f"{name} {before or 'absent'} -> {after or 'absent'}")
    if answer.before and answer.skipped:
        page.heading("Skipped")
        for version, reason in answer.skipped.items():
            page.paragraph(f"{version if answer.package else answer.name_of(version)}: {reason}")
    console.notice("")
    console.show(page.lines)


def _headline(answer: Bisection) -> str:
    if not answer.before:
        return "No answer"
    did, does = _VERBS[answer.change, bool(answer.slower)]
    before, after = answer.name_of(answer.before), answer.name_of(answer.after or "")
    if answer.exact:
        where = "in" if answer.package or answer.subjects else "on"
        earlier = answer.before if answer.package else before
        return f"It {did} {where} {after}. Just before, at {earlier}, it {does}."
    later = answer.after if answer.package else after
    return f"It {did} after {before}, and by {later}. What lies between was skipped."

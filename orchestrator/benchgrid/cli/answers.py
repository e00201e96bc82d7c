"""Prints what `why` and `bisect` found."""

from benchgrid.cli import console
from benchgrid.investigate.answer import Answer
from benchgrid.investigate.bisection import Bisection
from benchgrid.reports.text_page import Page


def show_why(answer: Answer, command: str) -> None:
    investigation, page = answer.investigation, Page(console.out.width, cuts_words=False)
    page.heading(f"Verdict: {answer.verdict}", "bold green" if answer.is_conclusive else "bold yellow")
    page.paragraph(answer.summary, "bold")
    runner = investigation.runner
    sections = {
        f"Evidence ({runner.runs:,} runs in {runner.processes:,} processes)": [
            f"{what}: {count}" for what, count in investigation.counts.items()
        ],
        "Ruled out": [each.text for each in answer.ruled_out],
        "Not tested": [each.text for each in answer.untested],
    }
    for heading, lines in sections.items():
        if lines:
            page.heading(heading)
        for line in lines:
            page.paragraph(line)
    page.heading("To see it")
    page.command(command)
    console.notice("")
    console.show(page.lines)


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
            page.paragraph(f"{version}: {reason}")
    console.notice("")
    console.show(page.lines)


def _headline(answer: Bisection) -> str:
    if not answer.before:
        return "No answer"
    did, does = ("broke", "passes") if answer.change == "broke" else ("was fixed", "fails")
    if answer.exact:
        where = f"in {answer.package}" if answer.package else "on"
        return f"It {did} {where} {answer.after}. Just before, at {answer.before}, it {does}."
    start = " ".join(filter(None, [answer.package, answer.before]))
    return f"It {did} after {start}, and by {answer.after}. What lies between was skipped."

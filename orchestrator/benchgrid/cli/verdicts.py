"""Prints what `why` and `bisect` found."""

import shlex
from collections.abc import Sequence
from typing import Any

from benchgrid.cli import console
from benchgrid.investigate.bisection import Bisection
from benchgrid.investigate.inquiry import Inquiry
from benchgrid.investigate.sampling import Count
from benchgrid.reports.text_page import Page


def command(inquiry: Inquiry, options: Sequence[str]) -> str:
    """One command that shows the failure."""
    subject, verdict = inquiry.subject, inquiry.verdict
    words = [*console.launcher("single"), subject.cell.name, *options]
    words += ["--suite", subject.test.suite] * (len(subject.cell.suites) > 1)
    words += ["--repeat", str(verdict.repeat), *["--fresh"] * verdict.fresh] * (verdict.repeat > 1)
    tests = [id for id in (*verdict.first, subject.test.id) if not id.startswith("(")]
    return shlex.join([*words, *["--", *inquiry.options, *tests] * bool(tests)])


def why_json(inquiry: Inquiry, command: str) -> dict[str, Any]:
    verdict = inquiry.verdict
    return {
        "verdict": verdict.verdict,
        "cause": verdict.cause,
        "ruled_out": verdict.ruled_out,
        "untested": verdict.untested,
        "runs": inquiry.lab.runs,
        "command": command,
        "test": inquiry.subject.test.id,
        "cell": inquiry.subject.cell.name,
        "summary": verdict.sentence,
        "processes": inquiry.lab.processes,
        "evidence": [{"experiment": what, **count._asdict()} for what, count in verdict.evidence.items()],
    }


def show_why(inquiry: Inquiry, command: str) -> None:
    verdict, page = inquiry.verdict, Page(console.out.width, cuts_words=False)
    page.heading(f"Verdict: {verdict.verdict}", "bold green" if verdict.is_answer else "bold yellow")
    page.paragraph(verdict.sentence, "bold")
    evidence = [f"{what}: {count}" for what, count in verdict.evidence.items()]
    title = f"Evidence ({inquiry.lab.runs:,} runs in {inquiry.lab.processes:,} processes)"
    for heading, lines in {
        title: evidence,
        "Ruled out": verdict.ruled_out,
        "Not tested": verdict.untested,
    }.items():
        if lines:
            page.heading(heading)
        for line in lines:
            page.paragraph(line)
    page.heading("To see it")
    page.command(command)
    console.notice("")
    console.show(page.lines)


def bisect_json(answer: Bisection) -> dict[str, Any]:
    probes = [
        {"version": v, "outcome": _outcome(count), **count._asdict()} for v, count in answer.probes.items()
    ]
    probes += [{"version": v, "outcome": "skipped", "reason": reason} for v, reason in answer.skipped.items()]
    return {
        "package": answer.package,
        "before": answer.before,
        "after": answer.after,
        "change": answer.change,
        "exact": answer.exact,
        "skipped": list(answer.skipped),
        "moved": {name: {"before": before, "after": after} for name, (before, after) in answer.moved.items()},
        "probes": probes,
        "yanked": answer.yanked,
        "remarks": answer.remarks,
    }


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


def _outcome(count: Count) -> str:
    return "passed" if not count.failures else "failed" if count.failures == count.runs else "flaky"

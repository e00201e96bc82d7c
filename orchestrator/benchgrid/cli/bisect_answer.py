"""Prints what `bisect` found."""

from benchgrid.causes.bisection import Bisection
from benchgrid.cli import console
from benchgrid.reports.text_page import Page

_VERBS = {
    ("broke", False): ("broke", "passes"),
    ("fixed", False): ("was fixed", "fails"),
    ("broke", True): ("became slower", "is faster"),
    ("fixed", True): ("became faster", "is slower"),
}
"""What the test did and what it does just before, by the change and by whether its time was bisected."""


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

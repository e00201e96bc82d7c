"""The part of the terminal's report that says what failed: a table of tests, the findings and the errors."""

from collections.abc import Sequence

from rich.cells import cell_len

from benchgrid.findings.analysis import Analysis
from benchgrid.findings.finding import VERSIONS_DIFFER, Age, Finding
from benchgrid.findings.messages import for_display
from benchgrid.findings.words import abridged, plural
from benchgrid.probe.protocol.execution import DEATHS, FAILING, Outcome
from benchgrid.reports import wording
from benchgrid.reports.layout import outline
from benchgrid.reports.text_page import Page, clip, clip_end
from benchgrid.results.model import LETTERS, CellResult, TestKey

_MOST_ROWS = 20
_MOST_IN_FULL = 10
_MOST_ALLOWED_IN_FULL = 2
"""Allowed findings come last, and must not push those that count out of view."""
_MOST_KNOWN_IN_FULL = 2
"""Nor must known findings push out new ones."""
_MOST_IN_BRIEF = 10


def add_failures(page: Page, analysis: Analysis, ran: Sequence[CellResult]) -> None:
    """Adds the findings and the errors that count, and then those that are allowed."""
    if analysis.findings and 1 < len(ran) <= page.width - 40:
        _table(page, analysis.findings, ran)
    counted = [finding for finding in analysis.findings if not finding.is_allowed]
    problems = wording.problems(analysis.grid.cells)
    is_red = bool(counted) or any(not problem.is_allowed for problem in problems)
    for number, (age, findings) in enumerate(wording.by_age(counted).items()):
        if age:
            page.heading(f"== {age.heading} ".ljust(page.width - 3, "="))
        is_behind_others = age is Age.KNOWN and number > 0
        _findings(page, findings, _MOST_KNOWN_IN_FULL if is_behind_others else _MOST_IN_FULL, _MOST_IN_BRIEF)
    for problem in problems:
        if not problem.is_allowed:
            _problem(page, analysis, problem, 26)
    most = (_MOST_ALLOWED_IN_FULL, 3) if is_red else (_MOST_IN_FULL, _MOST_IN_BRIEF)
    if analysis.ages and 0 < len(counted) < len(analysis.findings):
        page.heading(f"== {wording.ALLOWED_HEADING} ".ljust(page.width - 3, "="))
    _findings(page, analysis.findings[len(counted) :], *most)
    for problem in problems:
        if problem.is_allowed:
            _problem(page, analysis, problem, 6 if is_red else 26)


def _table(page: Page, findings: Sequence[Finding], ran: Sequence[CellResult]) -> None:
    tests, total = _rows(findings)
    gap = " " if 2 * len(ran) <= page.width - 50 else ""
    page.heading("Failing tests, by the cells' numbers")
    numbers = [f"{number:2}" for number in range(1, len(ran) + 1)]
    for digit in (0, 1) if len(ran) > 9 else (1,):
        page.row(("  " + gap.join(number[digit] for number in numbers), "dim"))
    seen = set()
    for test in tests:
        outcomes = [result.outcome if (result := cell.get(test)) else None for cell in ran]
        seen |= set(outcomes)
        marks = [
            (LETTERS[outcome] + gap, _letter_style(cell, outcome)) if outcome else f" {gap}"
            for cell, outcome in zip(ran, outcomes, strict=True)
        ]
        page.row("  ", *marks, " ", clip(test.id, page.width - 3 - len(ran) * (1 + len(gap))))
    if total > len(tests):
        page.paragraph(f"and {total - len(tests):,} more", "dim")
    legend = ", ".join(f"{LETTERS[outcome]} {outcome}" for outcome in Outcome if outcome in seen)
    page.paragraph(f"({legend})", "dim")


def _rows(findings: Sequence[Finding]) -> tuple[list[TestKey], int]:
    """Returns the tests for the table, and the number of all. If not all fit, it takes a few of each finding."""
    total = len({test for finding in findings for test in finding.tests})
    most = total if total <= _MOST_ROWS else min(3, max(1, _MOST_ROWS // len(findings)))
    tests = dict.fromkeys(test for finding in findings for test in finding.tests[:most])
    return list(tests)[:_MOST_ROWS], total


def _letter_style(cell: CellResult, outcome: Outcome) -> str:
    if outcome not in FAILING:
        return "dim"
    return "yellow" if cell.allow_failure else "bold red"


def _findings(page: Page, findings: Sequence[Finding], in_full: int, in_brief: int) -> None:
    said: set[str] = set()
    for finding in findings[:in_full]:
        _finding(page, finding, said)
    if rest := findings[in_full:]:
        page.gap()
    for finding in rest[:in_brief]:
        page.paragraph(finding.title, _title_style(finding), 0)
        page.row("  ", clip(finding.tests[0].id, page.width - 2))
        page.row(("  | ", "dim"), clip_end(wording.gist(finding), page.width - 4))
        if finding.past:
            page.paragraph(finding.past[0], "dim")
    if unlisted := len(rest[in_brief:]):
        noun = "more allowed finding" if rest[0].is_allowed else "more finding"
        page.heading(f"The HTML report has {plural(unlisted, noun)}.", "")


def _title_style(finding: Finding) -> str:
    return "bold yellow" if finding.is_allowed else "bold red"


def _finding(page: Page, finding: Finding, said: set[str]) -> None:
    """Adds a finding. `said` holds the remarks so far, so that a long list of versions is given once."""
    page.heading(finding.title, _title_style(finding))
    tests, result = outline(finding.tests, 4), finding.example.result
    for name, extent, _ in tests.entries:
        note = clip_end(f" ({extent})", page.width // 2) if extent else ""
        page.row("  ", clip(name, page.width - 2 - cell_len(note)), (note, "dim"))
    page.paragraph(tests.rest, "dim")
    if differing := wording.differing_messages(finding):
        page.paragraph(wording.MESSAGES_DIFFER)
        page.quote("\n".join(differing), len(differing))
    else:
        page.quote(for_display(result.message), 7)
    has_died = finding.pooled.outcome in DEATHS
    output_tail = "\n".join(result.output.strip().splitlines()[-4:]) if has_died else ""
    page.quote(output_tail, 4)
    if finding.needs_cell_list:
        page.paragraph(f"Seen in {abridged([cell.label for cell, _ in finding.failing])}.")
    for remark in finding.remarks:
        if not (remark.startswith(VERSIONS_DIFFER) and f"{finding.explained_by}{remark}" in said):
            page.paragraph(remark)
        said.add(f"{finding.explained_by}{remark}")
    page.hints(finding.signatures, output_tail if has_died else None)
    page.command(finding.command())


def _problem(page: Page, analysis: Analysis, problem: wording.Problem, most_lines: int) -> None:
    labels = abridged([cell.label for cell in problem.cells])
    page.heading(
        f"{problem.kind.capitalize()}: {labels}", "bold yellow" if problem.is_allowed else "bold magenta"
    )
    first, _, rest = problem.reason.partition("\n")
    page.paragraph(first)
    page.quote(rest, most_lines)
    page.hints(analysis.hints_for(problem.cells[0]))

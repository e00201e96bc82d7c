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
_MOST_REASON_LINES = 26


def add_failures(page: Page, analysis: Analysis, ran: Sequence[CellResult]) -> None:
    """Adds the findings and the errors that count, and then those that are allowed."""
    if analysis.findings and 1 < len(ran) <= page.width - 40:
        _add_table(page, analysis.findings, ran)
    counted = [finding for finding in analysis.findings if not finding.is_allowed]
    allowed = analysis.findings[len(counted) :]
    _add_findings_by_age(page, counted)

    is_red = bool(counted)
    allowed_problems = []
    for problem in wording.problems(analysis.grid.cells):
        if problem.is_allowed:
            allowed_problems.append(problem)
        else:
            is_red = True
            _add_problem(page, analysis, problem, _MOST_REASON_LINES)

    if analysis.ages and counted and allowed:
        _add_banner(page, wording.ALLOWED_HEADING)
    if is_red:  # What is allowed comes last, and must not push what counts out of view.
        _add_findings(page, allowed, in_full=2, in_brief=3)
        reason_lines = 6
    else:
        _add_findings(page, allowed)
        reason_lines = _MOST_REASON_LINES
    for problem in allowed_problems:
        _add_problem(page, analysis, problem, reason_lines)


def _add_findings_by_age(page: Page, findings: Sequence[Finding]) -> None:
    by_age = wording.by_age(findings)
    for age, of_one_age in by_age.items():
        if age:
            _add_banner(page, age.heading)
        if age and age.is_cleared:
            _add_findings(page, of_one_age, in_full=0, in_brief=5)
        elif age is Age.KNOWN and len(by_age) > 1:  # They come last, and must not push new ones out of view.
            _add_findings(page, of_one_age, in_full=2)
        else:
            _add_findings(page, of_one_age)


def _add_banner(page: Page, title: str) -> None:
    page.heading(f"== {title} ".ljust(page.width - 3, "="))


def _add_table(page: Page, findings: Sequence[Finding], ran: Sequence[CellResult]) -> None:
    """Adds a row for each failing test, with a letter for its outcome in each cell."""
    tests, total = _tests_for_table(findings)
    gap = " " if 2 * len(ran) <= page.width - 50 else ""
    page.heading("Failing tests, by the cells' numbers")
    # Each cell has one column, so its number is written downwards.
    numbers = [f"{number:2}" for number in range(1, len(ran) + 1)]
    if len(ran) > 9:
        page.row(("  " + gap.join(number[0] for number in numbers), "dim"))
    page.row(("  " + gap.join(number[1] for number in numbers), "dim"))

    room_for_id = page.width - 3 - len(ran) * (1 + len(gap))
    seen = set()
    for test in tests:
        letters: list[str | tuple[str, str]] = []
        for cell in ran:
            result = cell.get(test)
            if result:
                seen.add(result.outcome)
                letters.append((LETTERS[result.outcome] + gap, _letter_style(cell, result.outcome)))
            else:
                letters.append(" " + gap)
        page.row("  ", *letters, " ", clip(test.id, room_for_id))
    if total > len(tests):
        page.paragraph(f"and {total - len(tests):,} more", "dim")
    legend = ", ".join(f"{LETTERS[outcome]} {outcome}" for outcome in Outcome if outcome in seen)
    page.paragraph(f"({legend})", "dim")


def _tests_for_table(findings: Sequence[Finding]) -> tuple[list[TestKey], int]:
    """Returns the tests for the table, and the number of all. If not all fit, it takes a few of each finding."""
    failing: set[TestKey] = set()
    for finding in findings:
        failing.update(finding.tests)
    per_finding = len(failing)
    if len(failing) > _MOST_ROWS:
        per_finding = min(3, max(1, _MOST_ROWS // len(findings)))
    tests: list[TestKey] = []
    for finding in findings:
        tests += finding.tests[:per_finding]
    return list(dict.fromkeys(tests))[:_MOST_ROWS], len(failing)


def _letter_style(cell: CellResult, outcome: Outcome) -> str:
    if outcome not in FAILING:
        return "dim"
    if cell.allow_failure:
        return "yellow"
    return "bold red"


def _add_findings(page: Page, findings: Sequence[Finding], in_full: int = 10, in_brief: int = 10) -> None:
    """Adds the first findings in full and the next in brief, and counts the rest."""
    versions_said: set[str] = set()
    for finding in findings[:in_full]:
        _add_in_full(page, finding, versions_said)
    rest = findings[in_full:]
    if rest:
        page.gap()
    for finding in rest[:in_brief]:
        _add_in_brief(page, finding)
    if len(rest) > in_brief:
        noun = "more allowed finding" if rest[0].is_allowed else "more finding"
        page.heading(f"The HTML report has {plural(len(rest) - in_brief, noun)}.", "")


def _add_in_brief(page: Page, finding: Finding) -> None:
    page.paragraph(finding.title, _title_style(finding), 0)
    page.row("  ", clip(finding.tests[0].id, page.width - 2))
    page.row(("  | ", "dim"), clip_end(wording.gist(finding), page.width - 4))
    for cause in finding.causes[:1]:
        page.paragraph(cause, "bold")
    if finding.past:
        page.paragraph(finding.past[0], "dim")


def _add_in_full(page: Page, finding: Finding, versions_said: set[str]) -> None:
    """Adds a finding. With `versions_said`, a long list of versions is given only once for each condition."""
    page.heading(finding.title, _title_style(finding))
    _add_outline(page, finding.tests)
    differing = wording.differing_messages(finding)
    if differing:
        page.paragraph(wording.MESSAGES_DIFFER)
        page.quote("\n".join(differing), len(differing))
    else:
        page.quote(for_display(finding.example.result.message), 7)
    last_output = "\n".join(finding.last_output)
    page.quote(last_output, 4)

    for cause in finding.causes:
        page.paragraph(cause, "bold")
    if finding.needs_cell_list:
        page.paragraph(f"Seen in {abridged(finding.failing_labels)}.")
    for remark in finding.remarks:
        if remark.startswith(VERSIONS_DIFFER):
            key = f"{finding.explained_by}{remark}"
            if key in versions_said:
                continue
            versions_said.add(key)
        page.paragraph(remark)
    if finding.pooled.outcome in DEATHS:
        page.hints(finding.signatures, quoted=f"{finding.example.result.message}\n{last_output}")
    else:
        page.hints(finding.signatures)
    page.command(finding.command())


def _title_style(finding: Finding) -> str:
    return "bold red" if finding.is_red else "bold yellow"


def _add_outline(page: Page, tests: Sequence[TestKey]) -> None:
    entries, rest = outline(tests, 4)
    for entry in entries:
        extent = clip_end(f" ({entry.extent})", page.width // 2) if entry.extent else ""
        page.row("  ", clip(entry.name, page.width - 2 - cell_len(extent)), (extent, "dim"))
    page.paragraph(rest, "dim")


def _add_problem(page: Page, analysis: Analysis, problem: wording.Problem, most_lines: int) -> None:
    labels = abridged(problem.labels)
    style = "bold yellow" if problem.is_allowed else "bold magenta"
    page.heading(f"{problem.kind.capitalize()}: {labels}", style)
    first, _, rest = problem.reason.partition("\n")
    page.paragraph(first)
    page.quote(rest, most_lines)
    page.hints(analysis.hints_for(problem.cells[0]))

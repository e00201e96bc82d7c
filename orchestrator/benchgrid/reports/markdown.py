"""The report for a pull request or a job summary."""

import re
from collections.abc import Iterator, Sequence

from benchgrid.findings.analysis import Analysis
from benchgrid.findings.finding import Finding
from benchgrid.findings.margins import Site, split_at_failing
from benchgrid.findings.messages import fold, for_display
from benchgrid.findings.words import abridged, plural
from benchgrid.reports import wording
from benchgrid.reports.layout import outline, pivot
from benchgrid.reports.safe_text import inert
from benchgrid.results.model import CellResult, Status

LIMIT = 60_000
"""The most bytes in a report. A comment on GitHub takes 65,536 characters, and a job summary 1 MiB."""

_MOST_FINDINGS = 50

_ICONS = {
    Status.PASSED: "✅",
    Status.FAILED: "❌",
    Status.ERROR: "⚠️",
    Status.MISSING: "❓",
}


def render(analysis: Analysis) -> Iterator[str]:
    """Yields the report in whole blocks, the most important first, leaving out those that do not fit."""
    room = LIMIT - 200  # The rest is for the closing line.
    is_whole = len(analysis.findings) <= _MOST_FINDINGS
    for block in _blocks(analysis):
        size = len(block.encode()) + 2
        if size <= room:
            room -= size
            yield f"{block}\n\n"
        else:
            is_whole = False
    if not is_whole:
        yield "_Some of the report did not fit. The HTML report has the rest._\n"


def _blocks(analysis: Analysis) -> Iterator[str]:
    cells = analysis.grid.cells
    yield from _summary(analysis)
    # The reader of a pull request wants its regressions first.
    if not analysis.grid.base:
        yield _grid(cells)
    yield from _failures(analysis)
    if analysis.grid.fixed:
        yield "## Fixed by the change\n\n" + "\n".join(
            f"- {code(line)}" for line in wording.fixed(analysis.grid)
        )
    if analysis.grid.base:
        yield f"## Cells\n\n{_grid(cells)}"
    if analysis.tight_sites:
        yield f"### Nearest to failing\n\n{_margins(analysis.tight_sites)}"
    for reason, unavailable in wording.by_reason(cells, Status.UNAVAILABLE).items():
        yield f"Unavailable, {plural(len(unavailable), 'cell')}: {_escape(reason)}."


def _summary(analysis: Analysis) -> Iterator[str]:
    grid = analysis.grid
    status = wording.overall_status(grid)
    icon = "✅" if status.startswith("passed") else "❌" if status == "failed" else "⚠️"
    yield f"## benchgrid: {icon} {status}\n\n{wording.summary(grid)}"
    ages = wording.ages(analysis)
    if ages:
        yield f"**{ages}**"
    for warning in grid.warnings[:10]:
        yield f"> **Warning:** {_escape(warning)}"
    for name, labels in wording.by_stand_in(grid.cells).items():
        yield f"> \\* **Stand-in** in {_cell_list(labels)}: {_escape(wording.stand_in(name))}."
    for sentence in wording.untested(grid.cells):
        yield f"> {_escape(sentence)}"


def _failures(analysis: Analysis) -> Iterator[str]:
    """Yields the errors and the findings that count, and then those that are allowed."""
    allowed = []
    for problem in wording.problems(analysis.grid.cells):
        if problem.is_allowed:
            allowed.append(_problem(problem))
        else:
            yield _problem(problem)
    counted = []
    for finding in analysis.findings[:_MOST_FINDINGS]:
        if finding.is_allowed:
            allowed.append(_finding(finding))
        else:
            counted.append(finding)
    for age, findings in wording.by_age(counted).items():
        if age:
            yield f"## {age.heading}"
        for finding in findings:
            yield _finding(finding)
    if analysis.ages and allowed:
        yield f"## {wording.ALLOWED_HEADING}"
    yield from allowed


def _grid(cells: Sequence[CellResult]) -> str:
    table = pivot(cells, 8)
    head = [""]
    for column in table.columns:
        head.append(_escape("-".join(column)) or "Result")
    rows = []
    for name, row in table.rows.items():
        marks = [_mark(row.get(column)) for column in table.columns]
        rows.append([_escape(name), *marks])
    return _table(head, rows)


def _mark(cell: CellResult | None) -> str:
    if not cell:
        return ""
    mark = _escape(wording.mark(cell))
    if cell.is_idle or cell.status is Status.UNAVAILABLE:
        return mark
    if cell.is_excused or wording.is_cleared(cell):
        return f"🟡 {mark}"
    return f"{_ICONS[cell.status]} {mark}"


def _margins(sites: Sequence[Site]) -> str:
    failing, passing = split_at_failing(sites)
    rows = []
    for site in failing[:5] + passing[:5]:
        margin, place = wording.margin(site.worst.margin), code(site.site, in_table=True)
        rows.append([margin, place, _escape(site.worst.dtype), _escape(site.cell), site.advice])
    return _table(["Margin (above 1 fails)", "Comparison", "dtype", "Worst cell", "Advice"], rows)


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---"] * len(head)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def _problem(problem: wording.Problem) -> str:
    labels = _cell_list(problem.labels)
    return f"### {problem.kind.capitalize()}: {labels}\n\n{fenced(problem.reason)}"


def _finding(finding: Finding) -> str:
    result = finding.example.result
    parts = [f"### {_escape(finding.title)}", _test_list(finding), fenced(for_display(result.message))]
    differing = wording.differing_messages(finding)
    if differing:
        parts += [wording.MESSAGES_DIFFER, fenced("\n".join(differing))]
    facts = _facts(finding)
    if facts:
        parts.append("\n".join(facts))
    output = fold(result.output).strip()
    if output:
        parts.append(f"<details><summary>Output</summary>\n\n{fenced(output[-1500:])}\n\n</details>")
    parts.append(fenced(finding.command()))
    return "\n\n".join(parts)


def _test_list(finding: Finding) -> str:
    tests = outline(finding.tests, 5)
    names = []
    for entry in tests.entries:
        if entry.extent:
            names.append(f"{code(entry.name)} ({_escape(entry.extent)})")
        else:
            names.append(code(entry.name))
    return f"{', '.join(names)} {tests.rest}".rstrip()


def _facts(finding: Finding) -> list[str]:
    """Returns the items of the list under a finding: its causes, its cells, its remarks and its hints."""
    items = [f"- **{_escape(cause)}**" for cause in finding.causes]
    if finding.passing or finding.failing_otherwise:
        items.append(f"- Seen in {_cell_list(finding.failing_labels)}.")
    for remark in finding.remarks:
        items.append(f"- {_escape(remark)}")
    for match in finding.signatures:
        items.append(f"- Hint ({code(match.id)}): {_escape(match.cause)} {_escape(match.remedy)}")
    return items


def _cell_list(labels: Sequence[str]) -> str:
    return abridged([code(label) for label in labels], 5)


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~$@])", r"\\\1", " ".join(inert(text).split()))


def code(text: str, *, in_table: bool = False) -> str:
    """Formats text as a code span on one line, which nothing in the text can close."""
    text = " ".join(inert(text[:300]).split())
    fence = "`" * (_longest_backtick_run(text) + 1)
    if in_table:
        text = text.replace("|", "\\|")
    if "`" in text:
        text = f" {text} "  # Otherwise a backtick at either end would join the fence.
    return f"{fence}{text}{fence}"


def fenced(text: str, language: str = "text", longest: int = 2500) -> str:
    """Formats text as a fenced code block, which nothing in the text can close."""
    text = inert(text[:longest])
    fence = "`" * max(3, _longest_backtick_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)

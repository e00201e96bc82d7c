"""The report for a pull request or a job summary."""

import re
from collections.abc import Iterator, Sequence

from benchgrid.findings.analysis import Analysis
from benchgrid.findings.finding import Finding
from benchgrid.findings.margins import Site
from benchgrid.findings.messages import for_display
from benchgrid.findings.signatures import fold
from benchgrid.findings.words import plural
from benchgrid.reports import wording
from benchgrid.reports.layout import outline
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
    Status.UNAVAILABLE: "",
}


def render(analysis: Analysis) -> Iterator[str]:
    """Yields the report in whole blocks, the most important first, leaving out those that do not fit."""
    room, is_whole = LIMIT - 200, len(analysis.findings) <= _MOST_FINDINGS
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
    grid = analysis.grid
    status = wording.overall_status(grid)
    icon = {"passed": "✅", wording.PASSED_AS_ALLOWED: "✅", "failed": "❌"}.get(status, "⚠️")
    yield f"## benchgrid: {icon} {status}\n\n{wording.summary(grid)}"
    if ages := wording.ages(analysis):
        yield f"**{ages}**"
    for warning in grid.warnings[:10]:
        yield f"> **Warning:** {_escape(warning)}"
    for name, labels in wording.by_stand_in(grid.cells).items():
        yield f"> \\* **Stand-in** in {_some(labels, 5)}: {_escape(wording.stand_in(name))}."
    for sentence in wording.untested(grid.cells):
        yield f"> {_escape(sentence)}"
    yield _grid(grid.cells)
    problems, findings = wording.problems(grid.cells), analysis.findings[:_MOST_FINDINGS]
    yield from (_problem(problem) for problem in problems if not problem.is_allowed)
    counted = [finding for finding in findings if not finding.is_allowed]
    for age, alike in wording.by_age(counted).items():
        if age:
            yield f"## {age.heading}"
        yield from map(_finding, alike)
    allowed = [*map(_problem, (each for each in problems if each.is_allowed))]
    allowed += map(_finding, findings[len(counted) :])
    if analysis.ages and allowed:
        yield f"## {wording.ALLOWED_HEADING}"
    yield from allowed
    if analysis.tight_sites:
        yield f"### Nearest to failing\n\n{_margins(analysis.tight_sites)}"
    for reason, cells in wording.by_reason(grid.cells, Status.UNAVAILABLE).items():
        yield f"Unavailable, {plural(len(cells), 'cell')}: {_escape(reason)}."


def _grid(cells: Sequence[CellResult]) -> str:
    pivot = wording.pivot(cells, 8)
    head = ["", *(_escape("-".join(key)) or "Result" for key in pivot.columns)]
    rows = [
        [_escape(name), *(_mark(row.get(key)) for key in pivot.columns)] for name, row in pivot.rows.items()
    ]
    return _table(head, rows)


def _mark(cell: CellResult | None) -> str:
    if not cell:
        return ""
    icon = "🟡" if cell.is_excused else _ICONS[cell.status]
    return f"{'' if cell.is_idle else icon} {_escape(wording.mark(cell))}".strip()


def _margins(sites: Sequence[Site]) -> str:
    failing = [site for site in sites if site.worst.severity > 1]
    rows = [
        [
            wording.margin(s.worst.margin),
            code(s.site, in_table=True),
            _escape(s.worst.dtype),
            _escape(s.cell),
            s.advice,
        ]
        for s in [*failing[:5], *sites[len(failing) :][:5]]
    ]
    return _table(["Margin (above 1 fails)", "Comparison", "dtype", "Worst cell", "Suggestion"], rows)


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *rows])


def _problem(problem: wording.Problem) -> str:
    labels = _some([cell.label for cell in problem.cells], 5)
    return f"### {problem.kind.capitalize()}: {labels}\n\n{fenced(problem.reason)}"


def _finding(finding: Finding) -> str:
    tests, result = outline(finding.tests, 5), finding.example.result
    names = ", ".join(
        code(name) + (f" ({_escape(extent)})" if extent else "") for name, extent, _ in tests.entries
    )
    parts = [
        f"### {_escape(finding.title)}",
        f"{names} {tests.rest}".rstrip(),
        fenced(for_display(result.message)),
    ]
    if differing := wording.differing_messages(finding):
        parts += [wording.MESSAGES_DIFFER, fenced("\n".join(differing))]
    facts = [_escape(remark) for remark in finding.remarks]
    if finding.passing or finding.failing_otherwise:
        facts.insert(0, f"Seen in {_some([cell.label for cell, _ in finding.failing], 5)}.")
    facts += [
        f"Hint ({code(match.id)}): {_escape(match.cause)} {_escape(match.remedy)}"
        for match in finding.signatures
    ]
    parts.append("\n".join(f"- {fact}" for fact in facts))
    if output := fold(result.output).strip():
        parts.append(f"<details><summary>Output</summary>\n\n{fenced(output[-1500:])}\n\n</details>")
    return "\n\n".join(filter(None, [*parts, fenced(finding.command())]))


def _some(names: Sequence[str], most: int) -> str:
    listed = ", ".join(map(code, names[:most]))
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~$@])", r"\\\1", " ".join(inert(text).split()))


def code(text: str, *, in_table: bool = False) -> str:
    """Formats text as a code span on one line, which nothing in the text can close."""
    text = " ".join(inert(text[:300]).split())
    fence = "`" * (_longest_backtick_run(text) + 1)
    text = text.replace("|", "\\|") if in_table else text
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def fenced(text: str) -> str:
    """Formats text as a fenced code block, which nothing in the text can close."""
    text = inert(text[:2500])
    fence = "`" * max(3, _longest_backtick_run(text) + 1)
    return f"{fence}text\n{text}\n{fence}"


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)

"""The report for a terminal. It ends with what needs doing, since the end is what stays in view."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from rich.text import Text

from benchgrid.findings import compare, rates
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.words import abridged, plural, tally
from benchgrid.probe.protocol.execution import PASSING
from benchgrid.reports import wording
from benchgrid.reports.safe_text import inert, without_colours
from benchgrid.reports.terminal_findings import add_failures
from benchgrid.reports.text_page import Page, clip
from benchgrid.results.model import CellResult, Status, TestKey

STYLES = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.ERROR: "bold magenta",
    Status.UNAVAILABLE: "dim",
    Status.MISSING: "bold magenta",
}


def render(analysis: Analysis, width: int, where: str = "", *, summaries: bool = True) -> list[Text]:
    """Returns the lines of the report. `where` is a line to show under the summary.

    Without `summaries`, it leaves out what plugins added to pytest's closing summary.
    """
    page, grid = Page(width), analysis.grid
    ran = [cell for cell in grid.cells if cell.counts]
    if summaries:
        add_plugin_summaries(page, grid.cells)
    if len(grid.cells) > 1:
        page.gap()
        _grid(page, grid.cells)
    _cells(page, ran)
    _unavailable(page, analysis)
    _margins(page, analysis)
    _benchmarks(page, ran)
    _notes(page, ran)
    add_failures(page, analysis, ran)
    _summary(page, analysis, where)
    return page.lines


def _summary(page: Page, analysis: Analysis, where: str) -> None:
    grid = analysis.grid
    colours = {"passed": "green", wording.PASSED_AS_ALLOWED: "green", "nothing tested": "yellow"}
    colour = colours.get(wording.overall_status(grid), "red")
    page.heading(wording.summary(grid), f"bold {colour}")
    page.paragraph(wording.ages(analysis), "bold", 0)
    if where:
        page.row(inert(where))
    for warning in grid.warnings:
        page.paragraph(f"Warning: {warning}", "yellow", 0)
    for name, labels in wording.by_stand_in(grid.cells).items():
        page.paragraph(
            f"* Stand-in ({name}) in {abridged(labels)}: {wording.stand_in(name)}.", "bold yellow", 0
        )
    for sentence in wording.untested(grid.cells):
        page.paragraph(sentence, "yellow", 0)


def _style(cell: CellResult) -> str:
    is_hollow = cell.is_idle or (cell.status is Status.PASSED and cell.unused_framework)
    return "yellow" if is_hollow or cell.is_excused else STYLES[cell.status]


def _grid(page: Page, cells: Sequence[CellResult]) -> None:
    # The long mark of an allowed failure widens only its own column.
    widest_mark = max((len(wording.mark(cell)) for cell in cells if not cell.is_excused), default=0)
    for most in range(12, -1, -1):
        pivot = wording.pivot(cells, most)
        side = max(map(len, pivot.rows))
        widths = [
            max(
                widest_mark,
                *map(len, key),
                *(len(wording.mark(r[key])) for r in pivot.rows.values() if key in r),
            )
            for key in pivot.columns
        ]
        room = page.width - sum(widths) - 2 * len(widths)
        if side <= room:
            break
    side = min(side, room)

    def row(name: str, entries: Sequence[tuple[str, str]]) -> None:
        fitted = zip(entries, widths, strict=True)
        page.row(
            clip(name, side).ljust(side), *((f"  {clip(text, n):{n}}", style) for (text, style), n in fitted)
        )

    for level in range(len(pivot.columns[0])):
        keys = [key[: level + 1] for key in pivot.columns]
        row(
            "",
            [("" if key == left else key[-1], "bold") for left, key in zip([(), *keys], keys, strict=False)],
        )
    for name, found in pivot.rows.items():
        row(
            name,
            [(wording.mark(c), _style(c)) if c else ("", "") for c in map(found.get, pivot.columns)],
        )


def _cells(page: Page, ran: Sequence[CellResult]) -> None:
    if not ran:
        return
    page.heading("Cells that ran")
    side = min(max(len(cell.label + (wording.footnote_marks(cell) or " ")) for cell in ran), page.width // 2)
    for number, cell in enumerate(ran, 1):
        name = clip(cell.label + wording.footnote_marks(cell), side).ljust(side)
        start = f"{number:3} {name} {compare.seconds(cell.seconds) if cell.seconds else '':>8}  "
        # A line may break after a comma, never between a count and its outcome.
        counts = tally(cell.counts).replace(" ", "_").replace(",_", ", ")
        counts += " (allowed)" if cell.is_excused else ""
        for line in textwrap.wrap(counts, page.width - len(start), break_on_hyphens=False):
            page.row(start, (line.replace("_", " "), _style(cell)))
            start = " " * len(start)
    if (runs := _fewest_clean_runs(ran)) > 1:
        page.paragraph(f"For each test that passed, {rates.describe(0, runs)}.", "dim")


def _fewest_clean_runs(cells: Sequence[CellResult]) -> int:
    seen = set()
    for runs in (result.runs for cell in cells for _, result in cell.items() if result.outcome in PASSING):
        if runs == 1:
            return 1
        seen.add(runs)
    return min(seen, default=0)


def _unavailable(page: Page, analysis: Analysis) -> None:
    groups = wording.by_reason(analysis.grid.cells, Status.UNAVAILABLE)
    if groups:
        page.heading("Unavailable (-)")
    for reason, cells in groups.items():
        page.paragraph(
            f"{cells[0].label if len(cells) == 1 else plural(len(cells), 'cell')}: {reason}", "dim"
        )


def _margins(page: Page, analysis: Analysis) -> None:
    sites = analysis.tight_sites
    if sites:
        page.heading("Share of the tolerance used (above 1 fails)")
    failing = [site for site in sites if site.worst.severity > 1]
    for site in [*failing[:4], *sites[len(failing) :][:4]]:
        worst = site.worst
        style = "red" if worst.severity > 1 else "yellow"
        page.row((f"  {wording.margin(worst.margin):>8}  ", style), clip(worst.test.id, page.width - 12))
        page.paragraph(f"{site.site}, {worst.dtype}, in {site.cell}", "dim", 12)
        page.paragraph(site.advice, "", 12)


def _benchmarks(page: Page, ran: Sequence[CellResult]) -> None:
    """Adds the first few benchmarks' times, in the cells' order. A run has no measure of their noise."""
    medians: dict[TestKey, list[str]] = defaultdict(list)
    for cell in ran:
        if cell.stand_ins or "pytest-benchmark" not in cell.observed.get("packages", {}):
            continue
        for test, result in cell.items():
            if result.benchmark:
                medians[test].append(f"{compare.seconds(result.benchmark['median'])} in {cell.label}")
    if not medians:
        return
    page.heading("Benchmarks (median)")
    for test, times in list(medians.items())[:6]:
        page.row("  ", clip(test.id, page.width - 2))
        page.paragraph(abridged(times), "dim", 4)
    page.paragraph("These times have no measure of their noise. To compare cells, use `benchgrid bench`.")


def _notes(page: Page, ran: Sequence[CellResult]) -> None:
    on_cells = dict.fromkeys(note for cell in ran for note in cell.notes)
    suites = [results for cell in ran for results in cell.results.values()]
    on_tests = {id: result.notes[0] for results in suites for id, result in results.items() if result.notes}
    if on_cells or on_tests:
        page.heading("Notes")
    for note in on_cells:
        page.paragraph(f"{note}.", "dim")
    for id, note in list(on_tests.items())[:5]:
        first_line = note.strip().partition("\n")[0]
        page.paragraph(f"{id}: {first_line[:300]}", "dim")


_MOST_TEXTS = 4
_MOST_SECTIONS = 6
_MOST_LINES = 60
"""The most lines of a section, such as the table of coverage."""
_LAST_LINES = 10
"""How much of a long section's end is kept. A table's total is there."""
_SECTION = re.compile(r"\n(?==+ .* =+$)", re.MULTILINE)
_RULE = re.compile(r"([-=_!*])\1{3,}")


def add_plugin_summaries(page: Page, cells: Sequence[CellResult]) -> None:
    """Adds the first few distinct summaries, each with the cells that gave it."""
    labels: dict[tuple[str, str], list[str]] = defaultdict(list)
    for cell in cells:
        for suite, text in cell.summaries.items():
            if text.strip():
                labels[suite, without_colours(text).strip("\n")].append(cell.label)
    has_suites = len({suite for cell in cells for suite in cell.results}) > 1
    for (suite, text), names in list(labels.items())[:_MOST_TEXTS]:
        page.heading(f"From pytest in {abridged(names)}" + (f", suite {suite}" if has_suites else ""))
        sections = _SECTION.split(text)
        for section in sections[:_MOST_SECTIONS]:
            _section(page, section)
        if rest := sections[_MOST_SECTIONS:]:
            page.paragraph(f"The HTML report has {plural(len(rest), 'more section')}.", "dim")
    if len(labels) > _MOST_TEXTS:
        page.heading(f"The HTML report has {len(labels) - _MOST_TEXTS:,} more, under each cell.", "dim")


def _section(page: Page, text: str) -> None:
    lines = [_fit_rules(line, page.width - 1) for line in text.split("\n")]
    if len(lines) > _MOST_LINES + 1:
        page.verbatim(lines[: _MOST_LINES - _LAST_LINES])
        page.paragraph(f"The HTML report has {plural(len(lines) - _MOST_LINES, 'more line')}.", "dim")
        lines = lines[-_LAST_LINES:]
    page.verbatim(lines)


def _fit_rules(line: str, width: int) -> str:
    """Shortens the rules in a line such as `=== title ===`, which pytest drew for another width."""
    rules = len(_RULE.findall(line))
    if len(line) <= width or not rules:
        return line
    excess = -((width - len(line)) // rules)
    return _RULE.sub(lambda rule: rule[0][: max(3, len(rule[0]) - excess)], line)

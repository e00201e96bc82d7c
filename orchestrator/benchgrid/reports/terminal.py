"""The report for a terminal. It ends with what needs doing, since the end is what stays in view."""

import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from rich.text import Text

from benchgrid.errors import Exit
from benchgrid.findings import compare, rates
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.margins import split_at_failing
from benchgrid.findings.words import abridged, plural, tally
from benchgrid.probe.protocol.execution import PASSING
from benchgrid.reports import wording
from benchgrid.reports.layout import Pivot, pivot
from benchgrid.reports.safe_text import inert, without_colours
from benchgrid.reports.terminal_findings import add_failures
from benchgrid.reports.text_page import Page, clip
from benchgrid.results.model import CellResult, Status, TestKey

_STYLES = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.ERROR: "bold magenta",
    Status.UNAVAILABLE: "dim",
    Status.MISSING: "bold magenta",
}
_MOST_COLUMNS = 12

# What plugins, and options such as `--durations`, added to pytest's closing summary.
_MOST_TEXTS = 4
_MOST_SECTIONS = 6
_MOST_LINES = 60
"""The most lines of a section, such as the table of coverage."""
_LAST_LINES = 10
"""How much of a long section's end is kept. A table's total is there."""
_SECTION = re.compile(r"\n(?==+ .* =+$)", re.MULTILINE)
_RULE = re.compile(r"([-=_!*])\1{3,}")


def render(
    analysis: Analysis, width: int, where: str = "", *, summaries: bool = True, is_brief: bool = False
) -> list[Text]:
    """Returns the lines of the report. `where` is a line to show under the summary.

    Without `summaries`, it leaves out what plugins added to pytest's closing summary. With `is_brief`, it
    lists the cells only if something has failed.
    """
    page, grid = Page(width), analysis.grid
    ran = [cell for cell in grid.cells if cell.counts]
    if summaries:
        _add_plugin_summaries(page, grid.cells)
    if len(grid.cells) > 1:
        page.gap()
        _add_grid(page, grid.cells)
    if not is_brief or analysis.findings or grid.exit_code is not Exit.OK:
        _add_cells(page, ran)
        _add_unavailable(page, analysis)
    runs = _fewest_clean_runs(ran)
    if runs > 1:
        page.gap()
        page.paragraph(f"For each test that passed, {rates.describe(0, runs)}.", "dim", 0)
    _add_margins(page, analysis)
    _add_benchmarks(page, ran)
    _add_notes(page, ran)
    add_failures(page, analysis, ran)
    if grid.fixed:
        page.heading("Fixed by the change", "bold green")
        for line in wording.fixed(grid):
            page.paragraph(line)
    _add_summary(page, analysis, where)
    return page.lines


def _add_plugin_summaries(page: Page, cells: Sequence[CellResult]) -> None:
    """Adds the first few distinct summaries from pytest, each with the cells that gave it."""
    suites: set[str] = set()
    labels_of: dict[tuple[str, str], list[str]] = defaultdict(list)
    for cell in cells:
        suites.update(cell.results)
        for suite, text in cell.summaries.items():
            if text.strip():
                labels_of[suite, without_colours(text).strip("\n")].append(cell.label)
    for (suite, text), labels in list(labels_of.items())[:_MOST_TEXTS]:
        heading = f"From pytest in {abridged(labels)}"
        if len(suites) > 1:
            heading += f", suite {suite}"
        page.heading(heading)
        sections = _SECTION.split(text)
        for section in sections[:_MOST_SECTIONS]:
            _add_section(page, section)
        if len(sections) > _MOST_SECTIONS:
            rest = plural(len(sections) - _MOST_SECTIONS, "more section")
            page.paragraph(f"The HTML report has {rest}.", "dim")
    if len(labels_of) > _MOST_TEXTS:
        page.heading(f"The HTML report has {len(labels_of) - _MOST_TEXTS:,} more, under each cell.", "dim")


def _add_section(page: Page, text: str) -> None:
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
    excess = math.ceil((len(line) - width) / rules)
    return _RULE.sub(lambda rule: rule[0][: max(3, len(rule[0]) - excess)], line)


def _style(cell: CellResult) -> str:
    proves_little = cell.is_idle or (cell.status is Status.PASSED and "!" in wording.footnote_marks(cell))
    if proves_little or cell.is_excused or wording.is_cleared(cell):
        return "yellow"
    return _STYLES[cell.status]


def _add_grid(page: Page, cells: Sequence[CellResult]) -> None:
    table, side, widths = _fit_grid(cells, page.width)

    def add_row(name: str, entries: Sequence[tuple[str, str]]) -> None:
        fitted = []
        for (text, style), width in zip(entries, widths, strict=True):
            fitted.append(("  " + clip(text, width).ljust(width), style))
        page.row(clip(name, side).ljust(side), *fitted)

    for level in range(len(table.columns[0])):
        add_row("", [(label, "bold") for label in _column_headings(table, level)])
    for name, row in table.rows.items():
        marks = []
        for column in table.columns:
            if column in row:
                marks.append((wording.mark(row[column]), _style(row[column])))
            else:
                marks.append(("", ""))
        add_row(name, marks)


def _fit_grid(cells: Sequence[CellResult], page_width: int) -> tuple[Pivot, int, list[int]]:
    """Returns the table with the most columns that fits, with the widths of its side and of its columns."""
    for most_columns in range(_MOST_COLUMNS, -1, -1):
        table = pivot(cells, most_columns)
        widths = _column_widths(table, cells)
        room = page_width - sum(widths) - 2 * len(widths)
        side = max(len(name) for name in table.rows)
        if side <= room:
            break
    return table, min(side, room), widths


def _column_widths(table: Pivot, cells: Sequence[CellResult]) -> list[int]:
    # The long mark of an allowed failure widens only its own column.
    least = max((len(wording.mark(cell)) for cell in cells if not cell.is_excused), default=0)
    widths = []
    for column in table.columns:
        texts = list(column)
        for row in table.rows.values():
            if column in row:
                texts.append(wording.mark(row[column]))
        widths.append(max([least, *map(len, texts)]))
    return widths


def _column_headings(table: Pivot, level: int) -> list[str]:
    """Returns one line of the headings. A label that spans several columns stands only over the first."""
    headings = []
    previous = None
    for column in table.columns:
        span = column[: level + 1]
        headings.append("" if span == previous else column[level])
        previous = span
    return headings


def _add_cells(page: Page, ran: Sequence[CellResult]) -> None:
    if not ran:
        return
    page.heading("Cells that ran")
    longest = max(len(cell.label + (wording.footnote_marks(cell) or " ")) for cell in ran)
    side = min(longest, page.width // 2)
    for number, cell in enumerate(ran, 1):
        name = clip(cell.label + wording.footnote_marks(cell), side).ljust(side)
        time = compare.seconds(cell.seconds) if cell.seconds else ""
        start = f"{number:3} {name} {time:>8}  "
        # A line may break after a comma, never between a count and its outcome.
        counts = tally(cell.counts).replace(" ", "_").replace(",_", ", ")
        if cell.is_excused:
            counts += " (allowed)"
        for line in textwrap.wrap(counts, page.width - len(start), break_on_hyphens=False):
            page.row(start, (line.replace("_", " "), _style(cell)))
            start = " " * len(start)


def _fewest_clean_runs(cells: Sequence[CellResult]) -> int:
    """Returns the fewest runs that any passing test had, or 0 if none passed."""
    counts = set()
    for cell in cells:
        for _, result in cell.items():
            if result.outcome not in PASSING:
                continue
            if result.runs == 1:  # There can be no fewer, and the grid may be large.
                return 1
            counts.add(result.runs)
    return min(counts, default=0)


def _add_unavailable(page: Page, analysis: Analysis) -> None:
    groups = wording.by_reason(analysis.grid.cells, Status.UNAVAILABLE)
    if groups:
        page.heading("Unavailable (-)")
    for reason, cells in groups.items():
        which = cells[0].label if len(cells) == 1 else plural(len(cells), "cell")
        page.paragraph(f"{which}: {reason}", "dim")


def _add_margins(page: Page, analysis: Analysis) -> None:
    sites = analysis.tight_sites
    if sites:
        page.heading("Share of the tolerance used (above 1 fails)")
    failing, passing = split_at_failing(sites)
    for site in failing[:4] + passing[:4]:
        worst = site.worst
        style = "red" if worst.severity > 1 else "yellow"
        page.row((f"  {wording.margin(worst.margin):>8}  ", style), clip(worst.test.id, page.width - 12))
        page.paragraph(f"{site.site}, {worst.dtype}, in {site.cell}", "dim", 12)
        page.paragraph(site.advice, "", 12)


def _add_benchmarks(page: Page, ran: Sequence[CellResult]) -> None:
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


def _add_notes(page: Page, ran: Sequence[CellResult]) -> None:
    on_cells: list[str] = []
    on_tests = {}
    for cell in ran:
        on_cells += [note for note in cell.notes if note not in cell.standing_notes]
        for results in cell.results.values():
            for id, result in results.items():
                if result.notes:
                    on_tests[id] = result.notes[0]
    if on_cells or on_tests:
        page.heading("Notes")
    for note in dict.fromkeys(on_cells):
        page.paragraph(f"{note}.", "dim")
    for id, note in list(on_tests.items())[:5]:
        first_line = note.strip().partition("\n")[0]
        page.paragraph(f"{id}: {first_line[:300]}", "dim")


def _add_summary(page: Page, analysis: Analysis, where: str) -> None:
    grid = analysis.grid
    colours = {"passed": "green", "nothing tested": "yellow"}
    colour = colours.get(wording.overall_status(grid).partition(",")[0], "red")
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

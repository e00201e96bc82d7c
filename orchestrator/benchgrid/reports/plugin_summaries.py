"""Shows in a terminal what plugins, and options such as `--durations`, added to pytest's closing summary."""

import re
from collections import defaultdict
from collections.abc import Sequence

from benchgrid.reports.safe_text import without_colours
from benchgrid.reports.text_page import Page
from benchgrid.reports.wording import abridged, plural
from benchgrid.results.model import CellResult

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

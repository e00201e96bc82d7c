"""Renders what `compare` found, for a terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from benchgrid.analysis.compare import KINDS, CellChange
from benchgrid.reports.text_page import Page, clip

_STYLES = dict(zip(KINDS, ("bold red", "bold red", "green", "yellow", "yellow", "dim"), strict=True))
_MOST_OF_A_KIND = 10
_INDENT = 16


def render_changes(cells: Sequence[CellChange], width: int) -> list[Text]:
    page = Page(width)
    for cell in cells:
        _cell(page, cell)
    counts = Counter(change.kind for cell in cells for change in cell.changes)
    totals = ", ".join(f"{counts[kind]:,} {kind}" for kind in KINDS if counts[kind])
    page.heading(f"{totals}." if totals else "No result changed.")
    return page.lines


def _cell(page: Page, cell: CellChange) -> None:
    page.heading(cell.cell)
    for kind, style in _STYLES.items():
        changes = [change for change in cell.changes if change.kind == kind]
        for change in changes[:_MOST_OF_A_KIND]:
            page.row((f"  {kind}".ljust(_INDENT), style), clip(change.test.id, page.width - _INDENT))
            page.paragraph(change.detail, "dim", _INDENT)
        if len(changes) > _MOST_OF_A_KIND:
            page.paragraph(f"and {len(changes) - _MOST_OF_A_KIND:,} more", "dim", _INDENT)
    if moves := [
        f"{name} {old or 'absent'} -> {new or 'absent'}" for name, (old, new) in cell.packages.items()
    ]:
        page.paragraph(f"Packages: {', '.join(moves)}.")
    for remark in cell.remarks:
        page.paragraph(remark)

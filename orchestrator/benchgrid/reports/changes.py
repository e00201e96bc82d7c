"""Renders what `compare` found, for a terminal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from benchgrid.findings.compare import KINDS, NEW_FAILURES, CellChange
from benchgrid.reports.text_page import Page, clip

_STYLES = dict(zip(KINDS, ("bold red", "bold red", "green", "yellow", "yellow", "dim"), strict=True))
_MOST_OF_A_KIND = 10
_INDENT = 16


def render_changes(cells: Sequence[CellChange], width: int) -> list[Text]:
    page = Page(width)
    common = (
        [each for each in cells[0].remarks if all(each in cell.remarks for cell in cells)]
        if cells[1:]
        else []
    )
    for cell in sorted(cells, key=lambda cell: cell.allow_failure):
        own = replace(cell, remarks=[each for each in cell.remarks if each not in common])
        if own.changes or own.packages or own.remarks:
            _cell(page, own)
    if common:
        page.heading(f"In {len(cells):,} cells")
        page.paragraph(" ".join(common))
    counts = Counter(
        (change.kind, _is_allowed(cell, change.kind)) for cell in cells for change in cell.changes
    )
    totals = ", ".join(
        f"{counts[kind, is_allowed]:,} {kind}{' (allowed)' if is_allowed else ''}"
        for kind in KINDS
        for is_allowed in (False, True)
        if counts[kind, is_allowed]
    )
    page.heading(f"{totals}." if totals else "No result changed.")
    return page.lines


def _is_allowed(cell: CellChange, kind: str) -> bool:
    return cell.allow_failure and kind in NEW_FAILURES


def _cell(page: Page, cell: CellChange) -> None:
    page.heading(f"{cell.cell} (allowed to fail)" if cell.allow_failure else cell.cell)
    for kind in KINDS:
        style = "yellow" if _is_allowed(cell, kind) else _STYLES[kind]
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

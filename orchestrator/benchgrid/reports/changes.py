"""Renders what `compare` found, for a terminal and as JSON."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from benchgrid.findings.compare import KINDS, NEW_FAILURES, CellChange
from benchgrid.probe.protocol.messages import Json
from benchgrid.reports.text_page import Page, clip

_STYLES = dict(zip(KINDS, ("bold red", "bold red", "green", "yellow", "yellow", "dim"), strict=True))
_MOST_OF_A_KIND = 10
_INDENT = 16


def render_changes(cells: Sequence[CellChange], width: int) -> list[Text]:
    page = Page(width)
    common = _common_remarks(cells)
    for cell in sorted(cells, key=lambda cell: cell.allow_failure):
        remarks = [remark for remark in cell.remarks if remark not in common]
        if cell.changes or cell.packages or remarks:
            _add_cell(page, cell, remarks)
    if common:
        page.heading(f"In {len(cells):,} cells")
        page.paragraph(" ".join(common))
    page.heading(_totals(cells))
    return page.lines


def _common_remarks(cells: Sequence[CellChange]) -> list[str]:
    """Returns the remarks that several cells all have, which are then made only once."""
    if len(cells) < 2:
        return []
    common = []
    for remark in cells[0].remarks:
        if all(remark in cell.remarks for cell in cells):
            common.append(remark)
    return common


def _totals(cells: Sequence[CellChange]) -> str:
    counted, allowed = Counter[str](), Counter[str]()
    for cell in cells:
        for change in cell.changes:
            if _is_allowed(cell, change.kind):
                allowed[change.kind] += 1
            else:
                counted[change.kind] += 1
    parts = []
    for kind in KINDS:
        if counted[kind]:
            parts.append(f"{counted[kind]:,} {kind}")
        if allowed[kind]:
            parts.append(f"{allowed[kind]:,} {kind} (allowed)")
    if not parts:
        return "No result changed."
    return f"{', '.join(parts)}."


def _is_allowed(cell: CellChange, kind: str) -> bool:
    return cell.allow_failure and kind in NEW_FAILURES


def _add_cell(page: Page, cell: CellChange, remarks: Sequence[str]) -> None:
    page.heading(f"{cell.cell} (allowed to fail)" if cell.allow_failure else cell.cell)
    for kind in KINDS:
        style = "yellow" if _is_allowed(cell, kind) else _STYLES[kind]
        changes = [change for change in cell.changes if change.kind == kind]
        for change in changes[:_MOST_OF_A_KIND]:
            page.row((f"  {kind}".ljust(_INDENT), style), clip(change.test.id, page.width - _INDENT))
            page.paragraph(change.detail, "dim", _INDENT)
        if len(changes) > _MOST_OF_A_KIND:
            page.paragraph(f"and {len(changes) - _MOST_OF_A_KIND:,} more", "dim", _INDENT)
    moves = []
    for name, (old, new) in cell.packages.items():
        moves.append(f"{name} {old or 'absent'} -> {new or 'absent'}")
    if moves:
        page.paragraph(f"Packages: {', '.join(moves)}.")
    for remark in remarks:
        page.paragraph(remark)


def changes_as_json(cells: Sequence[CellChange]) -> Json:
    return {"cells": [_cell_as_json(cell) for cell in cells]}


def _cell_as_json(cell: CellChange) -> Json:
    """Returns one entry of the `cells` of `compare --json`.

    name, allow_failure: The cell, and whether the later run allows it to fail.
    changes: Each as `{kind, suite, id, detail}`. A `kind` is `newly failing`, `newly flaky`, `fixed`, `margin
        grown`, `slower` or `no longer run`.
    packages: Each one that changed, as `{old, new}`.
    remarks: What else differs.
    """
    changes = []
    for change in cell.changes:
        test = change.test
        changes.append({"kind": change.kind, "suite": test.suite, "id": test.id, "detail": change.detail})
    return {
        "name": cell.cell,
        "changes": changes,
        "packages": {name: {"old": old, "new": new} for name, (old, new) in cell.packages.items()},
        "remarks": cell.remarks,
        "allow_failure": cell.allow_failure,
    }

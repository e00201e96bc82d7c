"""Prints what `--collect-only` found."""

from collections import defaultdict
from collections.abc import Sequence

from benchgrid.cli import console
from benchgrid.errors import BenchgridError, Exit
from benchgrid.findings.words import abridged, plural
from benchgrid.reports.safe_text import inert
from benchgrid.results.model import headline
from benchgrid.run.collecting import Collection


def show_collections(collections: Sequence[Collection]) -> Exit:
    """Prints each list of tests once, with the cells that have it. Only the ids go to standard output."""
    if not collections:
        raise BenchgridError("this machine can run none of the selected cells. `benchgrid list` says why.")
    lists: dict[tuple[str, ...], list[str]] = defaultdict(list)
    problems: dict[str, list[str]] = defaultdict(list)
    for each in collections:
        lists[tuple(each.ids)].append(each.task.title)
        for text in [*(f"{file.id}: {headline(file.message)}" for file in each.failures), *each.errors]:
            problems[text].append(each.task.title)
    for ids, cells in lists.items():
        print("".join(f"{inert(id)}\n" for id in ids), end="", flush=True)
        console.notice(f"{plural(len(ids), 'test')} in {abridged(cells)}.", "bold")
    for text, cells in problems.items():
        console.error(f"in {abridged(cells)}: {text}")
    return max(each.exit_code for each in collections)

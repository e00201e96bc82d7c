"""Chooses the runs that led up to a commit, and follows each cell through a change of the matrix's axes."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.axes import DEFAULTS
from benchgrid.errors import UsageError
from benchgrid.factors.setup import difference
from benchgrid.git import git
from benchgrid.history.index import PastRun
from benchgrid.history.records import RunRecord, SuiteRecord

COMMIT_HASH = re.compile(r"[0-9a-f]{7,64}")
"""A downloaded run may hold any text, which git must not take for an option."""
_LEFT_OPEN = ("blas", "cpu", "gpu", "isa")


def ancestors(folder: Path, commit: str) -> dict[str, int]:
    """Numbers a commit's ancestors and itself, each after its parents. It is empty if git does not know it.

    A branch that was merged comes before what the line that took it in had gained meanwhile. So a merge is
    compared with its first parent.
    """
    parents = {}
    for line in _ask(folder, "rev-list", "--parents", commit, "--").splitlines():
        child, *own = line.split()
        parents[child] = own
    numbers: dict[str, int] = {}
    path = list(parents)[:1]
    while path:
        waiting = [parent for parent in parents.get(path[-1], ()) if parent not in numbers]
        if waiting:
            path.append(waiting[-1])
        else:
            numbers[path.pop()] = len(numbers)
    return numbers


def leading_up_to(runs: Sequence[PastRun], folder: Path, commit: str | None) -> list[PastRun]:
    """Returns the runs of a commit and of its ancestors, in git's order, and otherwise in that of their times.

    A run of which git knows no commit keeps its place.
    """
    commits = {run.record.commit for run in runs if COMMIT_HASH.fullmatch(run.record.commit or "")}
    if not (commit and COMMIT_HASH.fullmatch(commit)) or commits <= {commit}:
        return list(runs)
    numbers = ancestors(folder, commit)
    if not numbers:
        return list(runs)
    others = [each for each in commits if each and each not in numbers]
    on_other_branches = _ask(folder, "rev-list", "--no-walk", "--ignore-missing", *others, "--").split()
    kept = [run for run in runs if run.record.commit not in on_other_branches]
    placed = [run for run in kept if run.record.commit in numbers]
    in_order = iter(sorted(placed, key=lambda run: numbers[run.record.commit or ""]))
    return [next(in_order) if run.record.commit in numbers else run for run in kept]


def _ask(folder: Path, *arguments: str) -> str:
    try:
        return git(folder, *arguments) or ""
    except UsageError:  # git does not trust the folder, and the history does without it.
        return ""


def under_latest_names(runs: Sequence[PastRun], latest: Sequence[SuiteRecord] = ()) -> list[PastRun]:
    """Gives each cell of some runs the name that it has had since an axis was added or removed.

    `latest` has the records of a run that follows them all.
    """
    known = {record.cell: record for record in latest}
    """The oldest record so far of each cell that has kept its name."""
    heirs: dict[str, str] = {}
    renamed = []
    for run in reversed(runs):
        own = {record.cell: record for record in run.record.suites}
        gone = [record for name, record in own.items() if name not in known and name not in heirs]
        taken = {*own, *(heirs[name] for name in own if name in heirs)}
        heirs |= _heirs_of(gone, [record for name, record in known.items() if name not in taken])
        known |= {name: record for name, record in own.items() if name not in heirs}
        renamed.append(replace(run, record=_renamed(run.record, heirs)) if heirs else run)
    return renamed[::-1]


def _heirs_of(gone: Sequence[SuiteRecord], later: Sequence[SuiteRecord]) -> dict[str, str]:
    """Pairs earlier cells with later ones, the most alike first."""
    pairs = []
    for old in gone:
        for position, new in enumerate(later):
            if _may_succeed(new, old):
                versions = difference(old.conditions.versions_by_name(), new.conditions.versions_by_name())
                remoteness = len(difference(old.values, new.values)), len(versions), position
                pairs.append((remoteness, old.cell, new.cell))
    heirs: dict[str, str] = {}
    for _, old_name, new_name in sorted(pairs):
        if old_name not in heirs and new_name not in heirs.values():
            heirs[old_name] = new_name
    return heirs


def _may_succeed(new: SuiteRecord, old: SuiteRecord) -> bool:
    """Checks whether two cells differ only in axes that one of their matrices did not have."""
    if new.matrix_axes == old.matrix_axes:
        return False
    for axis, (before, after) in difference(old.values, new.values).items():
        if axis in new.matrix_axes and axis in old.matrix_axes:
            return False
        # A value such as `cpu: any` left the choice open. One such as `cuda: none` did not.
        if axis in DEFAULTS and axis not in _LEFT_OPEN and before and after:
            return False
    return True


def _renamed(record: RunRecord, heirs: Mapping[str, str]) -> RunRecord:
    def names(cells: Collection[str]) -> list[str]:
        return [heirs.get(cell, cell) for cell in cells]

    def records(suites: Sequence[SuiteRecord]) -> list[SuiteRecord]:
        return [replace(each, cell=heirs.get(each.cell, each.cell)) for each in suites]

    return replace(
        record,
        suites=records(record.suites),
        replaced=records(record.replaced),
        all_suites=dict(zip(names(record.all_suites), record.all_suites.values(), strict=True)),
        all_cells=None if record.all_cells is None else names(record.all_cells),
    )

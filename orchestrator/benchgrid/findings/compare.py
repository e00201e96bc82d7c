"""Finds what changed between two grids, cell by cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchgrid.factors import kinds
from benchgrid.factors.kinds.commit import SOURCES
from benchgrid.factors.kinds.machine import HARDWARE, PASSED, STAND_INS, changes_in_words
from benchgrid.factors.setup import Factor, Value, difference
from benchgrid.findings import rates
from benchgrid.findings.words import abridged
from benchgrid.probe.protocol.execution import FAILING, IDLE, PASSING, Outcome
from benchgrid.results.model import CellResult, Grid, Result, Status, TestKey

KINDS = ("newly failing", "newly flaky", "fixed", "margin grown", "slower", "no longer run")
NEW_FAILURES = KINDS[:2]
_BEYOND_NOISE = 3.0
"""Two runs have no measure of their noise, and other work on the machine can double a time."""
Changed = Mapping[Factor, tuple[Value, Value]]
"""The old and the new value of each factor that differs between two runs."""


@dataclass(frozen=True)
class ResultChange:
    """A change in one test's result. Its `kind` is one of KINDS."""

    kind: str
    test: TestKey
    detail: str


@dataclass(frozen=True)
class CellChange:
    """All that changed in one cell: results, package versions as (old, new), and other remarks."""

    cell: str
    changes: Sequence[ResultChange]
    packages: Mapping[str, tuple[str | None, str | None]]
    remarks: Sequence[str]
    allow_failure: bool
    """Whether the later run allows this cell to fail."""


def compare(old: Grid, new: Grid) -> list[CellChange]:
    """Returns the changes in each cell that differs between two grids."""
    before = [cell for cell in old.cells if cell.counts]
    after = [cell for cell in new.cells if cell.counts]
    found = [_compare_cell(_counterpart(cell, before), cell) for cell in after]
    reasons = {cell.name: f": {cell.reason}" for cell in new.cells if cell.reason}
    allowed = {cell.name for cell in new.cells if cell.allow_failure}
    for cell in before:
        if not _counterpart(cell, after):
            remark = f"It did not run this time{reasons.get(cell.name, '')}".removesuffix(".")
            found.append(CellChange(cell.label, [], {}, [f"{remark}."], cell.name in allowed))
    return [cell for cell in found if cell.changes or cell.packages or cell.remarks]


def _counterpart(cell: CellResult, others: Sequence[CellResult]) -> CellResult | None:
    """Returns the cell of the same name in another grid, preferring the same hardware, then the same label.

    Where a merge shows the runs of a cell apart, the numbers in their labels mean nothing in another grid.
    """
    return min(
        (other for other in others if other.name == cell.name),
        key=lambda other: (other.hardware != cell.hardware, other.label != cell.label),
        default=None,
    )


def _compare_cell(old: CellResult | None, new: CellResult) -> CellChange:
    if old:
        changed = difference(kinds.recorded(old), kinds.recorded(new))
        changes, remarks = list(_changes(old, new)), list(_remarks(old, new, changed))
        return CellChange(new.label, changes, _package_changes(changed), remarks, new.allow_failure)
    failing = []
    for test in new.where(FAILING):
        failing.append(ResultChange("newly failing", test, "in a cell that did not run before"))
    return CellChange(new.label, failing, {}, ["It did not run before."], new.allow_failure)


def has_new_failure(cells: Sequence[CellChange]) -> bool:
    """Checks whether a test newly fails in a cell that is not allowed to fail."""
    counted = [cell for cell in cells if not cell.allow_failure]
    return any(change.kind in NEW_FAILURES for cell in counted for change in cell.changes)


def _changes(old: CellResult, new: CellResult) -> Iterator[ResultChange]:
    for test, now in new.items():
        then = old.get(test)
        if then and then.outcome in PASSING and now.outcome in PASSING:
            if growth := _growth(then.margin, now.margin):
                yield ResultChange("margin grown", test, growth)
        elif change := _outcome_change(test, then.outcome if then else None, now):
            yield change
    for test, before, after in _longer_times(old, new):
        if after >= _BEYOND_NOISE * before:
            yield ResultChange("slower", test, f"{seconds(before)} -> {seconds(after)}")
    for test, then in old.items():
        later = new.get(test)
        if then.outcome not in IDLE and (later is None or later.outcome in IDLE):
            yield ResultChange(
                "no longer run", test, f"{then.outcome} -> {later.outcome if later else 'absent'}"
            )


def _outcome_change(test: TestKey, was: Outcome | None, now: Result) -> ResultChange | None:
    move = f"{was or 'absent'} -> {now.outcome}"
    if now.outcome is Outcome.FLAKY:
        if was in FAILING:
            return None
        return ResultChange("newly flaky", test, rates.describe(now.failures, now.runs))
    if now.outcome in FAILING and (was not in FAILING or was is Outcome.FLAKY):
        return ResultChange("newly failing", test, move)
    if now.outcome in PASSING and was is Outcome.FLAKY:
        # One pass says little of a test that failed only now and then.
        return ResultChange("fixed", test, f"{move} ({rates.describe(0, now.runs)})")
    if now.outcome in PASSING and was in FAILING:
        return ResultChange("fixed", test, move)
    return None


def _growth(before: float | None, after: float | None) -> str | None:
    """Describes a margin's growth, or returns None if it is too small to matter.

    Small margins swing by large factors, and mean nothing.
    """
    if before is None or after is None or after < max(0.1, 1.5 * before):
        return None
    return f"{before:.2g} -> {after:.2g}"


def _longer_times(old: CellResult, new: CellResult) -> Iterator[tuple[TestKey, float, float]]:
    """Yields each passing test that took notably longer on the same real hardware, with both its times."""
    if old.stand_ins or new.stand_ins or old.hardware != new.hardware:
        return
    for test, now in new.items():
        then = old.get(test)
        if not (then and then.outcome in PASSING and now.outcome in PASSING):
            continue
        if then.benchmark and now.benchmark:
            before, after = then.benchmark["median"], now.benchmark["median"]
            is_longer = after > 1.2 * before and after - before > then.benchmark["iqr"] + now.benchmark["iqr"]
        else:
            before, after = then.duration / then.runs, now.duration / now.runs
            is_longer = after > 2 * before and after - before > 0.25
        if is_longer:
            yield test, before, after


def seconds(duration: float) -> str:
    """Formats a duration in a unit that suits it, such as `250 ms` or `2.5 min`."""
    if duration >= 100:
        return f"{duration / 60:.1f} min"
    for unit, scale in (("s", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if duration * scale >= 100:
            return f"{duration * scale:.0f} {unit}"
        if duration * scale >= 1:
            return f"{duration * scale:.1f} {unit}"
    return "0.0 us"


def _package_changes(changed: Changed) -> dict[str, tuple[str | None, str | None]]:
    """Returns the old and the new version of each package that changed, came or went."""
    packages = {}
    for factor, (old, new) in sorted(changed.items()):
        if factor.kind == "package":
            packages[factor.name] = kinds.kind_of(factor).show(old), kinds.kind_of(factor).show(new)
    return packages


def _remarks(old: CellResult, new: CellResult, changed: Changed) -> Iterator[str]:
    if SOURCES in changed:
        yield "The sources changed."
    if any(factor.name == PASSED for factor in changed):
        yield "The recorded values of `pass_env` changed."
    if HARDWARE in changed:
        yield f"The hardware changed, so times are not compared: {old.hardware} -> {new.hardware}."
    if of_machine := changes_in_words(old.machine, new.machine):
        yield f"The machine changed: {abridged(of_machine, 8)}."
    if old.request.shuffle != new.request.shuffle:
        yield "The order of the tests changed."
    if STAND_INS in changed:
        then, now = changed[STAND_INS]
        yield f"Stand-ins changed: {then or 'none'} -> {now or 'none'}."
    if new.status is Status.ERROR and old.status is not Status.ERROR:
        yield f"It is in error now: {new.reason}"
    doubtful = []
    for test, before, after in _longer_times(old, new):
        if after < _BEYOND_NOISE * before:
            doubtful.append(f"{test.id} ({seconds(before)} -> {seconds(after)})")
    if doubtful:
        yield (
            f"Two runs cannot tell these longer times from noise: {abridged(doubtful)}. "
            "`bench` and `bisect --slower` can measure a benchmark."
        )

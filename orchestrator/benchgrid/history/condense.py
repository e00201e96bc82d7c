"""Reads a run's journals, and makes its short record."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlencode

from benchgrid.errors import UsageError
from benchgrid.history import arguments
from benchgrid.history.catalog import ListedRun
from benchgrid.history.records import (
    ABSENT,
    NO_MARGIN,
    Conditions,
    RunRecord,
    SuiteRecord,
    TestNumbers,
    pack_margins,
)
from benchgrid.matrix.overrides import as_options
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.results import journal, plan_file
from benchgrid.results.merge import collector_paused, merge
from benchgrid.results.model import LETTERS, CellResult, Grid, Status, headline, versions_of
from benchgrid.results.read import StoredRun, read_run
from benchgrid.results.store import RunRequest

NumberTests = Callable[[Mapping[str, Sequence[str]]], TestNumbers]
"""Returns numbers for all the given ids of each suite."""


def condense_run(run: ListedRun, number_tests: NumberTests) -> RunRecord:
    """Returns a run's record. A folder that cannot be read is named in it, and left out."""
    parts, damage = [], []
    with collector_paused():
        for folder in run.folders:
            try:
                parts.append(_read_undamaged(folder))
            except UsageError as error:
                damage.append(str(error))
        try:
            if not all(plan_file.is_plan(part.folder) for part in parts):
                return _condense_parts(parts, damage, number_tests)
        except (LookupError, TypeError, ValueError, AttributeError):
            damage.append(f"{run.folders[0]} is damaged. Copy it again, or remove it.")
    return RunRecord(damage=damage, is_readable=False)


def condense_cell(cell: CellResult, numbers: TestNumbers) -> Iterator[SuiteRecord]:
    """Yields a record for each of a cell's suites."""
    conditions, origin = _conditions(cell), cell.origin
    for suite, results in cell.results.items():
        number_of = numbers.of(suite)
        letters, margins = [ABSENT] * len(number_of), [NO_MARGIN] * len(number_of)
        for id, result in results.items():
            letters[number_of[id]] = LETTERS[result.outcome]
            if result.margin is not None:
                margins[number_of[id]] = result.margin
        yield SuiteRecord(
            cell=cell.name,
            variant=_variant(cell),
            suite=suite,
            conditions=conditions,
            commit=str(origin["commit"]) if origin.get("commit") else None,
            is_dirty=bool(origin.get("dirty")),
            repeat=cell.request.repeat,
            allow_failure=cell.allow_failure,
            is_whole=_is_whole(cell),
            letters="".join(letters),
            packed_margins=pack_margins(margins) if max(margins, default=NO_MARGIN) >= 0 else "",
            headlines={id: headline(each.message) for id, each in results.items() if each.outcome in FAILING},
        )


def _read_undamaged(folder: Path) -> StoredRun:
    """Reads a run's folder. Raises UsageError if a line of a journal is lost, since it may have held a failure."""
    run = read_run(folder)
    for cell in run.cells:
        file = cell.folders[0] / journal.FILE
        if journal.DAMAGED_LINE in (cell.reason or "") or (
            cell.status is Status.MISSING and _is_garbage(file)
        ):
            raise UsageError(f"{file} is damaged. Copy it again, or remove it.")
    return run


def _is_garbage(file: Path) -> bool:
    """Checks whether a journal has whole lines, of which none is an event."""
    return file.is_file() and b"\n" in file.read_bytes() and not any(journal.read_objects(file.parent))


def _condense_parts(parts: Sequence[StoredRun], damage: list[str], number_tests: NumberTests) -> RunRecord:
    grid = merge(parts)
    kept = {manifest.id for manifest in grid.manifests}
    # A job that fails, and passes when it is run again, is how a flaky test mostly shows in CI.
    replaced = {part.manifest.id: part for part in parts if part.manifest.id not in kept}
    attempts = sorted(replaced.values(), key=lambda part: (part.manifest.attempt, part.manifest.created))
    earlier = Grid([cell for attempt in attempts for cell in attempt.cells])
    number_tests(earlier.ids)
    numbers = number_tests(grid.ids)
    is_of_all_cells = any(_selects_all_cells(manifest.request) for manifest in grid.manifests)
    return RunRecord(
        suites=[record for cell in grid.cells for record in condense_cell(cell, numbers)],
        replaced=[record for cell in earlier.cells for record in condense_cell(cell, numbers)],
        all_suites={
            cell.name: list(cell.results)
            for cell in grid.cells
            if _is_whole(cell) and cell.label == cell.name and not (cell.request.suites or _variant(cell))
        },
        all_cells=[cell.name for cell in grid.cells] if is_of_all_cells else None,
        unfinished=[cell.label for cell in grid.cells if cell.status in (Status.ERROR, Status.MISSING)],
        damage=damage,
    )


def _is_whole(cell: CellResult) -> bool:
    has_ended = cell.status in (Status.PASSED, Status.FAILED)
    return has_ended and not cell.request.failed and arguments.selects_all(cell.request.pytest_args)


def _selects_all_cells(request: RunRequest) -> bool:
    is_narrowed = request.selectors or request.suites or request.single or request.pairwise or request.failed
    return not is_narrowed and arguments.selects_all(request.pytest_args)


def _variant(cell: CellResult) -> str:
    words = [
        f"stand-in: {', '.join(cell.stand_ins)}" if cell.stand_ins else "",
        shlex.join(as_options(dict(sorted(cell.request.overrides.items())))),
        "" if cell.is_true else "not confirmed",
    ]
    return "; ".join(filter(None, words))


def _conditions(cell: CellResult) -> Conditions:
    sources, lock, settings = (cell.origin.get(name) for name in ("sources", "lock", "settings"))
    return Conditions(
        sources=str(sources) if sources else None,
        lock=str(lock) if lock else None,
        settings=str(settings) if settings else None,
        arguments=arguments.changing_outcomes(cell.request.pytest_args),
        versions=urlencode(sorted(versions_of(cell).items())),
        machine=cell.hardware,
        engine=cell.engine,
        passed=str(cell.origin.get("passed") or ""),
    )

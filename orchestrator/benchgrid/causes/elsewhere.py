"""Takes up a failure from another machine: finds our own set-up for it, and says whether the sources are the same."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from benchgrid.axes import DEFAULTS
from benchgrid.causes.trials import TrialRunner
from benchgrid.engines.protocol import Engine
from benchgrid.factors.setup import Setup, difference
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.probe.protocol.ids import is_phase
from benchgrid.results import recordings
from benchgrid.results.events import Origin
from benchgrid.results.model import CellResult, Grid
from benchgrid.run.arguments import Arguments
from benchgrid.run.sources.roots import SourceRoots
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import RunPolicy, fit_for

HARDWARE_AXES = ("gpu", "cuda", "precision", "cpu", "isa", "threads")


def file_under_our_names(grid: Grid, matrix: Matrix) -> None:
    """Puts the results of a packed run under our cells and suites, since its owner may have had no matrix."""
    ours = {cell.name: cell for cell in matrix.cells}
    cwd = matrix.folder.relative_to(SourceRoots.of(matrix).root).as_posix()
    for record in grid.cells:
        if not record.request.is_packed:
            continue
        if record.name not in ours:
            record.name = _likest(record, matrix).name
        suites = ours[record.name].suites
        moved = {}
        for test, _ in record.items():
            if suites and test.suite not in [suite.name for suite in suites]:
                named = Arguments(tests=() if is_phase(test.id) else (test.id,))
                moved[test] = max(suites, key=lambda suite: bool(named.targets(suite, cwd))).name
        for test, suite in moved.items():
            record.results.setdefault(suite, {})[test.id] = record.results[test.suite].pop(test.id)
        record.moved = moved


def _likest(record: CellResult, matrix: Matrix) -> Cell:
    """Returns the cell whose framework a record had installed, and that otherwise differs least from it."""
    facts = record.observed
    seen = {"blas": facts.get("blas"), "python": ".".join(facts.get("python", "").split(".")[:2])}

    def unlikeness(cell: Cell) -> tuple[bool, bool, int]:
        framework = cell.values["framework"]
        lacks_framework = framework != "none" and framework not in facts.get("packages", {})
        return not cell.suites, lacks_framework, len(difference(cell.values, {**record.values, **seen}))

    return min(matrix.cells, key=unlikeness)


def is_from_elsewhere(record: CellResult, test: str, cell: Cell, engine: Engine) -> bool:
    """Checks whether a failure has come in a file, or was recorded on hardware that this machine lacks."""
    if record.request.is_packed:
        return True
    if not recordings.find(record, test):
        return False
    stand_ins = RunPolicy(emulate=True).stand_ins.union(record.stand_ins)
    is_other_cpu = not record.stand_ins and record.observed.get("cpu_model") != engine.host().model
    return is_other_cpu or bool(fit_for(cell, engine, stand_ins).reason)


def our_setup(cell: Cell, suite: str, runner: TrialRunner) -> Setup:
    """Returns the set-up that is most like a cell, and runs on this machine with no stand-in."""
    return next(our_setups(cell, suite, runner), Setup.of(cell, suite))


def our_setups(cell: Cell, suite: str, runner: TrialRunner) -> Iterator[Setup]:
    """Yields those that run here with no stand-in: the cell on our hardware first, and then the others."""

    def is_native(candidate: Cell) -> bool:
        return not fit_for(candidate, runner.executor.engine, frozenset()).reason

    def remoteness(other: Cell) -> tuple[int, int]:
        apart = difference(cell.values, other.values)
        return len(apart.keys() - HARDWARE_AXES), len(apart)

    others = [other for other in runner.matrix.cells if suite in [each.name for each in other.suites]]
    native = sorted(filter(is_native, others), key=remoteness)
    if not native or remoteness(native[0])[0]:
        native[:0] = itertools.islice(filter(is_native, _on_other_hardware(cell)), 1)
    for other in native:
        yield Setup.of(other, suite)


def _on_other_hardware(cell: Cell) -> Iterator[Cell]:
    """Yields a cell with ever more of its demands on the hardware dropped."""
    demands = [axis for axis in HARDWARE_AXES if cell.values[axis] != DEFAULTS[axis]]
    for count in range(1, len(demands) + 1):
        for dropped in itertools.combinations(demands, count):
            yield replace(cell, values={**cell.values, **{axis: DEFAULTS[axis] for axis in dropped}})


def about_other_sources(origin: Origin, snapshot: Snapshot) -> str | None:
    """Returns a warning if a run from elsewhere had other sources than this checkout, with what to do about it."""
    commit = origin.get("commit")
    if origin.get("sources") == snapshot.digest:
        return None
    if not commit:
        return "that run had other sources than these, and no commit. Ask which release they were."
    changes = ", with changes that were not committed" if origin.get("dirty") else ""
    if commit != snapshot.commit:
        return (
            f"that run was of another commit{changes}. The experiments use the sources as they are here. "
            f"To use theirs: git checkout {commit}"
        )
    if changes or snapshot.is_dirty:
        whose = "that run" if changes else "this checkout"
        return f"that run was of this commit, {commit}, but {whose} has changes that are not committed."
    return None


def what_else_it_may_take(record: CellResult) -> str:
    """Says what to try for a test that cannot be run here at all."""
    options = [name for name in record.request.withheld if not name.startswith("--with ")]
    if options:
        return f"their options {', '.join(options)}, which a file cannot give. If you trust them, add them after `--`"
    return (
        "their tests, if this checkout lacks that one. Ask for its source, or for the packages that it needs"
    )

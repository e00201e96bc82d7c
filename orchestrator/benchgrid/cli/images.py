"""`list`, `lock` and `build`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import Exit, UsageError

if TYPE_CHECKING:
    from benchgrid.axes.base import Fit
    from benchgrid.matrix.cell import Cell
    from benchgrid.run.locking import LockCheck, LockUpdate


def list_cells(
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    pairwise: options.Pairwise = False,
    emulate: options.Emulate = False,
    json: options.Json = False,
) -> None:
    """List the cells, and what this machine can do with each.

    \b
    Example:
      benchgrid list jax cuda12
    """
    from benchgrid.axes.fit import ptx_warnings
    from benchgrid.run import listing

    found = listing.list_cells(options.load(file), selectors or [], only_pairs=pairwise, emulate=emulate)
    if json:
        console.show_json(found.to_json())
        return
    width = max(len(cell.name) for cell, _ in found.cells) + 2
    lines = [Text.assemble(cell.name.ljust(width), _state(cell, fit)) for cell, fit in found.cells]
    console.show(lines)
    for warning in ptx_warnings(fit for _, fit in found.cells):
        console.warn(warning)
    available = sum(not fit.reason for _, fit in found.cells)
    console.line(f"\n{available} of {len(found.cells)} can run here: {found.host}.")


def lock(
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    upgrade: Annotated[
        bool, Option("--upgrade", help="Move valid locks to the newest versions too.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Only say whether the locks are stale. Needs no network.")
    ] = False,
) -> None:
    """Write each image's Dockerfile and hashed locks.

    A valid lock keeps its versions. Its Dockerfile and the installer are renewed, which needs no network.

    \b
    Example:
      benchgrid lock torch --upgrade
    """
    from benchgrid.run.locking import check_locks, update_locks

    if upgrade and check:
        raise UsageError("--check changes nothing, so it cannot go with --upgrade. Drop one.")
    matrix = options.load(file)
    if check:
        checked = check_locks(matrix, selectors or [])
        _show_check(checked, console.command_line("lock", *options.same_options(file)))
        raise typer.Exit(Exit.FAILED if checked.stale else Exit.OK)
    update = update_locks(matrix, selectors or [], upgrade=upgrade)
    _show_update(update, matrix.images)
    raise typer.Exit(Exit.INCOMPLETE if update.locks.errors else Exit.OK)


def build(
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    engine: options.EngineName = None,
    jobs: options.Jobs = None,
    locked: options.Locked = False,
) -> None:
    """Build images without running them.

    With no selector, those of the cells that this machine can run. With selectors, those of every cell
    selected, whatever hardware it needs.

    \b
    Example:
      benchgrid build jax-cuda12 openblas
    """
    from benchgrid.engines.choose import EngineChoice
    from benchgrid.run.build import build_selected

    matrix = options.load(file)
    built = build_selected(matrix, selectors or [], EngineChoice(engine), jobs=jobs, locked=locked)
    for name, environment in built.environments.items():
        console.line(f"{name}: {environment}")
    for reason in built.errors.values():
        console.error(reason)
    raise typer.Exit(Exit.INCOMPLETE if built.errors else Exit.OK)


def _state(cell: "Cell", fit: "Fit") -> tuple[str, str]:
    """Returns what `list` says of a cell, and the style to say it in."""
    if fit.reason:
        return _without_machine(fit.reason), "dim"
    suites = ", ".join(suite.name for suite in cell.suites) or "no suite"
    text = f"runs {suites}"
    for name in fit.stand_ins:
        text += f" ({name})"
    return text, "green"


def _show_check(checked: "LockCheck", lock_command: str) -> None:
    _show_skipped(checked.skipped)
    for name, reason in checked.stale.items():
        console.line(f"{name}: {reason}", "red")
    if checked.stale:
        console.line(f"To update them: {lock_command}")
    else:
        console.line(f"Up to date: {checked.images} of {checked.images} images.")
    if checked.outdated:
        console.line(
            f"Another release wrote the Dockerfile or the installer of {len(checked.outdated)} of the images. "
            f"They still work. To renew them without moving a version: {lock_command}"
        )


def _show_update(update: "LockUpdate", folder: Path) -> None:
    _show_skipped(update.skipped)
    for name in update.removed:
        console.notice(f"Removed {name}, which no cell uses.")
    if update.differences:
        console.line("Besides the axis itself, these differ between images that are one axis apart:")
        for line in update.differences:
            console.line(f"  {line}", "yellow")
    for base in update.unpinned_bases:
        console.notice(f"The base {base} is not pinned by digest: no registry could be asked.")
    locks = update.locks
    for reason in locks.errors.values():
        console.error(reason)
    written, failed = len(locks.written), len(locks.errors)
    counts = f"{written} written, {len(locks.images) - written} unchanged, {failed} failed"
    console.line(f"{console.short(folder)}: {counts}.")


def _show_skipped(names: Sequence[str]) -> None:
    for name in names:
        console.line(f"Skipped {name}: it has `relock`, so each run locks it anew.")


def _without_machine(reason: str) -> str:
    """Drops what a reason says about this machine, which the list gives once, and keeps any remedy after it."""
    return re.sub(r";.*?(?=\. To |$)", "", reason)

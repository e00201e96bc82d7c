"""`list`, `lock` and `build`."""

from typing import Annotated

import typer
from rich.text import Text
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import Exit, UsageError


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
    from benchgrid.engines.choose import detect_host, engine_name
    from benchgrid.hardware.fit import EMULATED, TF32_SIMULATED, fit
    from benchgrid.matrix.pairwise import pairwise as covering
    from benchgrid.matrix.select import select

    matrix = options.load(file)
    cells = select(matrix.cells, selectors or [])
    cells = covering(cells) if pairwise else cells
    host = detect_host(engine_name(None), cells[0].base)
    fits = [fit(cell, host, frozenset([TF32_SIMULATED, *[EMULATED] * emulate])) for cell in cells]
    if json:
        from benchgrid.images.targets import image_targets

        images = image_targets(matrix, host.platform).by_cell
        entries = [
            {
                "name": cell.name,
                "axes": cell.axes,
                "suites": [suite.name for suite in cell.suites],
                "images": [target.name for target in images[cell.name].values()],
                "available": not fitted.reason,
                "reason": fitted.reason,
                "stand_ins": fitted.stand_ins,
            }
            for cell, fitted in zip(cells, fits, strict=True)
        ]
        console.show_json({"cells": entries})
        return
    width = max(len(cell.name) for cell in cells) + 2
    lines = []
    for cell, fitted in zip(cells, fits, strict=True):
        suites = ", ".join(suite.name for suite in cell.suites) or "no suite"
        runs = f"runs {suites}" + "".join(f" ({name})" for name in fitted.stand_ins)
        state = (fitted.reason.partition(";")[0], "dim") if fitted.reason else (runs, "green")
        lines.append(Text.assemble(cell.name.ljust(width), state))
    console.show(lines)
    console.line(f"\n{sum(not fitted.reason for fitted in fits)} of {len(cells)} can run here: {host}.")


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

    \b
    Example:
      benchgrid lock torch --upgrade
    """
    from benchgrid.engines.choose import pin_base
    from benchgrid.hardware.host import this_machine
    from benchgrid.images.locker import Locker
    from benchgrid.images.targets import image_targets
    from benchgrid.matrix.select import select

    if upgrade and check:
        raise UsageError("--check changes nothing, so it cannot go with --upgrade. Drop one.")
    matrix = options.load(file)
    plan = image_targets(matrix, this_machine().platform)
    targets = plan.of(select(matrix.cells, selectors or []))
    locker = Locker(matrix, plan)
    if check:
        stale = locker.stale(targets) | dict.fromkeys(
            [] if selectors else locker.orphans(), "no cell uses it"
        )
        for name, why in stale.items():
            console.line(f"{name}: {why}", "red")
        update = console.command_line("lock", *options.same_options(file))
        console.line(
            f"To update them: {update}" if stale else f"Up to date: {len(targets)} of {len(targets)} images."
        )
        raise typer.Exit(Exit.FAILED if stale else Exit.OK)

    locks = locker.update(
        targets, pin_base, lambda name, why: console.notice(f"Locking {name} ({why})."), upgrade=upgrade
    )
    # An old folder may hold the only record of the versions that an unsolved image had.
    for name in [] if selectors or locks.errors else locker.prune():
        console.notice(f"Removed {name}, which no cell uses.")
    if differences := locker.differences(targets):
        console.line("Besides the axis itself, these differ between images that are one axis apart:")
        console.line("\n".join(f"  {line}" for line in differences), "yellow")
    for base in {image.lock.file.base for name, image in locks.images.items() if name in locks.written}:
        if "@" not in base:
            console.notice(f"The base {base} is not pinned by digest: no registry could be asked.")
    for reason in locks.errors.values():
        console.error(reason)
    written, failed = len(locks.written), len(locks.errors)
    counts = f"{written} written, {len(locks.images) - written} unchanged, {failed} failed"
    console.line(f"{console.short(matrix.images)}: {counts}.")
    raise typer.Exit(Exit.INCOMPLETE if locks.errors else Exit.OK)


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
    from benchgrid.engines.choose import choose, engine_name
    from benchgrid.matrix.select import select
    from benchgrid.runner.build import build_images
    from benchgrid.runner.tasks import Policy, fit_for

    matrix = options.load(file)
    cells = select(matrix.cells, selectors or [])
    chosen = choose(engine_name(engine), cells[0].base, None, console.notice)
    if not chosen.needs_locks:
        raise UsageError(f"the {chosen.name} engine builds nothing. Choose another with --engine.")
    if not selectors and not (
        cells := [cell for cell in cells if not fit_for(cell, chosen, Policy()).reason]
    ):
        raise UsageError("this machine can run none of the cells. Select those whose images you want.")
    built, errors = build_images(matrix, cells, chosen, console.notice, jobs=jobs, locked=locked)
    for name, environment in built.items():
        console.line(f"{name}: {environment}")
    for reason in errors.values():
        console.error(reason)
    raise typer.Exit(Exit.INCOMPLETE if errors else Exit.OK)

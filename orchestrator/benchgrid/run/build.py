"""Builds images without running them."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines.choose import EngineChoice
from benchgrid.engines.protocol import Build, Engine
from benchgrid.errors import EngineError, UsageError
from benchgrid.images.lock import Image
from benchgrid.images.targets import image_targets
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.matrix.select import select
from benchgrid.run.listing import StoredVersions
from benchgrid.run.locking import lock_images
from benchgrid.run.pool import run_all
from benchgrid.run.tasks import RunPolicy


class BuiltImages(NamedTuple):
    environments: dict[str, str]
    """What the engine calls each image that it built."""
    errors: dict[str, str]
    """The reason for each that it could not."""


def build_selected(
    matrix: Matrix,
    selectors: Sequence[str],
    choice: EngineChoice,
    *,
    jobs: int | None,
    locked: bool,
) -> BuiltImages:
    """Builds the images of the selected cells, or with no selector, of those that this machine can run."""
    cells = select(matrix.cells, selectors)
    engine = choice.open(cells[0].base)
    if not engine.needs_locks:
        raise UsageError(f"the {engine.name} engine builds nothing. Choose another with --engine.")
    if not selectors:
        stored, stand_ins = StoredVersions(matrix, engine.host().platform), RunPolicy().stand_ins
        cells = [cell for cell in cells if not stored.fit(cell, engine.host(), stand_ins).reason]
    if not cells:
        raise UsageError("this machine can run none of the cells. Select those whose images you want.")
    return build_images(matrix, cells, engine, jobs=jobs, locked=locked)


def build_images(
    matrix: Matrix,
    cells: Sequence[Cell],
    engine: Engine,
    *,
    jobs: int | None = None,
    locked: bool = False,
    run_folder: Path | None = None,
) -> BuiltImages:
    """Builds the cells' images. The locks of those with `relock` are read from `run_folder`, or kept there."""
    platform = engine.host().platform
    images = image_targets(matrix, platform)
    targets = []
    for cell in cells:
        by_platform = images.by_cell[cell.name]
        targets.append(by_platform.get(platform) or next(iter(by_platform.values())))
    locks = lock_images(matrix, images, targets, locked=locked, run_folder=run_folder)
    built, errors, cancel = {}, dict(locks.errors), Cancel()

    def build(image: Image) -> None:
        log = settings.cache("logs") / f"{image.name}.log"
        log.write_text("")
        try:
            with engine.prepare(image, Build(log, cancel)) as environment:
                built[image.name] = environment.id
        except EngineError as error:
            errors[image.name] = f"{error}\nThe whole log: {log}"

    # An image that is derived from a larger one adds little, where the larger would add all that it has more.
    largest_first = sorted(locks.images.values(), key=lambda image: -image.lock.file.download_size)
    builds = [functools.partial(build, image) for image in largest_first]
    run_all([(builds, jobs or engine.host().cores)], cancel)
    cancel.check()
    return BuiltImages({name: built[name] for name in locks.images if name in built}, errors)

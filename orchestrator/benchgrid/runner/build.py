"""Builds images without running them."""

import functools
from collections.abc import Callable, Sequence

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines.protocol import Build, Engine
from benchgrid.errors import EngineError
from benchgrid.images.lock import Image
from benchgrid.images.targets import image_targets
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.runner.pool import run_all
from benchgrid.runner.tasks import lock_images


def build_images(
    matrix: Matrix,
    cells: Sequence[Cell],
    engine: Engine,
    notify: Callable[[str], None],
    *,
    jobs: int | None = None,
    locked: bool = False,
) -> tuple[dict[str, str], dict[str, str]]:
    """By image: what the engine calls each that it built, and the reason for each that it could not."""
    platform = engine.host().platform
    plan = image_targets(matrix, platform)
    choices = [plan.by_cell[cell.name] for cell in cells]
    targets = [choice.get(platform) or next(iter(choice.values())) for choice in choices]
    locks = lock_images(matrix, plan, targets, notify, locked=locked)
    built, errors, cancel = {}, dict(locks.errors), Cancel()

    def build(image: Image) -> None:
        log = settings.cache("logs") / f"{image.name}.log"
        log.write_text("")
        try:
            with engine.prepare(image, Build(log, cancel, notify)) as environment:
                built[image.name] = environment.id
        except EngineError as error:
            errors[image.name] = f"{error}\nThe whole log: {log}"

    tasks = [functools.partial(build, image) for image in locks.images.values()]
    run_all([(tasks, jobs or engine.host().cores)], cancel)
    cancel.check()
    return {name: built[name] for name in locks.images if name in built}, errors

"""Finds or solves the image of a cell that `--with` or an experiment has changed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.errors import LockError
from benchgrid.files import digest
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.images import folder as image_folder
from benchgrid.images.lock import Image, Pins
from benchgrid.images.locker import Locker
from benchgrid.images.recipe import Recipe
from benchgrid.images.targets import Target, image_targets
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.matrix.requirements import pip_name


class DerivedImages:
    """Gives the matrix's own lock where it has one. Any other goes in a folder of its own, not the user's."""

    def __init__(self, matrix: Matrix, host_platform: str, folder: Path, runs: Sequence[Path] = ()) -> None:
        """`runs` are the folders of the runs that may hold a lock already, the newest first."""
        self._matrix, self._folder, self._runs = matrix, folder, runs
        self._targets = image_targets(matrix, host_platform)
        self._images: dict[str, Image | LockError] = {}

    def image(self, cell: Cell, platform: str) -> Image:
        """Returns a cell's image. Raises LockError if it cannot be solved."""
        recipe = Recipe.of(cell, platform)
        preferred: Pins = {}
        if cell.keeps_versions_of:
            preferred = self.image(cell.keeps_versions_of, platform).lock.pins
        key = digest([recipe.digest, preferred])[:12]
        if key not in self._images:
            try:
                self._images[key] = self._of_matrix(recipe) or self._derive(key, cell, recipe, preferred)
            except LockError as error:
                self._images[key] = error
        image = self._images[key]
        if isinstance(image, LockError):
            raise image
        return image

    def _of_matrix(self, recipe: Recipe) -> Image | None:
        for target in self._targets.targets:
            if target.recipe != recipe:
                continue
            for run in self._runs if recipe.relock else [None]:
                locks = Locker(self._matrix, self._targets, run).current([target])
                if target.name in locks.images:
                    return locks.images[target.name]
        return None

    def _derive(self, key: str, cell: Cell, recipe: Recipe, preferred: Pins) -> Image:
        # Imported late, since loading it is slow.
        from benchgrid.images.solve import solve

        if cell.keeps_versions_of and cell.keeps_versions_of.values == cell.values:
            # A wheel that gave way to another build would be a second, unseen change.
            wheels = [name for name, pin in preferred.items() if not pin.build]
            recipe = replace(recipe, from_pypi=tuple(sorted({*recipe.from_pypi, *wheels})))
        target = Target(f"trial-{recipe.platform}", recipe, {})

        wants_the_newest = recipe.relock and not preferred
        for folder in () if wants_the_newest else [self._folder, *(run / "images" for run in self._runs)]:
            image = image_folder.read(folder / key).image(target)
            if image:
                return image

        # Where the lock that it keeps to has no compiler, one here would be an unseen change too.
        lacks_compiler = recipe.framework in preferred and not preferred.keys() >= set(recipe.compilers)
        # So would a framework's build for GPUs in place of conda-forge's, unless its version is being tried.
        pinned = {pip_name(text) for text in recipe.pip if "==" in text}
        keeps_cpu_build = False
        for name, framework in FRAMEWORKS.items():
            if framework.comes_from_conda and name in preferred and name not in pinned:
                keeps_cpu_build |= bool(preferred[name].build)
        lock = solve(
            recipe,
            preferred,
            recipe.base,
            with_compilers=not lacks_compiler,
            with_gpu_builds=not keeps_cpu_build,
        )
        return image_folder.store(self._folder / key, target, lock)

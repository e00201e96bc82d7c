"""Finds or solves the image for a set-up."""

from pathlib import Path

from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.errors import LockError
from benchgrid.files import digest
from benchgrid.images import folder as image_folder
from benchgrid.images.lock import Image, Pins
from benchgrid.images.locker import Locker
from benchgrid.images.recipe import Recipe
from benchgrid.images.targets import Target, image_targets
from benchgrid.matrix.cell import Matrix
from benchgrid.results import store


class TrialImages:
    """Gives the matrix's own lock where it has one. Any other goes in a folder of its own, not the user's."""

    def __init__(self, matrix: Matrix, host_platform: str, folder: Path) -> None:
        self._matrix, self._host_platform, self._folder = matrix, host_platform, folder
        self._images: dict[str, Image] = {}
        self._reasons: dict[str, str] = {}
        """Why each image that cannot be solved cannot."""

    def image(self, recipe: Recipe, preferred: Pins) -> Image:
        """Returns the image for a recipe. Raises CannotRunError if it cannot be solved."""
        key = digest([recipe.digest, preferred])[:12]
        if key not in self._images and key not in self._reasons:
            try:
                self._images[key] = self._from_matrix(recipe) or self._solved(key, recipe, preferred)
            except LockError as error:
                self._reasons[key] = " ".join(str(error).split())[:400]
        if key in self._reasons:
            raise CannotRunError(self._reasons[key])
        return self._images[key]

    def _from_matrix(self, recipe: Recipe) -> Image | None:
        images = image_targets(self._matrix, self._host_platform)
        for target in (target for target in images.targets if target.recipe == recipe):
            for run in self._runs() if recipe.relock else [None]:
                if image := Locker(self._matrix, images, run).current([target]).images.get(target.name):
                    return image
        return None

    def _runs(self) -> list[Path]:
        """Returns the folders that may hold a lock of an image with `relock`, the newest first.

        For `why` they are the run and its jobs. For `bisect` they are all the stored runs, and may be none.
        """
        runs = store.find_runs(self._folder.parent.parent)
        return sorted(runs, key=lambda run: (run / store.MANIFEST).stat().st_mtime, reverse=True)

    def _solved(self, key: str, recipe: Recipe, preferred: Pins) -> Image:
        from benchgrid.images.solve import solve

        target = Target(f"trial-{recipe.platform}", recipe, {})
        image = image_folder.read(self._folder / key).image(target)
        if not image or (recipe.relock and not preferred):
            # Where the lock under investigation has no compiler, one here would be a second, unseen change.
            lacks_compiler = recipe.framework in preferred and not preferred.keys() >= set(recipe.compilers)
            # So would PyPI's torch in place of conda-forge's, unless its version is what is being tried.
            has_cpu_torch = "torch" in preferred and preferred["torch"].build
            is_pinned = any(text.startswith("torch==") for text in recipe.pip)
            lock = solve(
                recipe,
                preferred,
                recipe.base,
                with_compilers=not lacks_compiler,
                with_gpu_builds=is_pinned or not has_cpu_torch,
            )
            image = image_folder.store(self._folder / key, target, lock)
        return image

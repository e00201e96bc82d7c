"""Finds what a valid lock holds that its cells would not expect. It needs no network."""

from collections.abc import Iterator

from benchgrid.images.lock import Lock, cuda_majors
from benchgrid.images.names import NUMERICS
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.requirements import pip_name


def surprises(recipe: Recipe, lock: Lock) -> Iterator[str]:
    """Yields sentences that follow the image's name, each with its remedy."""
    wheels = {package.name: package.version for package in lock.pypi}
    if lock.file.no_cpu_build:
        yield lock.file.no_cpu_build
    elif recipe.cuda == "none":
        yield from _unused_cuda(recipe, wheels)
    if recipe.blas != "bundled" and (own_blas := [name for name in NUMERICS if name in wheels]):
        yield (
            f"takes {' and '.join(own_blas)} as a wheel, which brings its own BLAS and ignores "
            f"`blas: {recipe.blas}`. Give these cells `blas: bundled`"
        )


def _unused_cuda(recipe: Recipe, wheels: dict[str, str]) -> Iterator[str]:
    cuda = [name for names in cuda_majors(wheels).values() for name in names]
    asked = set(map(pip_name, recipe.pip))
    chosen = {*recipe.from_pypi, *recipe.on_indexes}
    if not cuda or asked.intersection(cuda) or chosen & wheels.keys() & {"torch", "tensorflow"}:
        return
    if "torch" in wheels and not any(text.startswith("torch@") for text in _without_spaces(recipe.pip)):
        yield (
            f"has no GPU to use, but holds PyPI's torch {wheels['torch']} with NVIDIA's libraries. "
            "`lock --upgrade` takes conda-forge's CPU build. To keep PyPI's, add `from_pypi: [torch]`"
        )
    elif "torch" not in wheels:
        yield (
            f"has no GPU to use, but holds {cuda[0]}. `lock --upgrade` drops it if a framework's extra brought "
            "it in. Otherwise put the CPU build of the package that needs it under `pip`, or name it there to "
            "accept it"
        )


def _without_spaces(requirements: tuple[str, ...]) -> list[str]:
    return [text.replace(" ", "").lower() for text in requirements]

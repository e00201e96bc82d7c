"""Finds what a valid lock holds that its cells would not expect. It needs no network."""

from collections.abc import Iterator

from benchgrid.images.lock import Lock, cuda_majors
from benchgrid.images.names import NUMERICS
from benchgrid.images.origins import Origins
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.requirements import pip_name


def surprises(recipe: Recipe, lock: Lock) -> Iterator[str]:
    """Yields sentences that follow the image's name, each with its remedy."""
    wheels = {package.name for package in lock.pypi}
    if lock.file.no_cpu_build:
        yield lock.file.no_cpu_build
    elif recipe.cuda == "none":
        yield from _unused_cuda(recipe, lock)
    on_indexes = {package for taken in lock.file.indexes.values() for package in taken}
    if "torch" in lock.pins.keys() - on_indexes and (index := Origins(recipe).passed_over("torch")):
        yield (
            f"does not take torch from the index {index.name!r}, whose builds are not for `cuda: {recipe.cuda}`. "
            "To take it from there or from another index, name that under `indexes`"
        )
    if recipe.blas != "bundled" and (own_blas := [name for name in NUMERICS if name in wheels]):
        yield (
            f"takes {' and '.join(own_blas)} as a wheel, which brings its own BLAS and ignores "
            f"`blas: {recipe.blas}`. Give these cells `blas: bundled`"
        )


def _unused_cuda(recipe: Recipe, lock: Lock) -> Iterator[str]:
    """Yields a warning about NVIDIA's libraries, unless the matrix has asked for them or for such a build."""
    wheels = {package.name: package.version for package in lock.pypi}
    cuda = [name for names in cuda_majors(wheels).values() for name in names]
    chosen = {*recipe.from_pypi, *recipe.on_indexes, *(package.name for package in lock.pypi if package.url)}
    chosen = chosen.union(*lock.file.indexes.values())
    if not cuda or set(map(pip_name, recipe.pip)).intersection(cuda):
        return
    if chosen & wheels.keys() & {"torch", "tensorflow"}:
        return
    if "torch" in wheels:
        yield (
            f"has no GPU to use, but holds PyPI's torch {wheels['torch']} with NVIDIA's libraries. "
            "`lock --upgrade` takes conda-forge's CPU build. To keep PyPI's, add `from_pypi: [torch]`"
        )
    else:
        yield (
            f"has no GPU to use, but holds {cuda[0]}. `lock --upgrade` drops it if a framework's extra brought "
            f"it in. Otherwise ask for the CPU build of the package that needs it, or accept it with `pip: [{cuda[0]}]`"
        )

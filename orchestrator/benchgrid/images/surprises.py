"""Finds what a valid lock holds that its cells would not expect. It needs no network."""

from collections.abc import Iterator

from benchgrid.frameworks import CPU_BUILDS, FRAMEWORKS
from benchgrid.images.lock import Lock, cuda_majors
from benchgrid.images.names import NUMERICS
from benchgrid.images.origins import Origins
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.requirements import pip_name

_FROM_CONDA = [name for name, framework in FRAMEWORKS.items() if framework.comes_from_conda]


def surprises(recipe: Recipe, lock: Lock) -> Iterator[str]:
    """Yields sentences that follow the image's name, each with its remedy."""
    if lock.file.no_cpu_build:
        yield lock.file.no_cpu_build
    elif recipe.cuda == "none":
        yield from _unused_cuda(recipe, lock)
    yield from _unused_indexes(recipe, lock)
    yield from _ignored_blas(recipe, lock)


def _unused_cuda(recipe: Recipe, lock: Lock) -> Iterator[str]:
    """Yields a warning about NVIDIA's libraries, unless the matrix has asked for them or for such a build."""
    wheels = {package.name: package.version for package in lock.pypi}
    cuda: list[str] = []
    for names in cuda_majors(wheels).values():
        cuda += names
    if not cuda or any(pip_name(text) in cuda for text in recipe.pip):
        return
    chosen = {*recipe.from_pypi, *recipe.on_indexes, *_taken_from_indexes(lock)}
    chosen.update(package.name for package in lock.pypi if package.url)
    for name in FRAMEWORKS.keys() & chosen & wheels.keys():
        build = CPU_BUILDS.get(name)
        if build and (build.conda or build.wheel):
            return  # The matrix has chosen the build for GPUs over the one for CPUs.
    for name in _FROM_CONDA:
        if name in wheels:
            yield (
                f"has no GPU to use, but holds PyPI's {name} {wheels[name]} with NVIDIA's libraries. "
                f"`lock --upgrade` takes conda-forge's CPU build. To keep PyPI's, add `from_pypi: [{name}]`"
            )
            return
    yield (
        f"has no GPU to use, but holds {cuda[0]}. `lock --upgrade` drops it if a framework's extra brought "
        f"it in. Otherwise ask for the CPU build of the package that needs it, or accept it with `pip: [{cuda[0]}]`"
    )


def _unused_indexes(recipe: Recipe, lock: Lock) -> Iterator[str]:
    """Yields a warning if the project takes a framework from an index whose builds are for other hardware."""
    for name in _FROM_CONDA:
        if name not in lock.pins or name in _taken_from_indexes(lock):
            continue
        index = Origins(recipe).passed_over(name)
        if index:
            yield (
                f"does not take {name} from the index {index.name!r}, whose builds are not for "
                f"`cuda: {recipe.cuda}`. To take it from there or from another index, name that under `indexes`"
            )


def _ignored_blas(recipe: Recipe, lock: Lock) -> Iterator[str]:
    wheels = {package.name for package in lock.pypi}
    with_own_blas = [name for name in NUMERICS if name in wheels]
    if recipe.blas != "bundled" and with_own_blas:
        yield (
            f"takes {' and '.join(with_own_blas)} as a wheel, which brings its own BLAS and ignores "
            f"`blas: {recipe.blas}`. Give these cells `blas: bundled`"
        )


def _taken_from_indexes(lock: Lock) -> set[str]:
    taken: set[str] = set()
    for packages in lock.file.indexes.values():
        taken.update(packages)
    return taken

"""Locks one recipe: conda-forge first, then PyPI against what conda-forge provides."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace

from benchgrid.errors import LockError
from benchgrid.images import conda, cpu_builds, from_conda, lowest, pypi
from benchgrid.images.conflicts import UnusableError
from benchgrid.images.held import held_versions
from benchgrid.images.inputs import SolverInputs
from benchgrid.images.lock import CondaPackage, Lock, LockFile, Pins, cuda_majors
from benchgrid.images.names import NUMERICS
from benchgrid.images.recipe import Recipe

# The OpenMP runtime follows the BLAS. Python starts without it, so its layer can serve every BLAS.
_OPENMP = {"_openmp_mutex", "libgomp", "llvm-openmp", "intel-openmp"}
_CONFLICTING_PACKAGES = {"tensorflow", "tensorflow-cpu"}


def solve(
    recipe: Recipe,
    preferred: Pins,
    base: str,
    *,
    own: Pins | None = None,
    with_compilers: bool = True,
    with_gpu_builds: bool = True,
) -> Lock:
    """Solves a recipe and returns its lock. Raises LockError with the solver's reason.

    `own` are those of the preferred versions that the image has had itself, by default all. The others never
    change its BLAS or a package's build variant. `with_gpu_builds` allows PyPI's torch where no CPU build fits.
    """
    for rule in recipe.rules:
        if rule.impossible:
            raise LockError(f"{rule.impossible}. Exclude this combination.")
    inputs = SolverInputs(
        recipe,
        held_versions(recipe),
        preferred,
        preferred if own is None else own,
        compilers=recipe.compilers if with_compilers else [],
        with_gpu_builds=with_gpu_builds,
    )

    def solve_highest(attempt: SolverInputs) -> Lock:
        lock = cpu_builds.solve(attempt, functools.partial(_solve, base=base))
        _check_cuda(recipe, lock.pins)
        if {package.name for package in lock.pypi} >= _CONFLICTING_PACKAGES:
            raise UnusableError(
                "a package requires `tensorflow`, which would overwrite `tensorflow-cpu`. "
                "Add `tensorflow` to `pip`."
            )
        return lock

    return lowest.solve(inputs, solve_highest) if recipe.resolution else solve_highest(inputs)


def _solve(inputs: SolverInputs, base: str) -> Lock:
    recipe, part = inputs.recipe, from_conda.solve(inputs)
    provided = {**part.provided, **inputs.replaced}
    from_pypi = pypi.solve(
        replace(inputs, bounds=(*inputs.bounds, *part.bounds)),
        part.python,
        provided,
        inputs.preferred,
        part.wheels,
    )
    names = {solved.package.name for solved in from_pypi}
    taken = {index.name: sorted(names.intersection(index.packages)) for index in recipe.indexes}
    file = LockFile(
        inputs=recipe.digest,
        platform=recipe.platform,
        base=base,
        as_of=recipe.as_of,
        resolution=recipe.resolution,
        prerelease=recipe.prerelease or None,
        download_size=sum(s.package.size for s in part.packages) + sum(s.size for s in from_pypi),
        apt=list(recipe.apt),
        indexes={name: packages for name, packages in taken.items() if packages},
        conda=_layers(part.packages),
    )
    source_only = frozenset(solved.package.name for solved in from_pypi if not solved.has_wheel)
    return Lock(file, tuple(solved.package for solved in from_pypi), source_only)


def _layers(solution: Sequence[conda.CondaSolved]) -> dict[str, list[CondaPackage]]:
    """Splits the packages so that images share their lower layers."""
    without_openmp = [solved for solved in solution if solved.package.name not in _OPENMP]
    members: dict[str, Collection[str]] = {
        "python": conda.closure(without_openmp, ["python"]),
        "blas": conda.closure(solution, ["python", "libblas", *NUMERICS]),
        "packages": [solved.package.name for solved in solution],
    }
    layers: dict[str, list[CondaPackage]] = {name: [] for name in members}
    for solved in solution:
        layers[next(name for name in members if solved.package.name in members[name])].append(solved.package)
    if not any(package.name == "libblas" for package in layers["blas"]):
        layers["python"] += layers.pop("blas")
    return {name: packages for name, packages in layers.items() if packages}


def _check_cuda(recipe: Recipe, pins: Pins) -> None:
    by_major = cuda_majors({name: pin.version for name, pin in pins.items()})
    held = " and ".join(f"CUDA {major} ({', '.join(by_major[major][:2])})" for major in sorted(by_major))
    if len(by_major) > 1:
        raise UnusableError(f"this image would mix {held}. Pin the package that brings in the other one.")
    if recipe.cuda != "none" and list(by_major) != [recipe.cuda.partition(".")[0]]:
        raise UnusableError(
            f"this image would hold {held or 'no CUDA'}, not CUDA {recipe.cuda}. "
            f"Choose a version of {recipe.framework} that was built for it."
        )

"""Locks one recipe: conda-forge first, then PyPI against what conda-forge provides."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace

from benchgrid.errors import LockError
from benchgrid.frameworks import CPU_BUILDS
from benchgrid.images import conda, cpu_builds, from_conda, lowest, pypi
from benchgrid.images.conflicts import UnusableError
from benchgrid.images.held import held_versions
from benchgrid.images.inputs import SolverInputs
from benchgrid.images.lock import CondaPackage, Lock, LockFile, Pins, cuda_majors
from benchgrid.images.names import NUMERICS
from benchgrid.images.origins import Origins
from benchgrid.images.recipe import Recipe
from benchgrid.images.router import routing
from benchgrid.matrix.changes import Index
from benchgrid.matrix.sources import build_of

# The OpenMP runtime follows the BLAS. Python starts without it, so its layer can serve every BLAS.
_OPENMP = {"_openmp_mutex", "libgomp", "llvm-openmp", "intel-openmp"}
_REPLACED_BY_CPU_BUILDS = [name for name, build in CPU_BUILDS.items() if build.conda or build.wheel]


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
    origins = Origins(recipe)
    inputs = SolverInputs(
        recipe,
        held_versions(recipe),
        preferred,
        preferred if own is None else own,
        compilers=recipe.compilers if with_compilers else [],
        with_gpu_builds=with_gpu_builds,
        private=frozenset(filter(origins.is_private, _REPLACED_BY_CPU_BUILDS)),
    )

    def solve_highest(attempt: SolverInputs) -> Lock:
        lock = cpu_builds.solve(attempt, functools.partial(_solve, origins=origins, base=base))
        _check_cuda(recipe, lock.pins)
        cpu_builds.check_twins(lock)
        return lock

    with routing(origins) as router:
        inputs = replace(inputs, router=router)
        return lowest.solve(inputs, solve_highest) if recipe.resolution else solve_highest(inputs)


def _solve(inputs: SolverInputs, origins: Origins, base: str) -> Lock:
    recipe, part = inputs.recipe, from_conda.solve(inputs)
    # conda-forge may bring along a public package that has the name of a private one.
    while private := {
        s.package.pypi for s in part.packages if s.package.pypi and origins.is_private(s.package.pypi)
    }:
        inputs = replace(inputs, private=inputs.private | private)
        part = from_conda.solve(inputs)
    provided = {**part.provided, **inputs.replaced}
    from_pypi = pypi.solve(
        replace(inputs, bounds=(*inputs.bounds, *part.bounds)),
        part.python,
        provided,
        inputs.preferred,
        part.wheels,
    )
    taken: dict[str, list[str]] = {}
    for position, solved in enumerate(from_pypi):
        index = None if solved.package.url else inputs.index_for(solved.package.name)
        from_pypi[position] = _with_locked_hashes(solved, index, origins)
        if index:
            taken.setdefault(index.name, []).append(solved.package.name)
    searched = _searched_when_building(from_pypi, origins)
    used = sorted({*taken, *(index.name for index in searched)})
    file = LockFile(
        inputs=recipe.digest,
        platform=recipe.platform,
        base=base,
        as_of=recipe.as_of,
        resolution=recipe.resolution,
        prerelease=recipe.prerelease or None,
        download_size=sum(s.package.size for s in part.packages) + sum(s.size for s in from_pypi),
        apt=list(recipe.apt),
        indexes=dict(sorted(taken.items())),
        flat=[name for name in used if origins.indexes[name].is_flat] or None,
        searched=[index.name for index in searched] or None,
        default=next((index.name for index in searched if index.is_default), None),
        conda=_layers(part.packages),
    )
    source_only = frozenset(solved.package.name for solved in from_pypi if not solved.has_wheel)
    return Lock(file, tuple(solved.package for solved in from_pypi), source_only)


def _with_locked_hashes(solved: pypi.PypiSolved, index: Index | None, origins: Origins) -> pypi.PypiSolved:
    """Keeps only those of a package's files whose hashes are in `constraints`. Raises LockError if none is."""
    for file, locked in origins.locked_hashes(solved.package, index):
        package = solved.package
        if hashes := tuple(value for value in package.hashes if value in locked):
            solved = replace(solved, package=replace(package, hashes=hashes))
        elif solved.source_hash and solved.source_hash in locked:
            solved = replace(solved, package=replace(package, hashes=(solved.source_hash,)), has_wheel=False)
        else:
            where = package.url or (f"the index {index.name!r}" if index else "PyPI")
            raise LockError(
                f"{file} has hashes for {package.name} {package.version}, and no file for this image at {where} "
                f"has one of them. Name the package's index under `indexes`, or write {file} anew."
            )
    return solved


def _searched_when_building(solution: Sequence[pypi.PypiSolved], origins: Origins) -> list[Index]:
    """Returns the indexes on which an installer must look for what a package without a wheel builds with."""
    if all(solved.has_wheel and (solved.package.url or ".whl").endswith(".whl") for solved in solution):
        return []
    searched: dict[str, Index] = {}
    for index in origins.searched:
        # An index of builds for some hardware has only old copies of the tools.
        if index.url and not build_of(index):
            searched.setdefault(index.name, index)
    return list(searched.values())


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

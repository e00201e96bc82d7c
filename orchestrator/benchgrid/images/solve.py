"""Locks one recipe: conda-forge first, then PyPI against what conda-forge provides."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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
    private = frozenset(name for name in _REPLACED_BY_CPU_BUILDS if origins.is_private(name))
    inputs = SolverInputs(
        recipe,
        held_versions(recipe),
        preferred,
        preferred if own is None else own,
        compilers=recipe.compilers if with_compilers else [],
        with_gpu_builds=with_gpu_builds,
        private=private,
    )

    def solve_highest(attempt: SolverInputs) -> Lock:
        lock = cpu_builds.solve(attempt, functools.partial(_solve, origins=origins, base=base))
        _check_cuda(recipe, lock)
        cpu_builds.check_twins(lock)
        return lock

    with routing(origins) as router:
        inputs = replace(inputs, router=router)
        if recipe.resolution:
            return lowest.solve(inputs, solve_highest)
        return solve_highest(inputs)


def _solve(inputs: SolverInputs, origins: Origins, base: str) -> Lock:
    """Solves the conda packages and then the wheels, as the inputs have them."""
    part = from_conda.solve(inputs)
    # conda-forge may bring along a public package that has the name of a private one.
    while private := _private_among(part, origins):
        inputs = replace(inputs, private=inputs.private | private)
        part = from_conda.solve(inputs)

    bounded = replace(inputs, bounds=(*inputs.bounds, *part.bounds))
    provided = {**part.provided, **inputs.replaced}
    wheels = []
    by_index: dict[str, list[str]] = {}
    for solved in pypi.solve(bounded, part.python, provided, inputs.preferred, part.wheels):
        index = None if solved.package.url else inputs.index_for(solved.package.name)
        wheels.append(_with_locked_hashes(solved, index, origins))
        if index:
            by_index.setdefault(index.name, []).append(solved.package.name)

    recipe = inputs.recipe
    conda_size = sum(solved.package.size for solved in part.packages)
    file = LockFile(
        inputs=recipe.digest,
        platform=recipe.platform,
        base=base,
        as_of=recipe.as_of,
        resolution=recipe.resolution,
        prerelease=recipe.prerelease or None,
        download_size=conda_size + sum(solved.size for solved in wheels),
        apt=list(recipe.apt),
        conda=_layers(part.packages),
        **_index_fields(by_index, _searched_when_building(wheels, origins), origins),
    )
    source_only = frozenset(solved.package.name for solved in wheels if not solved.has_wheel)
    return Lock(file, tuple(solved.package for solved in wheels), source_only)


def _private_among(part: from_conda.CondaPart, origins: Origins) -> set[str]:
    private = set()
    for solved in part.packages:
        name = solved.package.pypi
        if name and origins.is_private(name):
            private.add(name)
    return private


def _index_fields(
    by_index: dict[str, list[str]], searched: dict[str, Index], origins: Origins
) -> dict[str, Any]:
    """Returns what a lock's file says of the indexes. A field that would be empty is left out."""
    fields: dict[str, Any] = {"indexes": dict(sorted(by_index.items()))}
    for name in sorted(by_index.keys() | searched.keys()):
        if origins.indexes[name].is_flat:
            fields.setdefault("flat", []).append(name)
    for name, index in searched.items():
        fields.setdefault("searched", []).append(name)
        if index.is_default:
            fields.setdefault("default", name)
    return fields


def _with_locked_hashes(solved: pypi.PypiSolved, index: Index | None, origins: Origins) -> pypi.PypiSolved:
    """Keeps only those of a package's files whose hashes are in `constraints`. Raises LockError if none is."""
    for file, locked in origins.locked_hashes(solved.package, index):
        package = solved.package
        hashes = tuple(value for value in package.hashes if value in locked)
        if hashes:
            solved = replace(solved, package=replace(package, hashes=hashes))
        elif solved.source_hash and solved.source_hash in locked:
            solved = replace(solved, package=replace(package, hashes=(solved.source_hash,)), has_wheel=False)
        else:
            where = f"the index {index.name!r}" if index else "PyPI"
            where = package.url or where
            raise LockError(
                f"{file} has hashes for {package.name} {package.version}, and no file for this image at {where} "
                f"has one of them. Name the package's index under `indexes`, or write {file} anew."
            )
    return solved


def _searched_when_building(solution: Sequence[pypi.PypiSolved], origins: Origins) -> dict[str, Index]:
    """Returns the indexes on which an installer must look for what a package without a wheel builds with."""
    if not any(solved.needs_building for solved in solution):
        return {}
    searched: dict[str, Index] = {}
    for index in origins.searched:
        # An index of builds for some hardware has only old copies of the tools.
        if index.url and not build_of(index):
            searched.setdefault(index.name, index)
    return searched


def _layers(solution: Sequence[conda.CondaSolved]) -> dict[str, list[CondaPackage]]:
    """Splits the packages so that images share their lower layers."""
    without_openmp = [solved for solved in solution if solved.package.name not in _OPENMP]
    for_python = conda.closure(without_openmp, ["python"])
    for_blas = conda.closure(solution, ["python", "libblas", *NUMERICS])
    layers: dict[str, list[CondaPackage]] = {"python": [], "blas": [], "packages": []}
    for solved in solution:
        if solved.package.name in for_python:
            layers["python"].append(solved.package)
        elif solved.package.name in for_blas:
            layers["blas"].append(solved.package)
        else:
            layers["packages"].append(solved.package)
    if not any(package.name == "libblas" for package in layers["blas"]):
        layers["python"] += layers.pop("blas")
    return {name: packages for name, packages in layers.items() if packages}


def _check_cuda(recipe: Recipe, lock: Lock) -> None:
    """Raises UnusableError if an image would mix major versions of CUDA, or lack the one that it claims."""
    by_major = cuda_majors({name: pin.version for name, pin in lock.pins.items()})
    described = []
    for major, packages in sorted(by_major.items()):
        described.append(f"CUDA {major} ({', '.join(packages[:2])})")
    held = " and ".join(described)
    if len(by_major) > 1:
        raise UnusableError(f"this image would mix {held}. Pin the package that brings in the other one.")
    if recipe.cuda != "none" and list(by_major) != [recipe.cuda.partition(".")[0]]:
        raise UnusableError(
            f"this image would hold {held or 'no CUDA'}, not CUDA {recipe.cuda}. "
            f"Choose a version of {recipe.framework} that was built for it."
        )

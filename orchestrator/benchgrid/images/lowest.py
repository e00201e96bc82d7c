"""Solves an image with `resolution: lowest`.

uv's own `lowest-direct` would lower pytest and requirements that have no bound, would take releases that have
no wheel, and knows nothing of conda-forge. So each package is given a cap, and the solvers say whether it fits.
"""

import bisect
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from benchgrid.frameworks import CPU_BUILDS
from benchgrid.images import conda, from_conda, listing
from benchgrid.images.conflicts import SourceBuildError, UnsolvableError, UnusableError
from benchgrid.images.inputs import TWINS, SolverInputs, names_in
from benchgrid.images.lock import Lock
from benchgrid.images.names import NUMERICS, is_version, name_on_pypi
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.requirements import conda_name, pip_name

_BACKENDS = {
    "setuptools",
    "wheel",
    "hatchling",
    "flit-core",
    "meson-python",
    "pdm-backend",
    "poetry-core",
    "scikit-build-core",
    "maturin",
    "uv-build",
}


@dataclass(frozen=True)
class _Candidates:
    """The versions that a package could be lowered to, oldest first."""

    versions: Sequence[str]
    on_conda: str | None = None
    """Its name on conda-forge, if it must come from there."""


def solve(inputs: SolverInputs, solve_highest: Callable[[SolverInputs], Lock]) -> Lock:
    """Returns the lock in which no direct requirement can be lower unless another is higher."""
    lock = first = solve_highest(inputs)
    names = names_to_lower(inputs.recipe)
    with ThreadPoolExecutor(8) as pool:
        listed = pool.map(functools.partial(_candidates, inputs=inputs, lock=first), names)
        found = {name: each for name, each in zip(names, listed, strict=True) if each.versions}
    # To make room for an old version, the solver must not go back to a release that only exists as source.
    wheels = {package.name for package in first.pypi if not package.url} - first.source_only
    wheels |= {name for name in found if not found[name].on_conda}
    inputs = replace(inputs, with_gpu_builds=bool(first.file.no_cpu_build), wheels_only=frozenset(wheels))

    def fits(caps: Mapping[str, str]) -> bool:
        nonlocal lock
        bounds, conda_bounds = [], []
        for name, cap in caps.items():
            if found[name].on_conda:
                conda_bounds.append(f"{found[name].on_conda} <={cap}")
            else:
                bounds.append(f"{name}<={Version(cap).public}")
        try:
            lock = solve_highest(replace(inputs, bounds=bounds, conda_bounds=conda_bounds))
        except (UnsolvableError, SourceBuildError, UnusableError):
            return False
        return True

    lowest_caps({name: each.versions for name, each in found.items()}, fits)
    return lock


def lowest_caps(
    candidates: Mapping[str, Sequence[str]], fits: Callable[[Mapping[str, str]], bool]
) -> dict[str, str]:
    """Returns the lowest cap on each package that fits with the caps on those before it.

    The last call of `fits` that succeeds is for the result. A package that no cap fits is left out.
    """
    caps: dict[str, str] = {}

    def settle(names: Sequence[str]) -> None:
        floors = {name: candidates[name][0] for name in names}
        if fits(caps | floors):
            caps.update(floors)
        elif len(names) > 1:
            settle(names[: len(names) // 2])
            settle(names[len(names) // 2 :])
        else:
            name, versions = names[0], candidates[names[0]]
            first = bisect.bisect_left(versions, True, lo=1, key=lambda cap: fits(caps | {name: cap}))
            if first < len(versions):
                caps[name] = versions[first]

    if candidates:
        settle(list(candidates))
    return caps


def names_to_lower(recipe: Recipe) -> list[str]:
    """Returns the direct requirements that have a lower bound, the framework first and NumPy last.

    A package should be lowered before those that it depends on, or it would have to make way for them.
    """
    names = set()
    for spec in recipe.conda:
        version = spec.split()[:2][-1]
        if re.search(r">|~=|\d\.?\*", version):
            names.add(name_on_pypi(spec))
    for text in recipe.own_requirements:
        name = pip_name(text)
        # A compiled project may build against the very requirement that it runs with.
        is_for_build = text in recipe.build_requirements and name not in (*NUMERICS, *CPU_BUILDS)
        if name and not is_for_build and _has_lower_bound(Requirement(text).specifier):
            names.add(name)
    names -= _BACKENDS & names_in(recipe.build_requirements)
    names.discard("pytest")
    return sorted(names, key=lambda name: (name not in CPU_BUILDS, name in NUMERICS, name == "numpy", name))


def _has_lower_bound(specifier: SpecifierSet) -> bool:
    for clause in specifier:
        if clause.operator in (">", ">=", "~=") or (clause.operator == "==" and "*" in clause.version):
            return True
    return False


def _candidates(name: str, inputs: SolverInputs, lock: Lock) -> _Candidates:
    """Lists a package's versions where the image takes it from. One that has an address has none."""
    recipe = inputs.recipe
    specifier = inputs.specifiers.get(name, SpecifierSet())
    prereleases = recipe.prerelease or None
    on_conda = _name_if_from_conda(name, inputs, lock)
    if on_conda:
        versions = _built_versions(on_conda, recipe, lock)
        if specifier:
            comparable = [version for version in versions if is_version(version)]
            versions = list(specifier.filter(comparable, prereleases))
        return _Candidates(versions, on_conda)
    if name in inputs.held.addresses or any(package.name == name and package.url for package in lock.pypi):
        return _Candidates([])
    listed = listing.releases(name, inputs.index_for(name), recipe.platform, lock.python)
    usable = [release.version for release in listed if release.has_fitting_wheel and not release.is_yanked]
    return _Candidates(sorted(specifier.filter(usable, prereleases), key=Version))


def _name_if_from_conda(name: str, inputs: SolverInputs, lock: Lock) -> str | None:
    """Returns a package's name on conda-forge, if no wheel may take its place."""
    if any(package.name in (name, TWINS.get(name)) for package in lock.pypi):
        return None
    if name not in from_conda.essential(inputs) and name not in CPU_BUILDS:
        return None
    for package in lock.conda:
        if name_on_pypi(package.name) == name:
            return package.name
    return None


def _built_versions(on_conda: str, recipe: Recipe, lock: Lock) -> list[str]:
    """Returns the versions that conda-forge has for the image's Python, within the matrix's own spec."""
    specs = [spec for spec in recipe.conda if conda_name(spec) == on_conda] or [on_conda]
    found = conda.versions(specs[0], recipe.platform, lock.python)
    return [version for version, fits in found.items() if fits]

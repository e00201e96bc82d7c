"""Solves an image with `resolution: lowest`.

uv's own `lowest-direct` would lower pytest and requirements that have no bound, would take releases that have
no wheel, and knows nothing of conda-forge. So each package is given a cap, and the solvers say whether it fits.
"""

import bisect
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
from benchgrid.images.inputs import TWINS, SolverInputs
from benchgrid.images.lock import Lock
from benchgrid.images.names import NUMERICS, is_version, name_on_pypi
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.requirements import conda_name, pip_name

_BACKENDS = {
    *("setuptools", "wheel", "hatchling", "flit-core", "meson-python", "pdm-backend", "poetry-core"),
    *("scikit-build-core", "maturin", "uv-build"),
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
        found = dict(zip(names, pool.map(lambda name: _candidates(name, inputs, first), names), strict=True))
    # To make room for an old version, the solver must not go back to a release that only exists as source.
    wheels = {package.name for package in first.pypi if not package.url} - first.source_only
    inputs = replace(
        inputs,
        with_gpu_builds=bool(first.file.no_cpu_build),
        wheels_only=frozenset(
            wheels | {name for name in names if found[name].versions and not found[name].on_conda}
        ),
    )

    def fits(caps: Mapping[str, str]) -> bool:
        nonlocal lock
        capped = replace(
            inputs,
            bounds=[
                f"{name}<={Version(cap).public}" for name, cap in caps.items() if not found[name].on_conda
            ],
            conda_bounds=[
                f"{found[name].on_conda} <={cap}" for name, cap in caps.items() if found[name].on_conda
            ],
        )
        try:
            lock = solve_highest(capped)
        except (UnsolvableError, SourceBuildError, UnusableError):
            return False
        return True

    lowest_caps({name: each.versions for name, each in found.items() if each.versions}, fits)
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
    to_build = set(map(pip_name, recipe.build_requirements))
    kept = {"pytest", *(_BACKENDS & to_build)}
    names = {name_on_pypi(spec) for spec in recipe.conda if re.search(r">|~=|\d\.?\*", spec.split()[:2][-1])}
    for text in recipe.own_requirements:
        name = pip_name(text)
        # A compiled project may build against the very requirement that it runs with.
        is_for_build = text in recipe.build_requirements and name not in (*NUMERICS, *CPU_BUILDS)
        if name and not is_for_build and _has_lower_bound(Requirement(text).specifier):
            names.add(name)
    return sorted(
        names - kept, key=lambda name: (name not in CPU_BUILDS, name in NUMERICS, name == "numpy", name)
    )


def _has_lower_bound(specifier: SpecifierSet) -> bool:
    return any(
        c.operator in (">", ">=", "~=") or (c.operator == "==" and "*" in c.version) for c in specifier
    )


def _candidates(name: str, inputs: SolverInputs, lock: Lock) -> _Candidates:
    recipe, specifier = inputs.recipe, inputs.specifiers.get(name, SpecifierSet())
    prereleases = recipe.prerelease or None
    on_conda = next((p.name for p in lock.conda if name == name_on_pypi(p.name)), None)
    is_wheel = any(package.name in (name, TWINS.get(name)) for package in lock.pypi)
    if on_conda and not is_wheel and (name in from_conda.essential(inputs) or name in CPU_BUILDS):
        spec = next((spec for spec in recipe.conda if conda_name(spec) == on_conda), on_conda)
        built = [v for v, fits in conda.versions(spec, recipe.platform, lock.python).items() if fits]
        return _Candidates(
            list(specifier.filter(filter(is_version, built), prereleases)) if specifier else built, on_conda
        )
    if name in inputs.held.addresses or any(package.name == name and package.url for package in lock.pypi):
        return _Candidates([])
    listed = listing.releases(name, inputs.index_for(name), recipe.platform, lock.python)
    usable = [release.version for release in listed if release.has_fitting_wheel and not release.is_yanked]
    return _Candidates(sorted(specifier.filter(usable, prereleases), key=Version))

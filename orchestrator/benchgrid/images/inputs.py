"""What the two solvers are given for one attempt at an image."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from benchgrid.images.held import Held
from benchgrid.images.lock import Pins
from benchgrid.images.names import name_on_pypi
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.builtin import CPU_BUILDS
from benchgrid.matrix.requirements import pip_name

_OTHER_WHEEL = {name: build.wheel for name, build in CPU_BUILDS.items() if build.wheel}
TWINS = _OTHER_WHEEL | {wheel: name for name, wheel in _OTHER_WHEEL.items()}
"""Packages that are two builds of one library. A bound on either holds for both."""


@dataclass(frozen=True)
class SolverInputs:
    """A recipe, and what has been decided about it so far. A further attempt takes a changed copy."""

    recipe: Recipe
    held: Held
    preferred: Pins
    own: Pins
    """Those of the preferred versions that may decide a build variant."""
    compilers: Sequence[str] = ()
    with_gpu_builds: bool = True
    more_conda: Sequence[str] = ()
    """The specs of CPU builds."""
    more_pip: Sequence[str] = ()
    more_wheels: frozenset[str] = frozenset()
    replaced: Mapping[str, str] = field(default_factory=dict)
    """The versions of packages that count as present, because another build of them is."""
    bounds: Sequence[str] = ()
    """Further limits on PyPI packages."""
    conda_bounds: Sequence[str] = ()
    wheels_only: frozenset[str] = frozenset()
    """The packages that must not be built from source."""

    @functools.cached_property
    def wheels(self) -> frozenset[str]:
        """The packages that must not come from conda-forge."""
        recipe = self.recipe
        named = [text for text in recipe.own_requirements if pip_name(text)]
        by_address = {pip_name(text) or "" for text in named if Requirement(text).url}
        return self.more_wheels.union(recipe.from_pypi, recipe.on_indexes, by_address, self.held.addresses)

    @property
    def conda_specs(self) -> list[str]:
        python, *others = self.recipe.conda_specs
        return [python, *(spec for spec in others if name_on_pypi(spec) not in self.wheels), *self.more_conda]

    @functools.cached_property
    def requirements(self) -> list[str]:
        """What to install from PyPI, with whatever has been taken out of the conda specs."""
        moved = self.wheels.intersection(map(name_on_pypi, self.recipe.conda_specs[1:]))
        return [*map(self._adapted, self.recipe.requirements), *sorted(moved), *self.more_pip]

    @functools.cached_property
    def limits(self) -> list[str]:
        """The bounds on PyPI packages that apply only if something brings them in."""
        limits = [*self.recipe.limits, *self.held.requirements, *self.bounds]
        return [*limits, *_for_twins([*limits, *self.recipe.own_requirements])]

    @functools.cached_property
    def specifiers(self) -> Mapping[str, SpecifierSet]:
        """All the bounds on each package, by its name on PyPI."""
        found: dict[str, SpecifierSet] = {}
        for text in [*self.requirements, *self.limits]:
            if (name := pip_name(text)) and (specifier := Requirement(text).specifier):
                found[name] = found.get(name, SpecifierSet()) & specifier
        return found

    @property
    def excluded(self) -> list[str]:
        """The plugins for GPUs that an image without CUDA leaves out, unless the matrix names them."""
        if self.recipe.cuda != "none":
            return []
        named = set(map(pip_name, self.recipe.own_requirements))
        return [name for build in CPU_BUILDS.values() for name in build.plugins if name not in named]

    def _adapted(self, text: str) -> str:
        """Returns a requirement without CUDA's extras in an image that has no CUDA, and at its held address."""
        if not (name := pip_name(text)):
            return text
        requirement = Requirement(text)
        if self.recipe.cuda == "none" and (build := CPU_BUILDS.get(name)):
            for_gpus = {e for e in requirement.extras if any(fnmatchcase(e, glob) for glob in build.extras)}
            requirement.extras -= for_gpus
            if for_gpus and build.cpu_extra:
                requirement.extras.add(build.cpu_extra)
        if requirement.url and name in self.held.addresses:
            requirement.url = self.held.addresses[name]
        return str(requirement)


def _for_twins(requirements: Iterable[str]) -> Iterator[str]:
    for text in requirements:
        if (twin := TWINS.get(pip_name(text) or "")) and (specifier := Requirement(text).specifier):
            yield f"{twin}{specifier}"

"""What the two solvers are given for one attempt at an image."""

import fnmatch
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from benchgrid.frameworks import CPU_BUILDS
from benchgrid.images.held import Held
from benchgrid.images.lock import Pins
from benchgrid.images.names import name_on_pypi
from benchgrid.images.recipe import Recipe
from benchgrid.images.router import Router
from benchgrid.matrix.changes import Index, Scoped
from benchgrid.matrix.constraints import contents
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
    private: frozenset[str] = frozenset()
    """Packages that are known to be others than conda-forge's of the same name."""
    router: Router | None = None

    @functools.cached_property
    def wheels(self) -> frozenset[str]:
        """The packages that must not come from conda-forge."""
        recipe = self.recipe
        wheels = set(self.more_wheels | self.private)
        wheels.update(recipe.from_pypi, recipe.on_indexes, recipe.local, self.held.addresses)
        for name, requirement in _named(recipe.own_requirements):
            if requirement.url:
                wheels.add(name)
        return frozenset(wheels)

    @property
    def conda_specs(self) -> list[str]:
        """What to install from conda-forge, Python first."""
        python, *others = self.recipe.conda_specs
        kept = [spec for spec in others if name_on_pypi(spec) not in self.wheels]
        return [python, *kept, *self.more_conda]

    @functools.cached_property
    def requirements(self) -> list[str]:
        """What to install from PyPI, with whatever has been taken out of the conda specs."""
        requirements = [self._adapted(text) for text in self.recipe.requirements]
        of_conda = {name_on_pypi(spec) for spec in self.recipe.conda_specs[1:]}
        requirements += sorted(of_conda & self.wheels)
        requirements += self.more_pip
        return requirements

    @functools.cached_property
    def limits(self) -> list[str]:
        """The bounds on PyPI packages that apply only if something brings them in."""
        recipe, held = self.recipe, self.held
        limits = [*recipe.limits, *held.requirements, *self.bounds]
        for name, address in held.addresses.items():
            limits.append(f"{name} @ {address}")
        for text in recipe.applying(recipe.project_limits):
            if pip_name(text) not in self._pinned:
                limits.append(text)
        # An override replaces the matrix's own requirement too, whose bounds must hold all the same.
        for name, requirement in _named(self.overrides + self.requirements):
            if name in self._overridden and requirement.specifier:
                limits.append(f"{name}{requirement.specifier}")
        for name, requirement in _named(limits + recipe.own_requirements):
            if name in TWINS and requirement.specifier:
                limits.append(f"{TWINS[name]}{requirement.specifier}")
        return list(dict.fromkeys(limits))

    @functools.cached_property
    def overrides(self) -> list[str]:
        """What takes the place of any requirement on some packages. An exact pin in `pip` wins over the project."""
        direct = list(_named(self.requirements))
        overrides = []
        for name, override in _named(self.recipe.applying(self._given_overrides)):
            override.marker = None
            override.url = self.held.addresses.get(name)
            for other_name, requirement in direct:
                if other_name == name:
                    override.extras |= requirement.extras
                    override.url = override.url or requirement.url
            if name in self._pinned or override.url:
                override.specifier = SpecifierSet()
            overrides.append(self._adapted(str(override)))
        return overrides

    @property
    def scoped(self) -> list[Scoped]:
        """The overrides and exclusions for one package's requirements: the project's, or else its locks'."""
        rules = list(self.recipe.scoped)
        if not rules:
            for file in self.recipe.constraints:
                rules += contents(file).scoped
        return rules

    @functools.cached_property
    def _given_overrides(self) -> list[str]:
        overrides = list(self.recipe.overrides)
        if not overrides:
            for file in self.recipe.constraints:
                overrides += contents(file).overrides
        return list(dict.fromkeys(overrides))

    @functools.cached_property
    def _overridden(self) -> set[str]:
        return names_in(self.overrides)

    @functools.cached_property
    def _pinned(self) -> set[str]:
        """The packages that `pip` pins to one version, as `bisect` does."""
        return exactly_pinned(self.recipe.own_requirements)

    @functools.cached_property
    def specifiers(self) -> Mapping[str, SpecifierSet]:
        """All the bounds on each package, by its name on PyPI."""
        found: dict[str, SpecifierSet] = {}
        for name, requirement in _named(self.requirements + self.limits):
            if requirement.specifier:
                found[name] = found.get(name, SpecifierSet()) & requirement.specifier
        return found

    @property
    def excluded(self) -> list[str]:
        """The packages to leave out, whatever requires them.

        They are those on paths, and unless the matrix names them, those that no override leaves for this image,
        and the plugins for GPUs in an image without CUDA.
        """
        unwanted = names_in(self._given_overrides) - self._overridden
        if self.recipe.cuda == "none":
            for build in CPU_BUILDS.values():
                unwanted.update(build.plugins)
        unwanted -= names_in(self.recipe.own_requirements)
        return sorted(unwanted.union(self.recipe.local))

    def index_for(self, package: str) -> Index | None:
        """Returns the index that a package comes from, or None for PyPI."""
        return self.router.origins.index_for(package) if self.router else None

    def _adapted(self, text: str) -> str:
        """Returns a requirement without CUDA's extras in an image that has no CUDA, and at its held address."""
        name = pip_name(text)
        if not name:
            return text
        requirement = Requirement(text)
        if self.recipe.cuda == "none" and name in CPU_BUILDS:
            build = CPU_BUILDS[name]
            for_gpus: set[str] = set()
            for pattern in build.extras:
                for_gpus.update(fnmatch.filter(requirement.extras, pattern))
            requirement.extras -= for_gpus
            if for_gpus and build.cpu_extra:
                requirement.extras.add(build.cpu_extra)
        # A requirement with bounds keeps them, so that an address with another version is a conflict.
        if name in self.held.addresses and not requirement.specifier:
            requirement.url = self.held.addresses[name]
        return str(requirement)


def names_in(requirements: Iterable[str]) -> set[str]:
    """Returns the packages that some requirements name."""
    return {name for name, _ in _named(requirements)}


def exactly_pinned(requirements: Iterable[str]) -> set[str]:
    """Returns the packages that some requirements pin to one version."""
    names = set()
    for name, requirement in _named(requirements):
        for clause in requirement.specifier:
            if clause.operator in ("==", "===") and "*" not in clause.version:
                names.add(name)
    return names


def _named(requirements: Iterable[str]) -> Iterator[tuple[str, Requirement]]:
    """Yields each requirement with its package's normal name. One that is only an address is left out."""
    for text in requirements:
        name = pip_name(text)
        if name:
            yield name, Requirement(text)

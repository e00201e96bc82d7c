"""What the two solvers are given for one attempt at an image."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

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
        named = [text for text in recipe.own_requirements if pip_name(text)]
        by_address = {pip_name(text) or "" for text in named if Requirement(text).url}
        from_elsewhere = {*recipe.on_indexes, *recipe.local, *by_address, *self.held.addresses, *self.private}
        return self.more_wheels.union(recipe.from_pypi, from_elsewhere)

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
        recipe, held = self.recipe, self.held
        limits = [*recipe.limits, *held.requirements, *self.bounds]
        limits += [f"{name} @ {address}" for name, address in held.addresses.items()]
        for text in filter(recipe.applies, recipe.project_limits):
            if pip_name(text) not in self._pinned:
                limits.append(text)
        # An override replaces the matrix's own requirement too, whose bounds must hold all the same.
        overridden = set(map(pip_name, self.overrides))
        for text in [*self.overrides, *self.requirements]:
            if (name := pip_name(text)) in overridden and (specifier := Requirement(text).specifier):
                limits.append(f"{name}{specifier}")
        return list(dict.fromkeys([*limits, *_for_twins([*limits, *recipe.own_requirements])]))

    @functools.cached_property
    def overrides(self) -> list[str]:
        """What takes the place of any requirement on some packages. An exact pin in `pip` wins over the project."""
        direct = [Requirement(text) for text in self.requirements if pip_name(text)]
        overrides = []
        for text in filter(self.recipe.applies, self._given_overrides):
            override, name = Requirement(text), pip_name(text) or ""
            override.marker, override.url = None, self.held.addresses.get(name)
            for requirement in (each for each in direct if pip_name(each.name) == name):
                override.extras |= requirement.extras
                override.url = override.url or requirement.url
            if name in self._pinned or override.url:
                override.specifier = SpecifierSet()
            overrides.append(self._adapted(str(override)))
        return overrides

    @property
    def scoped(self) -> list[Scoped]:
        of_locks = [rule for file in self.recipe.constraints for rule in contents(file).scoped]
        return list(self.recipe.scoped or of_locks)

    @functools.cached_property
    def _given_overrides(self) -> list[str]:
        of_locks = [text for file in self.recipe.constraints for text in contents(file).overrides]
        return list(dict.fromkeys(self.recipe.overrides or of_locks))

    @functools.cached_property
    def _pinned(self) -> set[str | None]:
        """The packages that `pip` pins to one version, as `bisect` does."""
        return {pip_name(text) for text in self.recipe.own_requirements if is_exact(text)}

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
        """The packages to leave out, whatever requires them.

        They are those on paths, and unless the matrix names them, those that no override leaves for this image,
        and the plugins for GPUs in an image without CUDA.
        """
        unwanted = {pip_name(text) or "" for text in self._given_overrides} - set(
            map(pip_name, self.overrides)
        )
        if self.recipe.cuda == "none":
            unwanted |= {name for build in CPU_BUILDS.values() for name in build.plugins}
        return sorted(
            unwanted.difference(map(pip_name, self.recipe.own_requirements)).union(self.recipe.local)
        )

    def index_for(self, package: str) -> Index | None:
        """Returns the index that a package comes from, or None for PyPI."""
        return self.router.origins.index_for(package) if self.router else None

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
        # A requirement with bounds keeps them, so that an address with another version is a conflict.
        if name in self.held.addresses and not requirement.specifier:
            requirement.url = self.held.addresses[name]
        return str(requirement)


def is_exact(requirement: str) -> bool:
    """Checks whether a requirement pins its package to one version."""
    clauses = Requirement(requirement).specifier if pip_name(requirement) else ()
    return any(clause.operator in ("==", "===") and "*" not in clause.version for clause in clauses)


def _for_twins(requirements: Iterable[str]) -> Iterator[str]:
    for text in requirements:
        if (twin := TWINS.get(pip_name(text) or "")) and (specifier := Requirement(text).specifier):
            yield f"{twin}{specifier}"

"""Decides what an image takes from conda-forge, and which of those packages give way to a wheel."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from benchgrid.errors import LockError
from benchgrid.images import conda, pypi
from benchgrid.images.conflicts import UnsolvableError
from benchgrid.images.inputs import SolverInputs
from benchgrid.images.lock import Pin, Pins, is_free_threaded
from benchgrid.images.names import NUMERICS, is_version, name_on_pypi, names_on_conda
from benchgrid.matrix.requirements import conda_name, pip_name

_Solution = Sequence[conda.CondaSolved]

# The words by which conda-forge's builds of one version differ in their BLAS, device, threading or MPI.
_VARIANT = re.compile(
    r"(?<![a-z0-9])(mkl|openblas|blis|netlib|nvpl|generic|cpu|cuda|openmp|pthreads|gnu|llvm|nompi|mpich|openmpi"
    r"|cp3\d+t?$)(?![a-z])"
)


@dataclass(frozen=True)
class CondaPart:
    """The conda packages of an image, and what they need from PyPI."""

    packages: _Solution
    wheels: Sequence[str]
    """The dependencies that were taken out, to be installed as wheels."""
    bounds: Sequence[str]
    """The versions of those that the conda packages can use."""

    @property
    def python(self) -> str:
        return _python_version(self.packages)

    @property
    def provided(self) -> Mapping[str, str]:
        return _provided(self.packages)


def solve(inputs: SolverInputs) -> CondaPart:
    """Solves the conda packages, with the compilers if they can be had. Most tests need none."""
    recipe, specifiers = inputs.recipe, inputs.specifiers
    pins = [spec for name in essential(inputs) & specifiers.keys() for spec in _specs(name, specifiers[name])]
    query = conda.Query(
        recipe.platform, inputs.conda_specs, [*sorted(pins), *inputs.conda_bounds], recipe.cutoff
    )
    if inputs.compilers:
        with contextlib.suppress(UnsolvableError):
            return _solve(inputs, replace(query, specs=[*query.specs, *inputs.compilers]))
    try:
        return _solve(inputs, query)
    except UnsolvableError as error:
        raise next(_missing_builds(inputs), error) from None


def essential(inputs: SolverInputs) -> set[str]:
    """Returns the packages for which no wheel can stand in: those asked of conda-forge, and those of the BLAS."""
    return {*map(name_on_pypi, inputs.conda_specs[1:]), *NUMERICS} - _as_wheels(inputs)


def _missing_builds(inputs: SolverInputs) -> Iterator[UnsolvableError]:
    """Yields an error for each bound that no build meets, which the solver's own reason buries among others."""
    recipe = inputs.recipe
    python = re.sub(r"^(3\.\d+)\.\d+", r"\1", recipe.python)
    for on_conda in map(conda_name, inputs.conda_specs[1:]):
        if specifier := inputs.specifiers.get(name := name_on_pypi(on_conda)):
            found = conda.versions(on_conda, recipe.platform, python)
            built = [version for version, fits in found.items() if fits and is_version(version)]
            if not any(specifier.filter(built, prereleases=True)):
                near = nearest_versions(built, min(clause.version.removesuffix(".*") for clause in specifier))
                offer = f" The nearest are {near}." if near else ""
                yield UnsolvableError(
                    "conda-forge", f"It has no build of {name}{specifier} for Python {python}.{offer}"
                )


def nearest_versions(versions: Sequence[str], wanted: str) -> str:
    """Lists the two versions on each side of one, from some that are in order."""
    split = sum(Version(each) < Version(wanted) for each in versions) if is_version(wanted) else len(versions)
    return ", ".join(versions[max(0, split - 2) : split + 2])


def _as_wheels(inputs: SolverInputs) -> frozenset[str]:
    # conda-forge's torch brings a NumPy along, but `bundled` promises the wheel's.
    is_bundled = inputs.recipe.blas == "bundled" and not inputs.recipe.conda
    return inputs.wheels.union(NUMERICS if is_bundled else ())


def _solve(inputs: SolverInputs, query: conda.Query) -> CondaPart:
    query = _with_bounds_on_dependencies(inputs, query)
    solution = _within_pypi_bounds(inputs, query, inputs.own)
    if inputs.preferred != inputs.own:
        with contextlib.suppress(UnsolvableError):
            same_variants = replace(query, constraints=[*query.constraints, *_variants(solution)])
            solution = _within_pypi_bounds(inputs, same_variants, inputs.preferred)
    wheels = _as_wheels(inputs).union(_out_of_bounds(inputs, solution))
    kept = [solved for solved in solution if solved.package.pypi not in wheels]
    taken_out = {
        s.package.name: s.package.pypi for s in solution if s.package.pypi and s.package.pypi in wheels
    }
    # An index's build, or a version that the project has locked, is what the user wants to try.
    trusted = {pip_name(text) for text in [*inputs.held.requirements, *inputs.overrides]} - {*NUMERICS}
    trusted |= inputs.recipe.on_indexes | inputs.private
    bounded = {name: on_pypi for name, on_pypi in taken_out.items() if on_pypi not in trusted}
    return CondaPart(kept, list(taken_out.values()), sorted(set(_bounds_on(bounded, kept))))


def _with_bounds_on_dependencies(inputs: SolverInputs, query: conda.Query) -> conda.Query:
    """Returns a query that holds the Python packages which conda-forge brings along to the matrix's bounds.

    It leaves out a bound that no build meets. A wheel then takes that package's place.
    """
    solution, settled = query.solve(), essential(inputs) | _as_wheels(inputs)
    while names := sorted((_provided(solution).keys() & inputs.specifiers.keys()) - settled):
        name = names[0]
        settled.add(name)
        bounded = replace(query, constraints=[*query.constraints, *_specs(name, inputs.specifiers[name])])
        with contextlib.suppress(UnsolvableError):
            found = bounded.solve() if name in _out_of_bounds(inputs, solution) else solution
            # The solver can also meet a bound by going back to a release that did without the package.
            if name in _provided(found):
                query, solution = bounded, found
    return query


def _out_of_bounds(inputs: SolverInputs, solution: _Solution) -> list[str]:
    return [
        name
        for name, version in _provided(solution).items()
        if name in inputs.specifiers
        and not inputs.specifiers[name].contains(version, prereleases=True)
        and name not in essential(inputs)
    ]


def _within_pypi_bounds(inputs: SolverInputs, query: conda.Query, preferred: Pins) -> _Solution:
    """Solves the conda packages within the bounds that the PyPI packages put on them.

    Otherwise conda takes the newest NumPy. PyPI's solver then fails, or picks a release from years ago of any
    package that caps NumPy.
    """
    solution = query.solve(preferred)
    wheels = _as_wheels(inputs).union(_out_of_bounds(inputs, solution))
    provided = {name: version for name, version in _provided(solution).items() if name not in wheels}
    if not provided:
        return solution
    with contextlib.suppress(LockError):
        preferences = {**preferred, **{name: Pin(version) for name, version in provided.items()}}
        pypi_only = pypi.solve(inputs, _python_version(solution), inputs.replaced, preferences)
        moved = {
            package.name: package.version
            for package in (solved.package for solved in pypi_only)
            if package.name in provided and Version(package.version) != Version(provided[package.name])
        }
        if moved:
            caps = [f"{on_conda} <={moved[name]}" for name in moved for on_conda in names_on_conda(name)]
            kept = {name: pin for name, pin in preferred.items() if name not in moved}
            return replace(query, constraints=[*query.constraints, *caps]).solve(kept)
    return solution


def _specs(name: str, specifier: SpecifierSet) -> list[str]:
    """Returns PyPI's bounds on a package as conda constraints, one for each so that exact pins stand alone."""
    bounds = [c.version if c.operator == "==" and "*" in c.version else str(c) for c in specifier]
    return [
        f"{on_conda} {bound.replace('===', '==')}"
        for on_conda in sorted(names_on_conda(name))
        for bound in sorted(bounds)
    ]


def _bounds_on(names: Mapping[str, str], solution: _Solution) -> Iterator[str]:
    """Yields as PyPI limits what conda packages ask of some others. `names` gives PyPI's name for each."""
    for solved in solution:
        for name in names.keys() & solved.depends.keys():
            for clause in solved.depends[name].split(",") if "|" not in solved.depends[name] else ():
                # conda's `<2.0a0` is PyPI's `<2.0`.
                if bound := re.fullmatch(r"([<>]=?\d+(?:\.\d+)*?)(?:\.?0?a0)?", clause):
                    yield f"{names[name]}{bound[1]}"


def _variants(solution: _Solution) -> list[str]:
    """Returns constraints that keep each package's build variant, whatever its version."""
    return [
        f"{solved.package.name} * *{word}{'' if word.startswith('cp3') else '*'}"
        for solved in solution
        for word in _VARIANT.findall(solved.package.build)
    ]


def _python_version(solution: _Solution) -> str:
    python = next(solved.package for solved in solution if solved.package.name == "python")
    return python.version + ("t" if is_free_threaded(python.build) else "")


def _provided(solution: Collection[conda.CondaSolved]) -> Mapping[str, str]:
    packages = (solved.package for solved in solution)
    return {p.pypi: p.version for p in packages if p.pypi and is_version(p.version)}

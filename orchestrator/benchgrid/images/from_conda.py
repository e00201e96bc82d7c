"""Decides what an image takes from conda-forge, and which of those packages give way to a wheel."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from benchgrid.errors import LockError
from benchgrid.images import conda, pypi
from benchgrid.images.conflicts import UnsolvableError
from benchgrid.images.inputs import SolverInputs, names_in
from benchgrid.images.lock import Pin, Pins, is_free_threaded
from benchgrid.images.names import NUMERICS, is_version, name_on_pypi, names_on_conda
from benchgrid.matrix.requirements import conda_name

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
    pins = []
    for name in essential(inputs) & specifiers.keys():
        pins += _specs(name, specifiers[name])
    constraints = [*sorted(pins), *inputs.conda_bounds]
    query = conda.Query(recipe.platform, inputs.conda_specs, constraints, recipe.cutoff)
    if inputs.compilers:
        with contextlib.suppress(UnsolvableError):
            return _solve(inputs, replace(query, specs=[*query.specs, *inputs.compilers]))
    try:
        return _solve(inputs, query)
    except UnsolvableError as error:
        raise _missing_build(inputs) or error from None


def essential(inputs: SolverInputs) -> set[str]:
    """Returns the packages for which no wheel can stand in: those asked of conda-forge, and those of the BLAS."""
    asked = {name_on_pypi(spec) for spec in inputs.conda_specs[1:]}
    return asked.union(NUMERICS) - _as_wheels(inputs)


def nearest_versions(versions: Sequence[str], wanted: str) -> str:
    """Lists the two versions on each side of one, from some that are in order."""
    split = len(versions)
    if is_version(wanted):
        split = sum(Version(each) < Version(wanted) for each in versions)
    return ", ".join(versions[max(0, split - 2) : split + 2])


def _missing_build(inputs: SolverInputs) -> UnsolvableError | None:
    """Returns an error for the first bound that no build meets, which the solver's reason buries among others."""
    recipe = inputs.recipe
    python = re.sub(r"^(3\.\d+)\.\d+", r"\1", recipe.python)
    for spec in inputs.conda_specs[1:]:
        name = name_on_pypi(spec)
        specifier = inputs.specifiers.get(name)
        if not specifier:
            continue
        found = conda.versions(conda_name(spec), recipe.platform, python)
        built = [version for version, fits in found.items() if fits and is_version(version)]
        if any(specifier.filter(built, prereleases=True)):
            continue
        reason = f"It has no build of {name}{specifier} for Python {python}."
        wanted = min(clause.version.removesuffix(".*") for clause in specifier)
        near = nearest_versions(built, wanted)
        if near:
            reason += f" The nearest are {near}."
        return UnsolvableError("conda-forge", reason)
    return None


def _as_wheels(inputs: SolverInputs) -> frozenset[str]:
    """Returns the packages that are wheels whatever conda-forge has."""
    if inputs.recipe.blas == "bundled" and not inputs.recipe.conda:
        # conda-forge's torch brings a NumPy along, but `bundled` promises the wheel's.
        return inputs.wheels.union(NUMERICS)
    return inputs.wheels


def _solve(inputs: SolverInputs, query: conda.Query) -> CondaPart:
    query = _with_bounds_on_dependencies(inputs, query)
    solution = _within_pypi_bounds(inputs, query, inputs.own)
    if inputs.preferred != inputs.own:
        with contextlib.suppress(UnsolvableError):
            same_variants = query.constrained_by(_variants(solution))
            solution = _within_pypi_bounds(inputs, same_variants, inputs.preferred)
    return _take_out_wheels(inputs, solution)


def _take_out_wheels(inputs: SolverInputs, solution: _Solution) -> CondaPart:
    """Removes the packages that give way to wheels, and bounds those by what the others need of them."""
    wheels = _as_wheels(inputs).union(_out_of_bounds(inputs, solution))
    # An index's build, or a version that the project has locked, is what the user wants to try.
    trusted = names_in(inputs.held.requirements + inputs.overrides).difference(NUMERICS)
    trusted |= inputs.recipe.on_indexes | inputs.private

    kept, taken_out, bounded = [], [], {}
    for solved in solution:
        on_pypi = solved.package.pypi
        if not on_pypi or on_pypi not in wheels:
            kept.append(solved)
            continue
        taken_out.append(on_pypi)
        if on_pypi not in trusted:
            bounded[solved.package.name] = on_pypi
    return CondaPart(kept, taken_out, sorted(set(_bounds_on(bounded, kept))))


def _with_bounds_on_dependencies(inputs: SolverInputs, query: conda.Query) -> conda.Query:
    """Returns a query that holds the Python packages which conda-forge brings along to the matrix's bounds.

    It leaves out a bound that no build meets. A wheel then takes that package's place.
    """
    solution = query.solve()
    settled = essential(inputs) | _as_wheels(inputs)
    while unsettled := (_provided(solution).keys() & inputs.specifiers.keys()) - settled:
        name = min(unsettled)
        settled.add(name)
        bounded = query.constrained_by(_specs(name, inputs.specifiers[name]))
        with contextlib.suppress(UnsolvableError):
            found = solution
            if name in _out_of_bounds(inputs, solution):
                found = bounded.solve()
            # The solver can also meet a bound by going back to a release that did without the package.
            if name in _provided(found):
                query, solution = bounded, found
    return query


def _out_of_bounds(inputs: SolverInputs, solution: _Solution) -> list[str]:
    """Returns the packages that conda-forge brings along in a version that the matrix does not allow."""
    names = []
    for name, version in _provided(solution).items():
        specifier = inputs.specifiers.get(name)
        if specifier and not specifier.contains(version, prereleases=True) and name not in essential(inputs):
            names.append(name)
    return names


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
        moved = _moved_by_pypi(inputs, _python_version(solution), provided, preferred)
        if moved:
            caps = []
            for name, version in moved.items():
                caps += [f"{on_conda} <={version}" for on_conda in names_on_conda(name)]
            kept = {name: pin for name, pin in preferred.items() if name not in moved}
            return query.constrained_by(caps).solve(kept)
    return solution


def _moved_by_pypi(
    inputs: SolverInputs, python: str, provided: Mapping[str, str], preferred: Pins
) -> dict[str, str]:
    """Returns the versions that PyPI's solver would take in place of conda-forge's, if it had a free hand."""
    preferences = dict(preferred)
    for name, version in provided.items():
        preferences[name] = Pin(version)
    moved = {}
    for solved in pypi.solve(inputs, python, inputs.replaced, preferences):
        name, version = solved.package.name, solved.package.version
        if name in provided and Version(version) != Version(provided[name]):
            moved[name] = version
    return moved


def _specs(name: str, specifier: SpecifierSet) -> list[str]:
    """Returns PyPI's bounds on a package as conda constraints, one for each so that exact pins stand alone."""
    bounds = []
    for clause in specifier:
        if clause.operator == "==" and "*" in clause.version:
            bounds.append(clause.version)
        else:
            bounds.append(str(clause).replace("===", "=="))
    specs = []
    for on_conda in sorted(names_on_conda(name)):
        specs += [f"{on_conda} {bound}" for bound in sorted(bounds)]
    return specs


def _bounds_on(names: Mapping[str, str], solution: _Solution) -> Iterator[str]:
    """Yields as PyPI limits what conda packages ask of some others. `names` gives PyPI's name for each."""
    for solved in solution:
        for name, needed in solved.depends.items():
            if name not in names or "|" in needed:  # PyPI's bounds have no alternatives.
                continue
            for clause in needed.split(","):
                # conda's `<2.0a0` is PyPI's `<2.0`.
                bound = re.fullmatch(r"([<>]=?\d+(?:\.\d+)*?)(?:\.?0?a0)?", clause)
                if bound:
                    yield f"{names[name]}{bound[1]}"


def _variants(solution: _Solution) -> Iterator[str]:
    """Yields constraints that keep each package's build variant, whatever its version."""
    for solved in solution:
        for word in _VARIANT.findall(solved.package.build):
            # Python's ABI ends the build's name, and `cp314*` would match `cp314t` too.
            pattern = f"*{word}" if word.startswith("cp3") else f"*{word}*"
            yield f"{solved.package.name} * {pattern}"


def _python_version(solution: _Solution) -> str:
    """Returns the whole version of Python, with `t` after it for a free-threaded build."""
    python = next(solved.package for solved in solution if solved.package.name == "python")
    return f"{python.version}t" if is_free_threaded(python.build) else python.version


def _provided(solution: _Solution) -> dict[str, str]:
    """Returns the versions of the Python distributions in a solution, by their names on PyPI."""
    versions = {}
    for solved in solution:
        package = solved.package
        if package.pypi and is_version(package.version):
            versions[package.pypi] = package.version
    return versions

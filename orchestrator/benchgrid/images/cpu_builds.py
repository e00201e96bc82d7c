"""Gives an image without CUDA the CPU build of every framework in it, whatever brought the framework in.

PyPI's builds for GPUs give way in two ways: torch and its companions come from conda-forge, and another
framework may have a twin for CPUs on PyPI itself.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from benchgrid.frameworks import CONDA_BUILDS, CPU_BUILDS
from benchgrid.images import conda, listing
from benchgrid.images.conflicts import SourceBuildError, UnsolvableError, UnusableError
from benchgrid.images.from_conda import nearest_versions
from benchgrid.images.inputs import SolverInputs
from benchgrid.images.lock import Lock
from benchgrid.images.names import is_version, name_on_pypi
from benchgrid.matrix.requirements import conda_name, pip_name

Solver = Callable[[SolverInputs], Lock]

_EARLIER_RELEASES = 3
"""How many earlier releases of a twin are tried, since it may lag."""


def solve(inputs: SolverInputs, solve_as_given: Solver) -> Lock:
    """Solves an image. Where no CPU build fits it takes PyPI's, and says so in the lock."""
    if inputs.recipe.cuda != "none":
        return solve_as_given(inputs)
    inputs, lock, reason = _with_cpu_torch(inputs, solve_as_given)
    for name, build in CPU_BUILDS.items():
        if not build.wheel or not _should_take_twin(name, inputs, lock):
            continue
        with_twin = _solve_with_twin(name, build.wheel, inputs, lock, solve_as_given)
        if with_twin:
            lock = with_twin
        elif not reason:
            reason = (
                f"holds {name} {lock.pins[name].version}, a build for GPUs, since no {build.wheel} fits. "
                f"Allow a version that has one, or accept it with `from_pypi: [{name}]`"
            )
    return replace(lock, file=lock.file.model_copy(update={"no_cpu_build": reason}))


def check_twins(lock: Lock) -> None:
    """Raises UnusableError if a lock has both a wheel and its twin for CPUs, which hold the same files."""
    wheels = {package.name for package in lock.pypi}
    for name, build in CPU_BUILDS.items():
        if name in wheels and build.wheel in wheels:
            raise UnusableError(
                f"a package requires `{name}`, which would overwrite `{build.wheel}`. Add `{name}` to `pip`."
            )


def _with_cpu_torch(inputs: SolverInputs, solve: Solver) -> tuple[SolverInputs, Lock, str | None]:
    """Solves with torch and its companions from conda-forge.

    Returns the inputs that were solved, their lock, and the reason if some are wheels after all.
    """
    if "torch" in inputs.wheels:
        return inputs, solve(inputs), None
    required = {pip_name(text) for text in inputs.requirements}
    wanted = {name for name in CONDA_BUILDS if name in required} - inputs.wheels
    is_users_own = any(name_on_pypi(spec) == "torch" for spec in inputs.recipe.conda)
    try:
        # Only a solution shows which of them other packages bring in, so it may take several rounds.
        while True:
            attempt = _taking_from_conda(wanted, inputs)
            lock = solve(attempt)
            as_wheels = _gpu_wheels(lock).keys() - inputs.wheels
            if as_wheels <= wanted:
                return attempt, lock, None
            wanted |= as_wheels
    except UnsolvableError:
        # PyPI's builds can help only if it was benchgrid that asked for conda-forge's.
        is_our_choice = wanted or (inputs.recipe.framework == "torch" and not is_users_own)
        if not inputs.with_gpu_builds or not is_our_choice:
            raise
    if not is_users_own:
        # A companion's wheel works only with torch's own, so all of them are wheels.
        inputs = replace(inputs, more_wheels=frozenset(CONDA_BUILDS))
    lock = solve(inputs)
    return inputs, lock, _reason_for_gpu_wheels(lock)


def _taking_from_conda(names: Collection[str], inputs: SolverInputs) -> SolverInputs:
    """Returns the inputs with conda-forge's CPU build of some packages, and of the torch that they need."""
    if not names:
        return inputs
    specs = []
    # The rules choose the build of torch that goes with the cell's BLAS.
    for rule in replace(inputs.recipe, framework="torch").rules:
        specs += [spec for spec in rule.conda if name_on_pypi(spec) == "torch"]
    specs += [CONDA_BUILDS[name] for name in sorted(names) if name != "torch"]
    asked = {conda_name(spec) for spec in inputs.conda_specs}
    return replace(inputs, more_conda=[spec for spec in specs if conda_name(spec) not in asked])


def _gpu_wheels(lock: Lock) -> dict[str, str]:
    """Returns the version of each wheel in a lock for which conda-forge has a CPU build."""
    return {package.name: package.version for package in lock.pypi if package.name in CONDA_BUILDS}


def _reason_for_gpu_wheels(lock: Lock) -> str | None:
    wheels = _gpu_wheels(lock)
    if not wheels:
        return None
    held = []
    offers = ""
    for name, version in wheels.items():
        held.append(f"{name} {version}")
        offers += _offer_of_conda(name, version, lock)
    return (
        f"holds PyPI's {', '.join(held)}, since no CPU build from conda-forge fits.{offers} "
        "Allow a version that it has, name a CPU index under `indexes`, "
        f"or accept PyPI's with `from_pypi: [{', '.join(wheels)}]`"
    )


def _offer_of_conda(name: str, version: str, lock: Lock) -> str:
    """Returns a sentence about the nearest versions that conda-forge has, unless it has this one."""
    found = conda.versions(f"{conda_name(CONDA_BUILDS[name])} * cpu*", lock.file.platform, lock.python)
    built = [each for each, fits in found.items() if fits and is_version(each)]
    if any(Version(each) == Version(version) for each in built):
        return ""
    near = nearest_versions(built, version)
    if not near:
        return f" For Python {lock.python} it has no {name}."
    return f" For Python {lock.python} it has {name} {near}."


def _should_take_twin(name: str, inputs: SolverInputs, lock: Lock) -> bool:
    """Checks whether a framework's wheel should give way to its twin for CPUs."""
    recipe = inputs.recipe
    if recipe.platform != "linux-64" or name in inputs.wheels:
        return False
    # It stays where it is the cell's own framework and the matrix names it, as `capture` does for a reporter's.
    if recipe.framework == name and any(pip_name(text) == name for text in recipe.pip):
        return False
    return any(package.name == name for package in lock.pypi)


def _solve_with_twin(name: str, twin: str, inputs: SolverInputs, lock: Lock, solve: Solver) -> Lock | None:
    """Solves with a framework's twin in its place, or returns None if no version of that fits."""
    for version in _versions_to_try(name, twin, inputs, lock):
        with contextlib.suppress(UnsolvableError, SourceBuildError):
            return solve(replace(inputs, more_pip=[f"{twin}=={version}"], replaced={name: version}))
    return None


def _versions_to_try(name: str, twin: str, inputs: SolverInputs, lock: Lock) -> Iterator[str]:
    """Yields the framework's locked version, and only then asks the index for the twin's earlier ones."""
    locked = lock.pins[name].version
    yield locked
    listed = listing.releases(twin, inputs.index_for(twin), lock.file.platform, lock.python)
    usable = [each.version for each in listed if each.has_fitting_wheel and not each.is_yanked]
    earlier = inputs.specifiers.get(name, SpecifierSet()) & f"<{Version(locked).public}"
    yield from sorted(earlier.filter(usable), key=Version, reverse=True)[:_EARLIER_RELEASES]

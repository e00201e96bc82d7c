"""Gives an image without CUDA the CPU build of every framework in it, whatever brought the framework in."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from benchgrid.frameworks import CPU_BUILDS
from benchgrid.images import conda, listing
from benchgrid.images.conflicts import SourceBuildError, UnsolvableError, UnusableError
from benchgrid.images.from_conda import nearest_versions
from benchgrid.images.inputs import SolverInputs
from benchgrid.images.lock import Lock
from benchgrid.images.names import is_version, name_on_pypi
from benchgrid.matrix.requirements import conda_name, pip_name

Solver = Callable[[SolverInputs], Lock]

_EARLIER_RELEASES = 3
_FROM_CONDA = {name: build.conda for name, build in CPU_BUILDS.items() if build.conda}


def solve(inputs: SolverInputs, solve_as_given: Solver) -> Lock:
    """Solves an image. Where no CPU build fits it takes PyPI's, and says so in the lock."""
    if inputs.recipe.cuda != "none":
        return solve_as_given(inputs)
    inputs, lock, reason = _with_cpu_torch(inputs, solve_as_given)
    for name, build in CPU_BUILDS.items():
        if build.wheel and _takes_other_wheel(name, inputs, lock):
            if with_twin := _with_other_wheel(name, build.wheel, inputs, lock, solve_as_given):
                lock = with_twin
            else:
                reason = reason or (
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
    wanted = _FROM_CONDA.keys() & set(map(pip_name, inputs.requirements)) - inputs.wheels
    try:
        while True:
            attempt = _taking(wanted, inputs)
            lock = solve(attempt)
            wheels = _FROM_CONDA.keys() & {package.name for package in lock.pypi} - inputs.wheels
            if wheels <= wanted:
                return attempt, lock, None
            wanted |= wheels
    except UnsolvableError:
        is_built_in = inputs.recipe.framework == "torch"
        is_users_own = "torch" in map(name_on_pypi, inputs.recipe.conda)
        if not inputs.with_gpu_builds or not (wanted or is_built_in) or (is_users_own and not wanted):
            raise
    # A companion's wheel works only with torch's own, so all of them are wheels.
    attempt = inputs if is_users_own else replace(inputs, more_wheels=frozenset(_FROM_CONDA))
    lock = solve(attempt)
    return attempt, lock, _reason(lock)


def _taking(names: Collection[str], inputs: SolverInputs) -> SolverInputs:
    """Returns the inputs with conda-forge's CPU build of some packages, and of the torch that they need."""
    if not names:
        return inputs
    rules = replace(inputs.recipe, framework="torch").rules
    torch = [spec for rule in rules for spec in rule.conda if name_on_pypi(spec) == "torch"]
    specs = [*torch, *(_FROM_CONDA[name] for name in sorted(names) if name != "torch")]
    asked = set(map(conda_name, inputs.conda_specs))
    return replace(inputs, more_conda=[spec for spec in specs if conda_name(spec) not in asked])


def _takes_other_wheel(name: str, inputs: SolverInputs, lock: Lock) -> bool:
    """Checks whether a framework's wheel should give way to its twin for CPUs.

    It stays where it is the cell's own framework and the matrix names it, as `capture` does for a reporter's.
    """
    recipe = inputs.recipe
    is_chosen = name in inputs.wheels or (recipe.framework == name and name in map(pip_name, recipe.pip))
    return recipe.platform == "linux-64" and not is_chosen and name in {p.name for p in lock.pypi}


def _with_other_wheel(name: str, twin: str, inputs: SolverInputs, lock: Lock, solve: Solver) -> Lock | None:
    """Solves with a framework's twin in its place, at its version or, since the twin may lag, a little earlier."""

    def versions() -> Iterator[str]:
        yield (locked := lock.pins[name].version)
        listed = listing.releases(twin, inputs.index_for(twin), lock.file.platform, lock.python)
        usable = [each.version for each in listed if each.has_fitting_wheel and not each.is_yanked]
        earlier = inputs.specifiers.get(name, SpecifierSet()) & f"<{Version(locked).public}"
        yield from sorted(earlier.filter(usable), key=Version, reverse=True)[:_EARLIER_RELEASES]

    for version in versions():
        with contextlib.suppress(UnsolvableError, SourceBuildError):
            return solve(replace(inputs, more_pip=[f"{twin}=={version}"], replaced={name: version}))
    return None


def _reason(lock: Lock) -> str | None:
    wheels = {package.name: package.version for package in lock.pypi if package.name in _FROM_CONDA}
    if not wheels:
        return None
    held = ", ".join(f"{name} {version}" for name, version in wheels.items())
    offers = "".join(_nearest_builds(name, version, lock) for name, version in wheels.items())
    return (
        f"holds PyPI's {held}, since no CPU build from conda-forge fits.{offers} Allow a version that it has, "
        f"name a CPU index under `indexes`, or accept PyPI's with `from_pypi: [{', '.join(wheels)}]`"
    )


def _nearest_builds(name: str, version: str, lock: Lock) -> str:
    """Returns a sentence about the versions that conda-forge has, unless it has this one."""
    found = conda.versions(f"{conda_name(_FROM_CONDA[name])} * cpu*", lock.file.platform, lock.python)
    built = [each for each, fits in found.items() if fits and is_version(each)]
    if Version(version) in map(Version, built):
        return ""
    near = nearest_versions(built, version)
    return f" For Python {lock.python} it has {f'{name} {near}' if near else f'no {name}'}."

"""Solves conda-forge packages with py-rattler."""

import asyncio
import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import rattler
from rattler import exceptions

from benchgrid import settings
from benchgrid.errors import LockError, tail
from benchgrid.images.conflicts import UnsolvableError
from benchgrid.images.lock import CondaPackage, Pin, Pins
from benchgrid.images.names import is_pypi_name, name_on_pypi
from benchgrid.matrix.requirements import conda_name

# The glibc of RHEL 8 and Debian 10, so that the local engine can install a lock on a cluster.
_VIRTUAL_PACKAGES = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}

_NETWORK_ERRORS = (exceptions.GatewayError, exceptions.FetchRepoDataError, exceptions.InvalidChannelError)
_INTERPRETER = {"python", "cpython", "libpython", "python_abi", "python-gil", "python-freethreading"}


@dataclass(frozen=True)
class CondaSolved:
    """A package in a conda solution, and its dependencies."""

    package: CondaPackage
    depends: Mapping[str, str]
    """The versions that it needs of each dependency, by name."""


def closure(solution: Iterable[CondaSolved], roots: Iterable[str]) -> set[str]:
    """Returns the names of the roots and of all that they depend on, directly or not."""
    depends = {solved.package.name: solved.depends for solved in solution}
    reached = set()
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name in depends and name not in reached:
            reached.add(name)
            pending += depends[name]
    return reached


@dataclass(frozen=True)
class Query:
    """A request to the conda solver: the packages to install, and the constraints on them."""

    platform: str
    specs: Sequence[str]
    constraints: Sequence[str] = ()
    cutoff: datetime | None = None

    def constrained_by(self, constraints: Iterable[str]) -> "Query":
        return replace(self, constraints=[*self.constraints, *constraints])

    def solve(self, preferred: Pins | None = None) -> list[CondaSolved]:
        """Solves the query, holding each package to its preferred build or version where the rest allow it.

        The packages that were asked for are fixed first, so that a preference for one of their dependencies
        never moves them.
        """
        preferred = preferred or {}
        roots = {conda_name(spec) for spec in self.specs}
        solution = self._solve([])
        held = []
        for solved in solution:
            package = solved.package
            if package.name in roots and (package.pypi or package.name) not in preferred:
                held.append(f"{package.name} =={package.version}")

        settled: set[str] = set()
        while unsettled := [solved.package for solved in solution if solved.package.name not in settled]:
            package = min(unsettled, key=lambda package: package.name not in roots)
            settled.add(package.name)
            pin = preferred.get(package.pypi or package.name)
            if not pin:
                continue
            for spec, is_met in _ways_to_hold(package, pin):
                try:
                    if not is_met:
                        solution = self._solve([*held, spec])
                except UnsolvableError:
                    continue
                held.append(spec)
                break
            else:
                if package.name in roots:
                    held.append(f"{package.name} =={package.version}")
        return solution

    def _solve(self, held: Sequence[str]) -> list[CondaSolved]:
        hashable = replace(self, specs=tuple(self.specs), constraints=tuple(self.constraints))
        outcome = _outcome(hashable, tuple(held))
        if isinstance(outcome, str):
            raise UnsolvableError("conda-forge", outcome)
        return list(outcome)


def _ways_to_hold(package: CondaPackage, pin: Pin) -> Iterator[tuple[str, bool]]:
    """Yields the constraints that hold a package to a pin, the closest first, and whether it meets each."""
    if pin.build:
        yield f"{package.name} =={pin.version} {pin.build}", pin == (package.version, package.build)
    yield f"{package.name} =={pin.version}", pin.version == package.version


@functools.lru_cache(maxsize=512)
def _outcome(query: Query, held: tuple[str, ...]) -> tuple[CondaSolved, ...] | str:
    """Returns a solution, or the solver's reason. One image's attempts ask the same thing many times."""
    try:
        records = asyncio.run(_solve_records(query, held))
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        return str(error)
    except _NETWORK_ERRORS as error:
        raise _network_error(error) from error
    solution = [_from_record(record) for record in records]
    return tuple(sorted(solution, key=lambda solved: solved.package.name))


async def _solve_records(query: Query, held: Sequence[str]) -> list[rattler.RepoDataRecord]:
    virtual_packages = []
    for name, version in _VIRTUAL_PACKAGES.items():
        fields = rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        virtual_packages.append(rattler.GenericVirtualPackage(*fields))
    return await rattler.solve(
        _channels(),
        query.specs,
        gateway=_gateway(),
        platforms=_subdirs(query.platform),
        constraints=[*query.constraints, *held],
        additional_packages=await _backdated_pins(query),
        exclude_newer=query.cutoff and query.cutoff.astimezone(UTC),
        timestamp_policy="allow-missing",
        virtual_packages=virtual_packages,
    )


async def _backdated_pins(query: Query) -> list[rattler.RepoDataRecord]:
    """Returns the builds that are pinned exactly, dated within the cutoff. The solver has no exemption from it."""
    specs = [*query.specs, *query.constraints]
    exact = [spec for spec in specs if re.fullmatch(r"\S+ ==[\w.+]+( \S+)?", spec)]
    if not query.cutoff or not exact:
        return []
    records = await _matching_records(exact, query.platform)
    for record in records:
        record.timestamp = min(record.timestamp or query.cutoff, query.cutoff)
    return records


async def _matching_records(specs: list[str], platform: str) -> list[rattler.RepoDataRecord]:
    records = []
    for of_subdir in await _gateway().query(_channels(), _subdirs(platform), specs, recursive=False):
        records += of_subdir
    return records


def versions(spec: str, platform: str, python: str) -> dict[str, bool]:
    """Returns each version that a spec allows, oldest first, and whether it is built for a Python such as `3.12`."""
    try:
        records = asyncio.run(_matching_records([spec], platform))
    except _NETWORK_ERRORS as error:
        raise _network_error(error) from error
    fits: dict[str, bool] = {}
    for record in sorted(records, key=lambda record: record.version):
        version = str(record.version)
        fits[version] = fits.get(version, False) or _is_built_for(record, python)
    return fits


def _is_built_for(record: rattler.RepoDataRecord, python: str) -> bool:
    depends = _depends(record)
    is_free_threaded, python = python.endswith("t"), python.removesuffix("t")
    if "python_abi" in depends:
        abi = next(spec for spec in record.depends if spec.startswith("python_abi"))
        return depends["python_abi"].startswith(f"{python}.") and abi.endswith("t") == is_free_threaded
    if is_free_threaded and "python-gil" in depends:
        return False
    allowed = rattler.VersionSpec(depends.get("python") or "*")
    return any(allowed.matches(rattler.Version(f"{python}.{patch}")) for patch in (0, 99))


def _network_error(error: Exception) -> LockError:
    reason = settings.redact(tail(str(error)))
    return LockError(f"cannot reach conda-forge. Check the network, or CONDA_MIRROR.\n{reason}")


def _channels() -> list[str]:
    return [settings.mirrors().get("CONDA_MIRROR", "conda-forge")]


def _subdirs(platform: str) -> list[rattler.Subdir]:
    return [rattler.Subdir(platform), rattler.Subdir("noarch")]


@functools.cache
def _gateway() -> rattler.Gateway:
    bundle = settings.ca_bundle()
    if bundle:
        os.environ.setdefault("SSL_CERT_FILE", str(bundle))
    return rattler.Gateway(settings.cache("downloads", "repodata"), client=rattler.Client.default_client())


def _from_record(record: rattler.RepoDataRecord) -> CondaSolved:
    name = record.name.normalized
    depends = _depends(record)
    if not record.sha256:
        raise LockError(f"conda-forge gives no SHA-256 for {record.file_name}. Pin another version.")
    on_pypi = None
    if name not in _INTERPRETER and depends.keys() & _INTERPRETER and is_pypi_name(name_on_pypi(name)):
        on_pypi = name_on_pypi(name)
    package = CondaPackage(
        name=name,
        version=str(record.version),
        build=str(record.build),
        file=f"{record.subdir}/{record.file_name}",
        sha256=record.sha256.hex(),
        size=record.size or 0,
        pypi=on_pypi,
    )
    return CondaSolved(package, depends)


def _depends(record: rattler.RepoDataRecord) -> dict[str, str]:
    """Returns the versions that a build needs of each dependency, by name."""
    bounds: dict[str, list[str]] = {}
    for spec in record.depends:
        parts = re.match(r"([\w.-]+) *([^\s\[]*)", spec)
        if parts:
            of_package = bounds.setdefault(parts[1], [])
            if parts[2]:
                of_package.append(parts[2])
    return {name: ",".join(listed) for name, listed in bounds.items()}

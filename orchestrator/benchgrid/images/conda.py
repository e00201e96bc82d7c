"""Solves conda-forge packages with py-rattler."""

import asyncio
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import rattler
from rattler import exceptions

from benchgrid import settings
from benchgrid.errors import LockError, tail
from benchgrid.images.conflicts import UnsolvableError
from benchgrid.images.lock import CondaPackage, Pins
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
    reached, pending = set[str](), list(roots)
    while pending:
        if (name := pending.pop()) in depends and name not in reached:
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

    def solve(self, preferred: Pins | None = None) -> list[CondaSolved]:
        """Solves the query, holding each package to its preferred build or version where the rest allow it.

        The packages that were asked for are fixed first, so that a preference for one of their dependencies
        never moves them.
        """
        preferred = preferred or {}
        roots = set(map(conda_name, self.specs))
        solution = self._solve([])
        held = [
            f"{package.name} =={package.version}"
            for package in (solved.package for solved in solution)
            if package.name in roots and (package.pypi or package.name) not in preferred
        ]
        settled: set[str] = set()
        while True:
            unsettled = [s.package for s in solution if s.package.name not in settled]
            if not unsettled:
                return solution
            package = min(unsettled, key=lambda package: package.name not in roots)
            settled.add(package.name)
            if not (pin := preferred.get(package.pypi or package.name)):
                continue
            version = f"{package.name} =={pin.version}"
            for spec, is_satisfied in [
                *([(f"{version} {pin.build}", pin == (package.version, package.build))] if pin.build else []),
                (version, pin.version == package.version),
            ]:
                try:
                    solution = solution if is_satisfied else self._solve([*held, spec])
                except UnsolvableError:
                    continue
                held.append(spec)
                break
            else:
                if package.name in roots:
                    held.append(f"{package.name} =={package.version}")

    def _solve(self, held: Sequence[str]) -> list[CondaSolved]:
        query = replace(self, specs=tuple(self.specs), constraints=tuple(self.constraints))
        if isinstance(outcome := _outcome(query, tuple(held)), str):
            raise UnsolvableError("conda-forge", outcome)
        return list(outcome)

    async def records(self, held: Sequence[str]) -> list[rattler.RepoDataRecord]:
        channels, platforms, gateway = _channels(), _subdirs(self.platform), _gateway()
        exact = [
            spec for spec in (*self.specs, *self.constraints) if re.fullmatch(r"\S+ ==[\w.+]+( \S+)?", spec)
        ]
        exempt = []
        if self.cutoff and exact:
            # The solver has no exemption from its cutoff, so exact pins are offered again, backdated.
            found = await gateway.query(channels, platforms, exact, recursive=False)
            exempt = [record for records in found for record in records]
            for record in exempt:
                record.timestamp = min(record.timestamp or self.cutoff, self.cutoff)
        return await rattler.solve(
            channels,
            self.specs,
            gateway=gateway,
            platforms=platforms,
            constraints=[*self.constraints, *held],
            additional_packages=exempt,
            exclude_newer=self.cutoff and self.cutoff.astimezone(UTC),
            timestamp_policy="allow-missing",
            virtual_packages=[
                rattler.GenericVirtualPackage(
                    rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
                )
                for name, version in _VIRTUAL_PACKAGES.items()
            ],
        )


@functools.lru_cache(maxsize=512)
def _outcome(query: Query, held: tuple[str, ...]) -> tuple[CondaSolved, ...] | str:
    """Returns a solution, or the solver's reason. One image's attempts ask the same thing many times."""
    try:
        records = asyncio.run(query.records(held))
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        return str(error)
    except _NETWORK_ERRORS as error:
        raise _network_error(error) from error
    return tuple(sorted(map(_from_record, records), key=lambda solved: solved.package.name))


def versions(spec: str, platform: str, python: str) -> dict[str, bool]:
    """Returns each version that a spec allows, oldest first, and whether it is built for a Python such as `3.12`."""
    try:
        found = asyncio.run(_gateway().query(_channels(), _subdirs(platform), [spec], recursive=False))
    except _NETWORK_ERRORS as error:
        raise _network_error(error) from error
    fits: dict[str, bool] = {}
    for record in sorted((record for records in found for record in records), key=lambda r: r.version):
        fits[str(record.version)] = fits.get(str(record.version), False) or _is_built_for(record, python)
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
    if bundle := settings.ca_bundle():
        os.environ.setdefault("SSL_CERT_FILE", str(bundle))
    return rattler.Gateway(settings.cache("downloads", "repodata"), client=rattler.Client.default_client())


def _from_record(record: rattler.RepoDataRecord) -> CondaSolved:
    name = record.name.normalized
    depends = _depends(record)
    if not record.sha256:
        raise LockError(f"conda-forge gives no SHA-256 for {record.file_name}. Pin another version.")
    is_python = name not in _INTERPRETER and bool(depends.keys() & _INTERPRETER)
    package = CondaPackage(
        name=name,
        version=str(record.version),
        build=str(record.build),
        file=f"{record.subdir}/{record.file_name}",
        sha256=record.sha256.hex(),
        size=record.size or 0,
        pypi=name_on_pypi(name) if is_python and is_pypi_name(name_on_pypi(name)) else None,
    )
    return CondaSolved(package, depends)


def _depends(record: rattler.RepoDataRecord) -> dict[str, str]:
    bounds: dict[str, list[str]] = {}
    for spec in record.depends:
        if parts := re.match(r"([\w.-]+) *([^\s\[]*)", spec):
            bounds.setdefault(parts[1], []).append(parts[2])
    return {name: ",".join(filter(None, listed)) for name, listed in bounds.items()}

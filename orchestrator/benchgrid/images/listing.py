"""Lists the releases of a package on PyPI or on one of the matrix's indexes."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import requests
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion
from pypi_simple import (
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    NoSuchProjectError,
    PyPISimple,
    UnsupportedContentTypeError,
    UnsupportedRepoVersionError,
)

from benchgrid import settings
from benchgrid.errors import LockError
from benchgrid.images.lock import index_variable
from benchgrid.images.pypi import NEWEST_GLIBC, is_version
from benchgrid.images.recipe import MACHINES
from benchgrid.matrix.changes import Index


@dataclass(frozen=True)
class Listed:
    """A release as an index lists it."""

    version: str
    is_yanked: bool
    has_wheels: bool
    has_fitting_wheel: bool


def releases(package: str, index: Index | None, platform: str, python: str) -> list[Listed]:
    """Returns a package's releases, judged for a Python such as `3.12`. Without an index they are PyPI's."""
    files: dict[str, list[DistributionPackage]] = defaultdict(list)
    for file in _files(package, index):
        if file.version and is_version(file.version):
            files[file.version].append(file)
    supported = _supported_tags(platform, python)
    return [
        Listed(
            version,
            is_yanked=all(file.is_yanked for file in found),
            has_wheels=any(file.package_type == "wheel" for file in found),
            has_fitting_wheel=any(_fits(file, supported, python) for file in found),
        )
        for version, found in files.items()
    ]


def index_of(package: str, indexes: Sequence[Index]) -> Index | None:
    return next((index for index in indexes if package in index.packages), None)


def _supported_tags(platform: str, python: str) -> set[tags.Tag]:
    systems = ["linux", "manylinux1", "manylinux2010", "manylinux2014"]
    systems += [f"manylinux_2_{minor}" for minor in range(5, NEWEST_GLIBC + 1)]
    platforms = [f"{system}_{MACHINES[platform]}" for system in systems]
    version, name = tuple(map(int, python.split("."))), f"cp{python.replace('.', '')}"
    return {*tags.cpython_tags(version, [name], platforms), *tags.compatible_tags(version, name, platforms)}


def _fits(file: DistributionPackage, supported: set[tags.Tag], python: str) -> bool:
    try:
        if supported.isdisjoint(parse_wheel_filename(file.filename)[3]):
            return False
    except (InvalidWheelFilename, InvalidVersion):
        return False
    try:
        bounds = SpecifierSet(file.requires_python or "")
    except InvalidSpecifier:
        return True
    # Like uv, this heeds only the lower bounds.
    return all(f"{python}.99" in bound for bound in bounds if bound.operator.startswith(">"))


def _files(package: str, index: Index | None) -> list[DistributionPackage]:
    url, session = settings.mirrors().get("PYPI_MIRROR", PYPI_SIMPLE_ENDPOINT), requests.Session()
    if index:
        url, prefix = index.url, f"UV_{index_variable(index)}"
        if password := os.environ.get(f"{prefix}_PASSWORD"):
            session.auth = (os.environ.get(f"{prefix}_USERNAME", ""), password)
    if bundle := settings.ca_bundle():
        session.verify = str(bundle)
    try:
        with PyPISimple(url, session=session) as client:
            return client.get_project_page(package, timeout=60).packages
    except NoSuchProjectError:
        return []
    except (requests.RequestException, UnsupportedContentTypeError, UnsupportedRepoVersionError) as error:
        raise LockError(f"cannot list the releases of {package}: {settings.redact(str(error))}") from error

"""Lists the releases of a package, from wherever a cell gets it."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import requests
from packaging.version import Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage, NoSuchProjectError, PyPISimple

from benchgrid import settings
from benchgrid.errors import LockError, UsageError
from benchgrid.images import conda
from benchgrid.images.lock import Image, index_variable
from benchgrid.images.pypi import is_version
from benchgrid.images.recipe import MACHINES


@dataclass(frozen=True)
class Release:
    version: str
    is_yanked: bool = False
    reason_to_skip: str | None = None


def between(package: str, ends: Sequence[str], image: Image) -> list[Release]:
    """Returns the releases from the first end to the second, whichever is newer. A pre-release must be an end."""
    known = {Version(release.version): release for release in _all(package, image)}
    for end in ends:
        release = known.get(Version(end)) if is_version(end) else None
        if not release or release.reason_to_skip:
            ordered = sorted(
                v for v, other in known.items() if not v.is_prerelease and not other.reason_to_skip
            )
            split = sum(version < Version(end) for version in ordered) if is_version(end) else len(ordered)
            near = ", ".join(known[version].version for version in ordered[max(0, split - 3) : split + 3])
            reason = f" ({release.reason_to_skip})" if release else ""
            raise UsageError(
                f"{package} has no release {end!r} that this cell can get{reason}. Near it are: {near}."
            )
    first, last = map(Version, ends)
    inside = [v for v in known if min(first, last) < v < max(first, last) and not v.is_prerelease]
    return [known[version] for version in (first, *sorted(inside, reverse=first > last), last)]


def _all(package: str, image: Image) -> list[Release]:
    platform = image.lock.file.platform
    python = image.lock.python
    for locked in image.lock.conda:
        if package in (locked.pypi, locked.name):
            return [
                Release(
                    version,
                    reason_to_skip=None if fits else f"conda-forge has no build of it for Python {python}",
                )
                for version, fits in conda.versions(locked.name, platform, python).items()
                if is_version(version)
            ]
    files: dict[str, list[DistributionPackage]] = defaultdict(list)
    for file in _files(package, image):
        if file.version and is_version(file.version):
            files[file.version].append(file)
    return [
        Release(
            version, all(file.is_yanked for file in found), _reason_to_skip(found, python, MACHINES[platform])
        )
        for version, found in files.items()
    ]


def _reason_to_skip(files: Sequence[DistributionPackage], python: str, machine: str) -> str | None:
    """Skips a release that has wheels but none for this cell, since it would take a compiler and a long time."""
    wheels = [file.filename for file in files if file.package_type == "wheel"]
    fitting = [
        wheel
        for wheel in wheels
        if (wheel.endswith("-any.whl") or ("manylinux" in wheel and machine in wheel))
        and any(tag in wheel for tag in (f"-cp{python.replace('.', '')}-", "-abi3-", "py3-none-"))
    ]
    return "it has no wheel for this Python" if wheels and not fitting else None


def _files(package: str, image: Image) -> list[DistributionPackage]:
    url, session = settings.mirrors().get("PYPI_MIRROR", PYPI_SIMPLE_ENDPOINT), requests.Session()
    for index in (index for index in image.indexes if package in index.packages):
        url, prefix = index.url, f"UV_{index_variable(index)}"
        if password := os.environ.get(f"{prefix}_PASSWORD"):
            session.auth = (os.environ.get(f"{prefix}_USERNAME", ""), password)
    if bundle := settings.ca_bundle():
        session.verify = str(bundle)
    try:
        with PyPISimple(url, session=session) as client:
            return client.get_project_page(package, timeout=60).packages
    except NoSuchProjectError as error:
        raise UsageError(f"the index has no package {package!r}. Check --package.") from error
    except requests.RequestException as error:
        raise LockError(f"cannot list the releases of {package}: {settings.redact(str(error))}") from error

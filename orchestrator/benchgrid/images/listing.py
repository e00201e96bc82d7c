"""Lists the releases of a package on PyPI or on another index."""

import contextlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from urllib.parse import unquote, urlsplit

import requests
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion
from pypi_simple import (
    ACCEPT_ANY,
    PYPI_SIMPLE_ENDPOINT,
    DistributionPackage,
    ProjectPage,
    RepositoryPage,
    UnsupportedRepoVersionError,
)
from requests.adapters import HTTPAdapter, Retry
from requests.utils import get_netrc_auth

from benchgrid import settings
from benchgrid.errors import LockError
from benchgrid.images.lock import index_variable
from benchgrid.images.names import is_version
from benchgrid.images.recipe import MACHINES
from benchgrid.matrix.changes import Index

# The glibc of Debian 12. Wheels for older systems are locked too, where there are any.
NEWEST_GLIBC = 36
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Listed:
    """A release as an index lists it."""

    version: str
    is_yanked: bool
    has_wheels: bool
    has_fitting_wheel: bool
    published: date | None = None
    hashes_of_metadata: Sequence[str] = ()
    """The SHA-256 of each wheel's metadata, if the index gives those."""


def releases(package: str, index: Index | None, platform: str, python: str) -> list[Listed]:
    """Returns a package's releases, judged for a Python such as `3.12`. Without an index they are PyPI's."""
    files: dict[str, list[DistributionPackage]] = defaultdict(list)
    for file in Listings().files(package, index):
        if file.version and is_version(file.version):
            files[file.version].append(file)
    supported = _supported_tags(platform, python)
    listed = []
    for version, found in files.items():
        is_yanked = all(file.is_yanked for file in found)
        has_wheels = any(file.package_type == "wheel" for file in found)
        has_fitting_wheel = any(_fits(file, supported, python) for file in found)
        published = min((file.upload_time.date() for file in found if file.upload_time), default=None)
        hashes = [(file.metadata_digests or {}).get("sha256", "") for file in found]
        listed.append(Listed(version, is_yanked, has_wheels, has_fitting_wheel, published, hashes))
    return listed


def index_of(package: str, indexes: Sequence[Index]) -> Index | None:
    """Returns the first of some indexes that names a package."""
    for index in indexes:
        if package in index.packages:
            return index
    return None


def _supported_tags(platform: str, python: str) -> set[tags.Tag]:
    systems = ["linux", "manylinux1", "manylinux2010", "manylinux2014"]
    systems += [f"manylinux_2_{minor}" for minor in range(5, NEWEST_GLIBC + 1)]
    platforms = [f"{system}_{MACHINES[platform]}" for system in systems]
    version = tuple(map(int, python.removesuffix("t").split(".")))
    abi = f"cp{python.replace('.', '')}"
    supported = set(tags.cpython_tags(version, [abi], platforms))
    supported.update(tags.compatible_tags(version, abi.removesuffix("t"), platforms))
    return supported


def _fits(file: DistributionPackage, supported: set[tags.Tag], python: str) -> bool:
    """Checks whether a file is a wheel that an image can install."""
    try:
        if supported.isdisjoint(parse_wheel_filename(file.filename)[3]):
            return False
    except (InvalidWheelFilename, InvalidVersion):
        return False
    try:
        bounds = SpecifierSet(file.requires_python or "")
    except InvalidSpecifier:
        return True
    newest_patch = f"{python.removesuffix('t')}.99"
    # Like uv, this heeds only the lower bounds.
    return all(newest_patch in bound for bound in bounds if bound.operator.startswith(">"))


class Listings:
    """The files that indexes list. Each page is fetched once, and several threads may ask at once."""

    def __init__(self) -> None:
        self._pages: dict[str, list[DistributionPackage]] = {}
        self._turns: dict[str, threading.Lock] = {}
        self._session = requests.Session()
        retries = Retry(3, backoff_factor=0.5, status_forcelist=_PASSING_FAULTS, raise_on_status=False)
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retries, pool_maxsize=50))
        bundle = settings.ca_bundle()
        if bundle:
            self._session.verify = str(bundle)

    def files(self, package: str, index: Index | None) -> list[DistributionPackage]:
        """Returns a package's files on an index, or without one on PyPI.

        Raises LockError with the remedy if the index does not say which it has.
        """
        if index and index.problem:
            raise LockError(
                f"{package} would be looked for on the index {index.name!r}, but {index.problem}. "
                f"Under `indexes`, name an index for it, or give {index.name!r} another address."
            )
        if index and index.is_flat:
            files = self._page(index.url, package, index)
            return [file for file in files if canonicalize_name(file.project or "") == package]
        base = index.url if index else settings.mirrors().get("PYPI_MIRROR", PYPI_SIMPLE_ENDPOINT)
        return self._page(f"{base.rstrip('/')}/{canonicalize_name(package)}/", package, index)

    def _page(self, url: str, package: str, index: Index | None) -> list[DistributionPackage]:
        with self._turns.setdefault(url, threading.Lock()):
            if url not in self._pages:
                self._pages[url] = self._fetch(url, package, index)
        return self._pages[url]

    def _fetch(self, url: str, package: str, index: Index | None) -> list[DistributionPackage]:
        login = _login(index) if index else None
        if index and index.needs_login and not login and not get_netrc_auth(url):
            # Such an index may pass a stranger on to PyPI.
            raise LockError(f"the index {index.name!r} needs credentials. {_how_to_log_in(index)}")
        accept, page_of = ACCEPT_ANY, package
        if index and index.is_flat:
            accept, page_of = "text/html", ""
        try:
            response = self._session.get(url, auth=login, headers={"Accept": accept}, timeout=_timeout())
            if _means_absent(response.status_code, index):
                return []
            response.raise_for_status()
            return _files_in(response, page_of or None)
        except (OSError, ValueError, UnsupportedRepoVersionError) as error:
            raise LockError(_why_not_listed(package, index, error)) from error


def _means_absent(status: int, index: Index | None) -> bool:
    """Checks whether an answer says that the index lacks the package, as opposed to being at fault."""
    if not index:
        return status == 404
    if index.is_flat:
        return False
    # PyTorch's indexes are in a bucket, which forbids what it lacks.
    is_bucket = bool(re.search(r"/whl(/|$)", index.url)) and not _login(index)
    return status == 404 or status in index.ignored_codes or (status == 403 and is_bucket)


def _login(index: Index) -> tuple[str, str] | None:
    """Returns an index's credentials: its own, or those of the machine's mirror on the same server."""
    login = settings.index_login(index.name)
    if login:
        return login
    mirror, own = urlsplit(settings.mirrors().get("PYPI_MIRROR", "")), urlsplit(index.url)
    if mirror.username and (mirror.scheme, mirror.netloc.rpartition("@")[2]) == (own.scheme, own.netloc):
        return unquote(mirror.username), unquote(mirror.password or "")
    return None


def _timeout() -> int:
    seconds = os.environ.get("UV_HTTP_TIMEOUT", "")
    return int(seconds) if seconds.isdecimal() and int(seconds) else 60


def _files_in(response: requests.Response, package: str | None) -> list[DistributionPackage]:
    if "json" in response.headers.get("Content-Type", ""):
        return ProjectPage.from_json_data(response.json(), response.url).packages
    files = []
    for link in RepositoryPage.from_html(response.content, response.url).links:
        # On a flat page, a link's text need not be the file's name.
        name = unquote(urlsplit(link.url).path.rpartition("/")[2])
        if name.endswith((".whl", ".tar.gz", ".zip")):
            link = replace(link, text=name)
        file = DistributionPackage.from_link(link, package)
        with contextlib.suppress(ValueError):
            file.upload_time = datetime.fromisoformat(link.get_str_attrib("data-upload-time") or "")
        files.append(file)
    return files


def _why_not_listed(package: str, index: Index | None, error: Exception) -> str:
    reason = settings.redact(str(error))
    if not index:
        return f"cannot list the releases of {package}: {reason}"
    remedy = "Check the network, or name another index for the package under `indexes`."
    if isinstance(error, requests.HTTPError) and error.response.status_code in (401, 403):
        remedy = _how_to_log_in(index)
    return f"cannot list the releases of {package} on the index {index.name!r}: {reason}. {remedy}"


def _how_to_log_in(index: Index) -> str:
    prefix = f"UV_{index_variable(index)}"
    return f"Set {prefix}_USERNAME and {prefix}_PASSWORD."

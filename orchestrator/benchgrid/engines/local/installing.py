"""Installs an environment, and makes sure that the downloads to which it links are still what was downloaded."""

import base64
import contextlib
import csv
import filecmp
import itertools
import json
import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchgrid import settings
from benchgrid.engines import building
from benchgrid.engines.local import seal
from benchgrid.engines.protocol import Build
from benchgrid.files import remove_tree
from benchgrid.images.lock import Image

COMPLETE = f"{seal.OWN_FILES}complete"
"""Written last. An environment cannot be built aside and moved, since its files hold its path."""
ENVIRONMENTS = "[0-9a-f]" * 20
"""Matches the names of the environments in the cache."""


def edition_of(prefix: Path) -> int | None:
    """Returns a number that is new each time an environment is installed, or None if it is not complete."""
    try:
        return (prefix / COMPLETE).stat().st_mtime_ns
    except FileNotFoundError:
        return None


def is_intact(prefix: Path) -> bool:
    return edition_of(prefix) is not None and not seal.changed_files(prefix)


class InstalledEnvironment:
    """The check of an image's environment, and its installation if it is missing or has changed."""

    def __init__(self, image: Image, prefix: Path, build: Build) -> None:
        self._image, self._prefix, self._build = image, prefix, build
        self._edition: int | None = None
        self._changed: list[str] = []
        """The files that differ from the seal of that edition."""

    def is_intact(self) -> bool:
        """Compares the environment with its seal. A second call does so only if another run has installed it."""
        edition = edition_of(self._prefix)
        if edition != self._edition:
            self._edition = edition
            self._changed = [] if edition is None else seal.changed_files(self._prefix)
        return edition is not None and not self._changed

    def install(self) -> None:
        """Installs and seals the environment, in place of anything that `is_intact` found."""
        image, prefix, build = self._image, self._prefix, self._build
        if self._changed and self._changed != [seal.SEAL]:
            build.announce(f"installing {image.name} again, since {self._changed[0]} has changed in it")
            _discard_downloads(prefix, self._changed)
        else:
            building.announce_build(image, build)
        try:
            summary, files = self._link(_files_of_latest(prefix))
            damaged = list(_unlike_their_packages(prefix, files))
            if damaged:
                build.announce(
                    f"downloading the package of {damaged[0]} again, since that has changed in the cache"
                )
                _discard_downloads(prefix, damaged)
                # What differs after this is the archive's own doing, and that has the lock's hash.
                summary, files = self._link(files)
            seal.write(prefix, summary, files)
            (prefix / COMPLETE).write_text(image.name)
        except BaseException:
            remove(prefix)
            raise

    def _link(self, known: Mapping[str, seal.Sealed]) -> tuple[str, dict[str, seal.Sealed]]:
        """Makes the environment anew from the downloads, and returns its summary and its files for a seal."""
        image, prefix, build = self._image, self._prefix, self._build
        what = f"installing {image.name}"
        remove(prefix)
        with building.context_of(image) as locks, building.downloading(build) as downloads:
            layers = building.split_locks(what, image, locks, build)
            building.install_step(what, ["everything", layers, prefix, downloads], build)
        return seal.summarise(prefix), seal.read_files(prefix, known)


def remove(prefix: Path) -> None:
    (prefix / COMPLETE).unlink(missing_ok=True)  # First, so that what an interruption leaves is not trusted.
    remove_tree(prefix)


def _files_of_latest(prefix: Path) -> dict[str, seal.Sealed]:
    """Returns the files of the other environment that was used last, so that those in common are not read again."""
    others = []
    for other in prefix.parent.glob(ENVIRONMENTS):
        with contextlib.suppress(OSError):
            if other != prefix:
                others.append((building.lease_file(other.name).stat().st_mtime, other))
    if not others:
        return {}
    _, latest = max(others)
    return seal.read(latest) if is_intact(latest) else {}


def _unlike_their_packages(prefix: Path, files: Mapping[str, seal.Sealed]) -> Iterator[str]:
    """Yields the files that have none of the hashes which their packages list for them."""
    hashes = defaultdict(set)
    for path, sha256 in itertools.chain(_hashes_from_conda(prefix), _hashes_from_wheels(prefix)):
        hashes[path].add(sha256)
    for path, listed in hashes.items():
        # The installer compiles bytecode anew where a package's own does not fit.
        is_replaced = path.endswith(".pyc") or path not in files or stat.S_ISLNK(files[path].status[0])
        if not is_replaced and files[path].contents not in listed:
            yield path


def _hashes_from_conda(prefix: Path) -> Iterator[tuple[str, str]]:
    for record in prefix.glob("conda-meta/*.json"):
        for file in json.loads(record.read_bytes()).get("paths_data", {}).get("paths", []):
            sha256 = file.get("sha256_in_prefix") or file.get("sha256")
            if sha256:
                yield file["_path"], sha256


def _hashes_from_wheels(prefix: Path) -> Iterator[tuple[str, str]]:
    for record in prefix.glob("lib/python*/site-packages/*.dist-info/RECORD"):
        site = record.parents[1].relative_to(prefix)
        if (prefix / site.parent).is_symlink() or not _is_from_wheel(record):
            continue
        for row in csv.reader(record.read_text("utf-8", errors="replace").splitlines()):
            if len(row) > 1 and row[1].startswith("sha256="):
                with contextlib.suppress(ValueError):
                    sha256 = base64.urlsafe_b64decode(row[1].removeprefix("sha256=") + "==")
                    yield os.path.normpath(f"{site}/{row[0]}"), sha256.hex()


def _is_from_wheel(record: Path) -> bool:
    """Checks whether uv installed a package. conda's packages change their files after this list is written."""
    installer = record.with_name("INSTALLER")
    return installer.is_file() and installer.read_bytes().strip() == b"uv"


def _discard_downloads(prefix: Path, changed: list[str]) -> None:
    """Removes from the cache every link to a changed file or to a copy of it, with the packages that hold them."""
    downloads = settings.cache("downloads")
    packages = {*downloads.glob("conda/*/"), *downloads.glob("uv/archive-*/*")}
    damaged = set()
    for path in changed:
        if not os.path.isfile(prefix / path):
            continue
        damaged.add(_identity(prefix / path))
        # The seal of any other environment that links to the file then has to read it.
        with contextlib.suppress(OSError):
            os.utime(prefix / path)
        # A conda package has a module under its whole path or under `site-packages`, and a wheel has it at its top.
        module = path.rpartition("site-packages/")[2]
        for package, name in itertools.product(packages, {path, f"site-packages/{module}", module}):
            if os.path.isfile(package / name) and filecmp.cmp(package / name, prefix / path):
                damaged.add(_identity(package / name))

    # uv also keeps each file under the hash that it came with, and would link a new download to it again.
    for folder, _, names in os.walk(downloads):
        for name in names:
            file = Path(folder, name)
            with contextlib.suppress(FileNotFoundError):
                if _identity(file) in damaged:
                    file.unlink()
                    for package in packages.intersection(file.parents):
                        remove_tree(package)


def _identity(file: Path) -> tuple[int, int]:
    """Returns what all hard links to a file have in common."""
    status = file.lstat()
    return status.st_dev, status.st_ino

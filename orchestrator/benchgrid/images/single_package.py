"""Fetches single packages, for experiments in an interpreter that benchgrid must not change.

An installed package may be a private one, under whose name a stranger has published. So only wheels are fetched,
which runs no code, and another release is used only if the index also has the very one that is installed.
"""

import functools
import importlib.metadata
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from benchgrid import settings
from benchgrid.errors import LockError, tail
from benchgrid.files import digest
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.facts import Facts

if TYPE_CHECKING:
    from benchgrid.images.listing import Listed


class Fetched(NamedTuple):
    """A release's wheel, unpacked into a folder of the cache."""

    version: str
    folder: Path


class Wheels:
    """The other releases that one interpreter can be given. Each method raises LockError."""

    def __init__(self, python: str, facts: Facts, platform: str) -> None:
        self._python, self._facts, self._platform = python, facts, platform
        self._minor = ".".join(facts["python"].split(".")[:2]) + ("t" if "free_threaded" in facts else "")
        self.releases = functools.cache(self._releases)
        self.fetch = functools.cache(self._fetch)

    @classmethod
    def for_container(cls, minor: str, platform: str) -> Self:
        """Returns the wheels for a version of Python that is not at hand."""
        return cls(sys.executable, {"python": minor.removesuffix("t"), "packages": {}}, platform)

    @property
    def from_index(self) -> dict[str, str]:
        """The version of each installed package that came from an index. No other is ever looked up."""
        return {name: self._facts["packages"][name] for name in self._facts.get("fingerprints", {})}

    def fetch_again(self, name: str, version: str, fingerprint: str) -> Path:
        """Returns the folder of the very wheel that a run has seen."""
        # Imported late, since it loads all the instruments.
        from benchgrid.probe.observe import fingerprint_of

        folder = self._unpacked(name, version)
        if list(map(fingerprint_of, importlib.metadata.distributions(path=[str(folder)]))) != [fingerprint]:
            raise LockError(f"the index has another {name} {version} than the one that was installed")
        return folder

    def _releases(self, name: str) -> list["Listed"]:
        """Returns the releases of a package that have a wheel for the interpreter, the newest first."""
        from benchgrid.images import listing  # The clients of the indexes are slow to load.

        installed = self._facts["packages"].get(name)
        if installed and name not in self.from_index:
            raise LockError(f"{name} was not installed from an index, so it is not looked up on one")
        listed = listing.releases(name, None, self._platform, self._minor)
        if installed:
            fingerprint = self._facts["fingerprints"][name]
            hashes = [each for release in listed for each in release.hashes_of_metadata]
            if not any(each.startswith(fingerprint) for each in hashes):
                self.fetch_again(name, installed, fingerprint)
        fitting = [release for release in listed if release.has_fitting_wheel]
        return sorted(fitting, key=lambda release: Version(release.version), reverse=True)

    def _fetch(self, name: str, specifier: str) -> Fetched | None:
        """Returns the newest release that a specifier allows, or None if the installed one will do."""
        allowed, installed = SpecifierSet(specifier), self._facts["packages"].get(name)
        if installed and allowed.contains(installed, prereleases=True):
            return None
        is_exact = specifier.startswith("==") and "*" not in specifier
        versions = [release.version for release in self.releases(name) if is_exact or not release.is_yanked]
        for version in allowed.filter(versions):
            return Fetched(version, self._unpacked(name, version))
        raise LockError(f"the index has no wheel of {name}{specifier} for Python {self._minor}")

    def _unpacked(self, name: str, version: str) -> Path:
        from uv import find_uv_bin

        from benchgrid.images.pypi import uv_environment

        env = uv_environment()
        kept = settings.cache("packages") / digest([name, version, self._minor, env.get("PYPI_MIRROR")])[:20]
        if kept.exists():
            return kept
        show_progress(f"fetching {name} {version}")
        with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
            folder = Path(scratch, "package")
            command = [find_uv_bin(), "pip", "install", "--python", self._python, "--target", str(folder)]
            command += [
                "--no-config",
                "--no-deps",
                "--only-binary=:all:",
                "--link-mode=copy",
                "--color=never",
            ]
            command += ["--quiet", "--compile-bytecode", f"--cache-dir={settings.cache('downloads', 'uv')}"]
            command += [f"--python-version={self._minor.removesuffix('t')}", "--", f"{name}=={version}"]
            done = subprocess.run(
                command, cwd=scratch, env=env, capture_output=True, stdin=subprocess.DEVNULL
            )
            if done.returncode:
                reason = settings.redact(tail(done.stderr.decode(errors="replace"), 3))
                raise LockError(f"{name} {version} cannot be fetched: {reason}")
            if not kept.exists():  # Another command may have fetched it meanwhile.
                folder.rename(kept)
        return kept

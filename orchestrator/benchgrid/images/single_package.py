"""Fetches one package by itself, for an experiment in an interpreter that benchgrid must not change."""

import importlib.metadata
import subprocess
import tempfile
from pathlib import Path

from uv import find_uv_bin

from benchgrid import settings
from benchgrid.errors import LockError, tail
from benchgrid.files import digest
from benchgrid.images.pypi import uv_environment
from benchgrid.probe.observe import fingerprint_of


def fetch(name: str, version: str, fingerprint: str, python: str) -> Path:
    """Returns a folder that holds a release's wheel, unpacked. Raises LockError.

    The name may be a private package's. So nothing is built, and the wheel must be the one that a run has seen.
    """
    kept = settings.cache("packages") / digest([name, version, fingerprint, python])[:20]
    if kept.exists():
        return kept
    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        folder = Path(scratch, "package")
        command = [
            find_uv_bin(),
            "pip",
            "install",
            "--python",
            python,
            "--target",
            str(folder),
            "--no-config",
        ]
        command += [
            "--no-deps",
            "--only-binary",
            ":all:",
            "--link-mode",
            "copy",
            "--color",
            "never",
            "--quiet",
        ]
        command += ["--cache-dir", str(settings.cache("downloads", "uv")), "--", f"{name}=={version}"]
        done = subprocess.run(
            command, cwd=scratch, env=uv_environment(), capture_output=True, stdin=subprocess.DEVNULL
        )
        if done.returncode:
            reason = settings.redact(tail(done.stderr.decode(errors="replace"), 3))
            raise LockError(f"{name} {version} cannot be fetched: {reason}")
        if [fingerprint_of(each) for each in importlib.metadata.distributions(path=[str(folder)])] != [
            fingerprint
        ]:
            raise LockError(f"the index has another {name} {version} than the one that was installed")
        folder.rename(kept)
    return kept

"""Finds a base image that is available, pins it, and builds one where no registry is in reach."""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

import docker
from docker.errors import DockerException

from benchgrid import settings
from benchgrid.engines import building
from benchgrid.engines.docker import daemon
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError
from benchgrid.files import digest
from benchgrid.matrix.cell import DEFAULT_BASE
from benchgrid.notices import notify

OWN_BASE = "benchgrid-base:bookworm"
BASE_LABEL = f"{daemon.LABEL}.base"
_PACKAGES = "ca-certificates,python3-pip"
_RETRY_AFTER = 24 * 3600


def replacement(client: docker.APIClient, base: str, is_required: bool) -> str | None:
    """Returns the image to build on in place of the matrix's base, or None if that base will do.

    Raises EngineError if no base is available. With `is_required`, a registry that failed recently is asked again,
    unless benchgrid's own base can serve.
    """
    override = settings.base_override()
    if override:
        if not _is_available(client, override, remember=False):
            remedy = "Run `benchgrid base`" if override == OWN_BASE else "Correct or unset it"
            raise EngineError(f"BENCHGRID_BASE is {override}, which cannot be had. {remedy}, for containers.")
        return override
    fallback = base == DEFAULT_BASE and daemon.image_id(client, OWN_BASE)
    if _is_available(client, base, remember=bool(fallback) or not is_required):
        return None
    if fallback:
        notify(f"{base} cannot be pulled, so images are built on {OWN_BASE}.")
        return OWN_BASE
    remedy = f"`docker pull {base}`"
    if base == DEFAULT_BASE:
        remedy += " or `benchgrid base`"
    raise EngineError(f"the base image {base} cannot be pulled. For containers, run {remedy}.")


def pinned(base: str) -> str:
    """Returns a base image's name with its digest from the registry, or unchanged if there is no answer.

    A machine that replaces the default base has said that it reaches no registry, so none is asked for that.
    """
    if "@" in base or (base == DEFAULT_BASE and settings.base_override()):
        return base
    with contextlib.suppress(EngineError), daemon.connect(timeout=20) as client:
        found = _registry_digest(client, base, remember=False)
        if found:
            return f"{base}@{found}"
    return base


def make_own(build: Build) -> None:
    """Builds OWN_BASE from Debian's packages, through this machine's own apt mirror."""
    if not shutil.which("mmdebstrap"):
        raise EngineError(
            "`benchgrid base` needs mmdebstrap: apt-get install mmdebstrap debian-archive-keyring"
        )
    with daemon.connect() as client, tempfile.TemporaryDirectory(prefix="benchgrid-") as folder:
        archive = Path(folder, "base.tar")
        command = ["mmdebstrap", "--variant=apt", f"--include={_PACKAGES}", "bookworm", str(archive)]
        if os.environ.get("DEBIAN_MIRROR"):
            command.append(os.environ["DEBIAN_MIRROR"])
        building.run_step("mmdebstrap", command, os.environ, build)
        repository, _, tag = OWN_BASE.partition(":")
        changes = ["ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 'CMD ["bash"]']
        with daemon.attempting("import the base image"):
            answer = client.import_image_from_file(str(archive), repository, tag, changes)
        if '"errorDetail"' in answer:
            raise EngineError(f"Docker could not import the base image: {answer}")


def _is_available(client: docker.APIClient, base: str, *, remember: bool) -> bool:
    """Checks whether the daemon has a base or an image built on it, or can pull it."""
    if daemon.image_id(client, base) or daemon.images_with(client, BASE_LABEL, base):
        return True
    return bool(_registry_digest(client, base, remember=remember))


def _registry_digest(client: docker.APIClient, base: str, *, remember: bool) -> str | None:
    """Returns an image's digest from its registry, or None if the lookup fails.

    With `remember`, a lookup that failed in the last day is not repeated, so that a run which needs nothing
    new uses no network.
    """
    failure_marker = settings.cache("unreachable") / digest([daemon.address(), base])
    if remember and failure_marker.exists() and time.time() - failure_marker.stat().st_mtime < _RETRY_AFTER:
        return None
    try:
        found = str(client.inspect_distribution(base)["Descriptor"]["digest"])
    except (DockerException, OSError):
        failure_marker.touch()
        return None
    failure_marker.unlink(missing_ok=True)
    return found

"""Builds an image with BuildKit, which the Docker SDK cannot drive."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchgrid import settings
from benchgrid.engines import building
from benchgrid.engines.docker import daemon
from benchgrid.engines.docker.cleaning import BUILDING
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError, LockError
from benchgrid.files import locked, remove_tree
from benchgrid.hardware.host import this_machine


def run(name: str, context: Path, base: str, options: Sequence[str], build: Build) -> None:
    """Builds the Dockerfile in a folder on a base. `options` say what to make of it.

    Mirrors and the CA go in as secrets, since build arguments can be read back from an image.
    """
    variables = settings.mirrors() | settings.transfer_settings()
    with (
        locked(building.lease_file(BUILDING), shared=True, wait=build.cancel.sleep),
        command(build) as buildx,
        tempfile.NamedTemporaryFile("w", prefix="benchgrid-") as secret,
    ):
        for variable, value in variables.items():
            print(f"{variable}={value}", file=secret, flush=True)
        arguments = ["build", "--builder=default", "--progress=plain", f"--build-arg=BASE={base}", *options]
        # The host's network reaches what the host does: a proxy on loopback, or a mirror behind a VPN.
        arguments += [f"--network={os.environ.get('BENCHGRID_BUILD_NETWORK') or 'host'}"]
        # Docker keeps these particular arguments out of an image's history.
        for variable in settings.PROXY_VARIABLES:
            if variable in os.environ:
                arguments += [f"--build-arg={variable}"]
        arguments += [f"--secret=id=mirrors,src={secret.name}"]
        bundle = settings.ca_bundle()
        if bundle:
            arguments += [f"--secret=id=ca,src={bundle}"]
        env = {**daemon.client_env(), "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
        building.run_step(f"building {name}", [*buildx, *arguments, context], env, build)


@contextlib.contextmanager
def command(build: Build) -> Iterator[list[str]]:
    """Yields the command that runs buildx.

    That is the Docker client's own plugin, or else one from conda-forge, which runs without a client.
    """
    if _client_has_buildx():
        yield ["docker", "buildx"]
        return
    folder = settings.cache("tools") / "buildx"
    with building.leased("buildx", (folder / "complete").exists, lambda: _fetch(folder, build), build.cancel):
        yield [str(folder / "bin/docker-buildx")]


def _client_has_buildx() -> bool:
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "buildx", "version"], capture_output=True).returncode == 0


def _fetch(folder: Path, build: Build) -> None:
    from benchgrid.images.conda import Query

    platform = this_machine().platform
    try:
        packages = [solved.package.model_dump() for solved in Query(platform, ["docker-buildx"]).solve()]
    except LockError as error:
        raise EngineError(f"Docker has no buildx plugin, and it could not be fetched: {error}") from error
    remove_tree(folder)
    with tempfile.TemporaryDirectory(prefix="benchgrid-") as layer, building.downloading(build) as downloads:
        Path(layer, "conda.json").write_text(json.dumps({"platform": platform, "packages": packages}))
        building.install_step("fetching buildx", ["conda", layer, folder, downloads], build)
    (folder / "complete").touch()

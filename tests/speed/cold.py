"""Building the shipped CPU images on an empty daemon. It starts daemons of its own, so it needs root."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from race import PROGRAMS, Contender, Race, call, copy_shipped, timed
from support import daemons

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines.docker import bases, buildx, daemon
from benchgrid.engines.protocol import Build
from benchgrid.hardware.host import this_machine


def cold_builds(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    copy_shipped(folder)
    images = sorted(folder.glob(f"images/*-cpu-*-{this_machine().platform}"))
    contexts = [_sharing_only_the_base(image, folder / "alone" / image.name) for image in images]
    with buildx.command(Build(folder / "buildx.log", Cancel(), print)) as builder:
        command = [
            *builder,
            "build",
            "--builder=default",
            "--network=host",
            f"--build-arg=BASE={bases.OWN_BASE}",
        ]
    command += [f"--build-arg={name}={address}" for name, address in settings.mirrors().items()]
    command += [f"--secret=id=ca,src={bundle}" for bundle in [settings.ca_bundle()] if bundle]

    def together(env: Mapping[str, str]) -> None:
        call(
            folder, [PROGRAMS / "benchgrid", "build", f"cpu-{this_machine().cpu}", "--engine", "docker"], env
        )

    def alone(env: Mapping[str, str]) -> None:
        with ThreadPoolExecutor(this_machine().cores) as pool:
            list(
                pool.map(
                    lambda context: call(context, [*command, f"--tag={context.name}", "."], env), contexts
                )
            )

    yield Race(
        "0.65 in time, 0.55 stored",
        {"docker": _on_an_empty_daemon(together)},
        {"a Dockerfile each": _on_an_empty_daemon(alone)},
    )


def _sharing_only_the_base(image: Path, context: Path) -> Path:
    """The same steps, after a first one that is the image's own, and with a download cache of its own."""
    shutil.copytree(image, context / image.name)
    shutil.copy(image.parent / "install.py", context)
    text = (image / "Dockerfile").read_text()
    text = text.replace(" AS base\n", f" AS base\nRUN echo {image.name} > /name\n")
    (context / "Dockerfile").write_text(text.replace("id=benchgrid", f"id={image.name}"))
    return context


def _on_an_empty_daemon(build: Callable[[Mapping[str, str]], None]) -> Contender:
    def contend() -> dict[str, float]:
        with daemons.private(daemon.connect(), bases.OWN_BASE) as private:
            stored, received = private.client.df()["LayersSize"], _bytes_received()
            return timed(build, {**os.environ, **private.env, "BENCHGRID_BASE": bases.OWN_BASE})() | {
                "GB downloaded": (_bytes_received() - received) / 1e9,
                "GB stored": (private.client.df()["LayersSize"] - stored) / 1e9,
            }

    return contend


def _bytes_received() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return sum(counter.bytes_recv for name, counter in counters.items() if name != "lo")

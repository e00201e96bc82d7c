"""Builds each image once, under a tag made of its contents, and runs cells in containers of it."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

from benchgrid.cancel import Cancel
from benchgrid.engines import building
from benchgrid.engines.docker import bases, container, daemon, gpu_access
from benchgrid.engines.docker.builder import ImageBuilder
from benchgrid.engines.protocol import SUPERVISE, USER_ID, Build, Environment, Limits, Sandbox
from benchgrid.errors import EngineError, tail_in_one_line
from benchgrid.files import digest
from benchgrid.hardware import gpus
from benchgrid.hardware.host import Host, this_machine
from benchgrid.images.lock import Image
from benchgrid.images.single_package import Wheels
from benchgrid.matrix.cell import Cell
from benchgrid.notices import notify
from benchgrid.probe.machine import EMPTY


class DockerEngine:
    """Runs cells on a Docker daemon, which may be on another machine."""

    name = "docker"
    needs_locks = True
    isolates = True
    python: str | None = None
    wheels: Wheels | None = None

    def __init__(self, base: str, *, is_required: bool) -> None:
        self._client = daemon.connect()
        self._registry = os.environ.get("BENCHGRID_REGISTRY", "").rstrip("/")
        daemon.refuse_podman(self._client)
        self._replacement = bases.replacement(self._client, base, is_required)
        self._base = self._replacement or base
        with daemon.attempting("describe itself"):
            self._info = self._client.info()
        self._is_here = daemon.address().startswith("unix:") and sys.platform == "linux"
        device_files = gpus.device_files() if self._is_here else ()
        self._gpu_support = gpu_access.GpuSupport(self._info, device_files)
        container.sweep(self._client)

    def host(self) -> Host:
        return self._host

    def unavailable_reason(self, cell: Cell) -> str | None:
        return None

    def standing_note(self, cell: Cell) -> str | None:
        return None

    def caveats(self, cell: Cell) -> list[str]:
        cpu = cell.values["cpu"]
        is_foreign = cpu != "any" and (cpu == "arm64") != (self.host().cpu == "arm64")
        if is_foreign and cell.changes.apt:
            return ["apt packages are installed for the host's architecture"]
        return []

    def installed_versions(self) -> Mapping[str, str]:
        return {}

    def inherited_variables(self) -> Mapping[str, str]:
        return {}

    def machine(self) -> Mapping[str, str]:
        return {"home": EMPTY, "cpus": str(self.host().cores)}

    def environment(self, image: Image | None, cancel: Cancel) -> Environment:
        assert image
        base = self._identity_of(self._base_of(image), cancel)
        key = digest([image.digest, base, self.host().platform])[:20]
        name = "-".join(re.findall("[a-z0-9]+(?:[.][0-9]+)?", image.name.lower()))[:200]
        return Environment(f"benchgrid-{name}:{key}", container.PYTHON, image.lock.file.platform)

    @contextlib.contextmanager
    def prepare(self, image: Image | None, build: Build) -> Iterator[Environment]:
        assert image
        environment = self.environment(image, build.cancel)
        tag = environment.id

        def exists() -> bool:
            return bool(daemon.image_id(self._client, tag))

        obtain = functools.partial(self._obtain, image, tag, build)
        with building.leased(daemon.key_of(tag), exists, obtain, build.cancel):
            yield environment

    @contextlib.contextmanager
    def open(self, environment: Environment, limits: Limits) -> Iterator[Sandbox]:
        arguments = ["-I", "-S", "-c", SUPERVISE, f"{container.Container.root}/probe"]
        command = [container.PYTHON, *arguments]
        if environment.platform != self.host().platform:
            # The environment's own Python runs only under QEMU, so the base's serves.
            command = ["sh", "-c", 'exec "$(PATH=${PATH#*:} command -v python3)" "$@"', "sh", *arguments]
        access = self._gpu_support.access(limits.gpus) if limits.gpus else gpu_access.NO_GPU
        test_env = {"PATH": self._path_in(environment.id), **access.test_env}
        create = functools.partial(
            container.create, self._client, environment.id, command, limits, access, None
        )
        try:
            with contextlib.closing(container.Container(self._client, create, test_env)) as sandbox:
                yield sandbox
        except EngineError as error:
            remedy = self._gpu_support.remedy_for(str(error))
            if limits.gpus and remedy:
                raise EngineError(f"{error}\n{remedy}. Or use `--engine local`.") from error
            raise

    def gpu_fault(self, gpu: gpus.Gpu) -> str | None:
        """Starts a container with a GPU, as a cell would. Returns what went wrong, with the remedy."""
        self._pull_if_absent(self._base, Cancel())
        try:
            listing = self._output_of(["sh", "-c", "nvidia-smi -L 2>&1"], self._gpu_support.access([gpu]))
        except EngineError as error:
            remedy = self._gpu_support.remedy_for(str(error)) or self._gpu_support.setup_remedy
            return f"{str(error).rstrip('.')}. {remedy}"
        if gpu.uuid in listing:
            return None
        seen = f"a container that was given GPU {gpu.index} says: {tail_in_one_line(listing).rstrip('.')}"
        if "(UUID: " in listing:
            return f"{seen}. That is another card. {gpu_access.REFRESH_CDI}"
        if "Insufficient Permissions" in listing:
            return f"{seen}. Let every user open /dev/nvidia*, with the driver's NVreg_DeviceFileMode=0666"
        return f"{seen}. {self._gpu_support.setup_remedy}"

    def _path_in(self, tag: str) -> str:
        """Returns the PATH that an image sets."""
        with daemon.attempting("inspect the image"):
            entries: list[str] = self._client.inspect_image(tag)["Config"]["Env"]
        return dict(entry.split("=", 1) for entry in entries)["PATH"]

    def _base_of(self, image: Image) -> str:
        return self._replacement or image.lock.file.base

    def _obtain(self, image: Image, tag: str, build: Build) -> None:
        """Pulls an image from BENCHGRID_REGISTRY, or else builds it and pushes it there."""
        if self._registry and self._share(daemon.fetch, tag, build):
            build.announce(f"pulled {image.name}")
            return
        building.announce_build(image, build)
        labels = {daemon.LABEL: "image", bases.BASE_LABEL: self._base}
        base = self._base_of(image)
        identity = self._identity_of(base, build.cancel)
        builder = ImageBuilder(self._client, image, tag, base, identity, labels, build)
        # A derived image would take its parent's packages to a registry, and needs its own Python to be made.
        if self._registry or image.lock.file.platform != self.host().platform:
            builder.build_whole()
        else:
            builder.derive_or_build()
        if self._registry:
            self._share(daemon.publish, tag, build)

    def _share(self, move: Callable[..., bool | None], tag: str, build: Build) -> bool:
        """Pulls an image from the registry or pushes it there. A registry that is down costs time, not results."""
        try:
            return bool(move(self._client, self._registry, tag, build.cancel))
        except EngineError as error:
            notify(f"BENCHGRID_REGISTRY was passed over: {error}")
            return False

    def _identity_of(self, base: str, cancel: Cancel) -> str | None:
        """Returns a base's digest or its id, since a name alone can come to mean another image."""
        return base if "@" in base else self._pull_if_absent(base, cancel)

    def _pull_if_absent(self, base: str, cancel: Cancel) -> str | None:
        """Returns the id of an image, which is pulled if the daemon lacks it."""
        if not daemon.image_id(self._client, base):
            daemon.pull(self._client, base, cancel)
        return daemon.image_id(self._client, base)

    @functools.cached_property
    def _host(self) -> Host:
        if self._is_here:
            return this_machine()
        self._pull_if_absent(self._base, Cancel())
        cpuinfo = self._output_of(["cat", "/proc/cpuinfo"], gpu_access.NO_GPU)
        info = self._info
        return Host.describe(info["Architecture"], cpuinfo, info["NCPU"], info["MemTotal"], self._remote_gpus)

    def _remote_gpus(self) -> tuple[gpus.Gpu, ...]:
        def ask(arguments: Sequence[str]) -> str:
            return self._output_of(["nvidia-smi", *arguments], self._gpu_support.access([]))

        try:
            return gpus.find(ask, None)
        except EngineError as error:
            # Any daemon takes the plain request, and refuses it only at the start if it has no GPU.
            if self._gpu_support.mode == "request":
                return ()
            raise gpus.BrokenGpuError(str(error)) from error

    def _output_of(self, command: Sequence[str], access: gpu_access.GpuAccess) -> str:
        """Runs a command in a container of the base, and returns what it printed."""
        user = f"{USER_ID}:{USER_ID}"
        create = functools.partial(
            container.create, self._client, self._base, command, Limits(), access, user
        )
        lines = []
        with contextlib.closing(container.Container(self._client, create, {})) as sandbox:
            sandbox.start()
            with contextlib.suppress(EngineError):  # It ends by itself.
                for line in sandbox.lines():
                    lines.append(line.decode(errors="replace"))
        return "\n".join(lines)

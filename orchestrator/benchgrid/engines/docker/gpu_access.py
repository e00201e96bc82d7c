"""The three ways in which a daemon can give a container GPUs, and the remedy when it does not."""

import contextlib
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest

from benchgrid.hardware.gpus import Gpu, visible_devices

_CDI_KIND = "nvidia.com/gpu"

# The remedies are those of the toolkit's installation guide, and of its page on CDI.
_INSTALL = (
    "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure --runtime=docker`, "
    "and restart Docker"
)
_INSTALL_ROOTLESS = (
    "For rootless Docker, install the NVIDIA Container Toolkit, run `nvidia-ctk runtime configure "
    "--runtime=docker --config=$HOME/.config/docker/daemon.json` and `sudo nvidia-ctk config --set "
    "nvidia-container-cli.no-cgroups --in-place`, and then `systemctl --user restart docker`"
)
REFRESH_CDI = (
    "Write the list of CDI devices again: `sudo nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml`"
)
_REMEDIES = {
    r"unresolvable CDI devices|failed to stat CDI host device|failed to fulfil mount request": REFRESH_CDI,
    r"driver not loaded|load library failed: libnvidia-ml|failed to initialize NVML": (
        "Install or reload NVIDIA's driver on the daemon's machine"
    ),
    r"failed to add device rules|devices\.allow": _INSTALL_ROOTLESS,
    r"could not select device driver|failed to discover GPU vendor|nvidia-container-|runtime name: nvidia": _INSTALL,
}


@dataclass(frozen=True)
class GpuAccess:
    """The settings and the variables that give a container its GPUs."""

    host_config: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    test_env: Mapping[str, str] = field(default_factory=dict)
    """The variables that narrow what the tests see, where the daemon cannot."""


# `void` keeps GPUs out even where nvidia is the daemon's default runtime.
NO_GPU = GpuAccess(env={"NVIDIA_VISIBLE_DEVICES": "void"})


class GpuSupport:
    """How one daemon attaches GPUs. `info` is its answer to `docker info`."""

    def __init__(self, info: Mapping[str, Any], device_files: Iterable[Path] = ()) -> None:
        self._cdi_devices = _cdi_devices(info)
        self._is_rootless = "name=rootless" in (info.get("SecurityOptions") or [])
        self._is_wsl = "WSL2" in info.get("KernelVersion", "")
        # A rootless daemon cannot give a container one of the machine's groups.
        self._groups = [] if self._is_rootless else _owning_groups(device_files)
        if "nvidia" in (info.get("Runtimes") or {}):
            self.mode = "runtime"
        elif self._cdi_devices:
            self.mode = "cdi"
        else:
            self.mode = "request"

    def access(self, gpus: Sequence[Gpu]) -> GpuAccess:
        """Returns the settings that attach some GPUs, or all of them if none is named."""
        test_env: dict[str, str] = {}
        if gpus and self._is_wsl:
            # WSL attaches all its GPUs or none.
            test_env, gpus = visible_devices(gpus), ()
        uuids = [gpu.uuid for gpu in gpus]
        config: dict[str, Any] = {}
        env: dict[str, str] = {}
        if self._groups:
            config["group_add"] = self._groups
        if self.mode == "runtime":
            config["runtime"] = "nvidia"
            env["NVIDIA_VISIBLE_DEVICES"] = ",".join(uuids) or "all"
            env["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility"
        elif self.mode == "cdi":
            ids = [self._cdi_id(gpu) for gpu in gpus] or [f"{_CDI_KIND}=all"]
            config["device_requests"] = [DeviceRequest(driver="cdi", device_ids=ids)]
            env.update(NO_GPU.env)
        elif uuids:
            config["device_requests"] = [DeviceRequest(capabilities=[["gpu"]], device_ids=uuids)]
        else:
            config["device_requests"] = [DeviceRequest(capabilities=[["gpu"]], count=-1)]
        return GpuAccess(config, env, test_env)

    @property
    def setup_remedy(self) -> str:
        """What sets this daemon up for GPUs."""
        return _INSTALL_ROOTLESS if self._is_rootless else _INSTALL

    def remedy_for(self, message: str) -> str | None:
        """Returns what to do about an error, if it means that the daemon could not attach a GPU."""
        for pattern, remedy in _REMEDIES.items():
            if re.search(pattern, message):
                return self.setup_remedy if remedy == _INSTALL else remedy
        return None

    def _cdi_id(self, gpu: Gpu) -> str:
        # An index is as old as the list of devices. Before 1.15 the toolkit listed no UUIDs.
        name = gpu.uuid if gpu.uuid in self._cdi_devices else gpu.index
        return f"{_CDI_KIND}={name}"


def _cdi_devices(info: Mapping[str, Any]) -> set[str]:
    """Returns the names of NVIDIA's CDI devices. Daemons before 28.2 name only the folders that list them."""
    names = set()
    for device in info.get("DiscoveredDevices") or []:
        kind, _, name = device["ID"].partition("=")
        if kind == _CDI_KIND:
            names.add(name)
    for folder in info.get("CDISpecDirs") or []:
        for file in Path(folder).glob("*nvidia*"):
            names.add("all")
            with contextlib.suppress(OSError):
                names.update(re.findall(r"(?:GPU|MIG)-[\w-]+", file.read_text()))
    return names


def _owning_groups(device_files: Iterable[Path]) -> list[str]:
    """Returns the groups of the devices that not everyone may open, as on SUSE and with VirtualGL."""
    groups = set()
    for file in device_files:
        status = file.stat()
        if not status.st_mode & stat.S_IWOTH:
            groups.add(str(status.st_gid))
    return sorted(groups)

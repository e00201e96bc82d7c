"""Decides whether an environment's builds run on a GPU, from the facts in `compatibility.yaml`."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

import yaml
from packaging.specifiers import SpecifierSet

from benchgrid.hardware.gpus import is_model

Versions = Mapping[str, str]
"""Versions by package name. An empty version stands for a package that is not locked yet."""


@dataclass(frozen=True)
class Builds:
    """A range of a package's builds, and the GPUs that they run on. The YAML file explains the fields."""

    name: str
    packages: list[str]
    source: str
    versions: str = ""
    variant: str = ""
    platform: str | None = None
    beside: str = ""
    framework: str | None = None
    lowest: float = 0
    highest_major: int | None = None
    has_ptx: bool = False
    has_cuda: bool = True

    def applies_to(self, versions: Versions, framework: str, platform: str) -> bool:
        """Checks whether these are the builds that an environment would have, if it has the package."""
        if self.platform not in (None, platform):
            return False
        if framework != "none" and self.framework not in (None, framework):
            return False
        return any(name.startswith(self.beside) for name in versions)

    def holds(self, version: str) -> bool:
        """Checks whether a version is in this range. An unknown one is only in a range without bounds."""
        if not version:
            return not self.versions
        release, _, variant = version.partition("+")
        return variant == self.variant and SpecifierSet(self.versions).contains(release, prereleases=True)

    def is_older_than(self, capability: float) -> bool:
        return self.highest_major is not None and int(capability) > self.highest_major

    def runs_on(self, capability: float) -> bool:
        return capability >= self.lowest and (self.has_ptx or not self.is_older_than(capability))


class _Installed(NamedTuple):
    """A package of an environment, with the range of builds that it is in."""

    package: str
    version: str
    builds: Builds

    def __str__(self) -> str:
        return f"{self.builds.name} {self.version}".strip()


class Compatibility:
    """What is known about the GPUs on which one environment runs a framework."""

    def __init__(self, versions: Versions, framework: str, platform: str) -> None:
        self._framework = framework
        self._known: list[Builds] = []
        self._installed: list[_Installed] = []
        if not versions:
            return  # Nothing can be judged, so the file is not read.
        for builds in _builds():
            if not builds.applies_to(versions, framework, platform):
                continue
            self._known.append(builds)
            for package in builds.packages:
                if package in versions and builds.holds(versions[package]):
                    self._installed.append(_Installed(package, versions[package], builds))

    def reason_for_no_gpu(self) -> str | None:
        """Returns why the framework can use no GPU at all, if it cannot."""
        for each in self._installed:
            if not each.builds.has_cuda and each.builds.framework == self._framework:
                return f"{each.builds.name} publishes no CUDA build for {each.builds.platform}"
        return None

    def reason_against(self, model: str, capability: float) -> str | None:
        """Returns why the environment does not run on a card, with the pins under which it would."""
        unfit = [each for each in self._installed if not each.builds.runs_on(capability)]
        if not unfit:
            return None
        builds = unfit[0].builds
        if capability < builds.lowest:
            limit = f"needs compute capability {builds.lowest}"
        else:
            limit = f"has no code beyond compute capability {builds.highest_major}.x"
        reason = f"{unfit[0]} {limit}; the {model} has {capability}"
        pins = []
        for each in unfit:
            pin = self._nearest_pin(each, capability)
            if not pin:
                return reason
            pins.append(f"`{pin}`")
        return f"{reason}. To use it, the cells with this `cuda` must pin {' and '.join(pins)}"

    def ptx_warning(self, model: str, capability: float) -> str | None:
        """Returns a warning if the driver must compile the framework's kernels for a card."""
        for each in self._installed:
            if each.builds.has_ptx and each.builds.is_older_than(capability):
                return (
                    f"{each} has no machine code for the {model}, so the driver compiles it from PTX. "
                    "The first run can take 30 minutes or more, and what it compiles is kept for the next"
                )
        return None

    def _nearest_pin(self, unfit: _Installed, capability: float) -> str | None:
        """Returns the requirement for the nearest builds of a package that run on a card."""
        ranges = list(self._known)
        if capability < unfit.builds.lowest:
            ranges.reverse()  # For a card that was dropped, the nearest builds are the newest that had it.
        for builds in ranges:
            is_same_kind = unfit.package in builds.packages and builds.variant == unfit.builds.variant
            if is_same_kind and builds.runs_on(capability):
                return f"{unfit.package}{builds.versions}"
        return None


def capability_of(model: str) -> float | None:
    """Returns the compute capability of a well-known card."""
    cards: dict[float, list[str]] = _facts()["cards"]
    for capability, names in cards.items():
        if any(is_model(model, name) for name in names):
            return capability
    return None


@functools.cache
def _facts() -> dict[str, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load((files(__package__) / "compatibility.yaml").read_bytes(), loader))


@functools.cache
def _builds() -> list[Builds]:
    return [Builds(**entry) for entry in _facts()["builds"]]

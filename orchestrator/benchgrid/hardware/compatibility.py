"""Decides whether an environment's builds run on a GPU, from the facts in `compatibility.yaml`."""

import functools
from collections.abc import Iterator, Mapping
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

    def holds(self, version: str) -> bool:
        if not version:
            return not self.versions
        release, _, variant = version.partition("+")
        return variant == self.variant and SpecifierSet(self.versions).contains(release, prereleases=True)

    def is_older_than(self, capability: float) -> bool:
        return self.highest_major is not None and int(capability) > self.highest_major

    def runs_on(self, capability: float) -> bool:
        return capability >= self.lowest and (self.has_ptx or not self.is_older_than(capability))


class _Installed(NamedTuple):
    package: str
    version: str
    builds: Builds

    def __str__(self) -> str:
        return f"{self.builds.name} {self.version}".strip()


class Compatibility:
    """What is known about the GPUs on which one environment runs a framework."""

    def __init__(self, versions: Versions, framework: str, platform: str) -> None:
        self._known = [
            builds
            for builds in (_builds() if versions else ())
            if builds.platform in (None, platform)
            and (framework == "none" or builds.framework in (None, framework))
            and any(name.startswith(builds.beside) for name in versions)
        ]
        self._installed = [
            _Installed(package, versions[package], builds)
            for builds in self._known
            for package in builds.packages
            if package in versions and builds.holds(versions[package])
        ]
        self._framework = framework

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
        pins = [next(self._pins(each, capability), None) for each in unfit]
        remedy = f"To use it, the cells with this `cuda` must pin {' and '.join(f'`{pin}`' for pin in pins)}"
        return f"{reason}. {remedy}" if all(pins) else reason

    def ptx_warning(self, model: str, capability: float) -> str | None:
        """Returns a warning if the driver must compile the framework's kernels for a card."""
        for each in self._installed:
            if each.builds.has_ptx and each.builds.is_older_than(capability):
                return (
                    f"{each} has no machine code for the {model}, so the driver compiles it from PTX. "
                    "The first run can take 30 minutes or more, and what it compiles is kept for the next"
                )
        return None

    def _pins(self, unfit: _Installed, capability: float) -> Iterator[str]:
        """Yields the requirements for those builds of a package that run on a card, the nearest first."""
        others = [
            builds
            for builds in self._known
            if unfit.package in builds.packages
            and builds.variant == unfit.builds.variant
            and builds.runs_on(capability)
        ]
        for builds in reversed(others) if capability < unfit.builds.lowest else others:
            yield f"{unfit.package}{builds.versions}"


def capability_of(model: str) -> float | None:
    """Returns the compute capability of a well-known card."""
    cards: dict[float, list[str]] = _facts()["cards"]
    return next((number for number in cards if any(is_model(model, name) for name in cards[number])), None)


@functools.cache
def _facts() -> dict[str, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load((files(__package__) / "compatibility.yaml").read_bytes(), loader))


@functools.cache
def _builds() -> list[Builds]:
    return [Builds(**entry) for entry in _facts()["builds"]]

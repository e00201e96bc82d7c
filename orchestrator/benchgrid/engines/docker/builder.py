"""Builds an image so that it shares as much as it can with those that the daemon has, or is building.

If the daemon has a close relative, the image is derived from it, by replacing the few packages that differ.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import docker

from benchgrid import settings
from benchgrid.engines import building
from benchgrid.engines.docker import buildx, daemon
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError
from benchgrid.files import digest, locked
from benchgrid.images.lock import INSTALLER, Image, cuda_majors

_FAMILY_LABEL = f"{daemon.LABEL}.family"
_CONTENTS_LABEL = f"{daemon.LABEL}.contents"
_SHARED_LABEL = f"{daemon.LABEL}.shared"
_OUR_TAG = re.compile(r"benchgrid-[\w.-]+:[0-9a-f]{20}")
_MOST_REPLACED = 1 / 4
"""The share of a parent's packages that may go. They stay on the disk, hidden in its layers."""
_MOST_GENERATIONS = 8


@dataclass(frozen=True)
class Contents:
    """What an image holds, as its labels say."""

    family: str
    """A digest of all that a layer cannot change: the base, apt's packages, the variables, Python and CUDA."""
    packages: frozenset[str]
    """Each package as its source, its name and a hash, with spaces between."""
    generation: int = 0
    """How many derived layers it has."""

    @classmethod
    def of(cls, image: Image, base_identity: str | None) -> Self:
        lock = image.lock
        steps = image.build_steps.split("\n\n")
        other_steps = [step.strip() for step in steps if "source=/layers/" not in step]
        python, cuda = lock.pins["python"], sorted(cuda_majors(lock.versions))
        family = [base_identity, other_steps, image.files[INSTALLER], lock.file.platform, python, cuda]
        packages = set()
        for package in lock.conda:
            packages.add(f"conda {package.name} {package.sha256[:16]}")
        for wheel in lock.pypi:
            packages.add(f"pypi {wheel.name} {digest(vars(wheel))[:16]}")
        return cls(digest(family)[:20], frozenset(packages))

    @classmethod
    def from_labels(cls, labels: Mapping[str, str]) -> Self:
        described = json.loads(labels[_CONTENTS_LABEL])
        return cls(labels[_FAMILY_LABEL], frozenset(described["packages"]), described["generation"])

    @property
    def labels(self) -> dict[str, str]:
        described = {"packages": sorted(self.packages), "generation": self.generation}
        return {_FAMILY_LABEL: self.family, _CONTENTS_LABEL: json.dumps(described)}

    def can_be_parent_of(self, other: "Contents") -> bool:
        if self.family != other.family or self.generation >= _MOST_GENERATIONS:
            return False
        return len(self.packages - other.packages) <= _MOST_REPLACED * len(self.packages)

    def wheels_not_in(self, other: "Contents") -> list[str]:
        names = []
        for package in sorted(self.packages - other.packages):
            source, name, _ = package.split()
            if source == "pypi":
                names.append(name)
        return names


def nearest_relative(wanted: Contents, built: Iterable[Mapping[str, Any]]) -> tuple[str, Contents] | None:
    """Returns the tag and the contents of the best parent among images as the daemon lists them, if one will do."""
    parents = {}
    for image in built:
        for tag in image.get("RepoTags") or []:
            # An image that a user built on one of ours has our labels too, but not our name.
            if _OUR_TAG.fullmatch(tag):
                contents = Contents.from_labels(image["Labels"])
                if contents.can_be_parent_of(wanted):
                    parents[tag] = contents
    if not parents:
        return None

    def distance(tag: str) -> tuple[int, int, str]:
        return len(parents[tag].packages ^ wanted.packages), parents[tag].generation, tag

    best = min(parents, key=distance)
    return best, parents[best]


@dataclass(frozen=True)
class ImageBuilder:
    """The build of one image."""

    client: docker.APIClient
    image: Image
    tag: str
    base: str
    base_identity: str | None
    labels: Mapping[str, str]
    build: Build

    def derive_or_build(self) -> None:
        """Builds the image as one layer on its nearest relative, or else from its own Dockerfile."""
        contents = self._contents
        # Of relatives that are wanted at once, the first is built whole, and the others wait for it.
        with self._in_turn(contents.family):
            family = daemon.images_with(self.client, _FAMILY_LABEL, contents.family)
            parent = nearest_relative(contents, family)
            if not parent:
                self.build_whole()
                return
        try:
            self._derive(*parent)
        except EngineError:
            self.build.announce(f"building {self.image.name} from its own Dockerfile")
            self.build_whole()

    def build_whole(self) -> None:
        """Builds the image from its own Dockerfile.

        Two builds that make the same layer at once miss each other's cache, so they take turns for those layers.
        """
        layers = self.image.lock.file.conda
        python, blas = layers.get("python", []), layers.get("blas", [])
        shared = digest([self.base_identity, self.image.files[INSTALLER], python, blas])[:20]
        options = self._options(self._contents, shared)
        with building.context_of(self.image) as context, contextlib.ExitStack() as turn:
            if not daemon.images_with(self.client, _SHARED_LABEL, shared):
                turn.enter_context(self._in_turn(digest([self.base_identity, python])[:20]))
                # An older Dockerfile has no such stage, and keeps its turn to the end.
                if re.search("(?m)^FROM .* AS shared$", self.image.files["Dockerfile"]):
                    stage = ["--target=shared", "--output=type=cacheonly"]
                    buildx.run(self.image.name, context, self.base, stage, self.build)
                    turn.close()
            buildx.run(self.image.name, context, self.base, options, self.build)

    def _derive(self, tag: str, parent: Contents) -> None:
        from benchgrid.images.render import render_derived

        contents = replace(self._contents, generation=parent.generation + 1)
        outgoing, incoming = parent.wheels_not_in(contents), contents.wheels_not_in(parent)
        image = render_derived(self.image, tag, outgoing, incoming)
        lease = building.lease_file(daemon.key_of(tag))
        with locked(lease, shared=True, wait=self.build.cancel.sleep), building.context_of(image) as context:
            building.split_locks(f"building {image.name}", image, context, self.build)
            buildx.run(image.name, context, self.base, self._options(contents, ""), self.build)

    @cached_property
    def _contents(self) -> Contents:
        return Contents.of(self.image, self.base_identity)

    def _options(self, contents: Contents, shared: str) -> list[str]:
        labels = {**self.labels, **contents.labels, _SHARED_LABEL: shared}
        options = [f"--tag={self.tag}"]
        for name, value in labels.items():
            options.append(f"--label={name}={value}")
        return options

    def _in_turn(self, key: str) -> AbstractContextManager[None]:
        """Waits for the other builds on this daemon that have the same key, and holds them off in the block."""
        file = settings.cache("locks") / f"{digest([daemon.address(), key])[:20]}.turn"
        return locked(file, wait=self.build.cancel.sleep)

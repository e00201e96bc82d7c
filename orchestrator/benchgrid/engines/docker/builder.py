"""Builds an image so that it shares as much as it can with those that the daemon has, or is building."""

import contextlib
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import docker

from benchgrid import settings
from benchgrid.engines import building
from benchgrid.engines.docker import buildx, daemon, relatives
from benchgrid.engines.docker.relatives import Contents
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError
from benchgrid.files import digest, locked
from benchgrid.images.lock import Image

_SHARED_LABEL = f"{daemon.LABEL}.shared"


@dataclass(frozen=True)
class ImageBuilder:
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
            parent = relatives.nearest(contents, self._images_with(relatives.FAMILY_LABEL, contents.family))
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
        python, *others = (self.image.lock.file.conda.get(name, []) for name in ("python", "blas"))
        shared = digest([self.base_identity, self.image.files["install.py"], python, others])[:20]
        options = self._options(self._contents, shared)
        with building.context_of(self.image) as context, contextlib.ExitStack() as turn:
            if not self._images_with(_SHARED_LABEL, shared):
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
        image = render_derived(
            self.image, tag, parent.wheels_not_in(contents), contents.wheels_not_in(parent)
        )
        lease = building.lease_file(tag.rpartition(":")[2])
        with locked(lease, shared=True, wait=self.build.cancel.sleep), building.context_of(image) as context:
            building.split_locks(f"building {image.name}", image, context, self.build)
            buildx.run(image.name, context, self.base, self._options(contents, ""), self.build)

    @cached_property
    def _contents(self) -> Contents:
        return Contents.of(self.image, self.base_identity)

    def _options(self, contents: Contents, shared: str) -> list[str]:
        labels = {**self.labels, **contents.labels, _SHARED_LABEL: shared}
        return [f"--tag={self.tag}", *(f"--label={name}={value}" for name, value in labels.items())]

    def _images_with(self, label: str, value: str) -> list[dict[str, Any]]:
        with daemon.attempting("list its images"):
            return list(self.client.images(filters={"label": f"{label}={value}"}))

    def _in_turn(self, key: str) -> AbstractContextManager[None]:
        file = settings.cache("locks") / f"{digest([daemon.address(), key])[:20]}.turn"
        return locked(file, wait=self.build.cancel.sleep)

"""Finds the built image from which another can be derived, by replacing the few packages that differ."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from benchgrid.engines.docker import daemon
from benchgrid.files import digest
from benchgrid.images.lock import Image, cuda_majors

FAMILY_LABEL = f"{daemon.LABEL}.family"
_CONTENTS_LABEL = f"{daemon.LABEL}.contents"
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
        paragraphs = re.sub(r"(?m)^#.*\n", "", image.files["Dockerfile"]).split("\n\n")
        other_steps = [text.strip() for text in paragraphs if "source=/layers/" not in text]
        python, cuda = lock.pins["python"], sorted(cuda_majors(lock.versions))
        family = [base_identity, other_steps, image.files["install.py"], lock.file.platform, python, cuda]
        packages = {f"conda {package.name} {package.sha256[:16]}" for package in lock.conda}
        packages |= {f"pypi {package.name} {digest(vars(package))[:16]}" for package in lock.pypi}
        return cls(digest(family)[:20], frozenset(packages))

    @property
    def labels(self) -> dict[str, str]:
        described = {"packages": sorted(self.packages), "generation": self.generation}
        return {FAMILY_LABEL: self.family, _CONTENTS_LABEL: json.dumps(described)}

    @classmethod
    def from_labels(cls, labels: Mapping[str, str]) -> Self:
        described = json.loads(labels[_CONTENTS_LABEL])
        return cls(labels[FAMILY_LABEL], frozenset(described["packages"]), described["generation"])

    def wheels_not_in(self, other: "Contents") -> list[str]:
        gone = (package.split() for package in sorted(self.packages - other.packages))
        return [name for source, name, _ in gone if source == "pypi"]


def nearest(wanted: Contents, built: Iterable[Mapping[str, Any]]) -> tuple[str, Contents] | None:
    """Returns the tag and the contents of the best parent among images as the daemon lists them, if one will do."""
    # An image that a user built on one of ours has our labels too, but not our name.
    found = [
        (tag, Contents.from_labels(image["Labels"]))
        for image in built
        for tag in image.get("RepoTags") or []
        if re.fullmatch(r"benchgrid-[\w.-]+:[0-9a-f]{20}", tag)
    ]
    usable = [
        (tag, parent)
        for tag, parent in found
        if parent.family == wanted.family
        and parent.generation < _MOST_GENERATIONS
        and len(parent.packages - wanted.packages) <= _MOST_REPLACED * len(parent.packages)
    ]
    return min(
        usable,
        key=lambda pair: (len(pair[1].packages ^ wanted.packages), pair[1].generation, pair[0]),
        default=None,
    )

"""Keeps the versions of neighbouring images level, so that an axis is not confounded with a package.

These are pure functions over locked images.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from benchgrid.axes import AXES, value_label
from benchgrid.images.lock import Lock, Pin, Pins
from benchgrid.images.targets import Target
from benchgrid.matrix.requirements import conda_name, pip_name

Locked = tuple[Target, Pins]


@dataclass(frozen=True)
class VersionDifference:
    """A package whose version differs between two images that are one axis apart."""

    axis: str
    package: str
    sides: tuple[tuple[Target, str], tuple[Target, str]]

    @property
    def key(self) -> tuple[str, str, str]:
        (one, _), (other, _) = self.sides
        return self.package, one.name, other.name


def kept_versions(target: Target, earlier: Lock | None) -> dict[str, Pin]:
    """Returns the versions that an image should keep from its own earlier lock.

    None are kept that would defeat a change of date, resolution or index, or a call for pre-releases.
    """
    recipe = target.recipe
    if not earlier or earlier.file.resolution or recipe.resolution:
        return {}
    if (earlier.file.as_of, bool(earlier.file.prerelease)) != (recipe.as_of, recipe.prerelease):
        return {}
    newly_on_index = recipe.on_indexes.difference(*earlier.file.indexes.values())
    return {name: pin for name, pin in earlier.pins.items() if name not in newly_on_index}


def preferred_versions(target: Target, locked: Sequence[Locked]) -> dict[str, Pin]:
    """Returns the versions that an image should prefer, each from the nearest other image that has one.

    Packages that are meant to differ between two images are left out, as are images with another policy. An
    image with `resolution: lowest` prefers nothing, since a neighbour would lower what has no lower bound.
    """
    preferred: dict[str, Pin] = {}
    if target.recipe.resolution:
        return preferred
    for other, pins in sorted(locked, key=lambda pair: len(_axes_apart(target, pair[0]))):
        if other.name != target.name and other.recipe.policy == target.recipe.policy:
            for name in _comparable(target, other, list(pins)):
                preferred.setdefault(name, pins[name])
    return preferred


def differences(locked: Sequence[Locked]) -> list[VersionDifference]:
    """Returns the unintended differences in version between images that are one axis apart."""
    found = []
    for axis, (one, ours), (other, theirs) in _neighbours(locked):
        unequal = []
        for name in ours:
            if name in theirs and _order(ours[name]) != _order(theirs[name]):
                unequal.append(name)
        for name in _comparable(one, other, unequal):
            sides = (one, ours[name].version), (other, theirs[name].version)
            found.append(VersionDifference(axis, name, sides))
    return found


def groups(locked: Sequence[Locked]) -> list[list[str]]:
    """Returns the images' names, in groups that are connected by steps of one axis."""
    group_of = {target.name: [target.name] for target, _ in locked}
    for _, (one, _), (other, _) in _neighbours(locked):
        kept, joined = group_of[one.name], group_of[other.name]
        if kept is not joined:
            kept += joined
            group_of |= dict.fromkeys(joined, kept)
    distinct = []
    for group in group_of.values():
        if group not in distinct:
            distinct.append(group)
    return distinct


def lower_versions(
    target: Target, pins: Pins, group: Sequence[Locked], packages: Collection[str]
) -> dict[str, Pin]:
    """Returns the group's lowest version of each of `packages`, where that is lower than this image's."""
    lowest: dict[str, Pin] = {}
    if target.recipe.resolution:
        return lowest
    for other, theirs in group:
        in_both = [name for name in packages if name in pins and name in theirs]
        for name in _comparable(target, other, in_both):
            if _order(theirs[name]) < _order(lowest.get(name, pins[name])):
                lowest[name] = theirs[name]
    return lowest


def summarise(found: Sequence[VersionDifference]) -> list[str]:
    """Returns a line for each package and axis: `torch along cuda: 2.13.0 (cpu, cuda13), 2.10.0 (cuda12)`."""
    labels: dict[tuple[str, str], dict[str, list[str]]] = {}
    for difference in found:
        by_version = labels.setdefault((difference.axis, difference.package), {})
        for target, version in difference.sides:
            label = value_label(difference.axis, target.values.get(difference.axis, "unset"))
            by_version.setdefault(version, []).append(label)
    lines = []
    for (axis, package), by_version in sorted(labels.items()):
        versions = []
        for version, where in by_version.items():
            versions.append(f"{version} ({', '.join(dict.fromkeys(where))})")
        lines.append(f"{package} along {axis}: {', '.join(versions)}")
    return lines


def _neighbours(locked: Sequence[Locked]) -> Iterator[tuple[str, Locked, Locked]]:
    """Yields each pair of images that are one axis apart, with that axis.

    An axis that changes the policy, such as one of dates, is meant to change every version and gives no pairs.
    """
    for one, other in itertools.combinations(locked, 2):
        apart = _axes_apart(one[0], other[0])
        if len(apart) == 1 and one[0].recipe.policy == other[0].recipe.policy:
            yield apart[0], one, other


def _axes_apart(one: Target, other: Target) -> list[str]:
    apart = []
    for axis in {**one.values, **other.values}:
        if one.values.get(axis) != other.values.get(axis):
            apart.append(axis)
    return apart


def _comparable(one: Target, other: Target, names: Sequence[str]) -> list[str]:
    """Returns the packages among `names` that should have the same version in both images.

    It leaves out those that the two ask for differently, or that follow an axis on which they differ.
    """
    asked = {pip_name(text) for text in set(one.recipe.pip) ^ set(other.recipe.pip)}
    for spec in set(one.recipe.conda) ^ set(other.recipe.conda):
        asked.add(canonicalize_name(conda_name(spec)))
    axes = [AXES[axis] for axis in _axes_apart(one, other) if axis in AXES]
    comparable = []
    for name in names:
        follows_axis = any(axis.is_owner_of(name) for axis in axes)
        if not follows_axis and canonicalize_name(name) not in asked:
            comparable.append(name)
    return comparable


def _order(pin: Pin) -> tuple[Version, str]:
    """Returns a key that sorts pins by their versions."""
    try:
        return Version(pin.version), ""
    except InvalidVersion:
        # conda-forge has versions such as 1.1.1w and 2025d.
        release = re.match(r"[0-9]+(\.[0-9]+)*", pin.version)
        return Version(release[0] if release else "0"), pin.version

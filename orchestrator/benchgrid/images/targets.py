"""Works out which images a matrix needs, and what each is called."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchgrid.images.recipe import MACHINES, Recipe
from benchgrid.matrix.cell import Cell, Matrix, name_of

_PLATFORMS = {"amd": "linux-64", "intel": "linux-64", "arm64": "linux-aarch64"}


@dataclass(frozen=True)
class Target:
    """An image that is wanted, and may not be locked yet."""

    name: str
    recipe: Recipe
    values: Mapping[str, str]
    """The values of the axes that change the image, and the platform under a key that no axis can have."""


@dataclass(frozen=True)
class ImageTargets:
    """The images that a matrix needs, and which cell uses which."""

    targets: Sequence[Target]
    """The images, in matrix order."""
    by_cell: Mapping[str, Mapping[str, Target]]
    """Each cell's image, by the cell's name and then by platform."""

    def of(self, cells: Sequence[Cell]) -> list[Target]:
        """Returns the images that these cells use, in matrix order."""
        names = set()
        for cell in cells:
            for target in self.by_cell[cell.name].values():
                names.add(target.name)
        return [target for target in self.targets if target.name in names]


def image_targets(matrix: Matrix, host_platform: str) -> ImageTargets:
    """Returns the images that a matrix needs.

    Cells share an image exactly when they have the same recipe. The first of them gives it its name.
    """
    return _targets_for(matrix, matrix.platforms or [_first_platform(matrix, host_platform)])


def _targets_for(matrix: Matrix, platforms: Sequence[str]) -> ImageTargets:
    needs = []
    groups: dict[str, list[tuple[Cell, Recipe]]] = defaultdict(list)
    for cell in matrix.cells:
        for platform in _platforms_of(cell, platforms):
            recipe = Recipe.of(cell, platform)
            needs.append((cell, recipe))
            groups[_name(cell, matrix.image_axes, platform)].append((cell, recipe))
    naming = {name: _distinguishing_axes(group, matrix.image_axes) for name, group in groups.items()}

    targets: dict[Recipe, Target] = {}
    taken: set[str] = set()
    by_cell: dict[str, dict[str, Target]] = defaultdict(dict)
    for cell, recipe in needs:
        if recipe not in targets:
            axes = naming[_name(cell, matrix.image_axes, recipe.platform)]
            name = _name(cell, axes, recipe.platform)
            # Labels can read the same on different axes, and a file system may ignore case.
            if name.casefold() in taken:
                name = f"{recipe.digest[:8]}-{name}"
            taken.add(name.casefold())
            values = {axis: value for axis, value in cell.values.items() if axis in axes}
            targets[recipe] = Target(name, recipe, {**values, "the platform": recipe.platform})
        by_cell[cell.name][recipe.platform] = targets[recipe]
    return ImageTargets(list(targets.values()), by_cell)


def _platforms_of(cell: Cell, for_any_cpu: Sequence[str]) -> Sequence[str]:
    if cell.values["cpu"] == "any":
        return for_any_cpu
    return [_PLATFORMS[cell.values["cpu"]]]


def _name(cell: Cell, axes: frozenset[str], platform: str) -> str:
    values = {axis: value for axis, value in cell.axes.items() if axis in axes}
    return f"{name_of(values)}-{platform}"


def _distinguishing_axes(group: Sequence[tuple[Cell, Recipe]], axes: frozenset[str]) -> frozenset[str]:
    """Returns `axes`, and any further axes that are needed to tell these cells' images apart.

    An include or a suite's `when` can give cells different packages through any axis.
    """
    others = []
    for cell, _ in group:
        for axis in cell.axes:
            if axis not in axes and axis not in others:
                others.append(axis)
    for axis in list(others):
        rest = [other for other in others if other != axis]
        if _tell_apart(rest, group):
            others = rest
    return axes.union(others)


def _tell_apart(axes: Sequence[str], group: Sequence[tuple[Cell, Recipe]]) -> bool:
    """Checks that cells which agree on some axes have the same recipe."""
    recipes: dict[tuple[str | None, ...], Recipe] = {}
    for cell, recipe in group:
        values = tuple(cell.axes.get(axis) for axis in axes)
        if recipes.setdefault(values, recipe) != recipe:
            return False
    return True


def _first_platform(matrix: Matrix, host_platform: str) -> str:
    """Returns the platform that `cpu: any` has been locked for so far, or else the host's.

    A second kind of machine then finds nothing stale.
    """
    cpus = {cell.values["cpu"] for cell in matrix.cells}
    if "any" not in cpus:
        return host_platform
    locked = {path.parent.name for path in matrix.images.glob("*/lock.json")}
    if not locked:
        return host_platform

    def score(platform: str) -> tuple[int, bool]:
        """Scores a platform by how many of its images are locked.

        A tie goes to a platform that has locks under names from before an edit of the axes.
        """
        wanted = {target.name for target in _targets_for(matrix, [platform]).targets}
        has_old_names = cpus == {"any"} and any(name.endswith(platform) for name in locked)
        return len(locked & wanted), has_old_names

    return max(dict.fromkeys([host_platform, *MACHINES]), key=score)

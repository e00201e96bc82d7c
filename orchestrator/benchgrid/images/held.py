"""Works out the versions to which a recipe's `constraints` hold one image."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from benchgrid.errors import LockError
from benchgrid.images.origins import Origins
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.constraints import Constraints, contents
from benchgrid.matrix.requirements import pip_name
from benchgrid.matrix.sources import BUILD_LABEL


@dataclass
class Held:
    """What the files of constraints say about one image."""

    files: dict[str, str] = field(default_factory=dict)
    """The name of the file that each constraint is from. A constraint has no marker."""
    addresses: dict[str, str] = field(default_factory=dict)
    """The commit or the archive to which a package is held, by those files or else by the project."""
    preferred: dict[str, str] = field(default_factory=dict)
    """The version to prefer, where a constraint allows more than the file names."""

    @property
    def requirements(self) -> list[str]:
        return list(self.files)


def held_versions(recipe: Recipe) -> Held:
    """Returns the constraints that apply to an image. Raises LockError for a lock made for other Pythons."""
    held, origins = Held(), Origins(recipe)
    for path in recipe.constraints:
        file = contents(path)
        _check_python(file, recipe)
        for name, entries in _entries_by_name(file, recipe).items():
            _hold(held, name, _from_chosen_index(entries, file, origins), file, recipe)
    for name in dict.fromkeys(source.package for source in recipe.sources if source.address):
        source = origins.source_of(name)
        if source and source.address:
            held.addresses.setdefault(name, source.address)
    return held


def _specifier_for(name: str, requirements: Sequence[str]) -> SpecifierSet:
    """Returns all that some requirements ask of a package's version."""
    specifier = SpecifierSet()
    for text in requirements:
        if pip_name(text) == name:
            specifier &= Requirement(text).specifier
    return specifier


def _entries_by_name(file: Constraints, recipe: Recipe) -> dict[str, list[Requirement]]:
    """Returns a file's entries that apply to an image."""
    by_name = defaultdict(list)
    for text in recipe.applying(file.requirements):
        entry = Requirement(text)
        if entry.name not in recipe.local:
            by_name[entry.name].append(entry)
    return by_name


def _from_chosen_index(entries: list[Requirement], file: Constraints, origins: Origins) -> list[Requirement]:
    """Returns, of a lock's entries for one package, those from the index that the image takes it from."""
    if len(entries) == 1:
        return entries
    name = entries[0].name
    chosen = origins.source_of(name)
    if not chosen or not chosen.index:
        return entries
    versions = set()
    for source in file.sources:
        if source.package == name and source.index and source.index.url == chosen.index.url:
            versions.add(source.version)
    from_there = [entry for entry in entries if str(entry.specifier).removeprefix("==") in versions]
    return from_there or entries


def _hold(held: Held, name: str, entries: Sequence[Requirement], file: Constraints, recipe: Recipe) -> None:
    """Adds what a file's entries say of one package."""
    addresses = [entry.url for entry in entries if entry.url]
    if addresses and name not in recipe.on_indexes:
        held.addresses[name] = addresses[0]
        held.files[f"{name} @ {addresses[0]}"] = file.path.name
        return
    clauses: list[Specifier] = []
    for entry in entries:
        clauses += entry.specifier
    if not clauses:
        return
    pinned = _pinned_versions(clauses, _specifier_for(name, recipe.own_requirements))
    bound = _range_of(pinned) if file.is_lock else _without_labels(clauses)
    held.files[f"{name}{bound}"] = file.path.name
    if len(pinned) > 1 or any(version.local for version in pinned):
        held.preferred[name] = str(max(pinned))


def _pinned_versions(clauses: Sequence[Specifier], asked: SpecifierSet) -> list[Version]:
    """Returns the versions that are pinned. Of several, it keeps those that the matrix's requirements allow."""
    pinned = []
    for clause in clauses:
        if clause.operator == "==" and "*" not in clause.version:
            pinned.append(Version(clause.version))
    allowed = [version for version in pinned if asked.contains(version, prereleases=True)]
    return allowed or pinned


def _range_of(pinned: Sequence[Version]) -> SpecifierSet:
    """Returns a bound that allows each of a lock's versions of a package.

    A lock has several for one machine if the project has extras or groups that conflict.
    """
    versions = {Version(_unlabelled(str(version))) for version in pinned}
    if not versions:
        return SpecifierSet()
    if len(versions) == 1:
        return SpecifierSet(f"=={min(versions)}")
    return SpecifierSet(f">={min(versions).public},<={max(versions).public}")


def _without_labels(clauses: Sequence[Specifier]) -> SpecifierSet:
    """Joins some clauses, without a label such as `+cpu` on a pin, which only one index has."""
    texts = []
    for clause in clauses:
        text = str(clause)
        texts.append(_unlabelled(text) if text.startswith("==") else text)
    return SpecifierSet(",".join(texts))


def _unlabelled(version: str) -> str:
    """Drops a label for hardware. Any other marks a private build, for which PyPI's must not stand in."""
    return re.sub(rf"\+({BUILD_LABEL}|cuda)[\w.]*$", "", version)


def _check_python(file: Constraints, recipe: Recipe) -> None:
    versions = recipe.python.removesuffix("t"), recipe.full_python
    if not any(version in SpecifierSet(file.python) for version in versions):
        raise LockError(
            f"{file.path.name} is for Python {file.python}, and these cells have {recipe.python}. "
            "Change `python` or `constraints`, or exclude this combination."
        )

"""Works out the versions to which a recipe's `constraints` hold one image."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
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
    for file in map(contents, recipe.constraints):
        _check_python(file, recipe)
        by_name: dict[str, list[Requirement]] = defaultdict(list)
        for entry in map(Requirement, filter(recipe.applies, file.requirements)):
            if entry.name not in recipe.local:
                by_name[entry.name].append(entry)
        for name, entries in by_name.items():
            entries = _from_chosen_index(entries, file, origins)
            address = next((entry.url for entry in entries if entry.url), None)
            if address and name not in recipe.on_indexes:
                held.addresses[name] = address
                held.files[f"{name} @ {address}"] = file.path.name
            elif bounds := [entry.specifier for entry in entries if entry.specifier]:
                asked = specifier_for(name, recipe.own_requirements)
                held.files[f"{name}{_bound(bounds, asked, file)}"] = file.path.name
                held.preferred |= _preference(name, _exact_versions(bounds, asked))
    for name in dict.fromkeys(source.package for source in recipe.sources if source.address):
        if (source := origins.source_of(name)) and source.address:
            held.addresses.setdefault(name, source.address)
    return held


def _from_chosen_index(entries: list[Requirement], file: Constraints, origins: Origins) -> list[Requirement]:
    """Returns, of a lock's entries for one package, those from the index that the image takes it from."""
    name = entries[0].name
    if len(entries) == 1 or not (chosen := origins.source_of(name)) or not chosen.index:
        return entries
    there = [
        s.version for s in file.sources if s.package == name and s.index and s.index.url == chosen.index.url
    ]
    return [entry for entry in entries if str(entry.specifier).removeprefix("==") in there] or entries


def specifier_for(name: str, requirements: Sequence[str]) -> SpecifierSet:
    """Returns all that some requirements ask of a package's version."""
    bounds = (str(Requirement(text).specifier) for text in requirements if pip_name(text) == name)
    return SpecifierSet(",".join(bounds))


def _bound(bounds: Sequence[SpecifierSet], asked: SpecifierSet, file: Constraints) -> SpecifierSet:
    """Joins a file's entries for one package, without a label such as `+cpu`, which only one index has.

    A lock has several for one machine if the project has extras or groups that conflict.
    """
    versions = {Version(_unlabelled(str(version))) for version in _exact_versions(bounds, asked)}
    if file.is_lock and len(versions) > 1:
        return SpecifierSet(f">={min(versions).public},<={max(versions).public}")
    if file.is_lock:
        return SpecifierSet(",".join(f"=={version}" for version in versions))
    clauses = (str(clause) for bound in bounds for clause in bound)
    return SpecifierSet(",".join(_unlabelled(c) if c.startswith("==") else c for c in clauses))


def _unlabelled(version: str) -> str:
    """Drops a label for hardware. Any other marks a private build, for which PyPI's must not stand in."""
    return re.sub(rf"\+({BUILD_LABEL}|cuda)[\w.]*$", "", version)


def _exact_versions(bounds: Sequence[SpecifierSet], asked: SpecifierSet) -> list[Version]:
    """Returns the versions that are pinned. Of several, it keeps those that the matrix's requirements allow."""
    pinned = [
        Version(c.version) for bound in bounds for c in bound if c.operator == "==" and "*" not in str(c)
    ]
    return [version for version in pinned if asked.contains(version, prereleases=True)] or pinned


def _preference(name: str, versions: Sequence[Version]) -> Mapping[str, str]:
    return {name: str(max(versions))} if len(versions) > 1 or any(v.local for v in versions) else {}


def _check_python(file: Constraints, recipe: Recipe) -> None:
    versions = recipe.python.removesuffix("t"), recipe.full_python
    if not any(version in SpecifierSet(file.python) for version in versions):
        raise LockError(
            f"{file.path.name} is for Python {file.python}, and these cells have {recipe.python}. "
            "Change `python` or `constraints`, or exclude this combination."
        )

"""What a part of a matrix changes in its cells, and how the changes of several parts add up."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

T = TypeVar("T")

# The fields of `Changes` whose items add up, and those of which the last value wins.
_LISTS = (
    "pip",
    "conda",
    "apt",
    "constraints",
    "from_pypi",
    "sources",
    "searched",
    "overrides",
    "scoped",
    "limits",
    "local",
)
_SETTINGS = ("resolution", "prerelease", "relock", "allow_failure")


@dataclass(frozen=True)
class Index:
    """A further package index, and the packages to take from it."""

    name: str
    url: str
    packages: tuple[str, ...] = ()
    is_flat: bool = False
    """Whether it is one page of links to files, as for pip's `--find-links`."""
    is_default: bool = False
    """Whether it takes the place of PyPI, so that a search ends with it."""
    is_merged: bool = False
    """Whether the project's tool pools its releases with those of the other indexes, as pip does."""
    needs_login: bool = False
    excluded: tuple[str, ...] = ()
    """Patterns for the packages that are not looked for on it."""
    ignored_codes: tuple[int, ...] = ()
    """The HTTP statuses, besides 404, by which it says that it lacks a package."""
    problem: str = ""
    """Why it cannot be used. That is an error only once a package is looked for on it."""


PYPI = Index("pypi", "")
"""PyPI, wherever a project or a lock names it. The machine's mirror serves it."""


class Rank(IntEnum):
    """How directly a source is given for a package. Of several sources, those of the highest rank count."""

    LOCKED = 0
    DECLARED = 1
    """In the project's tables, for whatever may need the package."""
    ORDINARY = 2
    """The project requires the package where none of its sources applies."""
    REQUIRED = 3
    CHOSEN = 4
    """For an extra or a group that the matrix asks for."""


@dataclass(frozen=True)
class PackageSource:
    """Where a project or its lock takes a package from: an index, an address or a path."""

    package: str
    """Its normalised name, or a pattern with `*`."""
    marker: str = ""
    rank: Rank = Rank.DECLARED
    index: Index | None = None
    address: str = ""
    path: str = ""
    is_editable: bool = False
    is_virtual: bool = False
    """Whether the path only lists requirements, and is not installed itself."""
    version: str = ""
    """The version that a lock takes from here."""
    problem: str = ""
    """Why it cannot be used. That is an error only once the package is needed."""


class Scoped(NamedTuple):
    """One of uv's overrides or exclusions that holds only for what one package requires."""

    setting: str
    """`override-dependencies` or `exclude-dependencies`."""
    package: str
    version: str
    requirements: tuple[str, ...]


def said(value: Index | PackageSource) -> dict[str, Any]:
    """Returns the fields of an index or a source that are set, for a digest.

    Neither a new field nor a new wording of a problem then makes a lock stale.
    """
    fields: dict[str, Any] = {}
    for name, content in vars(value).items():
        if not content:
            continue
        if name == "problem":
            fields[name] = True
        elif isinstance(content, Index):
            fields[name] = said(content)
        else:
            fields[name] = content
    return fields


@dataclass(frozen=True)
class ConstraintsFile:
    """A project's own lock, or a file of pip's constraints."""

    path: Path
    digest: str
    """Identifies what it says, on any machine."""


@dataclass(frozen=True)
class Changes:
    """The packages, variables and settings that one part of a matrix gives its cells. None means not said."""

    pip: tuple[str, ...] = ()
    """The requirements, with those of the project's extras and groups."""
    conda: tuple[str, ...] = ()
    apt: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    as_of: date | None = None
    resolution: str | None = None
    constraints: tuple[ConstraintsFile, ...] = ()
    prerelease: bool | None = None
    indexes: tuple[Index, ...] = ()
    from_pypi: tuple[str, ...] = ()
    relock: bool | None = None
    args: tuple[tuple[str, ...], ...] = ()
    """pytest's arguments, with those of each part together."""
    allow_failure: bool | None = None
    sources: tuple[PackageSource, ...] = ()
    """Where the project takes particular packages from."""
    searched: tuple[Index, ...] = ()
    """The indexes on which the project looks for any other package, in order."""
    overrides: tuple[str, ...] = ()
    """The project's replacements for what any package asks of another."""
    scoped: tuple[Scoped, ...] = ()
    limits: tuple[str, ...] = ()
    """The project's bounds on packages, which install nothing by themselves."""
    local: tuple[PackageSource, ...] = ()
    """The paths that `pip` needs, dependencies first. `pip` has their requirements too."""

    @classmethod
    def combine(cls, parts: Iterable["Changes"]) -> Self:
        """Merges several sets of changes into one.

        Lists add up, and the earliest date wins. So does the last value of a variable, a setting or an index.
        """
        lists: dict[str, list[Any]] = defaultdict(list)
        merged: dict[str, Any] = {}
        env: dict[str, str] = {}
        dates = []
        indexes: list[Index] = []
        args: list[tuple[str, ...]] = []
        for part in parts:
            for name in _LISTS:
                lists[name] += getattr(part, name)
            for name in _SETTINGS:
                if getattr(part, name) is not None:
                    merged[name] = getattr(part, name)
            env.update(part.env)
            if part.as_of:
                dates.append(part.as_of)
            indexes += part.indexes
            args += part.args
        for name, items in lists.items():
            merged[name] = tuple(dict.fromkeys(items))
        as_of = min(dates, default=None)
        return cls(env=env, as_of=as_of, indexes=_latest_indexes(indexes), args=tuple(args), **merged)

    def without(self, part: "Changes") -> Self:
        """Returns these changes, less those that one part has made."""
        kept: dict[str, Any] = {}
        for name in (*_LISTS, "indexes", "args"):
            kept[name] = _without(getattr(self, name), getattr(part, name))
        for name in (*_SETTINGS, "as_of"):
            if getattr(self, name) == getattr(part, name):
                kept[name] = None
        env = {name: value for name, value in self.env.items() if value != part.env.get(name)}
        return replace(self, env=env, **kept)

    @property
    def touches_image(self) -> bool:
        """Whether these changes alter what is installed."""
        return replace(self, env={}, args=(), allow_failure=None) != Changes()


def _latest_indexes(indexes: Sequence[Index]) -> tuple[Index, ...]:
    """Lets each index replace an earlier one of its name, and take its packages from the other earlier ones."""
    kept: dict[str, Index] = {}
    for index in indexes:
        for name, earlier in kept.items():
            kept[name] = replace(earlier, packages=_without(earlier.packages, index.packages))
        kept[index.name] = index
    return tuple(kept.values())


def _without(items: Sequence[T], unwanted: Sequence[T]) -> tuple[T, ...]:
    return tuple(item for item in items if item not in unwanted)

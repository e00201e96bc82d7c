"""What was found in a repository's CI: commands that run tests, each with what was installed before it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

UNKNOWN = "\0"
"""Stands in text for what only a real run would tell, such as a secret or a command's output."""
UNREAD_MATRIX = "its matrix"
ALL = "*"
"""Stands for all of a project's extras, or all of its groups."""
ROOT = "/\N{OBJECT REPLACEMENT CHARACTER}"
"""Stands in text for the absolute path of the repository."""


class InstallKind(Enum):
    """What an install names."""

    PACKAGE = auto()
    FILE = auto()
    PROJECT = auto()
    EXTRA = auto()
    GROUP = auto()
    CONSTRAINTS = auto()
    CONDA = auto()
    APT = auto()
    UPGRADE = auto()
    """A package, or ALL, that is taken at its newest version whatever a lock says."""
    PRERELEASE = auto()
    LOWEST = auto()
    UNREAD = auto()
    """A few words on something that was not understood."""
    UNCARRIED = auto()
    """A sentence about something that a draft cannot say."""


class Install(NamedTuple):
    kind: InstallKind
    name: str = ""
    is_built: bool = False
    """For a project: whether it is installed as a built package, and not as an editable one."""


def uncarried(sentence: str) -> Install:
    """Returns an install that a draft cannot express, so that it becomes a note."""
    return Install(InstallKind.UNCARRIED, sentence)


@dataclass
class Job:
    """One job of the CI, with one combination of its matrix. It fills up as its commands are read."""

    origin: str
    """Where it is written, as in `the job "test" of ci.yml`."""
    values: dict[str, str] = field(default_factory=dict)
    python: str = ""
    installs: list[Install] = field(default_factory=list)
    is_occasional: bool = False
    """Whether it may fail, needs a GPU, or does not run for each change."""
    unread: list[str] = field(default_factory=list)
    """All that was not understood in it. Its copies share this list."""


@dataclass(frozen=True)
class Command:
    """One run of pytest or of a script, with its job as it was at that moment."""

    job: Job
    words: tuple[str, ...]
    """pytest's arguments, or the script's path."""
    env: Mapping[str, str]
    cwd: str | None
    """The folder that it runs in, or None if that is not in the repository."""
    is_certain: bool = True
    """Whether it runs, and must pass, whenever its job does."""
    is_script: bool = False


@dataclass
class ToolEnvironment:
    """An environment of tox, Hatch or pixi, or a session of nox."""

    name: str
    python: str = ""
    values: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    script: list[str] = field(default_factory=list)
    """Lines of shell that would install and run the same things."""
    unread: list[str] = field(default_factory=list)


def unknown_keys(table: Iterable[str], known: str, owner: str) -> list[str]:
    """Returns a phrase for each key that is not among some words. Every reader lists what it reads or can ignore."""
    wanted = known.replace("_", "").split()
    return [f"`{key}` of {owner}" for key in table if key.replace("_", "") not in wanted]

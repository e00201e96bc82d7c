"""What the host asks of the supervisor, and what the supervisor tells a test process."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any, Callable, Generic, TypedDict, TypeVar, Union

from .ids import TestId
from .messages import Json, Message, parser_for

CONFIG_VARIABLE = "BENCHGRID_PROBE"
"""Tells a test process the folder that holds its configuration and its pipes."""
PROGRAM_VARIABLE = "BENCHGRID_PROGRAM"
"""Tells a Python process that it belongs to a script or a command."""
GPU_USE = "gpu_use"
"""The name under which a cell says that it cannot tell whether its GPU is used."""
NEIGHBOUR_VARIABLE = "BENCHGRID_NEIGHBOUR"
"""Tells the process that the instrument `beside` starts which test to run."""
FILL_VALUES = {"nan": float("nan"), "zero": 0.0, "one": 1.0, "large": 1e30}
"""What the instrument `fill` can put into unfilled arrays."""
CONFIG_FILE = "config.json"
EXCHANGE_IN, EXCHANGE_OUT = "in", "out"
"""Within the exchange folder: what the host has put there for an instrument, and what it takes back."""
IMPORTED_FILE = f"{EXCHANGE_OUT}/imported"
"""From the instrument `imports`: the name of a package on each line."""
KEYBOARD_PIPE = "keyboard"
HASH_SEED = "PYTHONHASHSEED"
LARGEST_HASH_SEED = 2**32 - 1

R = TypeVar("R", bound="_Request")
S = TypeVar("S", bound="SuiteRequest")


@dataclass
class Launch:
    """How to start the cell's Python."""

    python: str
    cwd: str
    env: dict[str, str]
    timeout: float
    """The limit for one test, and for the interpreter to exit."""
    startup_timeout: float
    """The limit for start-up, for collecting one file, and for any other stretch outside a test."""
    memory: int | None = None
    machine: Json = field(default_factory=dict)
    """The settings that the process is to have in place of the machine's own."""


@dataclass
class _Request(Message):
    launch: Launch

    def to_json(self) -> Json:
        return {**super().to_json(), "launch": vars(self.launch)}

    @classmethod
    def from_json(cls: type[R], fields: Json) -> R:
        return super().from_json({**fields, "launch": Launch(**fields["launch"])})


class ProjectArguments(TypedDict):
    """The arguments of `install` in `project/install.py`."""

    name: str
    source: str
    folder: str
    backend_name: str
    backend_paths: list[str]
    is_compiled: bool
    is_editable: bool


@dataclass
class InstallRequest(_Request):
    """Asks for a package to be installed from the sources. The answer is an `Installation`."""

    KIND = "install"

    project: ProjectArguments


@dataclass
class ObserveRequest(_Request):
    """Asks what is really in the cell. The answer is an `Observation`."""

    KIND = "observe"

    framework: str
    instruments: list[str] | None = None
    """The optional instruments that the tests will use. With None, no instrument is checked."""


class Shard(TypedDict):
    """One of the parts into which a suite is split."""

    number: int
    """From 1."""
    count: int
    milliseconds: dict[str, int]
    """How long each test took in earlier runs. All of a suite's shards must be given the same."""


class Claim(TypedDict):
    """What a cell claims of one axis, in a form that a test process can check."""

    value: str
    variables: dict[str, str]
    """The variables on which it rests, each with the words that it must keep. One with none must stay empty."""


@dataclass
class SuiteRequest(_Request):
    """Asks for tests to be run: which, in what order, and how often. The last answer is a `SuiteEnded`."""

    root: str
    """The folder at which test ids start."""
    select: list[str] = field(default_factory=list)
    """If given, only these ids and the ids beneath them are run."""
    only: list[TestId] | None = None
    """The same, but it leaves the order as it is."""
    first: list[TestId] = field(default_factory=list)
    """These ids and the ids beneath them are run before the others."""
    shard: Shard | None = None
    order: list[TestId] | None = None
    """If given, exactly these tests are run, in this order. One may appear more than once."""
    repeat: int = 1
    is_repeated: bool = False
    """Whether other requests run the same tests in the same sources."""
    shuffle: int | None = None
    hash_seed: int | None = None
    """The hash seed of every process, unless a variable sets one. With None, the supervisor draws one."""
    done: dict[TestId, int] = field(default_factory=dict)
    """How many executions each id has already. So many of its runs are left out."""
    live: bool = False
    """Whether a user is watching, and can answer a debugger."""
    framework: str = "none"
    has_gpu: bool = False
    instruments: list[str] = field(default_factory=list)
    """The optional instruments to use, beside the default ones."""
    instrument_settings: dict[str, Json] = field(default_factory=dict)
    unavailable_instruments: list[str] = field(default_factory=list)
    """The instruments whose proofs have failed, which are left out."""
    project_modules: list[str] = field(default_factory=list)
    counterparts: dict[str, str] = field(default_factory=dict)
    """For each package that is tested as a wheel, where it is installed, and where its sources are."""
    prefix: str | None = None
    """The folder of the environment, if what is written there stays in the sandbox."""
    project_paths: list[str] = field(default_factory=list)
    claims: dict[str, Claim] = field(default_factory=dict)
    """Those that a conftest.py could undo, by axis."""
    bytecode_folder: str | None = None
    """Where to keep the test files that pytest rewrites."""
    exchange_folder: str | None = None
    """Where an instrument and the host exchange files that are too large for events."""

    def with_own_paths(self, text: str) -> str:
        """Makes the paths in a text start at the sources, so that they read the same in every sandbox."""
        for installed, own in self.counterparts.items():
            # pytest gives a path from the working directory where that is shorter.
            text = text.replace(installed, own).replace(os.path.relpath(installed, self.launch.cwd), own)
        return text.replace(self.root + os.sep, "")


@dataclass
class PytestRequest(SuiteRequest):
    """Asks for the tests that pytest collects."""

    KIND = "pytest"

    args: list[str] = field(default_factory=list)
    own_args: list[str] = field(default_factory=list)
    """The arguments that make up for running in a copy of the sources. Tests do not see them."""
    files: list[TestId] | None = None
    """If given, only these test files are imported."""
    expected: list[str] = field(default_factory=list)
    """The patterns of `expect`. Failures that they cover are left out of pytest's exit status."""
    secrets: dict[str, str] = field(default_factory=dict)
    """The variables whose values must not appear in test ids."""
    in_one_process: bool = False
    """Whether to overrule xdist."""
    benchmarks: bool = True
    """Whether to run the tests that use pytest-benchmark, or leave them for a quiet moment."""
    coverage_folder: str = ""
    """Holds the coverage data of the suite's earlier sessions, which were cut short."""
    fatal_collectors: list[TestId] = field(default_factory=list)
    fatal_fixtures: dict[str, str] = field(default_factory=dict)
    """These files and fixtures have killed a process already, and are not tried again."""


@dataclass
class ProgramsRequest(SuiteRequest):
    """Asks for tests that are each a program: scripts, or a shell command."""

    KIND = "programs"

    programs: dict[TestId, list[str]] = field(default_factory=dict)
    """The command line of each test."""
    collects_only: bool = False


@dataclass
class TypedText(Message):
    """What the user has typed for a debugger. No text means that the input has ended. It has no answer."""

    KIND = "typed"

    text: str


Request = Union[InstallRequest, ObserveRequest, PytestRequest, ProgramsRequest]
parse_host_message: Callable[[Json], Request | TypedText] = parser_for(Union[Request, TypedText])


@dataclass
class PluginConfig(Message, Generic[S]):
    """What the probe reads as it starts in a test process."""

    KIND = "config"

    request: S
    token: str
    """Starts each frame that the process sends."""
    fatal_tests: list[TestId] = field(default_factory=list)
    """These have killed one of xdist's workers, and are not run by the next."""

    def to_json(self) -> Json:
        return {**super().to_json(), "request": self.request.to_json()}

    @classmethod
    def from_json(cls, fields: Json) -> PluginConfig[Any]:
        return super().from_json({**fields, "request": parse_host_message(fields["request"])})

    @classmethod
    def read(cls, folder: str) -> PluginConfig[Any]:
        with open(os.path.join(folder, CONFIG_FILE), "rb") as file:
            return cls.from_json(json.load(file))

    def write(self, folder: str) -> None:
        """Replaces the file in one step, since one of xdist's workers may be reading it."""
        draft = os.path.join(folder, "draft")
        with open(draft, "w") as file:
            json.dump(self.to_json(), file)
        os.replace(draft, os.path.join(folder, CONFIG_FILE))

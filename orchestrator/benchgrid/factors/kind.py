"""What a kind of factor has to say about itself, and what it is given to work with."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from benchgrid.factors.setup import Difference, Factor, Value, difference
from benchgrid.hardware.host import Host
from benchgrid.images.lock import Image
from benchgrid.images.single_package import Wheels
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json
from benchgrid.results.model import CellResult

Values = Mapping[Factor, Value]


class Cost(IntEnum):
    """What it takes to try another value of a factor."""

    PROCESS = 1
    BUILD = 2
    """Another environment, or other sources."""
    TESTS = 3
    """Other tests, which may take longer than any build."""


class Precedence(IntEnum):
    """The order in which the kinds are applied. A later one overrides what an earlier one has brought."""

    SOURCES = 1
    AXES = 2
    SUITE = 3
    DATE = 4
    SETTINGS = 5


@dataclass
class Draft:
    """A trial in the making. It starts as a cell of the matrix, and each kind of factor changes it in turn."""

    matrix: Matrix
    cell: Cell
    suite: Suite
    order: list[TestId] = field(default_factory=list)
    """The files to import and the tests to run before the test."""
    repeat: int = 1
    has_cpu_ids: bool = False
    """Whether each test whose id names a GPU gives way to its twin on the CPU."""
    not_passed: list[str] = field(default_factory=list)
    """The names in `pass_env` that have been given a value of their own."""
    commit: str | None = None
    engine: str | None = None
    python: str | None = None
    machine: Json = field(default_factory=dict)
    """The settings that differ from the machine's own."""

    attempt: int = 0
    """How many drafts of the same set-up could not be solved before this one."""
    masked: Callable[[str], str] = str
    """Puts a secret's name in place of its value."""
    matrix_at: Callable[[str], Matrix] | None = None
    """Loads the matrix with a commit's files."""
    image_of: Callable[[Cell], Image | None] | None = None
    fetch: Callable[[str, str, str], Path] | None = None
    """Takes a package's name, version and fingerprint, and returns a folder that holds it."""

    def change_cell(self, **fields: Any) -> None:
        """Replaces fields of what the matrix gives the cell, such as `pip` or `env`."""
        self.cell = replace(self.cell, changes=replace(self.cell.changes, **fields))

    def set_variable(self, name: str, value: str) -> None:
        self.suite = replace(self.suite, env={**self.suite.env, name: value})

    def add_arguments(self, *words: str) -> None:
        self.suite = replace(self.suite, args=(*self.suite.args, *words))

    def use_instrument(self, name: str, settings: Json) -> None:
        self.suite = replace(self.suite, instruments={**self.suite.instruments, name: settings})


@dataclass(frozen=True)
class Resolved:
    """What a set-up has come to on this machine."""

    draft: Draft
    image: Image | None
    variables: Mapping[str, str]
    """All that its tests see. A value that comes from the machine is HIDDEN."""
    passed: Collection[str]
    """The variables whose values come through `pass_env`."""
    has_gpu: bool
    host: Host
    machine: Mapping[str, str]
    """The engine's settings and variables, as a run records them."""
    packages: Mapping[str, str]
    """The version of each Python package."""
    is_in_container: bool
    wheels: Wheels | None
    """How to get another release of a package, if there is no image."""


class Typed(NamedTuple):
    """A word given to `--with`, such as `TZ=JST-9` or `numpy<2`."""

    name: str
    sign: str
    value: str


class Candidate(NamedTuple):
    """One of the values between a passing and a failing one."""

    label: str
    value: Value
    is_yanked: bool = False
    reason_to_skip: str | None = None
    weight: float = 1
    """How likely the step to it is to change a test's outcome, beside the other steps."""


Narrowing = Callable[[Callable[[int], bool | None]], tuple[int, int, bool]]
"""Is given a check of whether a position fails, which says None if that cannot be run.

It returns a passing position, a failing one, and whether nothing lies between them.
"""


@dataclass(frozen=True)
class ValueRange:
    """The values of a factor from a passing one to a failing one, which can be bisected."""

    factor: Factor
    steps: Sequence[Candidate]
    is_backwards: bool = False
    """Whether the failing value is the older, so that the search is for a fix."""
    subjects: Mapping[str, str] = field(default_factory=dict)
    """The subject of each commit, by its label."""
    narrow: Narrowing | None = None
    """How to search it, if not by halving."""


class BranchesPartError(Exception):
    """A narrowing has found that the test fails before the passing end branches off."""


class Kind:
    """A kind of factor. Each is a module in `kinds/` that sets `KIND`, and overrides what applies to it."""

    name: str
    verdict = "setting"
    """What `why` calls a cause of this kind."""
    cost = Cost.PROCESS
    precedence = Precedence.SETTINGS
    names: tuple[str, ...] = ()
    """What `--with NAME=VALUE` calls its factors, if those are always the same."""

    symptoms: Mapping[str, str] = {}
    """For some factors, by name, a pattern for the text of the failures that they are known to cause."""

    needs_locks = False
    """Whether it takes an engine that installs packages."""
    needs_own_process = False
    """Whether repeats in one process are no samples of a set-up that has such a factor."""
    fails_in_many_ways = False
    """Whether any failure counts in such a set-up, and not only the recorded one."""
    moves_together = False
    """Whether a change to one such factor can change others."""
    blames_one_step = False
    """Whether it is a cause only once its range has been narrowed to a single step."""
    attempts = 1
    """How many ever looser ways `apply` has, for a set-up that cannot be solved. See `Draft.attempt`."""

    def apply(self, values: Values, draft: Draft) -> None:
        """Changes a draft to have these values."""
        raise NotImplementedError

    def read(self, resolved: Resolved) -> Values:
        """Returns the values that a set-up has through its axes and its suite, or has ended up with."""
        return {}

    def value_of(self, factor: Factor, resolved: Resolved) -> Value:
        """Returns the value of a factor that a set-up does not state."""
        return self.read(resolved).get(factor)

    def differences(self, passing: Resolved, failing: Resolved) -> list[Difference]:
        """Returns the factors of this kind in which two set-ups differ, the likeliest cause first."""
        found = difference(self.read(passing), self.read(failing))
        return [Difference(factor, *found[factor]) for factor in sorted(found)]

    def recorded(self, cell: CellResult) -> Values:
        """Returns the values that a stored run has observed in a cell."""
        return {}

    def parse(self, typed: Typed, matrix: Matrix) -> Values:
        """Returns what a word of `--with` sets, if it is of this kind. Raises UsageError for a bad value."""
        if typed.sign == "=" and typed.name in self.names:
            return {Factor(self.name, typed.name): self.checked(typed.value)}
        return {}

    def checked(self, value: str) -> str:
        """Returns a value that was typed for one of its `names`. Raises UsageError if it is not allowed."""
        return value

    def spell(self, factor: Factor, value: Value) -> str | None:
        """Returns the word that `--with` takes for a value, if there is one."""
        if factor.name in self.names and value is not None:
            return f"{factor.name}={value}"
        return None

    def show(self, value: Value) -> str | None:
        """Returns a value as answers give it."""
        if isinstance(value, tuple):
            return value[0]
        return value

    def describe(self, factor: Factor, value: Value) -> str:
        """Returns a few words that follow "with", such as `TZ=JST-9`."""
        if value is None:
            return f"no {factor.name}"
        return f"{factor.name}={self.show(value)}"

    def guesses(self, resolved: Resolved) -> Iterable[Values]:
        """Yields the changes that an expert would try, to make a test pass or to make it fail."""
        return ()

    def oddities(self, resolved: Resolved) -> Iterable[Values]:
        """Yields those of the guesses that take away what the cell or the machine has brought along."""
        return ()

    def stand_ins(self, resolved: Resolved) -> Iterable[Values]:
        """Yields the changes that imitate someone else's machine, which only a hunt tries."""
        return ()

    def parts(
        self, whole: Difference, beneath: Sequence[Difference], attachments: Sequence[Any]
    ) -> list[Difference]:
        """Returns the smaller differences that one is made of.

        `beneath` is all else that differs between its two set-ups. `attachments` are those that the instrument
        of this kind's name made where the test failed.
        """
        return []

    def can_bisect(self, whole: Difference) -> bool:
        """Checks whether `why` may look for the values between the two of a difference."""
        return True

    def between(
        self, factor: Factor, good: str | None, bad: str | None, resolved: Resolved
    ) -> ValueRange | None:
        """Returns the values between two that `show` has given, if there are such. Raises UsageError."""
        return None

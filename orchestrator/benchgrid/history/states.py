"""Judges a test's state in one cell from its outcomes over time."""

from collections.abc import Hashable, Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.results.model import LETTERS


class State(StrEnum):
    """The most urgent comes first."""

    NEW = "new"
    FAILING = "failing"
    FLAKY = "flaky"
    FIXED = "fixed"
    PASSING = "passing"


class _Kind(Enum):
    FAILURE = auto()
    PASS = auto()
    EXPECTED_FAILURE = auto()


_KINDS = {
    **{LETTERS[outcome]: _Kind.FAILURE for outcome in FAILING},
    **{LETTERS[outcome]: _Kind.PASS for outcome in PASSING},
    LETTERS[Outcome.XFAILED]: _Kind.EXPECTED_FAILURE,
}
"""A skip, and a test that was not run, are of no kind: they say nothing."""
_FLAKY = LETTERS[Outcome.FLAKY]

FAILURES_TO_END_FLAKY = 3
PASSES_TO_END_FLAKY = 10
"""After so many runs in a row in other conditions, an old flake no longer explains a test's outcomes."""


class Occasion(NamedTuple):
    """A time at which a suite ran in a cell."""

    conditions: Hashable
    is_replaced: bool = False
    """Whether a later attempt took its place. It then counts only as evidence that a test is flaky."""
    is_whole: bool = False
    """Whether the whole suite ran, so that a test without a result was no failure then."""


class Flake(NamedTuple):
    """Two occasions with the same conditions. They are the same one if the test was repeated there."""

    passed: int
    failed: int


class Judgement(NamedTuple):
    """A test's state. The numbers are positions among the occasions."""

    state: State
    since: int
    before: int | None
    """The last time that it ran before that, with another outcome. A flaky test has none."""
    latest: int
    """The last time that it ran."""
    flake: Flake | None = None


def judge(letters: str, occasions: Sequence[Occasion]) -> Judgement | None:
    """Returns the state of a test that had some outcomes, one on each occasion, or None if it never ran."""
    ran = [at for at, letter in enumerate(letters) if letter in _KINDS and not occasions[at].is_replaced]
    if not ran:
        return None
    latest, kind = ran[-1], _KINDS[letters[ran[-1]]]
    if flake := _standing_flake(letters, occasions):
        return Judgement(State.FLAKY, flake.failed, None, latest, flake)

    since = latest
    while ran and _KINDS[letters[ran[-1]]] is kind:
        since = ran.pop()
    before = ran[-1] if ran else None
    kind_just_before = _KINDS[letters[before]] if before is not None and since == latest else None
    if kind is _Kind.FAILURE:
        is_added = since == latest and any(
            each.is_whole and not each.is_replaced for each in occasions[:since]
        )
        state = State.NEW if kind_just_before or is_added else State.FAILING
    else:
        state = State.FIXED if kind is _Kind.PASS and kind_just_before is _Kind.FAILURE else State.PASSING
    return Judgement(state, since, before, latest)


def _standing_flake(letters: str, occasions: Sequence[Occasion]) -> Flake | None:
    """Returns the first evidence that a test is flaky, unless steady outcomes have since outdated it."""
    passes: dict[Hashable, int] = {}
    failures: dict[Hashable, int] = {}
    flake, steady_kind, steady_runs = None, None, 0
    for at, (letter, (conditions, is_replaced, _)) in enumerate(zip(letters, occasions, strict=True)):
        if not (kind := _KINDS.get(letter)):
            continue
        if kind is _Kind.PASS or letter == _FLAKY:
            passes[conditions] = at
        if kind is _Kind.FAILURE:
            failures.setdefault(conditions, at)
        if conditions in passes and conditions in failures:
            flake, steady_kind = flake or Flake(passes[conditions], failures[conditions]), None
        elif not is_replaced:
            steady_kind, steady_runs = kind, steady_runs + 1 if kind is steady_kind else 1
            if steady_runs >= (FAILURES_TO_END_FLAKY if kind is _Kind.FAILURE else PASSES_TO_END_FLAKY):
                flake = None
    return flake

"""Judges a test's state in one cell from its outcomes over time."""

from collections.abc import Hashable, Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.results.model import LETTERS

FAILURES_TO_END_FLAKY = 3
PASSES_TO_END_FLAKY = 10
"""After so many runs in a row in other conditions, an old flake no longer explains a test's outcomes."""


class State(StrEnum):
    """A test's state in a cell. The most urgent comes first."""

    NEW = "new"
    FAILING = "failing"
    FLAKY = "flaky"
    FIXED = "fixed"
    PASSING = "passing"

    @property
    def is_healthy(self) -> bool:
        return self in (State.FIXED, State.PASSING)


class _Kind(Enum):
    FAILURE = auto()
    PASS = auto()
    EXPECTED_FAILURE = auto()


FAILING_LETTERS = frozenset(LETTERS[outcome] for outcome in FAILING)
PASSING_LETTERS = frozenset(LETTERS[outcome] for outcome in PASSING)
_FLAKY_LETTER = LETTERS[Outcome.FLAKY]
_KINDS = {
    **dict.fromkeys(FAILING_LETTERS, _Kind.FAILURE),
    **dict.fromkeys(PASSING_LETTERS, _Kind.PASS),
    LETTERS[Outcome.XFAILED]: _Kind.EXPECTED_FAILURE,
}
"""The kind of outcome that each letter stands for. A skip and a test that was not run say nothing, and have none."""


class Occasion(NamedTuple):
    """A time at which a suite ran in a cell."""

    conditions: Hashable
    is_replaced: bool = False
    """Whether a later attempt took its place. It then counts only as evidence that a test is flaky."""
    is_whole: bool = False
    """Whether the whole suite ran, so that a test without a result was no failure then."""


class Flake(NamedTuple):
    """A pass and a failure in the same conditions. They share their position if the test was repeated there."""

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
    latest = ran[-1]
    flake = _standing_flake(letters, occasions)
    if flake:
        return Judgement(State.FLAKY, flake.failed, None, latest, flake)

    # Go back for as long as its outcomes are of one kind.
    kind = _KINDS[letters[latest]]
    since, before = latest, None
    for at in reversed(ran):
        if _KINDS[letters[at]] is not kind:
            before = at
            break
        since = at

    if kind is _Kind.FAILURE:
        is_new = since == latest and (before is not None or _suite_ran_whole(occasions[:since]))
        state = State.NEW if is_new else State.FAILING
    elif kind is _Kind.PASS and since == latest and before is not None and letters[before] in FAILING_LETTERS:
        state = State.FIXED
    else:
        state = State.PASSING
    return Judgement(state, since, before, latest)


def _suite_ran_whole(occasions: Sequence[Occasion]) -> bool:
    """Checks whether the whole suite ever ran. A test that had no result then has been added since."""
    return any(occasion.is_whole and not occasion.is_replaced for occasion in occasions)


def _standing_flake(letters: str, occasions: Sequence[Occasion]) -> Flake | None:
    """Returns the first evidence that a test is flaky, unless steady outcomes have since outdated it."""
    last_pass: dict[Hashable, int] = {}
    first_failure: dict[Hashable, int] = {}
    flake = None
    streak_kind, streak = None, 0
    for at, (conditions, is_replaced, _) in enumerate(occasions):
        kind = _KINDS.get(letters[at])
        if kind is None:
            continue
        if kind is _Kind.PASS or letters[at] == _FLAKY_LETTER:
            last_pass[conditions] = at
        if kind is _Kind.FAILURE:
            first_failure.setdefault(conditions, at)

        if conditions in last_pass and conditions in first_failure:
            flake = flake or Flake(last_pass[conditions], first_failure[conditions])
            streak_kind = None
        elif not is_replaced:
            if kind is not streak_kind:
                streak_kind, streak = kind, 0
            streak += 1
            enough = FAILURES_TO_END_FLAKY if kind is _Kind.FAILURE else PASSES_TO_END_FLAKY
            if streak >= enough:
                flake = None
    return flake

"""Judges a test by its runs at the base of a change and with the change. It starts no process.

The failure that led to the comparison is never counted, since it was picked for being one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from benchgrid.findings import messages, rates
from benchgrid.findings.modes import FailureMode
from benchgrid.probe.protocol.execution import DEATHS, FAILING, PASSING, Execution, Outcome
from benchgrid.probe.protocol.ids import TestId
from benchgrid.results.events import Verdict

LEAST_ROUNDS = 2
"""However long they take, so many rounds are run."""
_BEYOND_CHANCE = 0.005
"""Five failures here against five passes there are just enough."""
_NO_SIGN_OF_EXCESS = 0.2
_STEADY_ROUNDS = 3
_ROUNDS_FOR_A_FLAKE = 4
_QUIET_ROUNDS = 20
"""A test that fails one run in five gets through so many about one time in a hundred."""
_MOST_ROUNDS = 80

Count = tuple[int, int]
"""So many failures in so many runs."""


@dataclass
class Suspect:
    """A test that is being compared, with its runs so far. None stands for a run that lacked the test."""

    id: TestId
    failures: Sequence[Execution]
    """How it failed in the run. A test that may have been fixed has none."""
    there: list[Execution | None] = field(default_factory=list)
    here: list[Execution | None] = field(default_factory=list)
    quiet_runs: int = 0
    """How often it ran by itself on each side, without that failure, before it was given its neighbours."""

    @property
    def worst_at_base(self) -> Execution | None:
        return next(iter(_failed(self.there)), self.there[0])

    @property
    def before(self) -> Outcome | None:
        """Its outcome at the base."""
        if 0 < len(_failed(self.there)) < len(self.there):
            return Outcome.FLAKY
        return self.worst_at_base.outcome if self.worst_at_base else None

    @property
    def needs_a_run_here(self) -> bool:
        """Whether its verdict is still open after the latest run at the base."""
        if not self.failures:
            return len(_failed(self.there)) == len(self.there)
        return self._is_meant_to_pass_at_base and not _always(self._counts()[0])

    def may_need_neighbours(self, *, is_last: bool) -> bool:
        """Checks whether its failure has stayed away on both sides for so long that more such rounds are no use."""
        there, here = self._counts()
        if there[0] or here[0] or not (self.failures and self._is_meant_to_pass_at_base):
            return False
        always_fails_otherwise = len(_failed(self.here)) == len(self.here) >= LEAST_ROUNDS
        return is_last or always_fails_otherwise or len(self.here) >= _QUIET_ROUNDS

    def start_over(self) -> None:
        self.quiet_runs, self.there, self.here = len(self.there), [], []

    def judge(self, *, is_last: bool) -> Verdict | None:
        """Returns the verdict, or None if that takes more rounds."""
        if not self.failures:
            return self._judge_fix(is_last)
        if not self._is_meant_to_pass_at_base:
            return Verdict.BROKEN if self.there[0] else Verdict.ADDED

        there, here = self._counts()
        rounds = len(self.there)
        is_last = is_last or rounds >= _MOST_ROUNDS
        if _always(there):
            return Verdict.KNOWN if is_last or rounds >= _STEADY_ROUNDS else None
        chance = rates.chance_of_excess(*here, *there)
        if chance < _BEYOND_CHANCE or (is_last and _always(here) and not there[0]):
            return Verdict.DIFFERENT if len(_failed(self.there)) == rounds else Verdict.BROKEN
        if there[0]:
            has_settled = here[1] >= _ROUNDS_FOR_A_FLAKE and not _always(here) and chance > _NO_SIGN_OF_EXCESS
            return Verdict.FLAKY if is_last or has_settled else None
        # Rounds with its neighbours are costly.
        has_stayed_away = self.quiet_runs and not here[0] and rounds >= LEAST_ROUNDS
        return Verdict.UNDECIDED if is_last or has_stayed_away else None

    def counts(self) -> tuple[Count, Count]:
        """Returns the evidence to show: how often it failed in the way in question at the base, and here."""
        there, here = self._counts()
        if there[0] or here[0]:
            return there, here
        return (0, there[1] + self.quiet_runs), (0, here[1] + self.quiet_runs)

    @property
    def _is_meant_to_pass_at_base(self) -> bool:
        first = self.there[0]
        return bool(first and first.outcome in FAILING | PASSING)

    def _judge_fix(self, is_last: bool) -> Verdict | None:
        there, here = self._counts()
        if not _always(there) or here[0]:
            return Verdict.UNDECIDED
        return Verdict.FIXED if is_last or rates.chance_of_excess(*there, *here) < _BEYOND_CHANCE else None

    def _counts(self) -> tuple[Count, Count]:
        there, here = _failed(self.there), _failed(self.here)
        if self.failures and there:
            as_in_the_run = [each for each in here if self._has_the_mode(each, "here")]
            alike = [each for each in there if self._is_alike(each, as_in_the_run)]
            # Where the base has no other way of failing, any way counts against the change.
            if len(alike) < len(there):
                there, here = alike, as_in_the_run
        return (len(there), len(self.there)), (len(here), len(self.here))

    def _has_the_mode(self, execution: Execution, sources: str) -> bool:
        mode = FailureMode.of(execution, sources)
        return any(
            execution.id == failure.id and mode.is_same(FailureMode.of(failure, "here"))
            for failure in self.failures
        )

    def _is_alike(self, at_base: Execution, again_here: Sequence[Execution]) -> bool:
        """Checks whether the base has failed as the run did."""
        if not self._has_the_mode(at_base, "there"):
            return False
        # A mode knows only the test's own line, beneath which a change may have put another error.
        if any(_say_the_same(failure, at_base) for failure in self.failures):
            return True
        # A message that differs in every run says nothing.
        return bool(again_here) and not any(_say_the_same(self.failures[0], each) for each in again_here)


def _failed(executions: Sequence[Execution | None]) -> list[Execution]:
    return [each for each in executions if each and each.outcome in FAILING]


def _always(count: Count) -> bool:
    return 0 < count[0] == count[1]


def _say_the_same(one: Execution, other: Execution) -> bool:
    """Checks whether two exceptions differ only in their values. Any may be asserted, and any death may follow."""
    first, second = messages.gist(one.message), messages.gist(other.message)
    if one.outcome in DEATHS or messages.is_assertion(first):
        return True
    if messages.missing_name(first) != messages.missing_name(second):
        return False
    return messages.are_alike(messages.template(first), messages.template(second))

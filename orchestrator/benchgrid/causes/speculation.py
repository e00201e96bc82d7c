"""Makes speculative runs of a test: side by side in any engine, to learn what is worth running for evidence.

A neighbour may have changed what came of one, so no conclusion rests on it.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from benchgrid.causes.evidence import Evidence
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.reduce import split
from benchgrid.causes.search.sampling import CannotRunError, SamplingPolicy
from benchgrid.causes.setups import Setup
from benchgrid.probe.protocol.ids import TestId

T = TypeVar("T")
_MOST_PARTS = 8
_SLOW_SECONDS = 1
"""A quicker test is searched by halving, which takes more steps but fewer processes."""


class Run(NamedTuple):
    """One run of the test in a set-up, after the ids in `first`."""

    setup: Setup
    first: Sequence[TestId] = ()


def speculate(
    investigation: Investigation, runs: Sequence[Run], *, in_answer: bool = True
) -> list[Evidence | None]:
    """Makes some runs side by side. Gives None for each that was not made, or that failed in another way."""
    if len(runs) < 2 or _width(investigation) < 2:
        return [None] * len(runs)
    runner, test = investigation.runner, investigation.failure.test
    trials = {}
    for number, (setup, first) in enumerate(runs):
        with contextlib.suppress(CannotRunError):
            investigation.check_not_overridden(setup)
            trials[number] = runner.trial(setup, [*first, test]), setup.title
    made = dict(zip(trials, runner.speculate(list(trials.values()), test), strict=True))
    usable = {number: each for number, each in made.items() if each and investigation.other_way(each) is None}
    for number, evidence in usable.items():
        investigation.show(*runs[number], evidence.count, ", side by side", in_answer=in_answer)
    return [usable.get(number) for number in range(len(runs))]


def likely_suspects(
    investigation: Investigation,
    candidates: Sequence[T],
    run_with: Callable[[Sequence[T]], Run],
    cost: Callable[[T], float] = lambda _: 1,
    *,
    passing: bool = False,
) -> Sequence[T]:
    """Narrows candidates down to the one or two that seem to make the test fail, or with `passing`, pass.

    Each step splits them into one part more than can run at once, and suspects the last if no other shows it.
    """
    is_slow = investigation.failure.seconds_a_run >= _SLOW_SECONDS
    while is_slow and len(candidates) > 2 and (width := _width(investigation)) > 1:
        *tried, rest = split(candidates, min(width + 1, _MOST_PARTS), cost)
        results = speculate(investigation, [run_with(part) for part in tried], in_answer=False)
        guilty = (
            part
            for part, result in zip(tried, results, strict=True)
            if result and (result.passes if passing else result.failures)
        )
        candidates = next(guilty, rest)
    return candidates


def _width(investigation: Investigation) -> int:
    """Returns how many runs can be made at once. One run tells nothing about a test that depends on chance."""
    side_by_side, trial = investigation.runner.side_by_side, investigation.trial_alone()
    is_steady = investigation.policy == SamplingPolicy()
    return side_by_side.width(trial) if is_steady and side_by_side.has_room_for(trial) else 1

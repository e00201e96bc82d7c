"""Runs the test by itself: in new processes, and then over and over in one.

It concludes nothing. It shows the other experiments whether the test fails alone, and how to sample it.
"""

import math
from collections.abc import Iterable

from benchgrid.causes.conclusions import Conclusion
from benchgrid.causes.evidence import Evidence
from benchgrid.causes.experiments.base import QUICK_SECONDS, Cost, Experiment
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import Count, SamplingPolicy
from benchgrid.probe.protocol.execution import DEATHS

_MOST_PROCESSES = 30


def _run(investigation: Investigation) -> Iterable[Conclusion]:
    failing, failure = investigation.failing, investigation.failure
    if investigation.run(failing, 2).failures:
        investigation.run(failing, 3)
    while investigation.always_fails_alone and investigation.alone.runs < _runs_to_see_a_pass(failure):
        investigation.run(failing, 1)

    repeats = _repeats_to_try(failure)
    if repeats >= 2:
        try_repeats(investigation, min(repeats, 20) if investigation.always_fails_alone else repeats)
    return ()


def try_repeats(investigation: Investigation, repeats: int) -> None:
    """Runs the test over and over in one process, and takes that as the way to sample it if it is flaky so."""
    repeated = investigation.run(investigation.failing, repeats, fresh=False)
    if not _is_fixed_sequence(investigation, repeated):
        _weigh_repeats(investigation, repeated)


def _is_fixed_sequence(investigation: Investigation, repeated: Evidence) -> bool:
    """Checks whether the very same repeats fail in a second process, as when the tests seed a generator once.

    Its first run in a process is then as steady as the others, however random they look.
    """
    failures, runs = repeated.count
    if failures in (0, runs) or investigation.is_flaky_alone:
        return False
    rate = failures / runs
    if rate**failures * (1 - rate) ** (runs - failures) >= 0.01:
        return False  # Chance could give the same sequence.
    return investigation.run(investigation.failing, runs, fresh=False).failed_runs == repeated.failed_runs


def _runs_to_see_a_pass(failure: RecordedFailure) -> int:
    """Returns how many runs would hold a pass 99 times in 100, if it passed alone as often as in the run."""
    if not failure.is_flaky:
        return 0
    rate = failure.result.failures / failure.result.runs
    return min(_MOST_PROCESSES, math.ceil(math.log(0.01) / math.log(rate)))


def _repeats_to_try(failure: RecordedFailure) -> int:
    if failure.request.fresh:
        return 0
    if failure.is_flaky:
        return SamplingPolicy.for_count(Count(failure.result.failures, failure.result.runs)).runs
    # A script or a command gets a new process for each run in any case.
    if failure.result.outcome in DEATHS or not failure.is_pytest_test:
        return 0
    return min(200, int(QUICK_SECONDS / failure.seconds_a_run))


def _weigh_repeats(investigation: Investigation, repeated: Evidence) -> None:
    """Decides what repeats in one process say about the test, beside its runs in new processes."""
    count = repeated.count
    # A test that spoils its own later runs says nothing, by that, about its first.
    passes_then_fails = repeated.failed_runs == list(range(len(repeated.passes) + 1, count.runs + 1))
    is_beyond_chance = min(5, count.runs - 1) <= count.failures < count.runs
    spoils_itself = not investigation.fails_alone and passes_then_fails and is_beyond_chance
    # Nor does one that fails only the first time in a process, as on a warning that is given once.
    fails_only_first = investigation.always_fails_alone and count.failures == 1
    if spoils_itself or fails_only_first:
        return
    if 0 < count.failures < count.runs:
        investigation.alone, investigation.fresh = count, False
    else:
        # All or nothing in one process means that the process decides, so the repeats count as one run.
        investigation.alone = investigation.alone.plus(Count(min(count.failures, 1), 1))


EXPERIMENT = Experiment(Cost.CHECK, lambda _: True, _run)

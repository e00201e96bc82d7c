"""Runs the test by itself: in new processes, and then over and over in one.

It concludes nothing. It sets `Investigation.alone`, on which the other experiments depend.
"""

from collections.abc import Iterator

from benchgrid.investigate.conclusions import Conclusion
from benchgrid.investigate.experiments.base import QUICK_SECONDS, Cost, Experiment
from benchgrid.investigate.failure import RecordedFailure
from benchgrid.investigate.investigation import Investigation
from benchgrid.investigate.search.sampling import Count, SamplingPolicy
from benchgrid.probe.protocol.execution import DEATHS
from benchgrid.probe.protocol.ids import is_test


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    failing = investigation.failing
    count = investigation.run(failing, 2).count
    if count.failures:
        count = count.plus(investigation.run(failing, 3).count)
    investigation.alone = count

    repeats = _repeats_to_try(investigation.failure)
    if repeats >= 2:
        is_steady = count.failures == count.runs
        repeated = investigation.run(failing, min(repeats, 20) if is_steady else repeats, fresh=False).count
        investigation.alone, investigation.fresh = _with_repeats(count, repeated)
    yield from ()


def _repeats_to_try(failure: RecordedFailure) -> int:
    if failure.request.fresh:
        return 0
    if failure.is_flaky:
        return SamplingPolicy.for_count(Count(failure.result.failures, failure.result.runs)).runs
    if failure.result.outcome in DEATHS or not is_test(failure.test):
        return 0
    return min(200, int(QUICK_SECONDS / failure.seconds_a_run))


def _with_repeats(in_new_processes: Count, repeated: Count) -> tuple[Count, bool]:
    """Returns how often the test fails alone, and whether each run needs a process of its own."""
    # A test that spoils its own second run says nothing, by that, about its first.
    spoils_itself = not in_new_processes.failures and repeated.failures == repeated.runs - 1
    # Nor does one that fails only the first time in a process, as on a warning that is given once.
    fails_only_first = in_new_processes.failures == in_new_processes.runs and repeated.failures == 1
    if spoils_itself or fails_only_first:
        return in_new_processes, True
    if 0 < repeated.failures < repeated.runs:
        return repeated, False
    # All or nothing in one process means that the process decides, so the repeats count as one run.
    return in_new_processes.plus(Count(min(repeated.failures, 1), 1)), True


EXPERIMENT = Experiment(Cost.CHECK, lambda _: True, _run)

"""Lists the other single changes that make the test pass, once its cause is known."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Cause, Conclusion, Condition, Untested, Verdict
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.history import ids_before_last
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import SamplingPolicy
from benchgrid.causes.single_changes import removals, single_changes
from benchgrid.causes.speculation import Run, speculate


def _applies(investigation: Investigation) -> bool:
    """Passes over chance and races, where a change of timing alone can look like a condition."""
    cause = investigation.cause
    return bool(cause and cause.verdict not in (Verdict.FLAKY, Verdict.CONCURRENCY))


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    cause, test = investigation.cause, investigation.failure.test
    assert cause
    start, first = cause.setup or investigation.failing, ids_before_last(cause.trial, test)
    if cause.details.get("tests") == [test] and cause.verdict is Verdict.ORDER:
        first = [test] * (cause.runs - 1)
    if first or cause.setup:
        # The test is no longer sampled as it was by itself.
        is_steady = cause.runs == 1 or test in first
        investigation.fresh = True
        investigation.policy = SamplingPolicy(1 if is_steady else cause.runs, investigation.policy.streak)
    settled = {factor.name for factor in cause.factors}
    changes = [*removals(investigation, start), *single_changes(investigation, start)]
    changes = [change for change in changes if change.name not in settled]
    results = speculate(investigation, [Run(change.setup, first) for change in changes])
    for change, seen in zip(changes, results, strict=True):
        if change.name not in settled and not (seen and seen.failures):
            conclusion = investigation.try_setting(change.factors, change.setup, start, first)
            if isinstance(conclusion, Cause):
                settled.add(change.name)
                yield Condition(change.factors, conclusion.passing)
            elif isinstance(conclusion, Untested):
                yield conclusion


EXPERIMENT = Experiment(Cost.FOLLOW_UP, _applies, _run)

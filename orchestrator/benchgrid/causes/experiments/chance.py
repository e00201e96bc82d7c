"""Measures how often the test fails alone, and sizes the later experiments by that rate."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Cause, Conclusion, RuledOut, Verdict
from benchgrid.causes.experiments.base import QUICK_SECONDS, Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import SamplingPolicy, measure
from benchgrid.findings import rates

_MOST_PROCESSES = 60


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    measure(investigation.sampler(investigation.failing), investigation.alone, _most_runs(investigation))
    count = investigation.alone
    investigation.policy = SamplingPolicy.for_count(count)
    evidence = investigation.evidence(investigation.failing)
    if count.failures < count.runs:
        yield Cause(
            Verdict.FLAKY,
            {"runs": count.runs, "failures": count.failures},
            f"It is flaky by itself: {rates.describe(*count)}.",
            evidence,
            evidence,
            investigation.trial_alone(),
            investigation.policy.runs,
            is_final=False,
        )
    elif investigation.fixed_hash_seed is None:
        yield RuledOut("chance, and the hash seed: it fails in every new process", evidence)
    else:
        yield RuledOut("chance: it fails in every new process", evidence)


def _most_runs(investigation: Investigation) -> int:
    if investigation.fresh:
        return _MOST_PROCESSES
    return max(50, min(10_000, int(6 * QUICK_SECONDS / investigation.failure.seconds_a_run)))


EXPERIMENT = Experiment(Cost.CHECK, lambda investigation: investigation.fails_alone, _run)

"""Checks whether the test fails only after its own earlier runs."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Cause, Conclusion, Verdict
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation

_CONFIRMATIONS = 5
"""A test that fails at random passes this many at most one time in 1,000."""


def _applies(investigation: Investigation) -> bool:
    return investigation.failure.history.passes_before_first_failure > 0


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    test, earlier = investigation.failure.test, investigation.failure.history.passes_before_first_failure
    for _ in range(_CONFIRMATIONS):
        evidence = investigation.run(investigation.failing, earlier + 1, fresh=False)
        if evidence.failed_runs != [earlier + 1]:
            return
    summary = "It leaves something behind that makes its own next run in the process fail."
    if earlier > 1:
        summary = f"It leaves something behind each time, and fails once it has run {earlier:,} times."
    evidence = investigation.evidence(investigation.failing)
    yield Cause(
        Verdict.ORDER,
        {"tests": [test], "state": []},
        summary,
        evidence,
        evidence,
        evidence.trial,
        earlier + 1,
    )


EXPERIMENT = Experiment(Cost.CHECK, _applies, _run)

"""Finds the smallest trial that shows a recorded failure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchgrid.causes.answer import stored_failing_trial
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import Count, SamplingPolicy
from benchgrid.run.trial import Trial

_MOST_TRIES = 30
_TRIES_AGAINST_CHANCE = 3


@dataclass(frozen=True)
class Reproduction:
    """How to make a test fail."""

    trial: Trial
    attempts: int = 1
    """How many times the trial is run, for it to be all but sure to fail."""
    has_failed: bool = False
    """Whether it did fail when it was tried here."""


def find_reproduction(investigation: Investigation) -> Reproduction:
    """Returns the first of the candidates that fails here, or if none does, the likeliest."""
    if stored := stored_failing_trial(investigation):
        trial, runs = stored
        found = _tried(investigation, Reproduction(trial, math.ceil(runs / trial.repeat)))
        if found.has_failed:
            return found

    failure = investigation.failure
    trials = list(_steady_candidates(investigation))
    tries = _TRIES_AGAINST_CHANCE if failure.is_flaky else 1
    for trial in trials:
        if all(_fails_at_its_end(investigation, trial) for _ in range(tries)):
            return Reproduction(trial, has_failed=True)
    if not failure.is_flaky:
        return Reproduction(trials[-1])

    # It fails only now and then, so it is repeated in the way that the run repeated it.
    runs = SamplingPolicy.for_count(Count(failure.result.failures, failure.result.runs)).runs
    if failure.request.repeat > 1 and not failure.request.fresh:
        return _tried(investigation, Reproduction(replace(trials[0], repeat=runs)))
    return _tried(investigation, Reproduction(trials[0], runs))


def _steady_candidates(investigation: Investigation) -> Iterator[Trial]:
    """Yields the test alone, after its own earlier runs, and after all that came before a failure."""
    runner, failing, test = investigation.runner, investigation.failing, investigation.failure.test
    history = investigation.failure.history
    yield runner.trial(failing, [test])
    if history.passes_before_first_failure:
        yield runner.trial(failing, [test], history.passes_before_first_failure + 1)
    for order in history.orders_before_failure() or [()]:
        if order or history.other_files:
            yield runner.trial(failing, [*history.other_files, *order, test])


def _tried(investigation: Investigation, reproduction: Reproduction) -> Reproduction:
    tries = range(min(reproduction.attempts, _MOST_TRIES))
    has_failed = any(
        investigation.run_trial(investigation.failing, reproduction.trial).failures for _ in tries
    )
    return replace(reproduction, has_failed=has_failed)


def _fails_at_its_end(investigation: Investigation, trial: Trial) -> bool:
    """Checks whether the last run in a trial fails, and only that. Among many, another may fail by chance."""
    evidence = investigation.run_trial(investigation.failing, trial)
    return evidence.failed_runs == [trial.repeat]

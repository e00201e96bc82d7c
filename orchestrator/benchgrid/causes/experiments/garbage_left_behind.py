"""Checks that the tests of an order do more than leave garbage in memory that the failing test never fills."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Conclusion, Untested, Verdict
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.experiments.unfilled_memory import filled, may_have_arrays, try_values
from benchgrid.causes.history import ids_before_last
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import CannotRunError

_ROUNDS = 6


def _applies(investigation: Investigation) -> bool:
    cause = investigation.cause
    return bool(cause and cause.verdict is Verdict.ORDER) and may_have_arrays(investigation)


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    cause = investigation.cause
    assert cause
    first = ids_before_last(cause.trial, investigation.failure.test)
    try:
        evidence = investigation.run(filled(investigation, "zero"), 1, first)
    except CannotRunError as error:
        yield Untested(f"unfilled memory, in that order: {error}")
        return
    if first and evidence.passes and any(evidence.attachments("fill")):
        yield from try_values(investigation, _ROUNDS)
        if investigation.cause is cause:
            yield Untested("unfilled memory: it passed in that order with zeros, but no value made it fail")


EXPERIMENT = Experiment(Cost.FOLLOW_UP, _applies, _run)

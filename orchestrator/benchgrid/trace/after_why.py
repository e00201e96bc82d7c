"""Goes on from the causes that `why` has found in a run to the operations behind them."""

import time
from collections.abc import Sequence
from dataclasses import replace

from benchgrid.causes.answer import Answer
from benchgrid.causes.why import FailureQuery, write_answer
from benchgrid.errors import BenchgridError
from benchgrid.notices import notify
from benchgrid.trace.trace import trace


def trace_answers(query: FailureQuery, answers: Sequence[Answer], deadline: float) -> None:
    """Traces each numeric failure until a moment of the monotonic clock, and stores that with its answer."""
    for answer in answers:
        seconds = deadline - time.monotonic()
        if answer.trace or not answer.can_be_traced or seconds <= 0:
            continue
        failure = answer.failure
        about = replace(query, runs=[failure.folder], test=failure.test, selectors=[failure.cell.name])
        try:
            answer.trace = trace(about, [], seconds).to_json()
        except BenchgridError as error:
            notify(f"Warning: {failure.test} could not be traced: {error}")
        write_answer(answer)

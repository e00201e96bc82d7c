"""Picks the tests that a request asks for, and puts them in order."""

from __future__ import annotations

import random
from collections import Counter
from typing import Collection, Iterable

from ..protocol.ids import TestId, is_beneath
from ..protocol.requests import PytestRequest


def choose(collected: Collection[TestId], request: PytestRequest) -> list[TestId]:
    """Returns the tests that the request wants, in the order in which they are to run."""
    if request.order is not None:
        return [id for id in request.order if id in collected]
    # As with pytest's own arguments, the order in which tests are named is the order in which they run.
    ids = [id for wanted in request.select or ["."] for id in collected if is_beneath(id, wanted)]
    if request.shuffle is not None:
        ids.sort()
        random.Random(request.shuffle).shuffle(ids)
    return list(dict.fromkeys(ids))


def still_to_run(chosen: Iterable[TestId], request: PytestRequest) -> list[TestId]:
    """Returns an id for each run that is left: the repeats of each test, less the runs that are done."""
    done = Counter(request.done)
    runs: list[TestId] = []
    for id in chosen:
        left_out = min(done[id], request.repeat)
        done[id] -= left_out
        runs += [id] * (request.repeat - left_out)
    return runs

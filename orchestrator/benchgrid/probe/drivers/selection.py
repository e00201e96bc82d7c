"""Picks the tests that a request asks for, and puts them in order."""

from __future__ import annotations

import hashlib
import random
from collections import Counter
from typing import Collection, Iterable, Mapping, NamedTuple

from ..protocol.ids import TestId, file_of, is_among, is_beneath
from ..protocol.requests import SuiteRequest
from .sharding import split


class Choice(NamedTuple):
    ids: list[TestId]
    shared_out: str = ""
    """In a shard, a digest of how the tests were shared out among all the shards."""
    split_files: Collection[str] = ()
    """The files that have tests in other shards too."""

    @property
    def is_empty(self) -> bool:
        """Whether no test is wanted, in any shard."""
        return not self.ids and self.shared_out in ("", digest_of([]))


def choose(
    collected: Collection[TestId], request: SuiteRequest, fixtures: Mapping[TestId, list[str]] | None = None
) -> Choice:
    """Returns the tests that the request wants, in the order in which they are to run.

    `fixtures` has those that each test shares with others of its file.
    """
    if request.order is not None:
        return Choice([id for id in request.order if id in collected])
    # As with pytest's own arguments, the order in which tests are named is the order in which they run.
    ids = [id for wanted in request.select or ["."] for id in collected if is_beneath(id, wanted)]
    if request.only is not None:
        only = set(request.only)
        ids = [id for id in ids if is_among(id, only)]
    if request.shuffle is not None:
        ids.sort()
        random.Random(request.shuffle).shuffle(ids)
    if request.first:
        first = set(request.first)
        ids.sort(key=lambda id: not is_among(id, first))
    ids = list(dict.fromkeys(ids))
    if not (shard := request.shard):
        return Choice(ids)
    shards = split(ids, shard["count"], shard["milliseconds"], fixtures or {})
    own = set(shards[shard["number"] - 1])
    places = (f"{number} {id}" for number, tests in enumerate(shards) for id in tests)
    elsewhere = {file_of(id) for id in ids if id not in own}
    return Choice([id for id in ids if id in own], digest_of(places), elsewhere)


def digest_of(texts: Iterable[str]) -> str:
    """Returns a short digest of some texts, whatever their order."""
    return hashlib.sha256("\n".join(sorted(texts)).encode(errors="backslashreplace")).hexdigest()[:16]


def still_to_run(chosen: Iterable[TestId], request: SuiteRequest) -> list[TestId]:
    """Returns an id for each run that is left: the repeats of each test, less the runs that are done."""
    done = Counter(request.done)
    runs: list[TestId] = []
    for id in chosen:
        left_out = min(done[id], request.repeat)
        done[id] -= left_out
        runs += [id] * (request.repeat - left_out)
    return runs

"""Picks the tests that a request asks for, puts them in order, and splits them into shards of about equal length.

Each shard works out the whole split for itself, perhaps on another machine. So the split depends on nothing but
the set of ids, their fixtures and the durations, and not on the order in which the tests were collected.
"""

from __future__ import annotations

import hashlib
import heapq
import math
import random
from collections import Counter
from typing import Callable, Collection, Iterable, Mapping, NamedTuple, Sequence

from ..protocol.ids import TestId, file_of, is_among, is_beneath, twin_on_cpu
from ..protocol.requests import Shard, SuiteRequest

_MOST_TIED_TESTS, _MOST_TIED_MILLISECONDS = 20, 60_000
"""Up to these, tests that share a fixture stay together even if that leaves the shards uneven."""


class Choice(NamedTuple):
    """The tests that one process is to run, in their order."""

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
        return Choice(_as_collected(request.order, collected))
    ids = _wanted_in_order(collected, request)
    if request.shard:
        return _choose_shard(ids, request.shard, fixtures or {})
    return Choice(ids)


def _as_collected(order: Sequence[TestId], collected: Collection[TestId]) -> list[TestId]:
    """Returns those of some ids that are there. A suite that is told to use the CPU has their twins instead."""
    ids = []
    for id in order:
        if id in collected:
            ids.append(id)
        elif twin_on_cpu(id) in collected and twin_on_cpu(id) not in order:
            ids.append(twin_on_cpu(id))
    return ids


def _wanted_in_order(collected: Collection[TestId], request: SuiteRequest) -> list[TestId]:
    # As with pytest's own arguments, the order in which tests are named is the order in which they run.
    ids = []
    for wanted in request.select or ["."]:
        ids += [id for id in collected if is_beneath(id, wanted)]
    if request.only is not None:
        only = set(request.only)
        ids = [id for id in ids if is_among(id, only)]
    if request.shuffle is not None:
        ids.sort()
        random.Random(request.shuffle).shuffle(ids)
    if request.first:
        first = set(request.first)
        ids.sort(key=lambda id: not is_among(id, first))
    return list(dict.fromkeys(ids))


def _choose_shard(ids: list[TestId], shard: Shard, fixtures: Mapping[TestId, list[str]]) -> Choice:
    shards = split(ids, shard["count"], shard["milliseconds"], fixtures)
    places = []
    for number, tests in enumerate(shards):
        for id in tests:
            places.append(f"{number} {id}")
    own = set(shards[shard["number"] - 1])
    chosen, files_elsewhere = [], set()
    for id in ids:
        if id in own:
            chosen.append(id)
        else:
            files_elsewhere.add(file_of(id))
    return Choice(chosen, digest_of(places), files_elsewhere)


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


def split(
    ids: Collection[TestId], count: int, milliseconds: Mapping[str, int], fixtures: Mapping[TestId, list[str]]
) -> list[list[TestId]]:
    """Returns the tests of each shard. `fixtures` has those that each test shares with others of its file.

    A class always stays together. A file does unless it takes longer than a shard should, and then so do the
    tests that share a fixture, unless they too take longer.
    """
    weights = _weights(ids, milliseconds)
    fair_share = sum(weights.values()) / count

    def weight_of(tests: Collection[TestId]) -> int:
        return sum(weights[id] for id in tests)

    def class_and_fixtures(id: TestId) -> list[str]:
        return [_class_of(id), *fixtures.get(id, ())]

    def parts_of(file: list[TestId]) -> list[list[TestId]]:
        parts = []
        for tied in _tied_groups(file, class_and_fixtures):
            is_large = len(tied) > _MOST_TIED_TESTS or weight_of(tied) > _MOST_TIED_MILLISECONDS
            if is_large and weight_of(tied) > fair_share:
                parts += _grouped_by(tied, _class_of)
            else:
                parts.append(tied)
        return parts

    pieces: list[list[TestId]] = []
    small_pieces: list[list[TestId]] = []
    for file in _grouped_by(sorted(weights), file_of):
        if weight_of(file) <= fair_share:
            pieces.append(file)
            continue
        for piece in parts_of(file):
            if weight_of(piece) > fair_share / 4:
                pieces.append(piece)
            else:
                small_pieces.append(piece)

    # The heaviest piece goes to the lightest shard.
    shards: list[list[TestId]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for piece in sorted(pieces, key=weight_of, reverse=True):
        load, number = loads[0]
        shards[number] += piece
        heapq.heapreplace(loads, (load + weight_of(piece), number))

    # The rest fill the shards up in runs of neighbours, which tend to share their fixtures.
    load, number = heapq.heappop(loads)
    for piece in small_pieces:
        if load + weight_of(piece) / 2 > fair_share:
            load, number = heapq.heappushpop(loads, (load, number))
        shards[number] += piece
        load += weight_of(piece)
    return shards


def most_shards(milliseconds: Mapping[str, int]) -> int:
    """Returns the number of shards past which some tests end no sooner, since a class is never split."""
    classes: Counter[str] = Counter()
    for id, duration in milliseconds.items():
        classes[_class_of(TestId(id))] += max(1, duration)
    return math.ceil(sum(classes.values()) / max(classes.values(), default=1))


def _grouped_by(ids: list[TestId], key_of: Callable[[TestId], str]) -> list[list[TestId]]:
    groups: dict[str, list[TestId]] = {}
    for id in ids:
        groups.setdefault(key_of(id), []).append(id)
    return list(groups.values())


def _tied_groups(ids: list[TestId], ties_of: Callable[[TestId], list[str]]) -> list[list[TestId]]:
    """Returns the groups of tests that have a tie in common, directly or through others, in their order."""
    joined_to: dict[str, str] = {}

    def end_of(tie: str) -> str:
        while joined_to.get(tie, tie) != tie:
            tie = joined_to[tie]
        return tie

    for id in ids:
        ties = ties_of(id)
        for tie in ties[:-1]:
            joined_to[end_of(tie)] = end_of(ties[-1])
    return _grouped_by(ids, lambda id: end_of(ties_of(id)[0]))


def _class_of(id: TestId) -> str:
    """Returns the id of a test's outermost class, or its own id if it is in none."""
    file, _, name = id.partition("::")
    outermost, colons, _ = name.partition("[")[0].partition("::")
    return f"{file}::{outermost}" if colons else id


def _weights(ids: Collection[TestId], milliseconds: Mapping[str, int]) -> dict[TestId, int]:
    """Returns each test's duration. A test that has none is taken to be as long as the average one."""
    known = {id: max(1, milliseconds[id]) for id in ids if id in milliseconds}
    usual = sum(known.values()) // len(known) if known else 1
    return {id: known.get(id, usual) for id in ids}

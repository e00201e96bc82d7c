"""Splits a suite's tests into shards that take about as long as each other.

Each shard works out the whole split for itself, perhaps on another machine. So the split depends on nothing but
the set of ids and the durations, and not on the order in which the tests were collected.
"""

from __future__ import annotations

import heapq
from typing import Collection, Mapping

from ..protocol.ids import TestId, file_of


def split(ids: Collection[TestId], count: int, milliseconds: Mapping[str, int]) -> list[list[TestId]]:
    """Returns the tests of each shard. A file stays together, unless it takes longer than a shard should."""
    weights = _weights(ids, milliseconds)
    files: dict[str, list[TestId]] = {}
    for id in sorted(weights):
        files.setdefault(file_of(id), []).append(id)
    fair_share = sum(weights.values()) / count

    def weight_of(tests: Collection[TestId]) -> int:
        return sum(weights[id] for id in tests)

    # What cannot be divided goes first, the heaviest piece to the lightest shard.
    pieces, divisible = [], []
    for tests in files.values():
        if weight_of(tests) <= fair_share:
            pieces.append(tests)
        else:
            pieces += [[id] for id in tests if weights[id] > fair_share / 4]
            divisible += [id for id in tests if weights[id] <= fair_share / 4]
    shards: list[list[TestId]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for piece in sorted(pieces, key=weight_of, reverse=True):
        load, number = loads[0]
        shards[number] += piece
        heapq.heapreplace(loads, (load + weight_of(piece), number))

    # The rest fill the shards up in runs of neighbours, which tend to share their fixtures.
    load, number = heapq.heappop(loads)
    for id in divisible:
        if load + weights[id] / 2 > fair_share:
            load, number = heapq.heappushpop(loads, (load, number))
        shards[number].append(id)
        load += weights[id]
    return shards


def _weights(ids: Collection[TestId], milliseconds: Mapping[str, int]) -> dict[TestId, int]:
    """Returns each test's duration. A test that has none is taken to be as long as the average one."""
    known = {id: max(1, milliseconds[id]) for id in ids if id in milliseconds}
    usual = sum(known.values()) // len(known) if known else 1
    return {id: known.get(id, usual) for id in ids}

"""Groups the failures of a grid into findings: first by their cause, and then by the cells that have them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.findings.failures import Failure, by_cause
from benchgrid.probe.protocol.execution import DEATHS, Outcome
from benchgrid.results.model import TestKey

_MOST_PATTERNS = 3
"""How many sets of cells one cause may have, before the rarer ones are shown together."""


@dataclass
class FailureGroup:
    """Failures that are shown together. Cells are given by their labels."""

    failures: list[Failure] = field(default_factory=list)
    failing: frozenset[str] = frozenset()
    passing: frozenset[str] = frozenset()
    """The cells where any of its tests passes. Only in a scattered group are some of them `failing` too."""
    is_loose: bool = False
    """Whether it joins failures that have only their message and their cells in common."""

    @property
    def tests(self) -> frozenset[TestKey]:
        return frozenset(failure.test for failure in self.failures)

    def absorb(self, other: "FailureGroup") -> None:
        self.failures += other.failures
        self.failing |= other.failing
        self.passing |= other.passing
        self.is_loose |= other.is_loose


def group(failures: Sequence[Failure], passing: Mapping[TestKey, frozenset[str]]) -> list[FailureGroup]:
    """Puts each failure in one group. `passing` has the cells where each test passes."""
    flaky = {failure.test for failure in failures if failure.result.outcome is Outcome.FLAKY}
    causes = by_cause(failure for failure in failures if failure.test not in flaky)
    groups = [each for cause in causes for each in _by_cells(_by_test(cause, passing))]
    keys = {id(each): _symptom_and_cells(each) for each in groups}
    shared = Counter(keys.values())
    for each in groups:
        each.is_loose = shared[keys[id(each)]] > 1
    groups = _joined(groups, lambda each: keys[id(each)])
    # The same tests may fail in other words in other cells, as they do under another framework.
    groups = _joined(groups, lambda each: each.tests)
    # A flaky test is never grouped with another, since each has a rate of its own.
    return groups + _by_test((failure for failure in failures if failure.test in flaky), passing)


def _by_test(failures: Iterable[Failure], passing: Mapping[TestKey, frozenset[str]]) -> list[FailureGroup]:
    by_test = defaultdict(list)
    for failure in failures:
        by_test[failure.test].append(failure)
    return [
        FailureGroup(found, frozenset(failure.cell.label for failure in found), passing[test])
        for test, found in by_test.items()
    ]


def _by_cells(tests: Sequence[FailureGroup]) -> list[FailureGroup]:
    """Joins the tests of one cause, except where one passes in a cell in which another fails."""
    patterns = _joined(tests, lambda test: (test.failing, test.passing))
    groups: list[FailureGroup] = []
    rest = FailureGroup()
    for pattern in sorted(patterns, key=lambda each: -len(each.failures)):
        if fitting := next((each for each in groups if _agree(each, pattern)), None):
            fitting.absorb(pattern)
        elif len(groups) <= _MOST_PATTERNS:
            groups.append(pattern)
        else:
            rest.absorb(pattern)
    if len(groups) <= _MOST_PATTERNS:
        return groups
    # Numeric noise fails a different few of a test's cases in each cell. Only a common pattern is kept.
    common = []
    for each in groups:
        if len(each.tests) > max(1, len(tests) / 4):
            common.append(each)
        else:
            rest.absorb(each)
    return [*common, rest]


def _agree(one: FailureGroup, other: FailureGroup) -> bool:
    return one.failing.isdisjoint(other.passing) and other.failing.isdisjoint(one.passing)


def _symptom_and_cells(each: FailureGroup) -> Hashable:
    """Returns a key that is equal for groups that fail in the same words in the same cells, and pass elsewhere.

    That pattern is evidence of one cause, even where the message is commonplace and the lines differ.
    """
    is_pattern = each.passing and each.failing.isdisjoint(each.passing)
    if not is_pattern or any(failure.reading.missing for failure in each.failures):
        return id(each)
    return each.failing, frozenset((f.result.outcome in DEATHS, f.reading.shape) for f in each.failures)


def _joined(groups: Iterable[FailureGroup], key: Callable[[FailureGroup], Hashable]) -> list[FailureGroup]:
    joined: dict[Hashable, FailureGroup] = defaultdict(FailureGroup)
    for each in groups:
        joined[key(each)].absorb(each)
    return list(joined.values())

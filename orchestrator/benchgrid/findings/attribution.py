"""Finds what the failing cells have in common. This is correlation: only an experiment gives a cause."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchgrid.findings import rates
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.results.model import CellResult, Result

Condition = Mapping[str, Sequence[str]]
CellResults = Sequence[tuple[CellResult, Result]]

# The rate of false alarms to aim for. It is half of the 5% that is promised, to leave room to spare.
_FALSE_ALARM_RATE = 0.025
_MOST_CONDITIONS = 4


@dataclass(frozen=True)
class Excess:
    """A value on which a flaky test fails more often than chance allows, though it fails elsewhere too."""

    axis: str
    value: str
    inside: tuple[int, int]
    outside: tuple[int, int]

    def describe(self) -> str:
        inside, outside = (f"{failures:,} of {runs:,}" for failures, runs in (self.inside, self.outside))
        return f"More often with {self.axis}={self.value}: {inside} runs, against {outside}."


def evidence(results: CellResults) -> CellResults:
    """Returns the results that count as evidence.

    It leaves out cells that did not run the test, or were not confirmed to be what they claimed.
    """
    return [(c, r) for c, r in results if c.is_true and (r.outcome in FAILING or r.outcome in PASSING)]


def explain(results: CellResults) -> list[Condition]:
    """Returns all the shortest conditions that match every failing cell and no passing one."""
    is_flaky = any(result.outcome is Outcome.FLAKY for _, result in results)
    varied = _varying_axes(results)
    searched = 0
    for size in range(1, min(len(varied), _MOST_CONDITIONS) + 1):
        found = []
        for axes in itertools.combinations(varied, size):
            searched += math.prod(2 ** min(len(varied[axis]), 30) - 2 for axis in axes)
            if condition := _separating_condition({axis: varied[axis] for axis in axes}, results):
                found.append(condition)
        if found and is_flaky:
            # Each condition was picked to fit the failures, so the threshold is divided by the number of
            # conditions that were tried (Bonferroni's correction).
            return [
                condition
                for condition in found
                if _p_value(condition, results) < _FALSE_ALARM_RATE / searched
            ]
        if found:
            return found
    return []


def _separating_condition(choices: Condition, results: CellResults) -> Condition | None:
    """Returns the narrowest condition on these axes that matches every failure, unless it matches a pass."""
    usable = _evidence_about(choices, results)
    failing = [cell for cell, result in usable if result.outcome in FAILING]
    passing = [cell for cell, result in usable if result.outcome in PASSING]
    condition = {}
    for axis, values in choices.items():
        seen = {cell.values.get(axis) for cell in failing}
        condition[axis] = [value for value in values if value in seen]
    if not failing or any(_matches(condition, cell) for cell in passing):
        return None
    if not all(_matches(condition, cell) for cell, result in results if result.outcome in FAILING):
        return None
    # Every axis must be needed. `cuda` must not get in only because naming it drops the no-gpu cells.
    shorter = ({axis: condition[axis] for axis in condition if axis != dropped} for dropped in condition)
    return condition if all(any(_matches(rest, cell) for cell in passing) for rest in shorter) else None


def excesses(results: CellResults) -> list[Excess]:
    """Returns the values on which a flaky test fails more often than chance allows."""
    pairs = [(axis, value) for axis, values in _varying_axes(results).items() for value in values]
    return [
        Excess(axis, value, *_split_totals({axis: [value]}, results))
        for axis, value in pairs
        if _p_value({axis: [value]}, results) < _FALSE_ALARM_RATE / len(pairs)
    ]


def versions_alongside(results: CellResults) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields the packages whose versions also separate the failing cells from the passing ones.

    Each comes as its name, its versions where the test fails, and its versions where the test passes.
    """
    bad = [cell.observed.get("packages", {}) for cell, result in results if result.outcome in FAILING]
    good = [cell.observed.get("packages", {}) for cell, result in results if result.outcome in PASSING]
    for name in bad[0] if bad else ():
        failing = {packages.get(name, "") for packages in bad}
        passing = {packages[name] for packages in good if name in packages}
        if passing and "" not in failing and failing.isdisjoint(passing):
            yield name, sorted(failing, key=_version_order), sorted(passing, key=_version_order)


def _version_order(version: str) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"[0-9]{1,18}", version)], version


def describe(condition: Condition) -> str:
    return " and ".join(f"{axis}={'|'.join(values)}" for axis, values in condition.items())


def _varying_axes(results: CellResults) -> dict[str, list[str]]:
    axes = dict.fromkeys(axis for cell, _ in results for axis in (*cell.axes, *cell.values))
    values = {axis: list(dict.fromkeys(cell.values.get(axis) for cell, _ in results)) for axis in axes}
    return {
        axis: [value for value in seen if value is not None] for axis, seen in values.items() if len(seen) > 1
    }


def _evidence_about(axes: Iterable[str], results: CellResults) -> CellResults:
    """Returns the results that are evidence about these axes.

    A CUDA image that ran on the CPU says nothing about CUDA or the GPU.
    """
    if {"cuda", "gpu"}.isdisjoint(axes):
        return results
    return [(cell, result) for cell, result in results if "no-gpu" not in cell.stand_ins]


def _matches(condition: Condition, cell: CellResult) -> bool:
    return all(cell.values.get(axis) in values for axis, values in condition.items())


def _split_totals(condition: Condition, results: CellResults) -> tuple[tuple[int, int], tuple[int, int]]:
    """Returns the counts of failures and runs, first inside the condition and then outside it."""
    results = _evidence_about(condition, results)
    inside = [result for cell, result in results if _matches(condition, cell)]
    outside = [result for cell, result in results if not _matches(condition, cell)]
    return _totals(inside), _totals(outside)


def _totals(results: Sequence[Result]) -> tuple[int, int]:
    return sum(result.failures for result in results), sum(result.runs for result in results)


def _p_value(condition: Condition, results: CellResults) -> float:
    inside, outside = _split_totals(condition, results)
    return rates.chance_of_excess(*inside, *outside)

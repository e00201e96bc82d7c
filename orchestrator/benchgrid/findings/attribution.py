"""Finds what the failing cells have in common. This is correlation: only an experiment gives a cause."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.findings import rates
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.results.model import CellResult, Result

Condition = Mapping[str, Sequence[str]]
"""Some axes, each with the values that match. A cell must match on all of them."""
CellResults = Sequence[tuple[CellResult, Result]]
"""One test's result in each of some cells."""

# The rate of false alarms to aim for. It is half of the 5% that is promised, to leave room to spare.
_FALSE_ALARM_RATE = 0.025
_MOST_AXES = 4
"""The most axes in one condition."""


class Totals(NamedTuple):
    failures: int
    runs: int

    def __str__(self) -> str:
        return f"{self.failures:,} of {self.runs:,}"


@dataclass(frozen=True)
class Excess:
    """A value on which a flaky test fails more often than chance allows, though it fails elsewhere too."""

    axis: str
    value: str
    inside: Totals
    outside: Totals

    def describe(self) -> str:
        return f"More often with {self.axis}={self.value}: {self.inside} runs, against {self.outside}."


def evidence(results: CellResults) -> CellResults:
    """Returns the results that count as evidence.

    It leaves out cells that did not run the test, or were not confirmed to be what they claimed.
    """
    kept = []
    for cell, result in results:
        if cell.is_true and (result.outcome in FAILING or result.outcome in PASSING):
            kept.append((cell, result))
    return kept


def explain(results: CellResults) -> list[Condition]:
    """Returns all the shortest conditions that match every failing cell and no passing one."""
    found, tried = _shortest_conditions(results)
    if not any(result.outcome is Outcome.FLAKY for _, result in results):
        return found
    # A flaky test may have failed there by chance. Each condition was picked to fit the failures, so the
    # threshold is divided by the number of conditions that were tried (Bonferroni's correction).
    return [condition for condition in found if _p_value(condition, results) < _FALSE_ALARM_RATE / tried]


def _shortest_conditions(results: CellResults) -> tuple[list[Condition], int]:
    """Returns the separating conditions with the fewest axes, and how many conditions are that short."""
    varied = _varying_axes(results)
    found, tried = [], 0
    for size in range(1, min(len(varied), _MOST_AXES) + 1):
        for axes in itertools.combinations(varied, size):
            choices = {axis: varied[axis] for axis in axes}
            tried += math.prod(_count_choices(values) for values in choices.values())
            condition = _separating_condition(choices, results)
            if condition:
                found.append(condition)
        if found:
            break
    return found, tried


def _count_choices(values: Sequence[str]) -> int:
    """Returns how many sets of an axis's values a condition can name: any but none and all."""
    if len(values) == 1:  # The other cells lack the axis, as when they are from another matrix.
        return 1
    return (1 << min(len(values), 30)) - 2


def _separating_condition(choices: Condition, results: CellResults) -> Condition | None:
    """Returns the narrowest condition on these axes that matches every failure, unless it matches a pass."""
    failing, passing = _failing_and_passing(_evidence_about(choices, results))
    condition = {}
    for axis, values in choices.items():
        seen = {cell.values.get(axis) for cell in failing}
        condition[axis] = [value for value in values if value in seen]
    if not failing or _matches_any(condition, passing):
        return None
    # A failure that is no evidence about these axes must still be covered.
    for cell, result in results:
        if result.outcome in FAILING and not _matches(condition, cell):
            return None
    # Every axis must be needed. `cuda` must not get in only because naming it drops the no-gpu cells.
    for axis in condition:
        shorter = dict(condition)
        del shorter[axis]
        if not _matches_any(shorter, passing):
            return None
    return condition


def excesses(results: CellResults) -> list[Excess]:
    """Returns the values on which a flaky test fails more often than chance allows."""
    varied = _varying_axes(results)
    tried = sum(len(values) for values in varied.values())
    found = []
    for axis, values in varied.items():
        for value in values:
            inside, outside = _split_totals({axis: [value]}, results)
            if rates.chance_of_excess(*inside, *outside) < _FALSE_ALARM_RATE / tried:
                found.append(Excess(axis, value, inside, outside))
    return found


def separating_versions(results: CellResults) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields the packages whose versions also separate the failing cells from the passing ones.

    Each comes as its name, its versions where the test fails, and its versions where the test passes.
    """
    failing, passing = _failing_and_passing(results)
    if not failing:
        return
    for name in failing[0].observed.get("packages", {}):
        bad = _versions_in(failing, name)
        good = _versions_in(passing, name) - {""}
        if good and "" not in bad and bad.isdisjoint(good):
            yield name, sorted(bad, key=_version_order), sorted(good, key=_version_order)


def _versions_in(cells: Sequence[CellResult], package: str) -> set[str]:
    """Returns a package's versions in some cells. An empty one stands for the cells that lack it."""
    return {cell.observed.get("packages", {}).get(package, "") for cell in cells}


def _version_order(version: str) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"[0-9]{1,18}", version)], version


def describe(condition: Condition) -> str:
    """Formats a condition, such as `blas=mkl|blis and cpu=amd`."""
    return " and ".join(f"{axis}={'|'.join(values)}" for axis, values in condition.items())


def _failing_and_passing(results: CellResults) -> tuple[list[CellResult], list[CellResult]]:
    failing, passing = [], []
    for cell, result in results:
        if result.outcome in FAILING:
            failing.append(cell)
        elif result.outcome in PASSING:
            passing.append(cell)
    return failing, passing


def _varying_axes(results: CellResults) -> dict[str, list[str]]:
    """Returns the axes on which the cells differ, with their values. A cell differs by lacking an axis too."""
    axes: dict[str, str] = {}
    for cell, _ in results:
        axes.update(cell.axes)  # The matrix's own axes come first, in its order.
        axes.update(cell.values)
    varied = {}
    for axis in axes:
        seen = dict.fromkeys(cell.values.get(axis) for cell, _ in results)
        if len(seen) > 1:
            varied[axis] = [value for value in seen if value is not None]
    return varied


def _evidence_about(axes: Iterable[str], results: CellResults) -> CellResults:
    """Returns the results that are evidence about these axes.

    A CUDA image that ran on the CPU says nothing about CUDA or the GPU.
    """
    if {"cuda", "gpu"}.isdisjoint(axes):
        return results
    return [(cell, result) for cell, result in results if "no-gpu" not in cell.stand_ins]


def _matches(condition: Condition, cell: CellResult) -> bool:
    return all(cell.values.get(axis) in values for axis, values in condition.items())


def _matches_any(condition: Condition, cells: Sequence[CellResult]) -> bool:
    return any(_matches(condition, cell) for cell in cells)


def _split_totals(condition: Condition, results: CellResults) -> tuple[Totals, Totals]:
    """Returns the totals inside a condition, and those outside it."""
    inside, outside = [], []
    for cell, result in _evidence_about(condition, results):
        if _matches(condition, cell):
            inside.append((cell, result))
        else:
            outside.append((cell, result))
    return totals(inside), totals(outside)


def totals(results: CellResults) -> Totals:
    """Adds up a test's failures and runs over some cells."""
    failures = runs = 0
    for _, result in results:
        failures += result.failures
        runs += result.runs
    return Totals(failures, runs)


def _p_value(condition: Condition, results: CellResults) -> float:
    inside, outside = _split_totals(condition, results)
    return rates.chance_of_excess(*inside, *outside)

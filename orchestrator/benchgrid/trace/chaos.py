"""Finds a loop that amplifies any difference, and confirms that by experiment.

The error between the two sides must grow exponentially over the calls of a place. That is not enough, since each
iteration may only make a larger error of its own, as when a step size shrinks. So the passing side is given the
other's results for some early iterations, and that difference must then grow with no further help.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Instruction, Place, Swap
from benchgrid.trace.array_store import first_that_fit
from benchgrid.trace.differences import Difference, measured_difference
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import Trace

_RISES = 3
"""How many times in a row an error must rise."""
_MOST_UNEVEN = {10: 3, 30: 5}
"""For each size of a rise, how many times the calls of the fastest the slowest may take. The larger size evens out a
growth that comes in bursts. An error that grows as the square of the number of calls has the ratios 10 and 30."""
_SATURATING = 0.01
"""From this error on, the size of the values may stop its growth."""
_LEAST_OWN_GROWTH = 30
"""How much the difference of the early iterations must grow by itself."""
_APART = 0.1
"""The error at which two runs have parted."""
_MOST_TRIES = 3


class Point(NamedTuple):
    """The error in one call of a place."""

    key: str
    call: int
    """Its number, counted from 1."""
    error: float
    """The largest difference, relative to the largest value that the place has had so far. So it does not grow
    merely because the values do, nor because they converge to zero."""


class _Growth(NamedTuple):
    """A place whose error grows steadily."""

    points: Sequence[Point]
    rises: Sequence[Point]
    """The call at which the steady growth starts, and those at which each rise is complete."""


@dataclass(frozen=True)
class Chaos:
    """The place in a chaotic loop at which the two runs part, and the evidence."""

    place: Place
    start: Point
    """Where its error starts to grow steadily."""
    end: Point
    """Where the runs have parted, or else where they are furthest apart."""
    difference: Difference
    """That of the call at the end."""
    own_growth: float
    """How much the difference of the early iterations grew by itself on the passing side."""
    fails_test: bool
    """Whether that was shown to make the test fail there."""

    @property
    def growth(self) -> float:
        return self.end.error / self.start.error


def find_chaos(recording: Recording) -> Chaos | None:
    """Returns a loop that is shown to amplify a difference. It makes a run only if some error grows steadily."""
    growths = []
    for points in errors_by_place(recording.failing, recording.passing).values():
        rises = steady_rises(points)
        if rises:
            growths.append(_Growth(points, rises))

    harmless = None
    for _ in range(_MOST_TRIES):
        if not growths:
            break
        loop, stretch = _first_loop(growths, recording.passing)
        growths = [growth for growth in growths if growth not in loop]
        chaos = _disturb(recording, loop, stretch)
        if chaos and chaos.fails_test:
            return chaos
        harmless = harmless or chaos
    return harmless


def amplifying_regions(recording: Recording) -> frozenset[str]:
    """Returns the closed regions that enlarge an error as much as a chaotic loop within them would."""
    failing, passing = recording.failing, recording.passing
    errors: dict[str, float] = {}
    regions = set()
    for key, step in failing.steps.items():
        if not step.measures:
            continue
        error = measured_difference(step, passing.steps[key]).size
        region = failing.place_of(step).region
        if region and errors and step.inputs != passing.steps[key].inputs:
            known = [errors[digest] for digest in step.inputs if digest in errors]
            # An input that no step has made, such as a slice, is taken to have the first error of all.
            if error > min(_MOST_UNEVEN) ** _RISES * max(known or [next(iter(errors.values()))]):
                regions.add(region)
        errors.update(dict.fromkeys(step.outputs, error))
    return frozenset(regions) - recording.method.opened


def errors_by_place(trace: Trace, passing: Trace) -> dict[int, list[Point]]:
    """Returns the errors that a trace has measured, by the passing side's places. Each is finite and above zero."""
    errors = defaultdict(list)
    scales: dict[int, float] = {}
    for key, expected in passing.steps.items():
        step = trace.steps.get(key)
        if not step or not step.measures or "outputs" not in step.measures:
            continue
        error, _, scale = step.measures["outputs"]
        if error:
            largest = scales[expected.place] = max(scale, scales.get(expected.place, 0.0))
            errors[expected.place].append(Point(key, expected.call, error * (scale / largest)))
    return errors


def steady_rises(points: Sequence[Point]) -> list[Point]:
    """Returns the first stretch in which an error rises again and again, each time in about as many calls.

    A jump counts as one rise, however large it is. Without such a stretch, the list is empty.
    """
    peaks: list[Point] = []
    for point in points:
        if not peaks or point.error > peaks[-1].error:
            peaks.append(point)

    for start, (factor, most_uneven) in itertools.product(peaks, _MOST_UNEVEN.items()):
        rises = list(itertools.islice(_rises_from(start, peaks, factor), _RISES + 1))
        lengths = [later.call - earlier.call for earlier, later in itertools.pairwise(rises)]
        is_steady = len(lengths) == _RISES and max(lengths) <= most_uneven * min(lengths)
        if is_steady and not _stalls(rises[-1], peaks, points[-1], patience=sum(lengths)):
            return rises
    return []


def _rises_from(start: Point, peaks: Sequence[Point], factor: float) -> Iterator[Point]:
    """Yields a peak, and then each first one that is higher than the one before by a factor."""
    while True:
        yield start
        position = bisect.bisect_left(peaks, factor * start.error, key=lambda peak: peak.error)
        if position == len(peaks):
            return
        start = peaks[position]


def _stalls(start: Point, peaks: Sequence[Point], last: Point, patience: int) -> bool:
    """Checks whether an error that is still small goes on for many calls without a further tenfold rise.

    That tells a passing burst, as where an orbit swings close to its centre, from a growth that lasts.
    """
    for earlier, later in itertools.pairwise([*_rises_from(start, peaks, 10), last]):
        if earlier.error < _SATURATING and later.call - earlier.call > patience:
            return True
    return False


def _first_loop(growths: Sequence[_Growth], passing: Trace) -> tuple[list[_Growth], list[str]]:
    """Returns the growths in the same loop as the earliest, and the keys of all the steps during its first rise.

    One call would not do: it may be only a part of an iteration, and rounding may swallow so small a difference.
    """
    keys = list(passing.steps)
    positions = {key: position for position, key in enumerate(keys)}
    earliest = min(growths, key=lambda growth: positions[growth.rises[1].key])
    stretch = keys[positions[earliest.rises[0].key] : positions[earliest.rises[1].key] + 1]
    places = {passing.steps[key].place for key in stretch}
    loop = [growth for growth in growths if passing.steps[growth.rises[0].key].place in places]
    return loop, stretch


def _disturb(recording: Recording, loop: Sequence[_Growth], stretch: Sequence[str]) -> Chaos | None:
    """Gives the passing side the failing side's results for some iterations, and measures the later ones."""
    failing, passing = recording.failing, recording.passing
    plan = {}
    for growth in loop:
        for point in growth.points:
            plan[point.key] = Instruction(compare_outputs=passing.steps[point.key].outputs)
    given = []
    for key in stretch:
        if key in failing.steps and failing.steps[key].outputs != passing.steps[key].outputs:
            given.append(failing.steps[key])
    if recording.is_one_way:
        given = [step for step in given if recording.tracer.arrays.has(step.outputs)]
    given = first_that_fit(given)
    recording.tracer.fetch(recording.failing_side, recording.method, given)
    for step in given:
        plan[step.key] = Instruction(swaps=[Swap(outputs=step.outputs)])
    purpose = f"with the early iterations of a loop from {recording.failing_side.name}"
    run = recording.tracer.run(recording.passing_side, recording.method, purpose, plan)

    own_errors = errors_by_place(run.read(), passing)
    confirmed = []
    for growth in loop:
        expected = passing.steps[growth.rises[0].key]
        errors = [point.error for point in own_errors.get(expected.place, ())]
        if not errors or max(errors) < _LEAST_OWN_GROWTH * errors[0]:
            continue
        end = _parting(growth)
        chaos = Chaos(
            place=passing.place_of(expected),
            start=growth.rises[0],
            end=end,
            difference=measured_difference(failing.steps[end.key], passing.steps[end.key]),
            own_growth=max(errors) / errors[0],
            fails_test=run.has_failed and recording.keeps_outcomes,
        )
        confirmed.append(chaos)
    return _first_to_part(confirmed, passing)


def _parting(growth: _Growth) -> Point:
    """Returns the first call after the steady rises in which the runs are apart, or else the worst one."""
    later = [point for point in growth.points if point.call >= growth.rises[-1].call]
    for point in later:
        if point.error >= _APART:
            return point
    return max(later, key=lambda point: point.error)


def _first_to_part(candidates: Sequence[Chaos], passing: Trace) -> Chaos | None:
    """Chooses among the places of one loop. An assertion comes last, and so does a call around other operations."""
    positions = {key: position for position, key in enumerate(passing.steps)}

    def rank(chaos: Chaos) -> tuple[bool, bool, float, int]:
        encloses = passing.steps[chaos.end.key].encloses
        return chaos.place.is_check, encloses, -min(chaos.end.error, _APART), positions[chaos.end.key]

    return min(candidates, key=rank, default=None)

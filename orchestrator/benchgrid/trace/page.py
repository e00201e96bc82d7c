"""The page of `trace`, which draws the error along the test's operations."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Place, Step
from benchgrid.reports.static_page import Scale, render_page
from benchgrid.trace import wording
from benchgrid.trace.answer import Findings, TraceAnswer
from benchgrid.trace.differences import EQUAL, Difference, measured_difference
from benchgrid.trace.records import Trace, operation_at_site

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 980, 64, 270
_EQUAL, _NOT_FINITE, _OTHER_TYPE = _BOTTOM + 24, _TOP - 20, _TOP - 40
"""The heights of the differences that a logarithmic scale has no place for."""
_MOST_POINTS = 900
"""In a longer series, each point is the worst of its neighbours."""
_MOST_MARKS = 200


class _Point(NamedTuple):
    x: float
    y: float
    title: str
    role: str = ""


@dataclass(frozen=True)
class _Chart:
    whole: list[_Point]
    """The failing run against the passing one."""
    causes_alone: list[_Point]
    marks: list[_Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


class _Value(NamedTuple):
    """The difference in one step, before it has a place on the chart."""

    key: str
    difference: Difference
    role: str = ""

    @property
    def error(self) -> float:
        return self.difference.size

    @property
    def is_only_a_type(self) -> bool:
        """Whether it has another type, and no error to draw."""
        return self.difference.types is not None and self.difference.error is None


def render(answer: TraceAnswer) -> str:
    assert answer.findings
    return render_page(
        __package__,
        "page.html.j2",
        answer=answer,
        remarks=list(wording.remarks(answer)),
        cards=list(wording.cards(answer)),
        harmless=[wording.one_line(answer, source) for source in answer.harmless],
        chart=_chart(answer, answer.findings),
        left=_LEFT,
        right=_RIGHT,
    )


def _chart(answer: TraceAnswer, findings: Findings) -> _Chart | None:
    passing = findings.recording.passing
    own_differences = {}
    for source in findings.sources:
        for call in source.calls:
            own_differences[call.passing.key] = call.difference
    steps = {}
    for key, step in passing.steps.items():
        # A call that only encloses other steps would draw them again.
        if not step.encloses or key in own_differences:
            steps[key] = step

    whole = _series(steps.values(), findings.recording.failing, own_differences)
    if not whole:
        return None
    alone = []
    if findings.spread and len(findings.sources) > len(findings.causes):
        alone = _series(steps.values(), findings.spread.trace, own_differences)
    marks = [mark for mark in _marks(answer, findings) if mark.key in steps]

    drawn = whole + alone + marks
    errors = {value.error for value in drawn if not value.is_only_a_type}
    on_the_scale = errors - {0, math.inf} or {1e-7}
    x = Scale(0.5, len(steps) + 0.5, _LEFT, _RIGHT)
    y = Scale.of_decades(min(on_the_scale), max(on_the_scale), _BOTTOM, _TOP)
    x_ticks = [(x(tick), f"{tick:,.0f}") for tick in x.ticks() if tick.is_integer()]
    y_ticks = [(y(tick), f"{tick:.0e}") for tick in y.ticks()]
    y_ticks.append((_EQUAL, "equal"))
    if math.inf in errors:
        y_ticks.append((_NOT_FINITE, "not finite"))
    if any(value.is_only_a_type for value in drawn):
        y_ticks.append((_OTHER_TYPE, "other type"))

    numbers = {key: number for number, key in enumerate(steps, 1)}

    def points(values: Sequence[_Value]) -> list[_Point]:
        placed = []
        for value in values:
            title = _title(answer, value, passing.place_of(steps[value.key]))
            placed.append(_Point(x(numbers[value.key]), _height(value, y), title, value.role))
        return placed

    return _Chart(points(whole), points(alone), points(marks), x_ticks, y_ticks)


def _series(passing: Iterable[Step], trace: Trace, own_differences: Mapping[str, Difference]) -> list[_Value]:
    """Returns how far each of a trace's steps is from the passing side's, where that is known.

    A swapped step is drawn at the difference that it makes from equal inputs, which `own_differences` has.
    """
    values = []
    for expected in passing:
        step = trace.steps.get(expected.key)
        if not step:
            continue
        if step.outputs == expected.outputs:
            difference = EQUAL
        elif step.measures and "outputs" in step.measures:
            difference = measured_difference(step, expected)
        else:
            continue
        if step.is_swapped:
            difference = own_differences[step.key]
        values.append(_Value(step.key, difference))

    size = max(1, math.ceil(len(values) / _MOST_POINTS))
    worst = []
    for start in range(0, len(values), size):
        worst.append(max(values[start : start + size], key=lambda value: (value.is_only_a_type, value.error)))
    return worst


def _marks(answer: TraceAnswer, findings: Findings) -> Iterator[_Value]:
    """Yields the worst call of each source, with the causes last, so that they are drawn on top."""
    roles = {"undecided": findings.undecided, "harmless": findings.harmless, "cause": findings.causes}
    for role, sources in roles.items():
        for source in sources[:_MOST_MARKS]:
            yield _Value(source.worst.passing.key, source.worst.difference, role)
    if findings.amplifier:
        yield _Value(findings.amplifier.key, findings.amplifier.outputs, "amplifier")
    if answer.loop and answer.loop.is_exact:
        yield _Value(answer.loop.chaos.end.key, answer.loop.chaos.difference, "chaotic")


def _height(value: _Value, y: Scale) -> float:
    if value.is_only_a_type:
        return _OTHER_TYPE
    if value.error == 0:
        return _EQUAL
    if value.error == math.inf:
        return _NOT_FINITE
    return y(value.error)


def _title(answer: TraceAnswer, value: _Value, place: Place) -> str:
    amount = "equal" if value.difference.error == 0 else wording.distance(answer, value.difference)
    title = f"{operation_at_site(place)}: {amount}"
    return f"{value.role}: {title}" if value.role else title

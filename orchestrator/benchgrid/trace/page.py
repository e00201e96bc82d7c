"""The page of `trace`, which draws the error along the test's operations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Difference, Step
from benchgrid.reports.static_page import Scale, render_page
from benchgrid.trace import wording
from benchgrid.trace.answer import Findings, TraceAnswer
from benchgrid.trace.records import Trace, project_frame

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 980, 44, 270
_EQUAL, _NOT_FINITE = _BOTTOM + 24, _TOP - 20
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
    number: int
    difference: Difference
    title: str
    role: str = ""

    @property
    def error(self) -> float:
        return math.inf if self.difference.error is None else self.difference.error


def render(answer: TraceAnswer) -> str:
    assert answer.findings
    return render_page(
        __package__,
        "page.html.j2",
        answer=answer,
        remarks=list(wording.remarks(answer)),
        cards=list(wording.cards(answer)),
        harmless=list(map(wording.one_line, answer.findings.harmless)),
        chart=_chart(answer.findings),
        left=_LEFT,
        right=_RIGHT,
    )


def _chart(findings: Findings) -> _Chart | None:
    passing = findings.recording.passing
    sources = {call.passing.key: call for source in findings.sources for call in source.calls}
    # A call that only encloses other steps would draw them again.
    steps = [step for key, step in passing.steps.items() if not step.encloses or key in sources]
    numbers = {step.key: number for number, step in enumerate(steps, 1)}

    def value(key: str, difference: Difference, role: str = "") -> _Value:
        place = passing.place_of(passing.steps[key])
        what = f"{place.operation} at {project_frame(place).site}"
        amount = "equal" if difference.error == 0 else wording.distance(difference)
        return _Value(numbers[key], difference, f"{role}{': ' if role else ''}{what}: {amount}", role)

    def series(trace: Trace) -> list[_Value]:
        measured = [(step.key, difference) for step in steps if (difference := _difference(step, trace))]
        measured = [
            (key, sources[key].difference if trace.steps[key].is_swapped else each) for key, each in measured
        ]
        size = math.ceil(len(measured) / _MOST_POINTS) or 1
        groups = (measured[start : start + size] for start in range(0, len(measured), size))
        return [value(*max(group, key=lambda pair: _Value(0, pair[1], "").error)) for group in groups]

    marks = [value(key, difference, role) for key, difference, role in _marks(findings) if key in numbers]
    whole = series(findings.recording.failing)
    alone = (
        series(findings.spread.trace)
        if findings.spread and len(findings.sources) > len(findings.causes)
        else []
    )
    return _placed(whole, alone, marks, len(steps)) if whole else None


def _difference(passing: Step, trace: Trace) -> Difference | None:
    """Returns how far a trace's step is from the passing side's, if it has the step and that is known."""
    if not (step := trace.steps.get(passing.key)):
        return None
    return (
        Difference(0.0, 0.0, 0.0) if step.outputs == passing.outputs else (step.measures or {}).get("outputs")
    )


def _marks(findings: Findings) -> Iterator[tuple[str, Difference, str]]:
    """Yields the worst call of each source, with the causes last, so that they are drawn on top."""
    roles = {"undecided": findings.undecided, "harmless": findings.harmless, "cause": findings.causes}
    for role, sources in roles.items():
        yield from (
            (each.calls[0].passing.key, each.calls[0].difference, role) for each in sources[:_MOST_MARKS]
        )
    if findings.amplifier:
        yield findings.amplifier.key, findings.amplifier.outputs, "amplifier"


def _placed(whole: Sequence[_Value], alone: Sequence[_Value], marks: Sequence[_Value], count: int) -> _Chart:
    errors = [each.error for each in (*whole, *alone, *marks) if 0 < each.error < math.inf] or [1e-7]
    x = Scale(0.5, count + 0.5, _LEFT, _RIGHT)
    y = Scale.of_decades(min(errors), max(errors), _BOTTOM, _TOP)

    def points(values: Sequence[_Value]) -> list[_Point]:
        heights = ({0: _EQUAL, math.inf: _NOT_FINITE}.get(each.error) or y(each.error) for each in values)
        return [
            _Point(x(each.number), height, each.title, each.role)
            for each, height in zip(values, heights, strict=True)
        ]

    y_ticks = [(y(tick), f"{tick:.0e}") for tick in y.ticks()] + [(_EQUAL, "equal")]
    if any(each.error == math.inf for each in (*whole, *alone, *marks)):
        y_ticks.append((_NOT_FINITE, "not finite"))
    x_ticks = [(x(tick), f"{tick:,.0f}") for tick in x.ticks() if tick.is_integer()]
    return _Chart(points(whole), points(alone), points(marks), x_ticks, y_ticks)

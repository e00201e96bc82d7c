"""What the terminal and the page both say about the findings of `trace`."""

import math
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import CONTEXT, Difference, Frame, Place
from benchgrid.trace.answer import TraceAnswer
from benchgrid.trace.measures import Accuracy, Amplifier
from benchgrid.trace.records import library_frame, project_frame
from benchgrid.trace.sources import Source

_MOST_CALLERS = 3
_ALIKE = 10
"""Two errors within this factor of each other count as of one size."""
_CANCELLING = 16
_LEAD = (
    "With the compiled code opened, swapping this operation flips the outcome both ways. "
    "Opening it changes its result, so this is not proof."
)


class SourceLine(NamedTuple):
    number: int
    text: str
    is_marked: bool


class Excerpt(NamedTuple):
    title: str
    lines: list[SourceLine]


class Card(NamedTuple):
    """All about a cause, a lead or the amplifier."""

    role: str
    place: Place
    excerpts: list[Excerpt]
    sentences: list[str]

    @property
    def title(self) -> str:
        return f"{self.place.operation} at {project_frame(self.place).site}"


def cards(answer: TraceAnswer) -> Iterator[Card]:
    if not (findings := answer.findings):
        return
    for cause in findings.causes:
        sentences = [
            *_about_difference(answer, cause),
            *_about_accuracy(answer, cause, findings.accuracy.get(cause)),
        ]
        yield Card("Cause", cause.place, _excerpts(cause.place), sentences)
    for lead in answer.leads:
        sentences = [_LEAD, *_about_difference(answer, lead)]
        yield Card("Lead", lead.place, _excerpts(lead.place), sentences)
    if amplifier := findings.amplifier:
        yield Card("Amplifier", amplifier.place, _excerpts(amplifier.place), [_about_amplifier(amplifier)])


def remarks(answer: TraceAnswer) -> Iterator[str]:
    """Yields what else the reader must know of how the answer came about."""
    if findings := answer.findings:
        if findings.paths_part and findings.paths_part not in answer.summary:
            yield f"The two runs take different paths at {findings.paths_part}."
        if (seed := findings.recording.method.seed) is not None:
            yield f"The test draws random numbers, so every run was given the seed {seed}."
    if answer.stand_ins:
        yield f"This rests on a stand-in: {', '.join(answer.stand_ins)}."


def one_line(source: Source) -> str:
    library = library_frame(source.place)
    through = f", through {library.site}" if library else ""
    calls = f", in {len(source.calls):,} calls" if len(source.calls) > 1 else ""
    site, outermost = project_frame(source.place).site, source.place.frames[-1].site
    through += f", called from {outermost}" if outermost != site else ""
    return f"{source.place.operation} at {site}{through}: {distance(source.calls[0].difference)}{calls}"


def distance(difference: Difference) -> str:
    if difference.error is None:
        return "no finite amount"
    return f"{difference.error:.2g}" + ("" if difference.ulps is None else f" ({_ulps(difference.ulps)})")


def _about_difference(answer: TraceAnswer, cause: Source) -> Iterator[str]:
    (failing, passing), difference = cause.calls[0], cause.calls[0].difference
    if failing.numbers != passing.numbers and failing.numbers and passing.numbers:
        yield (
            f"Its arrays are equal, but its other arguments are not: {failing.numbers} in {answer.failing}, "
            f"and {passing.numbers} in {answer.passing}."
        )
    if failing.types != passing.types:
        yield f"It returns {failing.types} in {answer.failing}, and {passing.types} in {answer.passing}."
    start = "From equal input arrays, its results" if failing.inputs else "Its results"
    if difference.error is not None:
        ulps = "" if difference.ulps is None else f", which is {_ulps(difference.ulps)}"
        yield f"{start} differ by {difference.error:.2g} of their largest value{ulps}."
    elif failing.types == passing.types:
        yield f"{start} differ in where they are finite."
    if not cause.is_whole:
        number = int(failing.key.rpartition(".")[2]) + 1
        yield f"Only its call number {number:,} matters."
    elif cause.total_calls > 1:
        yield f"That is the worst of {cause.total_calls:,} calls, of which {len(cause.calls):,} differ."
    if failing.encloses:
        yield "It is named as a whole, since the operations inside it do not account for that."


def _about_accuracy(answer: TraceAnswer, cause: Source, accuracy: Accuracy | None) -> Iterator[str]:
    if not accuracy:
        return
    difference = cause.calls[0].difference
    if difference.ulps and accuracy.input_scale > _CANCELLING * difference.scale:
        ulps = math.ldexp(
            difference.ulps, math.frexp(difference.scale)[1] - math.frexp(accuracy.input_scale)[1]
        )
        yield f"Its result is far smaller than its largest input, of which the difference is {_ulps(ulps)}."
    if not (accuracy.failing and accuracy.passing):
        return
    failing, passing = (
        math.inf if each.ulps is None else each.ulps for each in (accuracy.failing, accuracy.passing)
    )
    yield f"Against float64, {answer.failing} is off by {_ulps(failing)}, and {answer.passing} by {_ulps(passing)}."
    if failing <= _ALIKE * max(passing, 1):
        yield "The failing cell is not much less accurate here, so look at the tolerance and at the formula."


def _about_amplifier(amplifier: Amplifier) -> str:
    start = f"It turns an error of {amplifier.inputs.error:.2g} in its inputs into"
    if amplifier.outputs.error is None:
        return f"{start} a result with another shape, or with other NaNs or infinities."
    gain = float(f"{amplifier.gain:.2g}")
    return f"{start} one of {amplifier.outputs.error:.2g}, which is {gain:,.0f} times as large."


def _ulps(ulps: float) -> str:
    if math.isinf(ulps):
        return "no finite amount"
    rounded = float(f"{ulps:.2g}")
    return (
        "1 ulp" if rounded == 1 else f"{rounded:,.0f} ulps" if 10 <= rounded < 1e12 else f"{rounded:.2g} ulps"
    )


def _excerpts(place: Place) -> list[Excerpt]:
    """Returns the project's line with its neighbours, the library's line, and the project's lines that led there."""
    own, library = project_frame(place), library_frame(place)
    callers = [frame for frame in place.frames if frame.kind == "project"][1:]
    if len(callers) > _MOST_CALLERS:
        callers = [*callers[: _MOST_CALLERS - 1], callers[-1]]
    return [
        Excerpt("", _lines(own, CONTEXT)),
        *([Excerpt(f"through {library.site}", _lines(library, 0))] if library else []),
        *(Excerpt(f"called from {frame.site}", _lines(frame, 0)) for frame in callers),
    ]


def _lines(frame: Frame, around: int) -> list[SourceLine]:
    """Returns a frame's line with some on each side, and with those that follow if its statement goes on."""
    own = frame.source[CONTEXT]
    end = None if own.count("(") > own.count(")") else CONTEXT + around + 1
    texts = textwrap.dedent("\n".join(frame.source[CONTEXT - around : end])).split("\n")
    numbered = enumerate(texts, frame.line - around)
    return [SourceLine(number, text, number == frame.line) for number, text in numbered if text]

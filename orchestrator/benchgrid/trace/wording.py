"""What the terminal and the page both say about the findings of `trace`."""

import math
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import BRANCH, CONTEXT, Frame, Place
from benchgrid.trace.answer import ChaoticLoop, TraceAnswer
from benchgrid.trace.differences import Difference
from benchgrid.trace.measures import Accuracy, Amplifier
from benchgrid.trace.records import library_frame, operation_at_site, project_frame
from benchgrid.trace.sources import Source

_MOST_CALLERS = 3
_ALIKE = 10
"""Two errors within this factor of each other count as of one size."""
_CANCELLING = 16
"""A result is said to be far smaller than an input from this factor on."""
_LEAD = (
    "With the compiled code opened, swapping this operation flips the outcome{}. "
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
    """All about a cause, a lead, the amplifier or a chaotic loop."""

    role: str
    place: Place
    sentences: list[str]

    @property
    def title(self) -> str:
        if self.place.operation == BRANCH:
            return f"the branch at {project_frame(self.place).site}"
        return operation_at_site(self.place)

    @property
    def excerpts(self) -> list[Excerpt]:
        return _excerpts(self.place)


def cards(answer: TraceAnswer) -> Iterator[Card]:
    findings = answer.findings
    for place in () if answer.causes else answer.varying[:_MOST_CALLERS]:
        yield Card("Varies", place, ["Two runs gave it the same inputs, and got other results."])
    if not findings:
        return
    for cause in findings.causes:
        sentences = list(_about_difference(answer, cause))
        if cause in findings.accuracy:
            sentences += _about_accuracy(answer, cause, findings.accuracy[cause])
        yield Card("Cause", cause.place, sentences)
    for lead in answer.leads:
        yield Card(
            "Lead",
            lead.place,
            [
                _LEAD.format("" if findings.recording.is_one_way else " both ways"),
                *_about_difference(answer, lead),
            ],
        )
    if findings.amplifier:
        yield Card("Amplifier", findings.amplifier.place, [_about_amplifier(answer, findings.amplifier)])
    if answer.loop:
        yield Card("Chaotic", answer.loop.chaos.place, list(_about_chaos(answer, answer.loop)))
        if answer.loop.branch:
            yield Card(
                "Paths part", answer.loop.branch, ["From here on, the two runs make different operations."]
            )


def remarks(answer: TraceAnswer) -> Iterator[str]:
    """Yields what else the reader must know of how the answer came about."""
    findings = answer.findings
    if findings:
        if findings.paths_part and findings.paths_part not in answer.summary:
            yield f"The two runs take different paths at {findings.paths_part}."
        seed = findings.recording.method.seed
        if seed is not None and not (findings.recording.is_one_way or answer.varying):
            yield f"The test draws random numbers, so every run was given the seed {seed}."
    if answer.stand_ins:
        yield f"This rests on a stand-in: {', '.join(answer.stand_ins)}."


def one_line(answer: TraceAnswer, source: Source) -> str:
    """Describes a source in one line: where it is, and how much it differs."""
    place = source.place
    line = operation_at_site(place)
    library = library_frame(place)
    if library:
        line += f", through {library.site}"
    outermost = place.frames[-1]
    if outermost.site != project_frame(place).site:
        line += f", called from {outermost.site}"
    line += f": {distance(answer, source.worst.difference)}"
    if len(source.calls) > 1:
        line += f", in {len(source.calls):,} calls"
    return line


def distance(answer: TraceAnswer, difference: Difference) -> str:
    """Says in a few words how two results differ."""
    if difference.types:
        types = answer.in_cells(difference.types)
        if difference.has_equal_values:
            return f"{types}, with equal values"
        if difference.error is None:
            return types
        return f"{types}, with values {difference.error:.2g} apart"
    if difference.error is None:
        return "no finite amount"
    if difference.ulps is None:
        return f"{difference.error:.2g}"
    return f"{difference.error:.2g} ({_ulps(difference.ulps)})"


def _about_difference(answer: TraceAnswer, cause: Source) -> Iterator[str]:
    """Yields sentences on how the two sides' results of a source differ."""
    failing, passing = cause.worst
    difference = cause.worst.difference
    if failing.numbers != passing.numbers and failing.numbers and passing.numbers:
        yield (
            f"Its arrays are equal, but its other arguments are not: {failing.numbers} in {answer.failing}, "
            f"and {passing.numbers} in {answer.passing}."
        )
    if difference.types:
        yield f"It returns {answer.in_cells(difference.types)}."
    start = "From equal input arrays, its results" if failing.inputs else "Its results"
    if difference.types and difference.has_equal_values:
        yield f"{start} have equal values, and differ only in their type."
    elif difference.error is not None:
        amount = f"{difference.error:.2g} of their largest value"
        if difference.ulps is not None:
            amount += f", which is {_ulps(difference.ulps)}"
        yield f"{start} differ by {amount}."
    elif not difference.types:
        yield f"{start} differ in where they are finite."
    if not cause.is_whole:
        yield f"Only its call number {failing.call:,} matters."
    elif cause.total_calls > 1:
        yield f"That is the worst of {cause.total_calls:,} calls, of which {len(cause.calls):,} differ."
    if failing.encloses:
        yield "It is named as a whole, since the operations inside it do not account for that."


def _about_accuracy(answer: TraceAnswer, cause: Source, accuracy: Accuracy) -> Iterator[str]:
    """Yields sentences on how far each side's result of a cause is from the exact one."""
    difference = cause.worst.difference
    if difference.ulps and accuracy.input_scale > _CANCELLING * difference.scale:
        # An ulp doubles with each power of two, so this gives the difference in ulps of the input.
        _, result_exponent = math.frexp(difference.scale)
        _, input_exponent = math.frexp(accuracy.input_scale)
        ulps = math.ldexp(difference.ulps, result_exponent - input_exponent)
        yield f"Its result is far smaller than its largest input, of which the difference is {_ulps(ulps)}."
    if not (accuracy.failing and accuracy.passing):
        return
    failing = math.inf if accuracy.failing.ulps is None else accuracy.failing.ulps
    passing = math.inf if accuracy.passing.ulps is None else accuracy.passing.ulps
    yield f"Against float64, {answer.failing} is off by {_ulps(failing)}, and {answer.passing} by {_ulps(passing)}."
    if failing <= _ALIKE * max(passing, 1):
        yield "The failing cell is not much less accurate here, so look at the tolerance and at the formula."


def _about_amplifier(answer: TraceAnswer, amplifier: Amplifier) -> str:
    start = f"It turns an error of {amplifier.inputs.error:.2g} in its inputs into"
    error, types = amplifier.outputs.error, amplifier.outputs.types
    if error is None:
        outcome = "another type of result" if types else "a result with other NaNs or infinities"
    else:
        gain = float(f"{amplifier.gain:.2g}")
        outcome = f"one of {error:.2g}, which is {gain:,.0f} times as large"
    if types:
        return (
            f"{start} {outcome}. With that error it returns {types.failing}, and without it {types.passing}."
        )
    return f"{start} {outcome}."


def _about_chaos(answer: TraceAnswer, loop: ChaoticLoop) -> Iterator[str]:
    """Yields sentences on how a loop's error grows, and on the experiment that confirmed it."""
    start, end = loop.chaos.start, loop.chaos.end
    yield (
        f"The two runs part here. Their difference grows steadily, from {start.error:.2g} in call "
        f"{start.call:,} to {end.error:.2g} in call {end.call:,}."
    )
    grows = (
        f"Given the results of only a few early iterations from {answer.failing}, the loop in {answer.passing} "
        f"makes that difference {_times(loop.chaos.own_growth)} times as large"
    )
    if loop.chaos.fails_test:
        yield f"{grows}, and the test fails."
        yield (
            "So any source of rounding could do the same. Compare fewer iterations, or a quantity that does not "
            "depend on the exact path, or make the iteration stable."
        )
    else:
        yield f"{grows}. That alone was not shown to make the test fail."
    if not loop.is_exact:
        yield "This was measured with the compiled code opened, which changes its result."


def _times(factor: float) -> str:
    return f"{float(f'{factor:.2g}'):,.0f}" if factor < 1e6 else f"{factor:.2g}"


def _ulps(ulps: float) -> str:
    if math.isinf(ulps):
        return "no finite amount"
    rounded = float(f"{ulps:.2g}")
    if rounded == 1:
        return "1 ulp"
    if 10 <= rounded < 1e12:
        return f"{rounded:,.0f} ulps"
    return f"{rounded:.2g} ulps"


def _excerpts(place: Place) -> list[Excerpt]:
    """Returns the project's line with its neighbours, the library's line, and the project's lines that led there."""
    excerpts = [Excerpt("", _lines(project_frame(place), has_neighbours=True))]
    library = library_frame(place)
    if library:
        excerpts.append(Excerpt(f"through {library.site}", _lines(library, has_neighbours=False)))
    callers = [frame for frame in place.frames if frame.kind == "project"][1:]
    if len(callers) > _MOST_CALLERS:
        del callers[_MOST_CALLERS - 1 : -1]  # The innermost stay, and the outermost.
    for caller in callers:
        excerpts.append(Excerpt(f"called from {caller.site}", _lines(caller, has_neighbours=False)))
    return excerpts


def _lines(frame: Frame, *, has_neighbours: bool) -> list[SourceLine]:
    """Returns a frame's line, and those that follow if its statement goes on.

    With its neighbours it is indented as in the file, so that a line looks the same on every card. Alone it
    has no indent, as in a traceback.
    """
    own = frame.source[CONTEXT]
    if has_neighbours:
        first, texts = frame.line - CONTEXT, list(frame.source)
    elif own.count("(") > own.count(")"):
        first, texts = frame.line, textwrap.dedent("\n".join(frame.source[CONTEXT:])).split("\n")
    else:
        first, texts = frame.line, [own.lstrip()]
    lines = []
    for number, text in enumerate(texts, first):
        if text:
            lines.append(SourceLine(number, text, is_marked=number == frame.line))
    return lines

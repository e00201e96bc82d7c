"""The answer of `trace`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchgrid.causes.failure import RecordedFailure
from benchgrid.findings.words import abridged
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.protocol.tracing import Distance, Place
from benchgrid.trace.chaos import Chaos
from benchgrid.trace.differences import Difference, Types
from benchgrid.trace.measures import Accuracy, Amplifier, Spread
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import library_frame, operation_at_site, project_frame
from benchgrid.trace.sources import Source, in_order
from benchgrid.trace.swaps import Sorting

_MOST_UNDECIDED = 10
_NOTHING_SORTED = Sorting(causes=())


@dataclass
class Findings:
    """What has been found in one recording so far."""

    recording: Recording
    paths_part: str | None
    """The site at which the two runs go on to different operations, if they do."""
    sources: Sequence[Source] = ()
    sorting: Sorting = _NOTHING_SORTED
    then_passes: bool = True
    """Whether the whole test passes once its causes are mended, and not only the line that failed."""
    reason: str = ""
    """Why it has no cause."""
    spread: Spread | None = None
    amplifier: Amplifier | None = None
    accuracy: Mapping[Source, Accuracy] = field(default_factory=dict)

    @property
    def causes(self) -> list[Source]:
        return in_order(self.sorting.causes)

    @property
    def harmless(self) -> list[Source]:
        return in_order(self.sorting.harmless)

    @property
    def undecided(self) -> list[Source]:
        """The sources that were shown neither to be causes nor to be harmless."""
        decided = {source.position for source in self.causes + self.harmless}
        return [source for source in self.sources if source.position not in decided]


class ChaoticLoop(NamedTuple):
    """A chaotic loop, with what the recording in which it was found says besides."""

    chaos: Chaos
    branch: Place | None = None
    """The line at which the two runs go on to different operations, if they do."""
    is_exact: bool = True
    """False if it was measured inside a region that gives other bits once it is opened."""


@dataclass
class TraceAnswer:
    failure: RecordedFailure
    failing: str
    passing: str | None = None
    """The names of the two sides."""
    stand_ins: Sequence[str] = ()
    findings: Findings | None = None
    leads: Sequence[Source] = ()
    """What swaps confirm inside a region that gives other bits once it is opened. That is another program."""
    loop: ChaoticLoop | None = None
    varying: Sequence[Place] = ()
    """The operations whose results change from run to run where it fails."""
    reason: str = ""
    """Why it has stopped early."""
    untested: list[str] = field(default_factory=list)
    runs: Sequence[tuple[str, str]] = ()
    page: Path | None = None
    # Against another machine's recording.
    passes_there: bool | None = None
    """Whether the test passed there with our results for the causes, if its owner has tried that."""
    command: str = ""
    """The command with which they can try it."""
    reply: Path | None = None
    """The file that must go with that command, if one must."""

    @property
    def causes(self) -> list[Source]:
        return self.findings.causes if self.findings else []

    @property
    def harmless(self) -> list[Source]:
        return self.findings.harmless if self.findings else []

    @property
    def is_one_way(self) -> bool:
        """Whether the causes were not shown to mend the failing side, since that is another machine."""
        return bool(self.findings and self.findings.recording.is_one_way and not self.passes_there)

    @property
    def verdict(self) -> str:
        if self.causes:
            return "operation"
        return "nondeterministic" if self.varying else "inconclusive"

    @property
    def summary(self) -> str:
        summary = self._about_causes()
        if self.varying:
            operations = abridged([operation_at_site(place) for place in self.varying])
            varies = (
                f"In {self.failing}, the same inputs give another result from run to run in {operations}."
            )
            summary = f"{summary} {varies}" if self.causes else f"{varies} {summary}".strip()
        # A loop that has no part in the failure must not draw the eye from its cause.
        if not self.loop or (self.causes and not self.loop.chaos.fails_test):
            return summary
        chaos = self.loop.chaos
        chaotic = (
            f"The loop around {project_frame(chaos.place).site} is chaotic: it amplifies a difference from "
            f"{chaos.start.error:.2g} to {chaos.end.error:.2g} in {chaos.end.call - chaos.start.call:,} calls."
        )
        return f"{summary} {chaotic}" if self.causes else f"{chaotic} {summary}"

    def _about_causes(self) -> str:
        if not self.causes:
            if self.findings and not self.reason:
                return self.findings.reason
            return self.reason
        if len(self.causes) == 1:
            subject, results = f"{operation_at_site(self.causes[0].place)} makes", "its result"
        else:
            subject, results = f"{len(self.causes)} operations make", "their results"
        if self.findings and self.findings.recording.is_one_way:
            harm = f"Given {results} from the recording, it fails here."
            return " ".join(
                [f"{subject} the test fail.", *self._about_types(), harm, self._about_other_way()]
            )
        mended = f"it passes in {self.failing}"
        if self.findings and not self.findings.then_passes:
            mended = f"the failing line holds in {self.failing}, though a later one fails"
        return " ".join(
            [
                f"{subject} the test fail.",
                *self._about_types(),
                f"Given {results} from {self.passing}, {mended}.",
                f"Given {results} from {self.failing}, it fails in {self.passing}.",
            ]
        )

    def _about_other_way(self) -> str:
        if self.passes_there:
            return "Given ours, the failing line held on their machine, so both directions are proved."
        if self.passes_there is None:
            return "Only this direction is proved: it has not been run on their machine with ours."
        return "Only this direction is proved: given ours, it still failed on their machine, so there is more to it."

    def _about_types(self) -> Iterator[str]:
        """Yields a sentence for each cause whose result has another type."""
        for cause in self.causes:
            types = cause.worst.difference.types
            if types:
                subject = "It" if len(self.causes) == 1 else operation_at_site(cause.place)
                yield f"{subject} returns {self.in_cells(types)}."

    def in_cells(self, types: Types) -> str:
        """Names each of two types with its side, as in `float32[] in new, and float64[] in old`."""
        return f"{types.failing} in {self.failing}, and {types.passing} in {self.passing}"

    @property
    def not_tested(self) -> list[str]:
        """A line on each thing that the answer leaves open."""
        lines = list(self.untested)
        undecided = self.findings.undecided if self.findings else []
        for source in undecided[:_MOST_UNDECIDED]:
            remark = "it differs too, and may or may not matter"
            if self.findings and source in self.findings.sorting.upsetting:
                remark = "it differs too, and a swap of it makes the test fail in another way"
            types = source.worst.difference.types
            if types:
                remark += f". It returns {self.in_cells(types)}"
            lines.append(f"{operation_at_site(source.place)}: {remark}")
        if len(undecided) > _MOST_UNDECIDED:
            lines.append(f"{len(undecided) - _MOST_UNDECIDED:,} more operations that differ")
        return list(dict.fromkeys(lines))

    def to_json(self) -> Json:
        """Returns the answer as `trace --json` prints it.

        test, cell, against: The test, the failing cell and the passing one.
        verdict: `operation`, `nondeterministic`, or `inconclusive`, with which the exit code is 1.
        causes, harmless: The operations that decide the outcome, and those that differ without doing so.
        leads: Likely causes that were confirmed only on a slightly different program.
        amplifier: The operation that magnifies the error most, or null.
        varies: The operations whose results change from run to run.
        paths_part: Where the two runs start to make different operations, or null.
        chaos: The operation in a chaotic loop at which the runs part, or null.
        both_ways: Whether both directions are proved.
        command, reply: What a reporter runs to prove the other direction, and a file that it needs, or null.
        summary, untested, runs, page: The text of the answer, the number of runs, and the HTML page.
        """
        causes, amplifier, paths_part = [], None, None
        if self.findings:
            causes = [_cause_json(cause, self.findings.accuracy.get(cause)) for cause in self.causes]
            paths_part = self.findings.paths_part
            if self.findings.amplifier:
                amplifier = _amplifier_json(self.findings.amplifier)
        return {
            "verdict": self.verdict,
            "causes": causes,
            "harmless": [_source_json(source) for source in self.harmless],
            "amplifier": amplifier,
            "paths_part": paths_part,
            "chaos": self.loop and _chaos_json(self.loop),
            "leads": [_source_json(lead) for lead in self.leads],
            "varies": [_place_json(place) for place in self.varying],
            "untested": self.not_tested,
            "test": self.failure.test,
            "cell": self.failure.cell.name,
            "against": self.passing,
            "summary": self.summary,
            "both_ways": bool(self.causes) and not self.is_one_way,
            "command": self.command or None,
            "reply": self.reply and str(self.reply),
            "runs": len(self.runs),
            "page": self.page and str(self.page),
        }


def _place_json(place: Place) -> Json:
    library = library_frame(place)
    return {
        "site": project_frame(place).site,
        "library_site": library and library.site,
        "operation": place.operation,
        "stack": [frame.site for frame in place.frames],
    }


def _operation_json(place: Place, difference: Difference) -> Json:
    """Returns what every operation of an answer has.

    operation: Its name, such as `numpy.matmul`.
    site, library_site, stack: The project's innermost line, a library's line or null, and all the lines that
        led to it.
    error, ulps: The largest difference, relative to the largest passing value, and in units in that value's
        last place. Null where there is no such measure.
    types: `{failing, passing}` if the dtypes or shapes differ, and else null.
    """
    types = difference.types and difference.types._asdict()
    return {**_place_json(place), **_difference_json(difference), "types": types}


def _difference_json(difference: Distance | Difference) -> Json:
    return {"error": difference.error, "ulps": difference.ulps}


def _source_json(source: Source) -> Json:
    return _operation_json(source.place, source.worst.difference) | {"calls": len(source.calls)}


def _cause_json(cause: Source, accuracy: Accuracy | None) -> Json:
    """Returns an operation with the further keys of a cause.

    calls: For a cause, a lead or a harmless operation: how many of its calls differ.
    float64: For a cause: how far each side is from float64, as `{failing, passing}` with `error` and `ulps`,
        or null.
    """
    float64 = None
    if accuracy and accuracy.failing and accuracy.passing:
        float64 = {
            "failing": _difference_json(accuracy.failing),
            "passing": _difference_json(accuracy.passing),
        }
    return _source_json(cause) | {"float64": float64}


def _chaos_json(loop: ChaoticLoop) -> Json:
    """Returns an operation with the further keys of a chaotic loop.

    start, end, growth: For `chaos`: the `call` and the `error` at each end of the steady growth, and their
        ratio.
    fails_test: For `chaos`: whether the early iterations were shown to fail the test.
    branch, exact: For `chaos`: the line at which the runs branch apart or null, and false if opening compiled
        code changed its bits.
    """
    chaos = loop.chaos
    return _operation_json(chaos.place, chaos.difference) | {
        "start": {"call": chaos.start.call, "error": chaos.start.error},
        "end": {"call": chaos.end.call, "error": chaos.end.error},
        "growth": chaos.growth,
        "fails_test": chaos.fails_test,
        "branch": loop.branch and project_frame(loop.branch).site,
        "exact": loop.is_exact,
    }


def _amplifier_json(amplifier: Amplifier) -> Json:
    """Returns an operation with the further key of an amplifier.

    gain: For the amplifier: its output error over its input error, or null if that is not finite.
    """
    gain = amplifier.gain if math.isfinite(amplifier.gain) else None
    return _operation_json(amplifier.place, amplifier.outputs) | {"gain": gain}

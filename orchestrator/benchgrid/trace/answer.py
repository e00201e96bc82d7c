"""The answer of `trace`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchgrid.causes.failure import RecordedFailure
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.protocol.tracing import Difference, Place
from benchgrid.trace.measures import Accuracy, Amplifier, Spread
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import library_frame, project_frame
from benchgrid.trace.sources import Source
from benchgrid.trace.swaps import Sorting


@dataclass
class Findings:
    """What has been found in one recording so far."""

    recording: Recording
    paths_part: str | None
    sources: Sequence[Source] = ()
    sorting: Sorting = field(default_factory=lambda: Sorting(()))
    reason: str = ""
    """Why it has no cause."""
    spread: Spread | None = None
    amplifier: Amplifier | None = None
    accuracy: Mapping[Source, Accuracy] = field(default_factory=dict)

    @property
    def causes(self) -> list[Source]:
        return sorted(self.sorting.causes, key=lambda source: source.position)

    @property
    def harmless(self) -> list[Source]:
        return sorted(self.sorting.harmless, key=lambda source: source.position)

    @property
    def undecided(self) -> list[Source]:
        """The sources that were shown neither to be causes nor to be harmless."""
        decided = {source.position for source in (*self.causes, *self.harmless)}
        return [source for source in self.sources if source.position not in decided]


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
    reason: str = ""
    """Why it has stopped early."""
    untested: list[str] = field(default_factory=list)
    runs: Sequence[tuple[str, str]] = ()
    page: Path | None = None

    @property
    def causes(self) -> list[Source]:
        return self.findings.causes if self.findings else []

    @property
    def verdict(self) -> str:
        return "operation" if self.causes else "inconclusive"

    @property
    def summary(self) -> str:
        if not self.causes:
            return self.reason or (self.findings.reason if self.findings else "")
        first = self.causes[0].place
        if len(self.causes) == 1:
            subject, results = f"{first.operation} at {project_frame(first).site} makes", "its result"
        else:
            subject, results = f"{len(self.causes)} operations make", "their results"
        return (
            f"{subject} the test fail. Given {results} from {self.passing}, it passes in {self.failing}. "
            f"Given {results} from {self.failing}, it fails in {self.passing}."
        )

    @property
    def not_tested(self) -> list[str]:
        undecided = self.findings.undecided if self.findings else []
        lines = [
            f"{source.place.operation} at {project_frame(source.place).site}: it differs too, and may or may not matter"
            for source in undecided[:10]
        ]
        if len(undecided) > len(lines):
            lines.append(f"{len(undecided) - len(lines):,} more operations that differ")
        return list(dict.fromkeys([*self.untested, *lines]))

    def to_json(self) -> Json:
        findings = self.findings
        amplifier = findings.amplifier if findings else None
        return {
            "verdict": self.verdict,
            "causes": [_cause_json(cause, findings.accuracy.get(cause)) for cause in self.causes if findings],
            "harmless": [_source_json(source) for source in findings.harmless] if findings else [],
            "amplifier": amplifier and _amplifier_json(amplifier),
            "paths_part": findings and findings.paths_part,
            "leads": list(map(_source_json, self.leads)),
            "untested": self.not_tested,
            "test": self.failure.test,
            "cell": self.failing,
            "against": self.passing,
            "summary": self.summary,
            "runs": len(self.runs),
            "page": self.page and str(self.page),
        }


def _operation_json(place: Place, difference: Difference) -> Json:
    library = library_frame(place)
    return {
        "site": project_frame(place).site,
        "library_site": library and library.site,
        "operation": place.operation,
        "error": difference.error,
        "ulps": difference.ulps,
        "stack": [frame.site for frame in place.frames],
    }


def _source_json(source: Source) -> Json:
    return _operation_json(source.place, source.calls[0].difference) | {"calls": len(source.calls)}


def _cause_json(cause: Source, accuracy: Accuracy | None) -> Json:
    exact = None
    if accuracy and accuracy.failing and accuracy.passing:
        sides = {"failing": accuracy.failing, "passing": accuracy.passing}
        exact = {side: {"error": each.error, "ulps": each.ulps} for side, each in sides.items()}
    return _source_json(cause) | {"float64": exact}


def _amplifier_json(amplifier: Amplifier) -> Json:
    gain = amplifier.gain if math.isfinite(amplifier.gain) else None
    return _operation_json(amplifier.place, amplifier.outputs) | {"gain": gain}

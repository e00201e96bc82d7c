"""Turns a trace into what `run --record` stores, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchgrid.probe.protocol.tracing import CONTEXT, Branches, End, Frame, Place, Step
from benchgrid.results import recordings
from benchgrid.results.recordings import Level, StoredPlace, StoredRecording, StoredStep, StoredTrace
from benchgrid.trace.records import Trace

_NO_SOURCE = ("",) * (2 * CONTEXT + 1)


def as_stored(trace: Trace, clean: Callable[[str], str]) -> StoredTrace:
    """Returns a trace without its source. `clean` takes what is private out of a file's name."""
    places = []
    for place in trace.places:
        frames = [(clean(frame.file), frame.line, frame.kind) for frame in place.frames]
        places.append(
            StoredPlace.model_validate({**vars(place), "frames": frames, "region": clean(place.region)})
        )
    steps = []
    for step in trace.steps.values():
        fields = {name: getattr(step, name) for name in StoredStep._fields}
        steps.append(fields | {"branches": _cleaned(step.branches or {}, clean) or None})
    branches = _cleaned(trace.end.branches, clean)
    return StoredTrace.model_validate({"places": places, "steps": steps, "branches": branches})


def _cleaned(branches: Branches, clean: Callable[[str], str]) -> Branches:
    return {clean(site): counts for site, counts in branches.items()}


@dataclass(frozen=True)
class Recorded:
    """One test's failure on a machine that cannot be asked for another run."""

    folder: Path
    stored: StoredRecording

    def level_with(self, regions: frozenset[str]) -> Level | None:
        """Returns the first of its runs that looked inside some regions."""
        for level in self.stored.levels:
            if regions.issubset(level.opened):
                return level
        return None

    def read(self, level: Level) -> Trace:
        stored = recordings.read(StoredTrace, self.folder / level.file)
        trace = Trace(end=End(dict(stored.branches)))
        for place in stored.places:
            frames = tuple(Frame(file, line, kind, _NO_SOURCE) for file, line, kind in place.frames)
            trace.places.append(Place(place.operation, frames, place.is_call, place.is_check, place.region))
        for step in stored.steps:
            trace.steps[step.key] = Step(
                step.place,
                step.key,
                tuple(step.inputs),
                step.numbers,
                tuple(step.outputs),
                tuple(step.types),
                input_bytes=0,
                output_bytes=step.output_bytes,
                encloses=step.encloses,
                branches=dict(step.branches) if step.branches else None,
                is_swapped=False,
                measures=None,
            )
        return trace

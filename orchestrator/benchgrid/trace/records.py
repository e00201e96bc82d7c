"""A trace as the host holds it, and how two traces compare."""

import itertools
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from benchgrid.probe.protocol.tracing import BRANCH, Branches, Distance, End, Frame, Measures, Place, Step


@dataclass
class Trace:
    """The steps of one run of a test, by their keys and in the order in which they ended."""

    places: list[Place] = field(default_factory=list)
    steps: dict[str, Step] = field(default_factory=dict)
    end: End = field(default_factory=End)

    @classmethod
    def read(cls, file: Path) -> Self:
        """Reads a trace. A test that never imported NumPy has left none, and one that died has left a part."""
        trace = cls()
        if not file.exists():
            return trace
        with file.open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    trace._add(json.loads(line))
        return trace

    def _add(self, fields: Any) -> None:
        """Adds one line of a trace's file. A step is a list, and a place or the end is an object."""
        if isinstance(fields, list):
            step = _step(Step(*fields))
            self.steps[step.key] = step
        elif fields["event"] == Place.KIND:
            frames = [Frame(path, line, kind, tuple(text)) for path, line, kind, text in fields["frames"]]
            self.places.append(Place.from_json(fields | {"frames": tuple(frames)}))
        else:
            self.end = End.from_json(fields)

    def place_of(self, step: Step) -> Place:
        return self.places[step.place]

    def steps_unlike(self, other: "Trace") -> list[Step]:
        """Returns its steps that the other trace has too, with other outputs."""
        unlike = []
        for key, step in self.steps.items():
            if key in other.steps and step.outputs != other.steps[key].outputs:
                unlike.append(step)
        return unlike

    def only_calls(self) -> "Trace":
        """Returns it without the operations inside the frameworks. Their branches go to the next call."""
        calls = Trace(self.places, end=self.end)
        branches: Branches = {}
        for key, step in self.steps.items():
            branches = branches | (step.branches or {})
            if self.place_of(step).is_call:
                calls.steps[key], branches = step._replace(branches=branches), {}
        return calls

    def seen_from(self, ours: "Trace") -> "Trace":
        """Returns another machine's trace with what ours knows of the same steps: their source and their distance."""
        seen = Trace(list(self.places), dict(self.steps), self.end)
        for key in self.steps.keys() & ours.steps.keys():
            seen.places[self.steps[key].place] = ours.place_of(ours.steps[key])
            seen.steps[key] = self.steps[key]._replace(measures=ours.steps[key].measures)
        return seen

    def first_departure(self, again: "Trace") -> Place | None:
        """Returns where another run in the same cell first did something else, if it did."""
        for step, other in itertools.zip_longest(self.steps.values(), again.steps.values()):
            if step is None:
                return again.place_of(other)
            if other is None or (step.key, step.outputs) != (other.key, other.outputs):
                return self.place_of(step)
        return None


def varying_places(first: Trace, again: Trace) -> list[Place]:
    """Returns the innermost places at which two runs in one set-up made other outputs from the same arrays."""
    places: dict[int, Place] = {}
    for step in first.steps_unlike(again):
        other = again.steps[step.key]
        has_same_inputs = step.inputs and (step.inputs, step.numbers) == (other.inputs, other.numbers)
        # A call that holds a varying operation varies too.
        if has_same_inputs and not (step.encloses and places):
            places.setdefault(step.place, first.place_of(step))
    return list(places.values())


def _step(raw: Step) -> Step:
    """Makes a step from its JSON. Its texts recur in other steps and other traces, so each is held once."""
    return raw._replace(
        key=sys.intern(raw.key),
        numbers=sys.intern(raw.numbers),
        types=tuple(map(sys.intern, raw.types)),
        inputs=tuple(map(sys.intern, raw.inputs)),
        outputs=tuple(map(sys.intern, raw.outputs)),
        measures=raw.measures and _measures(raw.measures),
    )


def _measures(raw: Measures) -> Measures:
    """Turns the lists that JSON has made of the differences back into Distances."""
    for name in ("inputs", "outputs"):
        if name in raw:
            raw[name] = Distance(*raw[name])
    if "float64" in raw:
        raw["float64"] = [Distance(*fields) for fields in raw["float64"]]
    return raw


def project_frame(place: Place) -> Frame:
    """Returns the innermost line in the project."""
    return next(frame for frame in place.frames if frame.kind == "project")


def library_frame(place: Place) -> Frame | None:
    """Returns the line in a library that made the call, if the project did not make it itself."""
    inner = place.frames[: place.frames.index(project_frame(place))]
    for frame in inner:
        if frame.kind == "library":
            return frame
    return inner[0] if inner else None


def operation_at_site(place: Place) -> str:
    """Names a place for the reader, as in `numpy.dot at spread.py:6`."""
    return f"{place.operation} at {project_frame(place).site}"


def where_paths_part(failing: Trace, passing: Trace) -> str | None:
    """Returns the site at which two runs go on to different operations: the last branch that they took differently."""
    for (key, branches, site), (other_key, other_branches, _) in zip(
        _path(failing), _path(passing), strict=False
    ):
        if key is not None and key == other_key:
            continue
        for branch in reversed(branches):
            if branch in other_branches and branches[branch] != other_branches[branch]:
                return branch
        # A failing run that just stops has met its failure, and not taken another path. Its end has no site.
        return site
    return None


def place_at(site: str, trace: Trace) -> Place | None:
    """Returns the branch at a site, or else the first operation there."""
    for place in trace.places:
        if place.operation == BRANCH and place.frames[0].site == site:
            return place
    for place in trace.places:
        if project_frame(place).site == site:
            return place
    return None


def _path(trace: Trace) -> Iterator[tuple[str | None, Branches, str | None]]:
    """Yields each step outside the assertions, as its key, the branches that led to it and its site. Then the end."""
    branches: Branches = {}
    for step in trace.steps.values():
        branches = branches | (step.branches or {})
        place = trace.place_of(step)
        if not place.is_check:
            yield step.key, branches, project_frame(place).site
            branches = {}
    yield None, branches | trace.end.branches, None

"""A trace as the host holds it, and how two traces compare."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from benchgrid.probe.protocol.tracing import Branches, Difference, End, Frame, Measures, Place, Step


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
        for fields in _json_lines(file) if file.exists() else ():
            if isinstance(fields, list):
                step = _step(Step(*fields))
                trace.steps[step.key] = step
            elif fields["event"] == Place.KIND:
                frames = tuple(
                    Frame(path, line, kind, tuple(text)) for path, line, kind, text in fields["frames"]
                )
                trace.places.append(Place.from_json({**fields, "frames": frames}))
            else:
                trace.end = End.from_json(fields)
        return trace

    def place_of(self, step: Step) -> Place:
        return self.places[step.place]

    def steps_unlike(self, other: "Trace") -> list[Step]:
        """Returns its steps that the other trace has too, with other outputs."""
        pairs = ((step, other.steps.get(key, step)) for key, step in self.steps.items())
        return [step for step, counterpart in pairs if step.outputs != counterpart.outputs]

    def first_departure(self, again: "Trace") -> Place | None:
        """Returns where another run in the same cell first did something else, if it did."""
        for step, other in zip(self.steps.values(), again.steps.values(), strict=False):
            if (step.key, step.outputs) != (other.key, other.outputs):
                return self.place_of(step)
        shorter, longer = sorted((self, again), key=lambda trace: len(trace.steps))
        return next(map(longer.place_of, list(longer.steps.values())[len(shorter.steps) :]), None)


def project_frame(place: Place) -> Frame:
    """Returns the innermost line in the project."""
    return next(frame for frame in place.frames if frame.kind == "project")


def library_frame(place: Place) -> Frame | None:
    """Returns the line in a library that made the call, if the project did not make it itself."""
    inner = place.frames[: place.frames.index(project_frame(place))]
    return next((frame for frame in inner if frame.kind == "library"), inner[0] if inner else None)


def where_paths_part(failing: Trace, passing: Trace) -> str | None:
    """Returns the site at which two runs go on to different operations: the last branch that they took differently."""
    own, other = _path(failing), _path(passing)
    for (key, branches, site), (other_key, other_branches, _) in zip(own, other, strict=False):
        if key != other_key or key is None:
            shared = (each for each in reversed(branches) if each in other_branches)
            taken_otherwise = (each for each in shared if branches[each] != other_branches[each])
            # A failing run that just stops has met its failure, and not taken another path.
            return next(taken_otherwise, site)
    return None


def _path(trace: Trace) -> Iterator[tuple[str | None, Branches, str | None]]:
    """Yields the key, the branches and the site of each step outside the assertions, and then the end."""
    branches: Branches = {}
    for step in trace.steps.values():
        branches = branches | (step.branches or {})
        if not trace.place_of(step).is_check:
            yield step.key, branches, project_frame(trace.place_of(step)).site
            branches = {}
    yield None, branches | trace.end.branches, None


def _json_lines(file: Path) -> Iterator[Any]:
    with file.open("rb") as lines:
        yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


def _step(raw: Step) -> Step:
    """Makes a step from its JSON. Its texts recur in other steps and other traces, so each is held once."""

    def shared(texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(sys.intern, texts))

    key, numbers, types = shared((raw.key, raw.numbers, raw.types))
    return raw._replace(
        key=key,
        numbers=numbers,
        types=types,
        inputs=shared(raw.inputs),
        outputs=shared(raw.outputs),
        measures=raw.measures and _measures(raw.measures),
    )


def _measures(raw: Measures) -> Measures:
    """Turns the lists that JSON has made of the differences back into them."""
    for name in ("inputs", "outputs"):
        if name in raw:
            raw[name] = Difference(*raw[name])
    if "float64" in raw:
        raw["float64"] = [Difference(*each) for each in raw["float64"]]
    return raw

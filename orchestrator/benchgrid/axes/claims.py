"""Makes a cell's claims true, and compares them with what was observed inside it.

A cell claims a value for each axis, the packages in its lock, and the GPUs that it was lent.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name, canonicalize_version

from benchgrid.axes import AXES, rules_for
from benchgrid.axes.base import Axis, Fit
from benchgrid.hardware.gpus import Gpu
from benchgrid.probe.protocol.events import Observation, ProcessFacts
from benchgrid.probe.protocol.facts import Facts
from benchgrid.probe.protocol.requests import Claim

if TYPE_CHECKING:
    from benchgrid.matrix.cell import Cell


def _claimed(cell: Cell) -> dict[str, Axis]:
    """Returns the axes whose values a cell claims."""
    return {name: axis for name, axis in AXES.items() if name in cell.stated or not cell.is_as_found}


def variables(cell: Cell, fit: Fit, suite_env: Mapping[str, str]) -> dict[str, str]:
    """Returns the built-in variables, and over them the cell's and the suite's own."""
    env: dict[str, str] = {}
    for axis in _claimed(cell).values():
        env.update(axis.variables(cell, fit))
    for rule in () if cell.is_as_found else rules_for(cell.values):
        env.update(rule.env)
    return {**env, **cell.changes.env, **suite_env}


def instruments(cell: Cell, fit: Fit) -> tuple[str, ...]:
    """Returns the optional instruments without which the cell would not be what it claims."""
    needed: list[str] = []
    for axis in AXES.values():
        needed += axis.instruments(cell, fit)
    return tuple(needed)


def idle_axes(cell: Cell, fit: Fit) -> Iterator[str]:
    """Yields a note for each axis that has less effect than its name suggests."""
    for axis in AXES.values():
        yield from axis.notes(cell, fit)


def broken(cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> list[str]:
    """Returns a sentence, with both sides, for each claim that the observation shows to be untrue."""
    sentences = []
    for name, axis in _claimed(cell).items():
        for seen in axis.contradictions(cell, fit, facts, env):
            sentences.append(f"claimed {name}={cell.values[name]}, observed {seen}")
    return list(dict.fromkeys(sentences))


def unlike_lock(
    cell: Cell, wheels: Mapping[str, str | None], from_conda: Mapping[str, str], observation: Observation
) -> list[str]:
    """Returns a sentence for each package that is not as the lock has it. None stands for any version."""
    observed = observation.facts["packages"]
    own = {canonicalize_name(project.name) for project in cell.from_sources}
    sentences = []
    # What conda itself has installed is left out, since it often gives Python another version than the package's.
    for name in sorted({*wheels, *observation.not_from_conda} - own):
        locked = wheels.get(name) or from_conda.get(name)
        if name not in observed:
            sentences.append(f"the lock has {name}, which is not installed")
        elif locked and _release(locked) != _release(observed[name]):
            sentences.append(f"the lock has {name} {locked}, observed {observed[name]}")
        elif name not in wheels and not locked and observation.not_from_conda[name]:
            sentences.append(f"observed {name} {observed[name]}, which the lock does not have")
    return sentences


def _release(version: str) -> str:
    """Returns a version without a label such as `+cpu`, which a wheel's name may have and its metadata lack."""
    return canonicalize_version(version.partition("+")[0])


def other_gpus(lent: Sequence[Gpu], facts: Facts) -> list[str]:
    """Returns a sentence if a cell computed on a GPU, but sees others than those that it was lent."""
    seen = facts.get("gpu_uuids")
    # The driver gives a UUID without nvidia-smi's `GPU-` or `MIG-`.
    expected = [gpu.uuid.partition("-")[2] for gpu in lent]
    if not lent or not seen or sorted(seen) == sorted(expected):
        return []
    return [
        f"was lent {', '.join(gpu.uuid for gpu in lent)}, but sees {', '.join(seen)}. "
        "If Docker attaches GPUs through CDI, its list is out of date: run `nvidia-ctk cdi generate` again"
    ]


def to_watch(cell: Cell, fit: Fit, env: Mapping[str, str], isa_caps: Mapping[str, str]) -> dict[str, Claim]:
    """Returns the claims that a conftest.py could undo, by axis."""
    claims = {}
    for name, axis in AXES.items():
        watched = axis.watched_variables(cell, fit, env)
        if watched is not None:
            claims[name] = Claim(value=cell.values[name], variables=watched)
    if isa_caps:
        # The matrix may have overruled a cap, and the observation has then judged the result.
        in_force = {name: cap for name, cap in isa_caps.items() if cap in env[name]}
        claims["isa"] = Claim(value=cell.values["isa"], variables=in_force)
    return claims


def broken_by_tests(cell: Cell, fit: Fit, facts: ProcessFacts) -> list[str]:
    """Returns a sentence for each claim that the test process broke, as a conftest.py can make it do."""
    sentences = []
    for name, axis in AXES.items():
        how = axis.broken_by_tests(cell, fit, facts)
        if how:
            sentences.append(f"claimed {name}={cell.values[name]}, but the tests {how}")
    return sentences


def beside_observations(
    values: Mapping[str, str], own_axes: Collection[str], facts: Facts
) -> list[tuple[str, str, str]]:
    """Returns the axis, the claim and the observation for a cell's own axes, and any other that was observed."""
    framework = values.get("framework", "none")
    rows = []
    for name, value in values.items():
        seen = []
        if name in AXES:
            seen = [text for text in AXES[name].observations(facts, framework) if text]
        if seen or name in own_axes:
            rows.append((name, value, ", ".join(seen)))
    return rows

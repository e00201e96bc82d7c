"""Runs each operation that a hook has caught, writes it to the trace, and carries out the host's plan for it."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import re
import zipfile
from collections import Counter
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np
from numpy.lib import format as npy

from ..originals import Original
from ..protocol.tracing import (
    BRANCH,
    EVERY_STEP,
    GIVEN_FILE,
    PLAN_FILE,
    SAVED_FILE,
    TRACE_FILE,
    Digests,
    Distance,
    End,
    Instruction,
    Measures,
    Place,
    Step,
    Swap,
)
from . import numerics
from .arrays import Array, Arrays
from .stacks import Stack, Stacks

_MOST_NOTES = 10
_MOST_SAVED_UNASKED = 2**29
"""How many bytes of arrays are saved where the host has not picked the steps."""


@dataclass
class Operation:
    """An operation that is about to run."""

    name: str
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    stack: Stack
    is_call: bool = False
    region: str = ""
    is_open: bool = False
    """Whether the operations that it makes are recorded too."""
    subject: Any = None
    """The object whose method it is, which is an input too."""
    needs_arrays: bool = False
    """Whether it is left out if it takes and returns only plain numbers, as a clock does."""
    in_float64: Callable[[], Any] | None = None
    """Computes it in double precision, where calling it with widened arguments would not."""
    is_scratch: Callable[[Array], bool] | None = None
    """Tells a buffer that holds garbage, and so is neither an input nor an output."""


class _Operands(NamedTuple):
    """The inputs or the outputs of an operation."""

    arrays: list[Array]
    digests: list[str]

    def size(self) -> int:
        """Returns their size in bytes."""
        return sum(array.numbers.nbytes for array in self.arrays)

    def types(self) -> list[str]:
        """Describes each, as in `float32[2, 3]`."""
        return [f"{array.dtype}{list(array.numbers.shape)}" for array in self.arrays]


class Recorder:
    def __init__(self, folder: str, stacks: Stacks, opened: Sequence[str]) -> None:
        self.stacks, self.opened, self.arrays = stacks, frozenset(opened), Arrays()
        self.is_on = True
        """Whether operations are to be recorded now. It is off while the recorder or a closed operation computes."""
        self._thread = Original.thread_id()
        self._plan = _Plan(folder)
        self._descriptor = Original.open_descriptor(f"{folder}/{TRACE_FILE}", os.O_WRONLY | os.O_CREAT, 0o644)
        self._places: dict[tuple[object, ...], int] = {}
        self._slots: dict[tuple[object, ...], str] = {}
        self._occurrences: Counter[str] = Counter()
        self._steps = 0
        self._branches: dict[str, list[int]] = {}
        self._branch_sites: set[str] = set()
        self._notes: dict[str, None] = {}
        self._is_closed = False

    @property
    def is_on_here(self) -> bool:
        """Whether it is on for this thread. Only the test's own is recorded, since others have no fixed order."""
        return self.is_on and Original.thread_id() == self._thread

    @contextlib.contextmanager
    def switched(self, *, on: bool) -> Iterator[None]:
        was_on, self.is_on = self.is_on, on
        try:
            yield
        finally:
            self.is_on = was_on and not self._is_closed

    def note(self, text: str) -> None:
        if len(self._notes) < _MOST_NOTES:
            self._notes[text] = None

    def note_branch(self, file: str, line: int, is_taken: bool, stack: Stack = ()) -> None:
        """Counts which way a line has gone. The stack that led to it is the current one, unless another is given."""
        site = f"{self.stacks.short(file)}:{line}"
        self._branches.setdefault(site, [0, 0])[is_taken] += 1
        if site not in self._branch_sites:
            self._branch_sites.add(site)
            stack = stack or self.stacks.current()
            if stack:
                self._place(BRANCH, stack)

    def run(self, operation: Operation) -> Any:
        """Runs an operation, records it if it has made any array, and returns its result or the one swapped in."""
        __tracebackhide__ = True
        if not operation.stack:
            return operation.function(*operation.args, **operation.kwargs)
        slot, steps_before = self._slot(operation), self._steps
        key = f"{slot}.{self._occurrences[slot]}"
        instruction, measures = self._plan.instruction_for(key), Measures()
        with self.switched(on=False), np.errstate(all="ignore"):
            found, numbers = self.arrays.in_arguments((operation.subject, operation.args, operation.kwargs))
            inputs = self._read(found, operation)
            exact = self._before(operation, instruction, inputs, measures)
            written = self.arrays.written_by(operation.name, operation.subject)

        with self.switched(on=operation.is_open):
            result = operation.function(*operation.args, **operation.kwargs)
        if self._is_closed:
            return result

        with self.switched(on=False), np.errstate(all="ignore"):
            holder = result
            if result is None:
                holder = self._changed_inputs(inputs) + [each() for each in written]
            outputs = self._read(self.arrays.in_result(holder), operation)
            if not outputs.arrays or (operation.needs_arrays and _are_plain_numbers(inputs, outputs)):
                return result
            self._after(instruction, outputs, exact, measures)
            swap = _first_swap(instruction, inputs, outputs)
            swapped = self._swapped(operation, holder, swap, outputs) if swap else None
            types = outputs.types()
            # With no result, the swap is made in place, where a type cannot change.
            keeps_types = swapped is None or result is None or self._types(swapped, operation) == types
            step = Step(
                place=self._place(operation.name, operation.stack, operation.is_call, operation.region),
                key=key,
                inputs=inputs.digests,
                numbers=numbers,
                outputs=outputs.digests,
                types=types,
                input_bytes=inputs.size(),
                output_bytes=outputs.size(),
                encloses=self._steps > steps_before,
                branches=dict(self._branches) or None,
                is_swapped=swapped is not None,
                measures=measures or None,
                keeps_types=keeps_types,
            )
            self._write(step)
        self._steps += 1
        self._occurrences[slot] += 1
        self._branches.clear()
        if swapped is None or result is None:  # With no result, the swap has changed the inputs in place.
            return result
        return swapped

    def digests(self, result: Any) -> Digests:
        return [numerics.digest(array.numbers) for array in self.arrays.in_result(result)]

    def close(self) -> None:
        """Ends the trace."""
        if not self._is_closed:
            self.abandon()
            self._write(End(dict(self._branches), list(self._notes)).to_json())
            self._plan.close()

    def abandon(self) -> None:
        """Records nothing further, and leaves the files as they are. A forked child shares them with its parent."""
        self.is_on, self._is_closed = False, True

    def _read(self, arrays: list[Array], operation: Operation) -> _Operands:
        arrays = _without_scratch(arrays, operation)
        return _Operands(arrays, [numerics.digest(array.numbers) for array in arrays])

    def _types(self, result: Any, operation: Operation) -> list[str]:
        return _Operands(_without_scratch(self.arrays.in_result(result), operation), []).types()

    def _changed_inputs(self, inputs: _Operands) -> list[Any]:
        """Returns the inputs that an operation has changed in place. They are the outputs of one with no result."""
        changed = []
        for array, digest in zip(inputs.arrays, inputs.digests):
            digests = self.digests(array.value)
            if digests and digests != [digest]:
                changed.append(array.value)
        return changed

    def _before(
        self, operation: Operation, instruction: Instruction, inputs: _Operands, measures: Measures
    ) -> list[Array]:
        """Does what needs the inputs before the operation can change them. Returns any result in float64."""
        if instruction.get("saves_inputs"):
            self._plan.save(*inputs)
        if instruction.get("measures_scale"):
            scales = [numerics.scale_of(array.numbers) for array in inputs.arrays]
            measures["input_scale"] = max(scales, default=0.0)
        if "compare_inputs" in instruction:
            measures["inputs"] = self._plan.compare(*inputs, instruction["compare_inputs"])
        if "compare_float64" in instruction and any(map(_is_narrow, inputs.arrays)):
            # Many operations have no kernel for it, or hold other operands that stay narrow.
            with contextlib.suppress(Exception):
                exact = self.arrays.in_result(self._run_in_float64(operation))
                if not any(map(_is_narrow, exact)):
                    return self._read(exact, operation).arrays
        return []

    def _after(
        self, instruction: Instruction, outputs: _Operands, exact: list[Array], measures: Measures
    ) -> None:
        """Does what the instruction asks for the outputs."""
        if instruction.get("saves_outputs"):
            self._plan.save(*outputs)
        if "compare_outputs" in instruction:
            measures["outputs"] = self._plan.compare(*outputs, instruction["compare_outputs"])
        if len(exact) == len(outputs.arrays) and any(map(_is_narrow, outputs.arrays)):
            measures["float64"] = []
            for result in instruction["compare_float64"]:
                measures["float64"].append(self._plan.compare_with_exact(result, exact, outputs.arrays))

    def _run_in_float64(self, operation: Operation) -> Any:
        if operation.in_float64:
            return operation.in_float64()

        def widen(array: Array) -> Any:
            return array.type.widened(array.value) if _is_narrow(array) else array.value

        subject, args, kwargs = self.arrays.changed(
            (operation.subject, operation.args, operation.kwargs), widen
        )
        function = operation.function
        if subject is not operation.subject:
            function = subject if function is operation.subject else getattr(subject, function.__name__)
        return function(*args, **kwargs)

    def _swapped(self, operation: Operation, result: Any, swap: Swap, outputs: _Operands) -> Any:
        """Returns a result with the swap's numbers in it, or None if that cannot be made."""
        try:
            numbers = self._plan.replacements(swap, *outputs)
            by_identity = {id(array.value): new for array, new in zip(outputs.arrays, numbers)}

            def replace(array: Array) -> Any:
                new = by_identity.get(id(array.value))
                return array.value if new is None else array.type.with_numbers(array.value, new)

            return self.arrays.changed(result, replace)
        except Exception as error:
            self.note(f"the result of {operation.name} could not be swapped: {str(error)[:200]}")
            return None

    def _slot(self, operation: Operation) -> str:
        """Returns what names an operation and its stack in both cells, even if those have different frameworks."""
        identity = (operation.name, operation.is_call, operation.stack)
        if identity not in self._slots:
            bare_name = re.sub(r"^[\w.]*\.", "", operation.name)
            outline = repr((bare_name, operation.is_call, self.stacks.outline(operation.stack)))
            self._slots[identity] = hashlib.sha256(outline.encode(errors="replace")).hexdigest()[:12]
        return self._slots[identity]

    def _place(self, name: str, stack: Stack, is_call: bool = False, region: str = "") -> int:
        """Returns the number of an operation's place, which is written to the trace when it first comes up."""
        identity = (name, is_call, stack)
        if identity not in self._places:
            self._places[identity] = len(self._places)
            frames, is_check = self.stacks.frames(stack), self.stacks.is_check(stack)
            self._write(Place(name, frames, is_call, is_check, region).to_json())
        return self._places[identity]

    def _write(self, value: object) -> None:
        # Unbuffered, so that a crash loses nothing, and a fork repeats nothing.
        Original.write(self._descriptor, f"{Original.to_json(value)}\n".encode())


def _without_scratch(arrays: list[Array], operation: Operation) -> list[Array]:
    if not operation.is_scratch:
        return arrays
    return [array for array in arrays if not operation.is_scratch(array)]


def _first_swap(instruction: Instruction, inputs: _Operands, outputs: _Operands) -> Swap | None:
    """Returns the first swap that is meant for these inputs, and that would change the outputs."""
    for swap in instruction.get("swaps", ()):
        is_needed = swap["outputs"] != swap.get("instead_of", outputs.digests)
        if is_needed and swap.get("if_inputs", inputs.digests) == inputs.digests:
            return swap
    return None


def _are_plain_numbers(inputs: _Operands, outputs: _Operands) -> bool:
    return not inputs.arrays and all(array.is_plain_number for array in outputs.arrays)


def _is_narrow(array: Array) -> bool:
    """Checks whether an array holds floating-point numbers of less than double precision."""
    return array.numbers.dtype.char in "efF"


class _Plan:
    """The instructions for one run, the arrays that came with them, and those that go back."""

    def __init__(self, folder: str) -> None:
        with open(f"{folder}/{PLAN_FILE}", "rb") as file:
            self._instructions: dict[str, Instruction] = json.load(file)
        self._given = zipfile.ZipFile(f"{folder}/{GIVEN_FILE}")
        self._saved = zipfile.ZipFile(f"{folder}/{SAVED_FILE}", "w")
        self._known = {name.partition(".")[0] for name in self._given.namelist()}
        """The digests of the arrays that the host has, or will have."""
        self._room = _MOST_SAVED_UNASKED if EVERY_STEP in self._instructions else math.inf

    def instruction_for(self, key: str) -> Instruction:
        return self._instructions.get(key) or self._instructions.get(EVERY_STEP, {})

    def save(self, arrays: Sequence[Array], digests: Digests) -> None:
        for array, digest in zip(arrays, digests):
            # No one array may take the room that many small ones could use.
            if digest not in self._known and array.numbers.nbytes <= self._room / 8:
                self._room -= array.numbers.nbytes
                self._known.add(digest)
                with self._saved.open(zipfile.ZipInfo(f"{digest}.npy"), "w", force_zip64=True) as member:
                    npy.write_array(member, array.numbers, allow_pickle=False)

    def compare(self, arrays: Sequence[Array], digests: Digests, references: Digests) -> Distance:
        if len(arrays) != len(references):
            return numerics.NO_DISTANCE
        differences = []
        for array, digest, reference in zip(arrays, digests, references):
            if digest == reference:
                continue
            try:
                differences.append(numerics.difference(array.numbers, self._load(reference), array.dtype))
            except (ValueError, MemoryError):
                return numerics.NO_DISTANCE
        return numerics.worst(differences)

    def compare_with_exact(self, result: Digests, exact: Sequence[Array], own: Sequence[Array]) -> Distance:
        """Measures a result against the same in float64, in the units of the step's own outputs."""
        differences = []
        for digest, wide, narrow in zip(result, exact, own):
            if narrow.numbers.dtype.kind in "fc":
                differences.append(numerics.difference(self._load(digest), wide.numbers, narrow.dtype))
        return numerics.worst(differences)

    def replacements(self, swap: Swap, outputs: Sequence[Array], digests: Digests) -> list[Any]:
        """Returns the new numbers for each of a step's outputs, or None for one that stays as it is."""
        starts = swap.get("instead_of", digests)
        if not len(swap["outputs"]) == len(starts) == len(outputs):
            raise ValueError("it has another number of results in the other cell")

        replacements: list[Any] = []
        for array, own, start, end in zip(outputs, digests, starts, swap["outputs"]):
            if start == end:
                replacements.append(None)
            elif own == start:
                replacements.append(self._load(end))
            else:
                replacements.append(numerics.shifted(array.numbers, self._load(start), self._load(end)))
        return replacements

    def close(self) -> None:
        self._saved.close()
        self._given.close()

    def _load(self, digest: str) -> Any:
        with self._given.open(f"{digest}.npy") as member:
            array = npy.read_array(member, allow_pickle=False)
        if numerics.digest(array) != digest:  # It may be from a stranger's file.
            raise ValueError("the array that was given for it is damaged")
        return array

"""The files that `trace` and the instrument of that name exchange.

Arrays travel apart from the rest, in NumPy's own format and without pickles, so they cannot run code. Everything
else refers to an array by its digest.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Dict, NamedTuple, Sequence, TypedDict

from .messages import Message
from .requests import EXCHANGE_IN, EXCHANGE_OUT

PLAN_FILE = f"{EXCHANGE_IN}/plan.json"
"""For the cell: an `Instruction` for each step that has one, by its key."""
GIVEN_FILE = f"{EXCHANGE_IN}/given.npz"
"""For the cell: the arrays that the instructions name."""
TRACE_FILE = f"{EXCHANGE_OUT}/trace.jsonl"
"""From the cell: a line for each `Place` and each `Step`, and last the `End`."""
SAVED_FILE = f"{EXCHANGE_OUT}/saved.npz"
"""From the cell: the arrays that it was told to save."""

CALLS = "calls"
"""The hook that sees the calls and the operators in the project's own code."""
OPERATIONS = "operations"
"""The hooks that see the operations inside the frameworks."""

BRANCH = "branch"
"""The operation of the place of an `if` or a `while`. Such a place has no steps, and only carries its source."""

EVERY_STEP = "*"
"""The key of the instruction for all the steps that have none of their own."""

CONTEXT = 2
"""How many lines of source are kept on each side of a frame's own."""

Digests = Sequence[str]
Branches = Dict[str, Sequence[int]]
"""For the site of each `if` and `while`, how often its condition was false and how often true."""


class Settings(TypedDict, total=False):
    """The settings of the instrument."""

    hooks: list[str]
    opened: list[str]
    """The regions to look inside."""
    rounding: list[str]
    """Another way to round: `jitter` with a dtype and a seed, or `wide` with the dtype to widen."""


class Frame(NamedTuple):
    """One line of the project or of a library on the way to an operation."""

    file: str
    line: int
    kind: str
    """`project`, `library`, or `wrapper` for a library's thin layer over a framework."""
    source: Sequence[str]
    """Its text, in the middle of the lines around it."""

    @property
    def site(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass
class Place(Message):
    """An operation with the lines that led to it. A place in a loop has many steps."""

    KIND = "place"

    operation: str
    frames: Sequence[Frame]
    """The innermost comes first."""
    is_call: bool = False
    """Whether it is a call or an operator in Python code, and not an operation inside a framework."""
    is_check: bool = False
    """Whether it stands in an assertion."""
    region: str = ""
    """The name under which it can be opened, if it is compiled code or a library's."""


class Distance(NamedTuple):
    """How far some arrays are from their references, at the worst. None stands for no finite distance."""

    error: float | None
    """The largest difference, relative to the reference's largest value."""
    ulps: float | None
    """The same in units in the last place of that value. Whole numbers have none."""
    scale: float
    """That largest value."""


class Measures(TypedDict, total=False):
    """What an instruction asked to be measured."""

    input_scale: float
    inputs: Distance
    outputs: Distance
    float64: list[Distance]


class Step(NamedTuple):
    """One execution of an operation. It is written as a JSON list, since a trace has very many."""

    place: int
    """The number of its place, counted from 0 in the order of the file."""
    key: str
    """Is the same for the same step in another cell."""
    inputs: Digests
    numbers: str
    """Its first few arguments that are plain numbers."""
    outputs: Digests
    types: Sequence[str]
    """The dtype and the shape of each output, as in `float32[2, 3]`."""
    input_bytes: int
    output_bytes: int
    encloses: bool
    """Whether other steps were recorded while it ran."""
    branches: Branches | None
    """The branches since the step before."""
    is_swapped: bool
    """Whether the test went on with other outputs than these."""
    measures: Measures | None
    keeps_types: bool = True
    """Whether the test went on with these types. A swap changes them only in NumPy's arrays."""

    @property
    def call(self) -> int:
        """Its number among the steps of its place, counted from 1."""
        return int(self.key.rpartition(".")[2]) + 1


@dataclass
class End(Message):
    """Closes a trace."""

    KIND = "end"

    branches: Branches = field(default_factory=dict)
    """The branches since the last step."""
    notes: list[str] = field(default_factory=list)
    """What could not be seen, opened or swapped."""


class _SwapOptions(TypedDict, total=False):
    if_inputs: Digests
    """It applies only where the inputs are these."""
    instead_of: Digests
    """Where the outputs are not these, they are moved by as much as these would have been."""


class Swap(_SwapOptions):
    """Other outputs for a step."""

    outputs: Digests


class Instruction(TypedDict, total=False):
    """What to do at one step, besides recording it."""

    saves_inputs: bool
    saves_outputs: bool
    measures_scale: bool
    compare_inputs: Digests
    compare_outputs: Digests
    compare_float64: list[Digests]
    """Some results of the step, each to be compared with the step in float64."""
    swaps: list[Swap]
    """The first that applies is made."""

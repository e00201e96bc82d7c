"""The contract of a built-in axis."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, ClassVar

from benchgrid.errors import nearest

if TYPE_CHECKING:
    from benchgrid.frameworks.base import Rule
    from benchgrid.hardware.gpus import Gpu
    from benchgrid.hardware.host import Host
    from benchgrid.hardware.qemu import Emulator
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.events import ProcessFacts
    from benchgrid.probe.protocol.facts import Facts

# The stand-ins for hardware that a host lacks.
EMULATED = "emulated"
NO_GPU = "no-gpu"
TF32_SIMULATED = "tf32-simulated"


@dataclass(frozen=True)
class Fit:
    """How a host would run a cell, or the reason why it cannot."""

    platform: str
    reason: str | None = None
    """The reason why the cell cannot run here, if there is one."""
    stand_ins: tuple[str, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    """The GPUs that suit the cell. It needs any `gpu_count` of them that are of one model."""
    emulator: Emulator | None = None
    ptx_warning: str | None = None
    """Says that the driver must compile the framework's kernels for these GPUs, if it must."""

    def with_stand_in(self, name: str) -> Fit:
        # They are part of a trial's digest, so their order must not depend on that of the axes.
        return replace(self, stand_ins=tuple(sorted([*self.stand_ins, name])))


class UnfitError(Exception):
    """The host cannot run the cell. The message is the reason."""


class Axis:
    """A built-in axis. A subclass lists its values, and overrides the methods that it needs.

    Every cell has a value for it, if only the default. The methods are in the order in which a run calls them.
    """

    name: ClassVar[str]
    default: ClassVar[str]
    values: ClassVar[Sequence[str]] = ()
    """The usual values."""
    pattern: ClassVar[str | None] = None
    """A regular expression for further values."""
    example: ClassVar[str | None] = None
    """Describes the values of `pattern` in a message."""
    aliases: ClassVar[Mapping[str, str]] = {}
    prefix: ClassVar[str] = ""
    """What a cell's name has before the value."""
    owns: ClassVar[Sequence[str] | None] = None
    """The patterns of the packages whose versions follow this axis, or None if it leaves the image as it is."""
    rules: ClassVar[Sequence[Rule]] = ()
    """What its values install and set."""

    # Reading a matrix.

    def spell(self, typed: str) -> str:
        """Returns the normal spelling of a value that people type in many ways, such as `cuda12` or `RTX 3080`."""
        value = typed.lower().replace(" ", "").removeprefix(self.prefix)
        return self.aliases.get(value, value)

    def allows(self, value: str) -> bool:
        if value in self.values:
            return True
        return bool(self.pattern and re.fullmatch(self.pattern, value, re.ASCII))

    def advice(self, typed: str) -> str:
        """Returns a sentence that suggests the nearest valid value, or else lists the valid values."""
        if not self.pattern:
            matches = nearest(typed, self.values)
            if matches:
                return f"Did you mean {matches[0]!r}?"
        choices = list(self.values)
        if self.example:
            choices.append(self.example)
        return f"Use {', '.join(choices)}."

    def label(self, value: str) -> str:
        """Returns a value as it appears in a cell's name."""
        return self.prefix + value

    def is_owner_of(self, package: str) -> bool:
        """Checks whether a package's version is meant to follow this axis."""
        return any(fnmatchcase(package, pattern) for pattern in self.owns or ())

    # Finding a place for a cell.

    def reason_against_card(self, cell: Cell, model: str, capability: float) -> str | None:
        """Returns why the cell cannot run on a GPU with this compute capability."""
        return None

    def fit(self, cell: Cell, host: Host, allowed: frozenset[str], fit: Fit) -> Fit:
        """Returns the fit with any stand-in that this axis needs, from those that are `allowed`.

        `fit` has the cell's GPUs and what the earlier axes added. Raises UnfitError if the host will not do.
        """
        return fit

    def notes(self, cell: Cell, fit: Fit) -> Iterable[str]:
        """Yields a note wherever this axis has less effect than its name suggests."""
        return ()

    # Making its claim true.

    def variables(self, cell: Cell, fit: Fit) -> Mapping[str, str]:
        """Returns the environment variables that make the libraries obey it. The matrix can override them."""
        return {}

    def instruments(self, cell: Cell, fit: Fit) -> Sequence[str]:
        """Returns the optional instruments without which the cell would not be what it claims."""
        return ()

    # Checking its claim.

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterable[str]:
        """Yields what was seen before the tests that goes against the cell's value.

        Each completes "claimed AXIS=VALUE, observed ...". `env` has the variables after the matrix's overrides.
        """
        return ()

    def watched_variables(self, cell: Cell, fit: Fit, env: Mapping[str, str]) -> dict[str, str] | None:
        """Returns the variables that the tests must leave as they are, or None if the claim is not watched.

        While it is watched, the framework's own switch for this axis is checked too.
        """
        return None

    def broken_by_tests(self, cell: Cell, fit: Fit, facts: ProcessFacts) -> str | None:
        """Returns how the test process ended up against the cell's value. It completes "..., but the tests ..."."""
        return None

    def observations(self, facts: Facts, framework: str) -> Iterable[str | None]:
        """Yields what a report shows beside the claim. Any fact may be missing, and None is left out."""
        return ()

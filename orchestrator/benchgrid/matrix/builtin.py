"""The built-in axes and their rules, read from `builtin.yaml`."""

import re
from collections.abc import Mapping
from datetime import date
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Annotated

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict

from benchgrid.errors import nearest

_StringList = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Axis(_FrozenModel):
    """A built-in axis: the values that it allows, and how they are spelt and labelled."""

    default: str
    values: list[str] = []
    pattern: str | None = None
    example: str | None = None
    aliases: dict[str, str] = {}
    label: str = "{}"
    labels: dict[str, str] = {}
    owns: list[str] | None = None

    def spell(self, typed: str) -> str:
        """Returns the normal spelling of a value that people type in many ways.

        Examples are `JAX`, `cuda12` and `RTX 3080`.
        """
        value = typed.lower().replace(" ", "").removeprefix(self.label.removesuffix("{}"))
        return self.aliases.get(value, value)

    def allows(self, value: str) -> bool:
        return value in self.values or bool(self.pattern and re.fullmatch(self.pattern, value, re.ASCII))

    def is_owner_of(self, package: str) -> bool:
        """Checks whether a package's version is meant to follow this axis."""
        return any(fnmatchcase(package, pattern) for pattern in self.owns or [])

    def advice(self, typed: str) -> str:
        """Returns a sentence that suggests the nearest valid value, or else lists the valid values."""
        if not self.pattern and (matches := nearest(typed, self.values)):
            return f"Did you mean {matches[0]!r}?"
        return f"Use {', '.join([*self.values, *filter(None, [self.example])])}."


class Rule(_FrozenModel):
    """The packages, variables and hardware that a cell needs when its values match `when`."""

    when: dict[str, _StringList]
    pip: list[str] = []
    conda: list[str] = []
    compiler: str | None = None
    since: date = date.min
    unless: list[str] = []
    limits: list[str] = []
    minor: list[str] = []
    env: dict[str, str] = {}
    driver: int = 0
    capability: float = 0
    impossible: str | None = None


class CpuBuild(_FrozenModel):
    """What a cell without CUDA takes in place of a package that PyPI builds for GPUs."""

    conda: str | None = None
    wheel: str | None = None
    extras: list[str] = []
    cpu_extra: str | None = None
    plugins: list[str] = []


class _Builtin(_FrozenModel):
    axes: dict[str, Axis]
    reserved: list[str]
    cpu_builds: dict[str, CpuBuild]
    rules: list[Rule]


_TEXT_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_BUILTIN = _Builtin(**yaml.load(files(__package__).joinpath("builtin.yaml").read_bytes(), _TEXT_LOADER))

AXES = _BUILTIN.axes
RESERVED = _BUILTIN.reserved
CPU_BUILDS = _BUILTIN.cpu_builds
DEFAULTS = {name: axis.default for name, axis in AXES.items()}


def spell(axis: str, typed: str) -> str:
    """Returns the normal spelling of a value. A value of a user's own axis stays as it was typed."""
    return AXES[axis].spell(typed) if axis in AXES else typed


def label(axis: str, value: str) -> str:
    """Returns a value as it appears in a cell's name."""
    if axis in AXES:
        value = AXES[axis].labels.get(value) or AXES[axis].label.format(value)
    return value.replace("-", "_")


def rules_for(values: Mapping[str, str], platform: str = "") -> list[Rule]:
    """Returns the rules that match these values and this platform. `cuda` matches by its major version."""
    facts = {**values, "cuda": values["cuda"].partition(".")[0], "platform": platform}
    return [
        rule for rule in _BUILTIN.rules if all(facts[axis] in wanted for axis, wanted in rule.when.items())
    ]

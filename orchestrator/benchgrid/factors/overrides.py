"""`--with`, which changes factors of every cell for one run: how its words are read, stored and applied."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from benchgrid.errors import UsageError, nearest
from benchgrid.factors.kind import Draft, Typed, Values
from benchgrid.factors.kinds import all_kinds, apply, kind_of
from benchgrid.factors.setup import Factor, Setup, Value
from benchgrid.matrix.cell import Cell, Matrix, Suite

Overrides = Mapping[str, str]
"""What a run stores of `--with`. A key is `kind:name`, or a name alone as `_KIND_OF_NAME` says."""

_KIND_OF_NAME = {
    "threads": "axis",
    "isa": "axis",
    "precision": "axis",
    "cpu": "axis",
    "seed": "seed",
    "fill": "fill",
    "beside": "neighbour",
}
"""The stored format has these names without their kinds. Any other name without a kind is a variable's."""
_WORD = re.compile(r"(?s)([\w.:-]+)\s*(==|[<>]=?|[~!]=|=)(.*)")


def parse_overrides(
    words: Sequence[str], matrix: Matrix, packages: Callable[[], Collection[str]]
) -> dict[str, str]:
    """Reads the words of `--with`. `packages` lists the cells' packages, and is called only if a name may be one."""
    overrides = {}
    for word in words:
        for factor, value in _parse(word, matrix, packages).items():
            if _KIND_OF_NAME.get(factor.name, "variable") == factor.kind:
                overrides[factor.name] = str(value)
            else:
                overrides[f"{factor.kind}:{factor.name}"] = str(value)
    return overrides


def _parse(word: str, matrix: Matrix, packages: Callable[[], Collection[str]]) -> Values:
    match = _WORD.fullmatch(word)
    if not match:
        raise UsageError(f"--with takes NAME=VALUE, as in `--with TZ=JST-9`, not {word!r}.")
    typed = Typed(*match.groups())
    # `python==3.13` is meant for the axis, and a variable's value may start with a sign.
    if typed.sign == "==" and typed.name in _names_of_axes(matrix):
        typed = typed._replace(sign="=")
    elif typed.sign == "==" and typed.name.startswith("env:"):
        typed = Typed(typed.name, "=", f"={typed.value}")
    for kind in all_kinds().values():
        if values := kind.parse(typed, matrix):
            return values

    installed = packages()
    if canonicalize_name(typed.name) in installed:
        return all_kinds()["package"].parse(typed._replace(sign="=="), matrix)
    known = sorted(_names_of_axes(matrix))
    for kind in all_kinds().values():
        known += kind.names
    near = nearest(typed.name, [*known, *installed], count=3, cutoff=0)
    raise UsageError(
        f"--with knows no axis, package or setting called {typed.name!r}. The nearest are: {', '.join(near)}. "
        f"For a variable whose name is not in capitals, write env:{typed.name}=VALUE."
    )


def _names_of_axes(matrix: Matrix) -> set[str]:
    return {axis for cell in matrix.cells for axis in cell.values}


def factors_of(overrides: Overrides) -> dict[Factor, Value]:
    """Returns the values that a run's `--with` gave."""
    values: dict[Factor, Value] = {}
    for key, value in overrides.items():
        kind, _, name = key.rpartition(":")
        kind = kind or _KIND_OF_NAME.get(name, "variable")
        if kind not in all_kinds():
            raise UsageError(
                f"the run has `--with {name}`, which this version does not know. Upgrade benchgrid."
            )
        values[Factor(kind, name)] = value
    return values


def as_options(values: Values) -> list[str]:
    """Returns the options that give some factors their values. It leaves out any that `--with` cannot set."""
    options = []
    for factor, value in values.items():
        if word := kind_of(factor).spell(factor, value):
            options += ["--with", word]
    return options


def spelt(overrides: Overrides) -> list[str]:
    """Returns the options that give a run the same `--with` again."""
    return as_options(factors_of(overrides))


def check_engine(values: Values, engine: str) -> None:
    """Raises UsageError if some values cannot be had in an engine that installs nothing."""
    for factor, value in values.items():
        if kind_of(factor).needs_locks:
            raise UsageError(
                f"{kind_of(factor).describe(factor, value)} needs a whole other environment, which the {engine} "
                "engine cannot install. Choose another --engine."
            )


def with_overrides(cell: Cell, matrix: Matrix, overrides: Overrides) -> Cell:
    """Returns a cell that keeps its name, and has the values of `--with` in each of its suites."""
    setup = Setup(factors_of(overrides))
    drafts = []
    for suite in cell.suites or [Suite("")]:
        drafts.append(Draft(matrix, cell, suite))
        apply(setup, drafts[-1])
    return replace(
        drafts[0].cell,
        suites=tuple(draft.suite for draft in drafts[: len(cell.suites)]),
        pass_env=tuple(name for name in cell.pass_env if name not in drafts[0].not_passed),
    )

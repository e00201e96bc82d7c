"""Applies `--with NAME=VALUE`, which changes one thing about every cell for one run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchgrid import axes
from benchgrid.axes import spell_value
from benchgrid.errors import UsageError, suggest
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.probe.protocol.requests import FILL_VALUES

AXES = ("threads", "isa", "precision", "cpu")
"""The built-in axes that leave a cell's image as it is."""
INSTRUMENTS = ("seed", "fill", "beside")
_LARGEST_SEED = 2**31


def parse_overrides(words: Sequence[str]) -> dict[str, str]:
    overrides = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise UsageError(f"--with takes NAME=VALUE, as in `--with TZ=JST-9`, not {word!r}.")
        if name in axes.AXES and name not in AXES:
            raise UsageError(f"--with cannot change `{name}`, which needs another image. Edit the matrix.")
        overrides[name] = value
    return overrides


def with_overrides(matrix: Matrix, overrides: Mapping[str, str]) -> Matrix:
    """Returns a matrix whose cells keep their names, and have other variables, axis values or instruments."""
    if not overrides:
        return matrix
    values = {name: _axis_value(name, value) for name, value in overrides.items() if name in AXES}
    instruments = {name: _settings(name, value) for name, value in overrides.items() if name in INSTRUMENTS}
    env = {name: value for name, value in overrides.items() if name not in (*AXES, *INSTRUMENTS)}

    def changed(cell: Cell) -> Cell:
        for axis in values.keys() & cell.axes.keys():
            raise UsageError(f"`{axis}` is one of the matrix's axes. Select a cell in place of --with.")
        suites = tuple(replace(s, env={**s.env, **env}, instruments=instruments) for s in cell.suites)
        return replace(
            cell,
            values={**cell.values, **values},
            stated=cell.stated.union(values),
            suites=suites,
            # A value that starts with `<NAME` stands for a secret, which is still passed and still hidden.
            pass_env=tuple(
                name for name in cell.pass_env if name not in env or env[name].startswith(f"<{name}")
            ),
        )

    return replace(matrix, cells=tuple(map(changed, matrix.cells)))


def as_options(overrides: Mapping[str, str]) -> list[str]:
    return [word for name, value in overrides.items() for word in ("--with", f"{name}={value}")]


def _axis_value(axis: str, typed: str) -> str:
    if not axes.AXES[axis].allows(value := spell_value(axis, typed)):
        raise UsageError(f"--with {axis} cannot take {typed!r}. {axes.AXES[axis].advice(typed)}")
    if value == "arm64":
        raise UsageError("--with cannot choose arm64, which needs another image. Edit the matrix.")
    return value


def _settings(instrument: str, value: str) -> dict[str, Any]:
    if instrument == "seed":
        if not re.fullmatch(r"[0-9]{1,10}", value) or int(value) > _LARGEST_SEED:
            raise UsageError(f"--with seed takes a whole number from 0 to {_LARGEST_SEED}, not {value!r}.")
        return {"seed": int(value)}
    if instrument == "fill":
        if value not in FILL_VALUES:
            raise UsageError(f"--with fill cannot take {value!r}. {suggest(value, FILL_VALUES)}")
        return {"value": value}
    if "::" not in value:
        raise UsageError(
            f"--with beside takes a test's whole id, as in tests/test_a.py::test_b, not {value!r}."
        )
    return {"test": value}

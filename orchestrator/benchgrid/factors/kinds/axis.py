"""An axis of the matrix, or a built-in one. It may matter only through a variable or a package that it brings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from benchgrid.axes import AXES
from benchgrid.errors import UsageError, suggest
from benchgrid.factors.kind import Cost, Draft, Kind, Precedence, Resolved, Typed, Values
from benchgrid.factors.setup import Difference, Factor, Value, difference
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.changes import Changes

_OTHER_VENDOR = {"amd": "intel", "intel": "amd"}


class AxisKind(Kind):
    name = "axis"
    verdict = "axis"
    cost = Cost.BUILD
    precedence = Precedence.AXES
    symptoms = {  # noqa: RUF012
        "threads": r"tolerance|thread|race|SIG[A-Z]|timeout",
        "isa": r"tolerance|SIG[A-Z]|encountered in",
        "precision": r"tolerance",
    }

    def apply(self, values: Values, draft: Draft) -> None:
        """Swaps what the cell's own values bring for what the new ones do. The cell keeps its name."""
        cell, matrix = draft.cell, draft.matrix
        wanted = dict(cell.values)
        for factor, value in values.items():
            wanted.pop(factor.name, None)
            if value is not None:
                wanted[factor.name] = str(value)
        moved = difference(cell.values, wanted)
        if not moved:
            return
        taken, added = [], []
        for axis, (old, new) in moved.items():
            taken.append(matrix.value_changes.get((axis, old or ""), Changes()))
            added.append(matrix.value_changes.get((axis, new or ""), Changes()))
        kept = cell.changes.without(Changes.combine(taken)).without(matrix.top_changes)
        changes = Changes.combine([matrix.top_changes, kept, *added])
        draft.cell = replace(cell, values=wanted, stated=cell.stated.union(moved), changes=changes)

        # The versions that one policy chose would defeat another, as the oldest would the newest.
        is_alike = Recipe.of(cell, "").policy == Recipe.of(draft.cell, "").policy
        draft.cell = replace(draft.cell, keeps_versions_of=cell if is_alike else None)

    def parse(self, typed: Typed, matrix: Matrix) -> Values:
        if typed.sign != "=":
            return {}
        if typed.name in AXES:
            axis = AXES[typed.name]
            value = axis.spell(typed.value)
            if not axis.allows(value):
                raise UsageError(
                    f"--with {typed.name} cannot take {typed.value!r}. {axis.advice(typed.value)}"
                )
            return {Factor(self.name, typed.name): value}
        known = values_of(typed.name, matrix)
        if not known:
            return {}
        if typed.value not in known:
            raise UsageError(
                f"--with {typed.name} cannot take {typed.value!r}. {suggest(typed.value, known)}"
            )
        return {Factor(self.name, typed.name): typed.value}

    def spell(self, factor: Factor, value: Value) -> str | None:
        return f"{factor.name}={value}"

    def guesses(self, resolved: Resolved) -> Iterator[Values]:
        values = resolved.draft.cell.values
        yield _axis("threads", "2" if values["threads"] == "1" else "1")
        for isa in ("native", "avx2", "avx"):
            if isa not in (values["isa"], resolved.host.isa):
                yield _axis("isa", isa)
        if not resolved.has_gpu and values["precision"] == "tf32":
            yield _axis("precision", "default")

    def stand_ins(self, resolved: Resolved) -> Iterator[Values]:
        values = resolved.draft.cell.values
        if values["framework"] != "none" and values["precision"] != "tf32":
            yield _axis("precision", "tf32")
        vendor = resolved.host.cpu if values["cpu"] == "any" else values["cpu"]
        if vendor in _OTHER_VENDOR:
            yield _axis("cpu", _OTHER_VENDOR[vendor])

    def parts(
        self, whole: Difference, beneath: Sequence[Difference], attachments: Sequence[Any]
    ) -> list[Difference]:
        """Returns all that the axis brings, less the packages that are what a built-in axis means."""
        axis = AXES.get(whole.factor.name)
        parts = []
        for part in beneath:
            is_its_own = axis and part.factor.kind == "package" and axis.is_owner_of(part.factor.name)
            if not is_its_own:
                parts.append(part)
        return parts


def values_of(axis: str, matrix: Matrix) -> list[str]:
    """Returns the values that an axis has in a matrix's cells."""
    return sorted({cell.values[axis] for cell in matrix.cells if axis in cell.values})


def _axis(name: str, value: str) -> Values:
    return {Factor("axis", name): value}


KIND = AxisKind()

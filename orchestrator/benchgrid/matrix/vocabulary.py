"""The axes and values that one matrix knows, and the checks on each place that names them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from benchgrid.axes import AXES, DEFAULTS, RESERVED_AXES, spell_value
from benchgrid.errors import nearest, suggest
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.expand import Condition
from benchgrid.matrix.fields import check_word
from benchgrid.matrix.model import RESERVED_KEYS, ChangesEntry, IncludeEntry, MatrixFile, SuiteEntry
from benchgrid.matrix.problems import Place, Problems

_VERSION = re.compile(r"\d+(\.\d+)+\w*")


class Vocabulary:
    """The axes and values of one matrix. It normalises their spelling, and reports those that are unknown."""

    def __init__(self, file: MatrixFile, problems: Problems) -> None:
        self._problems = problems
        self.axes: dict[str, dict[str, tuple[ChangesEntry, Place]]] = {}
        """Each axis's values in their normal spelling, each with its changes and their place in the file."""
        self.defaults = dict(DEFAULTS)
        for typed, values in file.axes.items():
            self._add_axis(typed, values)
        self._known_values: dict[str, list[str]] = defaultdict(list)
        """Each axis's values, with those that only includes give it."""
        for axis, spelt in self.axes.items():
            self._known_values[axis] = list(spelt)
        for axis in AXES:
            if getattr(file, axis) is not None:
                self._set_default(axis, getattr(file, axis))

    def condition(self, typed: Mapping[str, list[str]], place: Place) -> dict[str, list[str]]:
        """Returns an exclude or a `when` in its normal spelling.

        It may name values that are no longer on their axis.
        """
        condition = {}
        for key, values in typed.items():
            axis = self._known_axis(key, (*place, key)) or key
            condition[axis] = [spell_value(axis, value) for value in values]
        return condition

    def misspelling_advice(self, condition: Condition) -> str:
        """Returns advice on the first value in a condition that its axis cannot have, or else ""."""
        for axis, values in condition.items():
            for value in values:
                if axis in AXES and not AXES[axis].allows(value):
                    return f"{value!r} is not a value of {axis}. {AXES[axis].advice(value)}"
                if axis not in AXES and value not in self._known_values[axis]:
                    return f"{value!r} is not a value of {axis}. {suggest(value, self._known_values[axis])}"
        return ""

    def include(self, entry: IncludeEntry, place: Place) -> dict[str, str]:
        """Returns an include's axis values in their normal spelling, and records errors for invalid ones."""
        values = {}
        for key, typed in (entry.model_extra or {}).items():
            axis = self._known_axis(key, (*place, key), other_keys=ChangesEntry.model_fields)
            if not axis:
                continue
            value = self._value(axis, typed, (*place, key))
            if not value:
                continue
            values[axis] = value
            if value not in self._known_values[axis]:
                self._known_values[axis].append(value)
            if self._is_likely_misspelt(axis, value, entry, place):
                message = f"{typed!r} is not a value of {axis}, and this entry gives it no changes."
                self._problems.error((*place, key), f"{message} {suggest(value, self.axes[axis])}")
        return values

    def _is_likely_misspelt(self, axis: str, value: str, entry: IncludeEntry, place: Place) -> bool:
        """Checks for an include's new value that changes nothing, on an axis whose other values do."""
        if axis in AXES or value in self.axes[axis] or _has_changes(entry):
            return False
        # The changes, or the value itself, may have been dropped for an error of their own.
        if self._problems.has_error(place) or self._problems.has_error(("axes", axis, value)):
            return False
        return self._axis_has_changes(axis)

    def _axis_has_changes(self, axis: str) -> bool:
        return any(_has_changes(entry) for entry, _ in self.axes[axis].values())

    def check_versions(self, cells: Sequence[Cell]) -> None:
        """Warns of a user's own axis whose values look like versions, but install nothing.

        `numpy: [1.26.4, 2.3.5]` looks as if it installs those, but such an axis is only a label.
        """
        for axis, values in self.axes.items():
            if axis in AXES or not all(map(_VERSION.fullmatch, values)) or self._axis_has_changes(axis):
                continue
            # An include or a suite may still install something for one of the values.
            effects = {_changes_of_cells(cells, axis, value) for value in values}
            if len(effects) == 1:
                first = next(iter(values))
                example = f"{axis}: {{{first}: {{pip: [{axis}=={first}]}}}}"
                message = f"the axis {axis!r} is only a label, and installs nothing. Write `{example}`."
                self._problems.warn(("axes", axis), message)

    def check_gpu_counts(self, cells: Sequence[Cell]) -> None:
        """Warns of a user's own axis that looks like a number of GPUs, while each cell gets one."""
        if any(cell.gpu_count > 1 for cell in cells):
            return
        for axis, values in self.axes.items():
            if re.fullmatch(r"(?i)gpu_?count|(n|num)?_?gpus", axis) and all(map(str.isdigit, values)):
                example = f"{{path: tests, gpu_count: 2, when: {{{axis}: 2}}}}"
                message = f"the axis {axis!r} is only a label. A suite asks for GPUs, as in `{example}`."
                self._problems.warn(("axes", axis), message)

    def _add_axis(self, typed: str, values: Mapping[str, ChangesEntry]) -> None:
        place, axis = ("axes", typed), _spell_axis(typed)
        refusal = self._reason_against_axis(typed, values)
        if refusal:
            self._problems.error(place, refusal)
            return
        self.axes[axis] = {}
        for text, changes in values.items():
            value = self._value(axis, text, (*place, text))
            if value in self.axes[axis]:
                message = f"{text!r} repeats {value!r}, which would give two cells one name. Keep one."
                self._problems.error((*place, text), message)
            elif value:
                self.axes[axis][value] = (changes, (*place, text))

    def _reason_against_axis(self, typed: str, values: Mapping[str, ChangesEntry]) -> str | None:
        axis = _spell_axis(typed)
        if axis in RESERVED_AXES or axis in RESERVED_KEYS:
            return f"{typed!r} is reserved. Give the axis another name."
        if axis in self.axes:
            return f"the axis {axis!r} is given twice. Keep one."
        if (
            axis in AXES
            or any(map(_has_changes, values.values()))
            or self._problems.has_error(("axes", typed))
        ):
            return None
        meant = nearest(axis, AXES, cutoff=0.8)
        if meant:
            return f"the axis {typed!r} changes nothing. Did you mean {meant[0]!r}?"
        return None

    def _set_default(self, axis: str, typed: str) -> None:
        """Takes the value that the top level gives a built-in axis, as in `python: 3.11`."""
        if axis in self.axes:
            self._problems.error((axis,), f"{axis!r} is also under `axes`. Keep one.")
            return
        value = self._value(axis, typed, (axis,))
        if value:
            self.defaults[axis] = value

    def _known_axis(self, typed: str, place: Place, other_keys: Iterable[str] = ()) -> str | None:
        """Returns the axis that a key names, or records an error. `other_keys` are also valid in that place."""
        axis = _spell_axis(typed)
        if axis in self.axes or axis in AXES:
            return axis
        # An axis that was refused has its own error.
        if self._problems.faulty & {("axes",), ("axes", typed), ("axes", typed, "[key]")}:
            return None
        if typed in SuiteEntry.model_fields and typed not in ChangesEntry.model_fields:
            advice = "Put it on a suite."
        else:
            known = dict.fromkeys([*self.axes, *AXES])
            advice = suggest(typed, [*known, *other_keys])
        self._problems.error(place, f"{typed!r} is not an axis. {advice}")
        return None

    def _value(self, axis: str, typed: str, place: Place) -> str | None:
        """Returns a value in its normal spelling, or records an error if the axis cannot have it."""
        if axis not in AXES:
            try:
                return check_word(typed)
            except ValueError as error:
                self._problems.error(place, f"{axis}: {error}")
                return None
        value = spell_value(axis, typed)
        if AXES[axis].allows(value):
            return value
        advice = "Write a list as [a, b]." if "," in typed else AXES[axis].advice(typed)
        self._problems.error(place, f"{typed!r} is not a value of {axis}. {advice}")
        return None


def _spell_axis(typed: str) -> str:
    """Returns an axis's name in its normal spelling. Only the built-in and reserved ones ignore case."""
    if typed.lower() in AXES or typed.lower() in RESERVED_AXES:
        return typed.lower()
    return typed


def _has_changes(entry: ChangesEntry) -> bool:
    return any(getattr(entry, name) not in (None, [], {}) for name in ChangesEntry.model_fields)


def _changes_of_cells(cells: Sequence[Cell], axis: str, value: str) -> frozenset[str]:
    """Returns the changes of the cells that have a value, as text, since `Changes` cannot be hashed."""
    return frozenset(repr(cell.changes) for cell in cells if cell.values.get(axis) == value)

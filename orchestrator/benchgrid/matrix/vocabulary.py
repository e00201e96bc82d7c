"""The axes and values that one matrix knows, and the checks on each place that names them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from benchgrid.axes import AXES, DEFAULTS, RESERVED_AXES, spell_value
from benchgrid.errors import nearest, suggest
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.expand import Condition
from benchgrid.matrix.fields import check_word
from benchgrid.matrix.model import RESERVED_KEYS, ChangesEntry, IncludeEntry, MatrixFile, SuiteEntry
from benchgrid.matrix.problems import Place, Problems


class Vocabulary:
    """The axes and values of one matrix. It normalises their spelling, and reports those that are unknown."""

    def __init__(self, file: MatrixFile, problems: Problems) -> None:
        self._problems = problems
        self.axes: dict[str, dict[str, tuple[ChangesEntry, Place]]] = {}
        """Each axis's values in their normal spelling, each with its changes and their place in the file."""
        self.defaults = dict(DEFAULTS)
        for typed, values in file.axes.items():
            self._add_axis(typed, values)
        self._known_values = defaultdict(
            dict, {axis: dict.fromkeys(values) for axis, values in self.axes.items()}
        )
        for axis in AXES:
            if (typed := getattr(file, axis)) is None:
                continue
            if axis in self.axes:
                problems.error((axis,), f"{axis!r} is also under `axes`. Keep one.")
            elif value := self._value(axis, typed, (axis,)):
                self.defaults[axis] = value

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
                if axis not in AXES and value not in (known := self._known_values[axis]):
                    return f"{value!r} is not a value of {axis}. {suggest(value, known)}"
        return ""

    def include(self, entry: IncludeEntry, place: Place) -> dict[str, str]:
        """Returns an include's axis values in their normal spelling, and records errors for invalid ones."""
        values = {}
        for key, typed in (entry.model_extra or {}).items():
            axis = self._known_axis(key, (*place, key), also=list(ChangesEntry.model_fields))
            if not axis or not (value := self._value(axis, typed, (*place, key))):
                continue
            values[axis] = value
            self._known_values[axis][value] = None
            declared = self.axes.get(axis, {})
            if axis in AXES or value in declared or _changes_something(entry):
                continue
            if self._problems.has_error(place) or self._problems.has_error(("axes", axis, value)):
                continue
            if any(_changes_something(changes) for changes, _ in declared.values()):
                message = f"{typed!r} is not a value of {axis}, and this entry gives it no changes."
                self._problems.error((*place, key), f"{message} {suggest(value, declared)}")
        return values

    def check_versions(self, cells: Sequence[Cell]) -> None:
        """Warns of a user's own axis whose values look like versions, but install nothing.

        `numpy: [1.26.4, 2.3.5]` looks as if it installs those, but such an axis is only a label.
        """
        for axis, values in self.axes.items():
            if axis in AXES or not all(re.fullmatch(r"\d+(\.\d+)+\w*", value) for value in values):
                continue
            effects = {
                frozenset(repr(cell.changes) for cell in cells if cell.values.get(axis) == value)
                for value in values
            }
            if len(effects) == 1 and not any(_changes_something(changes) for changes, _ in values.values()):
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
        meant = nearest(axis, AXES, cutoff=0.8) if axis not in AXES else []
        if axis in (*RESERVED_AXES, *RESERVED_KEYS):
            self._problems.error(place, f"{typed!r} is reserved. Give the axis another name.")
        elif axis in self.axes:
            self._problems.error(place, f"the axis {axis!r} is given twice. Keep one.")
        elif (
            meant
            and not any(map(_changes_something, values.values()))
            and not self._problems.has_error(place)
        ):
            self._problems.error(place, f"the axis {typed!r} changes nothing. Did you mean {meant[0]!r}?")
        else:
            self.axes[axis] = {}
            for text, changes in values.items():
                value = self._value(axis, text, (*place, text))
                if value in self.axes[axis]:
                    message = f"{text!r} repeats {value!r}, which would give two cells one name. Keep one."
                    self._problems.error((*place, text), message)
                elif value:
                    self.axes[axis][value] = (changes, (*place, text))

    def _known_axis(self, typed: str, place: Place, also: list[str] | None = None) -> str | None:
        known = [*dict.fromkeys([*self.axes, *AXES])]
        if (axis := _spell_axis(typed)) in known:
            return axis
        # An axis that was refused has its own error.
        if not self._problems.faulty & {("axes",), ("axes", typed), ("axes", typed, "[key]")}:
            is_of_suite = typed in SuiteEntry.model_fields and typed not in ChangesEntry.model_fields
            advice = "Put it on a suite." if is_of_suite else suggest(typed, known + (also or []))
            self._problems.error(place, f"{typed!r} is not an axis. {advice}")
        return None

    def _value(self, axis: str, typed: str, place: Place) -> str | None:
        if axis not in AXES:
            try:
                return check_word(typed)
            except ValueError as error:
                self._problems.error(place, f"{axis}: {error}")
                return None
        if AXES[axis].allows(value := spell_value(axis, typed)):
            return value
        advice = "Write a list as [a, b]." if "," in typed else AXES[axis].advice(typed)
        self._problems.error(place, f"{typed!r} is not a value of {axis}. {advice}")
        return None


def _spell_axis(typed: str) -> str:
    return typed.lower() if typed.lower() in (*AXES, *RESERVED_AXES) else typed


def _changes_something(entry: ChangesEntry) -> bool:
    return any(getattr(entry, name) not in (None, [], {}) for name in ChangesEntry.model_fields)

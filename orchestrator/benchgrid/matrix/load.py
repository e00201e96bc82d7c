"""Reads a matrix file into cells.

The text is parsed (`document`) and checked against the models (`validate`). Then its axes and values are spelt
(`vocabulary`), the files that it names are read (`entries`), and the axes are combined (`expand`). Each step adds its
errors to one `Problems`, so that the user sees all of them at once.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.axes import AXES
from benchgrid.errors import UsageError
from benchgrid.matrix import document
from benchgrid.matrix.cell import Cell, Expectation, Matrix, Suite
from benchgrid.matrix.changes import Changes
from benchgrid.matrix.entries import EntryReader
from benchgrid.matrix.expand import Combination, Condition, Values, check_names, expand, matches, product
from benchgrid.matrix.model import ENTRY_LISTS, MatrixFile
from benchgrid.matrix.problems import Place, Problems
from benchgrid.matrix.reading import MAX_AXES, MAX_CELLS, MAX_RULES, UnreadableError, nearest_path, read_text
from benchgrid.matrix.validate import validate
from benchgrid.matrix.vocabulary import Vocabulary

_TOO_MANY_CELLS = f"more than the limit of {MAX_CELLS:,} cells. Split the matrix."


def load(path: Path) -> Matrix:
    """Reads a matrix file and expands it into cells. Raises one UsageError that lists every problem found."""
    if not os.path.exists(path):
        raise _no_matrix_at(path)
    problems = Problems(path)
    try:
        text = read_text(path)
    except UnreadableError as error:
        raise problems.fatal(error.line, f"the file {error}") from error
    return from_text(text, problems)


def from_text(text: str, problems: Problems) -> Matrix:
    """Expands the text of a matrix, whose paths start at the file that `problems` names."""
    file = validate(document.parse(text, problems), problems)
    _check_limits(file, problems)
    return _MatrixReader(file, problems).matrix()


def _no_matrix_at(path: Path) -> UsageError:
    near = nearest_path(Path(), path)
    if near:
        return UsageError(f"there is no matrix at {path}. Did you mean `-f {near}`?")
    return UsageError(
        f"there is no matrix at {path}. Name one with -f FILE, go to the project's folder, or write one with "
        "`benchgrid init`."
    )


def _check_limits(file: MatrixFile, problems: Problems) -> None:
    for key in ("axes", *ENTRY_LISTS, "suites"):
        most = MAX_AXES if key == "axes" else MAX_RULES
        if len(getattr(file, key)) > most:
            raise problems.fatal((key,), f"`{key}` has more than the limit of {most} entries.")
    if math.prod(map(len, file.axes.values())) > MAX_CELLS:
        raise problems.fatal(("axes",), f"these axes give {_TOO_MANY_CELLS}")


@dataclass(frozen=True)
class _ConditionalSuite:
    suite: Suite
    when: Condition
    packages: Changes


class _MatrixReader:
    """Reads each part of a validated matrix once, and then puts each cell together from those parts."""

    def __init__(self, file: MatrixFile, problems: Problems) -> None:
        self._file = file
        self._problems = problems
        self._vocabulary = Vocabulary(file, problems)
        self._entries = EntryReader(file, problems)
        self._top_changes = Changes.combine([self._entries.project_changes, self._entries.changes(file, ())])
        self._top_axes = frozenset(axis for axis in AXES if getattr(file, axis))
        self._runners = self._entries.runners()
        self._value_changes = self._read_value_changes()
        self._include_changes = self._read_include_changes()
        self._suites = self._read_suites()
        self._expectations = self._read_expectations()

    def _read_value_changes(self) -> dict[tuple[str, str], Changes]:
        changes = {}
        for axis, values in self._vocabulary.axes.items():
            for value, (entry, place) in values.items():
                changes[axis, value] = self._entries.changes(entry, place)
        return changes

    def _read_include_changes(self) -> list[Changes]:
        includes = enumerate(self._file.include)
        return [self._entries.changes(entry, ("include", position)) for position, entry in includes]

    def _read_suites(self) -> list[_ConditionalSuite]:
        suites = []
        for name, entry in self._file.suites.items():
            suite = self._entries.suite(name, entry)
            when = self._vocabulary.condition(entry.when, ("suites", name, "when"))
            packages = self._entries.packages(entry, ("suites", name))
            suites.append(_ConditionalSuite(suite, when, packages))
        return suites

    def _read_expectations(self) -> list[tuple[Condition, list[Expectation]]]:
        expectations: list[tuple[Condition, list[Expectation]]] = []
        for position, entry in enumerate(self._file.expect):
            when = self._vocabulary.condition(entry.when, ("expect", position, "when"))
            expectations.append((when, [Expectation(test, entry.reason) for test in entry.test]))
        return expectations

    def matrix(self) -> Matrix:
        combinations = self._combinations()
        check_names(combinations, self._problems)
        self._problems.raise_errors()
        if not combinations:
            raise self._problems.fatal(("exclude",), "these excludes leave no cell. Remove one.")
        cells = tuple(map(self._cell, combinations))
        self._check_conditions(cells)
        self._vocabulary.check_versions(cells)
        self._vocabulary.check_gpu_counts(cells)
        path = self._problems.file
        return Matrix(
            file=Path(os.path.abspath(path)),
            cells=cells,
            images=Path(os.path.abspath(path.parent / self._file.images)),
            image_axes=self._image_axes(),
            platforms=tuple(dict.fromkeys(self._file.platforms)),
            signatures=tuple({"id": id, **vars(entry)} for id, entry in self._file.signatures.items()),
            runners=self._runners,
            top_changes=self._top_changes,
            value_changes=self._value_changes,
            warnings=tuple(self._problems.warnings),
        )

    def _image_axes(self) -> frozenset[str]:
        """Returns the axes whose values change what is installed."""
        names = {name for name, axis in AXES.items() if axis.owns is not None}
        for (axis, _), changes in self._value_changes.items():
            if changes.touches_image:
                names.add(axis)
        return frozenset(names)

    def _combinations(self) -> list[Combination]:
        axes = {axis: list(values) for axis, values in self._vocabulary.axes.items()}
        # The includes come first, since an exclude may name a value that only an include has.
        includes = []
        for position, entry in enumerate(self._file.include):
            includes.append(self._vocabulary.include(entry, ("include", position)))
        combinations = expand(axes, self._excludes(product(axes)), includes, self._vocabulary.defaults)
        if len(combinations) > MAX_CELLS:
            raise self._problems.fatal(("include",), f"with these includes there are {_TOO_MANY_CELLS}")
        return combinations

    def _excludes(self, combinations: Sequence[Values]) -> list[Condition]:
        """Returns the excludes that match one of the combinations, and warns of the others."""
        with_defaults = [{**self._vocabulary.defaults, **values} for values in combinations]
        excludes: list[Condition] = []
        for position, typed in enumerate(self._file.exclude):
            place = ("exclude", position)
            exclude = self._vocabulary.condition(typed, place)
            warning = self._vocabulary.misspelling_advice(exclude)
            if exclude and any(matches(exclude, values) for values in with_defaults):
                excludes.append(exclude)
            else:
                warning = f"this exclude matches no cell. {warning}".strip()
            if warning:
                self._problems.warn(place, warning)
        return excludes

    def _check_conditions(self, cells: Sequence[Cell]) -> None:
        """Warns of each `when` that has a misspelt value or matches no cell."""

        def check(when: Condition, place: Place, consequence: str) -> None:
            warning = self._vocabulary.misspelling_advice(when)
            if not any(matches(when, cell.values) for cell in cells):
                warning = f"{consequence}: its `when` matches no cell. {warning}".strip()
            if warning:
                self._problems.warn((*place, "when"), warning)

        for conditional in self._suites:
            name = conditional.suite.name
            check(conditional.when, ("suites", name), f"the suite {name!r} never runs")
        for position, (when, _) in enumerate(self._expectations):
            check(when, ("expect", position), "this entry never applies")

    def _cell(self, combination: Combination) -> Cell:
        values = {**self._vocabulary.defaults, **combination.values}

        # The order of the parts decides which of them wins.
        parts = [self._top_changes]
        # An include may leave an axis out, whose default value then applies with its changes.
        for axis_and_value in {**combination.values, **values}.items():
            if axis_and_value in self._value_changes:
                parts.append(self._value_changes[axis_and_value])
        for position in combination.includes:
            parts.append(self._include_changes[position])
        suites = []
        for conditional in self._suites:
            if matches(conditional.when, values):
                suites.append(conditional.suite)
                parts.append(conditional.packages)
        changes = Changes.combine(parts)

        expectations = []
        for when, listed in self._expectations:
            if matches(when, values):
                expectations += listed

        return Cell(
            axes=combination.values,
            values=values,
            stated=self._top_axes.union(combination.values),
            changes=changes,
            suites=tuple(suites),
            base=self._file.base,
            memory=self._file.memory,
            network=self._file.network,
            pass_env=tuple(self._file.pass_env),
            project=self._entries.project,
            local_packages=self._entries.local_packages(changes, values),
            compile_cache=self._file.compile_cache,
            expectations=tuple(expectations),
        )

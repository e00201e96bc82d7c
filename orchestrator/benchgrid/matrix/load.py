"""Reads a matrix file into cells."""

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
from benchgrid.matrix.expand import Combination, Condition, expand, matches, product
from benchgrid.matrix.limits import MAX_AXES, MAX_CELLS, MAX_RULES
from benchgrid.matrix.model import ENTRY_LISTS, MatrixFile, SuiteEntry
from benchgrid.matrix.names import check_names
from benchgrid.matrix.paths import nearest_path
from benchgrid.matrix.problems import Place, Problems
from benchgrid.matrix.runners import read_runners
from benchgrid.matrix.text import UnreadableError, read_text
from benchgrid.matrix.validate import validate
from benchgrid.matrix.vocabulary import Vocabulary

_TOO_MANY_CELLS = f"more than the limit of {MAX_CELLS:,} cells. Split the matrix."


def load(path: Path) -> Matrix:
    """Reads a matrix file and expands it into cells. Raises one UsageError that lists every problem found."""
    if not os.path.exists(path):
        near = nearest_path(Path(), path)
        advice = (
            f"Did you mean `-f {near}`?"
            if near
            else "Name one with -f FILE, or write one with `benchgrid init`."
        )
        raise UsageError(f"there is no matrix at {path}. {advice}")
    problems = Problems(path)
    try:
        text = read_text(path)
    except UnreadableError as error:
        raise problems.fatal(error.line, f"the file {error}") from error
    file = validate(document.parse(text, problems), problems)
    _check_limits(file, problems)
    return _MatrixReader(file, problems).matrix()


def _check_limits(file: MatrixFile, problems: Problems) -> None:
    for key, most in {"axes": MAX_AXES, **dict.fromkeys((*ENTRY_LISTS, "suites"), MAX_RULES)}.items():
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
    def __init__(self, file: MatrixFile, problems: Problems) -> None:
        self._file = file
        self._problems = problems
        self._folder = problems.file.parent
        self._vocabulary = Vocabulary(file, problems)
        self._entries = entries = EntryReader(file, problems)
        self._top_changes = Changes.combine([entries.project_changes, entries.changes(file, ())])
        self._runners = tuple(read_runners(file.runners, problems))
        self._value_changes = {
            (axis, value): entries.changes(*entry_and_place)
            for axis, values in self._vocabulary.axes.items()
            for value, entry_and_place in values.items()
        }
        self._include_changes = [
            entries.changes(entry, ("include", n)) for n, entry in enumerate(file.include)
        ]
        self._suites = [self._suite(name, entry) for name, entry in file.suites.items()]
        self._expectations = [
            (
                self._vocabulary.condition(entry.when, ("expect", n, "when")),
                [Expectation(test, entry.reason) for test in entry.test],
            )
            for n, entry in enumerate(file.expect)
        ]

    def matrix(self) -> Matrix:
        combinations = self._combinations()
        check_names(combinations, self._problems)
        self._problems.raise_errors()
        cells = tuple(map(self._cell, combinations))
        if not cells:
            raise self._problems.fatal(("exclude",), "these excludes leave no cell. Remove one.")
        self._check_conditions(cells)
        self._vocabulary.check_versions(cells)
        self._vocabulary.check_gpu_counts(cells)
        return Matrix(
            file=Path(os.path.abspath(self._problems.file)),
            cells=cells,
            images=Path(os.path.abspath(self._folder / self._file.images)),
            image_axes=frozenset(
                [name for name, axis in AXES.items() if axis.owns is not None]
                + [axis for (axis, _), changes in self._value_changes.items() if changes.touches_image]
            ),
            platforms=tuple(dict.fromkeys(self._file.platforms)),
            signatures=tuple({"id": id, **vars(entry)} for id, entry in self._file.signatures.items()),
            runners=self._runners,
            top_changes=self._top_changes,
            value_changes=self._value_changes,
            warnings=tuple(self._problems.warnings),
        )

    def _combinations(self) -> list[Combination]:
        file, vocabulary = self._file, self._vocabulary
        axes = {axis: list(values) for axis, values in vocabulary.axes.items()}
        includes = [vocabulary.include(entry, ("include", n)) for n, entry in enumerate(file.include)]
        all_combinations = [{**vocabulary.defaults, **values} for values in product(axes)]
        excludes = []
        for position, typed in enumerate(file.exclude):
            exclude = vocabulary.condition(typed, ("exclude", position))
            advice = vocabulary.misspelling_advice(exclude)
            if exclude and any(matches(exclude, values) for values in all_combinations):
                excludes.append(exclude)
            else:
                advice = f"this exclude matches no cell. {advice}".strip()
            if advice:
                self._problems.warn(("exclude", position), advice)
        combinations = expand(axes, excludes, includes, vocabulary.defaults)
        if len(combinations) > MAX_CELLS:
            raise self._problems.fatal(("include",), f"with these includes there are {_TOO_MANY_CELLS}")
        return combinations

    def _check_conditions(self, cells: Sequence[Cell]) -> None:
        def check(when: Condition, place: Place, result: str) -> None:
            advice = self._vocabulary.misspelling_advice(when)
            if not any(matches(when, cell.values) for cell in cells):
                advice = f"{result}: its `when` matches no cell. {advice}".strip()
            if advice:
                self._problems.warn((*place, "when"), advice)

        for conditional in self._suites:
            name = conditional.suite.name
            check(conditional.when, ("suites", name), f"the suite {name!r} never runs")
        for position, (when, _) in enumerate(self._expectations):
            check(when, ("expect", position), "this entry never applies")

    def _cell(self, combination: Combination) -> Cell:
        values = {**self._vocabulary.defaults, **combination.values}
        suites = [conditional for conditional in self._suites if matches(conditional.when, values)]
        changes = [
            self._top_changes,
            # An include may leave an axis out, whose default value then applies with its changes.
            *(
                self._value_changes[pair]
                for pair in {**combination.values, **values}.items()
                if pair in self._value_changes
            ),
            *(self._include_changes[position] for position in combination.includes),
            *(conditional.packages for conditional in suites),
        ]
        combined = Changes.combine(changes)
        return Cell(
            axes=combination.values,
            values=values,
            stated=frozenset([*combination.values, *(a for a in AXES if getattr(self._file, a))]),
            changes=combined,
            suites=tuple(conditional.suite for conditional in suites),
            base=self._file.base,
            memory=self._file.memory,
            network=self._file.network,
            pass_env=tuple(self._file.pass_env),
            project=self._entries.project,
            local_packages=self._entries.local_packages(combined, values),
            compile_cache=self._file.compile_cache,
            expectations=tuple(
                expectation
                for when, listed in self._expectations
                if matches(when, values)
                for expectation in listed
            ),
        )

    def _suite(self, name: str, entry: SuiteEntry) -> _ConditionalSuite:
        place = ("suites", name)
        suite = self._entries.suite(name, entry)
        when = self._vocabulary.condition(entry.when, (*place, "when"))
        return _ConditionalSuite(suite, when, self._entries.packages(entry, place))

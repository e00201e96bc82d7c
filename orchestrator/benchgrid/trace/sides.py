"""Chooses the two sides of a trace: where the test fails, and where it passes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchgrid.causes import elsewhere
from benchgrid.causes.failure import RecordedFailure, RecordedPass
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.stored_cause import stored_cause, stored_rebuilt
from benchgrid.errors import BenchgridError
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.setup import Setup, difference
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.select import select
from benchgrid.probe.protocol.ids import TestId
from benchgrid.trace.recorded import Recorded


@dataclass(frozen=True)
class Side:
    name: str
    setup: Setup
    stand_ins: Sequence[str]
    recorded: Recorded | None = None
    """If it is another machine, all that can be known of it. It is never run."""


class Sides:
    """Finds the set-ups in which a test may pass."""

    def __init__(
        self, failure: RecordedFailure, oracle: Oracle, selectors: Sequence[str], *, keeps_engine: bool
    ) -> None:
        """`selectors` name the cells to compare with.

        With `keeps_engine`, a side that another engine recorded runs in this one all the same.
        """
        self._failure, self._oracle, self._keeps_engine = failure, oracle, keeps_engine
        self._selectors, self._cause = selectors, stored_cause(failure)
        self._rebuilt = stored_rebuilt(failure)
        setup = self._cause.failing if self._cause else failure.setup
        self._added = {factor: setup[factor] for factor in difference(failure.setup, setup)}
        """What `why` has found that the failure needs, such as a seed. Both sides have it."""
        self._cured = setup | self._cause.cure if self._cause and not selectors else None
        if self._cause and self._cause.sides and not selectors:
            self._cured, setup = self._cause.sides
            common = {
                factor: setup[factor] for factor in setup.of_kind("package").keys() - self._cause.cure.keys()
            }
            oracle.names["older packages"] = common
        elif self._cause and failure.is_from_elsewhere:
            oracle.names["the rebuilt packages"] = setup.of_kind("package")
        self.failing = self._side(setup)
        # Where `why` has made the test fail here, swaps can go both ways.
        if failure.is_from_elsewhere and failure.recording and not (self._cause and self._cause.cure):
            recorded = Recorded(*failure.recording)
            self.failing, self._cured = Side("the recording", setup, (), recorded), None
        self.reasons: list[str] = []
        """Why each side that was passed over could not be used."""

    def passing(self) -> Iterator[Side]:
        """Yields the sides to try, with those that differ least from the failing one first."""
        seen = set() if self.failing.recorded else {self._oracle.trial(self.failing.setup).digest}
        for setup in self._candidates():
            try:
                digest = self._oracle.trial(setup).digest
            except (CannotRunError, BenchgridError) as error:
                self.reasons.append(f"{self._oracle.title(setup)}: {error}")
                continue
            if digest not in seen:
                seen.add(digest)
                yield self._side(setup)

    def _candidates(self) -> Iterator[Setup]:
        failure, selectors = self._failure, self._selectors
        cells = select(failure.matrix.cells, selectors)
        if self.failing.recorded:
            yield from self._beside_recording(self.failing.recorded, cells)
            return
        if self._cured:
            yield self._cured
        for found in failure.nearest_passes:
            if any(cell.name == found.record.name for cell in cells):
                yield self._as_recorded(found) | self._added
        # A cell that the user names need not have been run.
        for cell in cells:
            if selectors and cell.name not in failure.failing_cells:
                yield self.failing.setup.without("axis") | Setup.of(cell, failure.suite.name)

    def _beside_recording(self, recorded: Recorded, cells: Sequence[Cell]) -> Iterator[Setup]:
        """Yields our own set-ups, with no stand-in. The one that `why` has made most like theirs comes first."""
        failure = self._failure
        given = failure.setup.of_kind("argument") | failure.setup.of_kind("gpu")
        given |= earlier(list(map(TestId, recorded.stored.after)))
        if self._selectors:
            setups: Iterable[Setup] = [Setup.of(cell, failure.suite.name) for cell in cells]
        else:
            others = elsewhere.our_setups(failure.cell, failure.suite.name, self._oracle.runner)
            setups = itertools.chain(filter(None, [self._rebuilt, failure.setup]), others)
        for setup in setups:
            yield setup | given

    def _as_recorded(self, found: RecordedPass) -> Setup:
        setup = self._failure.setup_of_pass(found)
        if self._keeps_engine:
            return setup
        return setup | self._failure.engine_of(found.record)

    def _side(self, setup: Setup) -> Side:
        name = self._oracle.title(setup)
        if self._failure.is_from_elsewhere and not self._failure.matrix.has_file:
            name = name.replace(self._failure.cell.name, "this environment", 1)
        return Side(name, setup, self._oracle.trial(setup).placement.fit.stand_ins)

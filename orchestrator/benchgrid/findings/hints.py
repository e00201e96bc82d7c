"""Decides which signatures belong to a failure. A line that passing runs also print is not blamed."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from benchgrid.findings import signatures
from benchgrid.findings.attribution import CellResults
from benchgrid.findings.signatures import Match
from benchgrid.probe.protocol.execution import FAILING, PASSING
from benchgrid.results.model import CellResult, Grid, Status, shape_of


class Hints:
    """The search for known signatures in the failures of one grid."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        has_failures = any(cell.failing or cell.status is Status.ERROR for cell in grid.cells)
        self._known = signatures.known(grid.signatures) if has_failures else []
        self._patterns = [pattern for signature in self._known for pattern in signature.patterns]
        self._patterns += [
            part for signature in self._known for pair in signature.with_context for part in pair
        ]
        # These are cached, since thousands of failures share most of their lines.
        self._is_candidate = functools.cache(self._matches_a_pattern)
        self._find = functools.cache(self._find_in)

    def for_cell(self, cell: CellResult) -> Sequence[Match]:
        """Returns the signatures that match a cell's error, if its status is `error`."""
        return self._find(cell.reason or "", frozenset()) if cell.status is Status.ERROR else ()

    def for_test(self, suite: str, results: CellResults) -> Iterator[tuple[CellResult, Sequence[Match]]]:
        """Yields each cell where the test failed, with the signatures that match there."""
        passes = [(cell, result) for cell, result in results if result.outcome in PASSING]
        passing_output = {result.output for _, result in passes} | {
            cell.preambles.get(suite, "") for cell, _ in passes
        }
        ignored_shapes = frozenset(map(shape_of, self._candidate_lines(passing_output)))
        for cell, result in results:
            if result.outcome not in FAILING:
                continue
            # Skip the test's source, which pytest quotes and which may only expect a message. pytest's own
            # lines start with E.
            raised = [line for line in result.details.splitlines() if not line.startswith(("    ", ">   "))]
            printed = self._candidate_lines([result.output, cell.preambles.get(suite, "")])
            lines = [
                *self._candidate_lines([result.message, "\n".join(raised), *result.notes]),
                *(line for line in printed if shape_of(line) not in self._printed_by_passing_cells),
            ]
            yield cell, self._find("\n".join(lines), ignored_shapes)

    @functools.cached_property
    def _printed_by_passing_cells(self) -> set[str]:
        """The shapes of all the lines that passing cells printed, under any test.

        A warning that is given only once lands on whichever test comes first.
        """
        texts: set[str] = set()
        for cell in self._grid.cells:
            if cell.status is Status.PASSED:
                texts.update(cell.preambles.values())
                texts.update(result.output for suite in cell.results.values() for result in suite.values())
        return {shape_of(line) for text in texts for line in signatures.lines_of(text)}

    def _candidate_lines(self, texts: Iterable[str]) -> list[str]:
        return [line for text in texts for line in signatures.lines_of(text) if self._is_candidate(line)]

    def _matches_a_pattern(self, line: str) -> bool:
        return any(signatures.search(pattern, line) for pattern in self._patterns)

    def _find_in(self, log: str, ignored_shapes: frozenset[str]) -> Sequence[Match]:
        return signatures.find(log, self._known, ignored_shapes)

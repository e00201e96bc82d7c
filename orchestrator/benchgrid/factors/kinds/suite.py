"""The suite that runs the test. It may matter only through a variable, an argument or a limit that it sets."""

from collections.abc import Sequence
from typing import Any

from benchgrid.factors.kind import Draft, Kind, Precedence, Values
from benchgrid.factors.setup import SUITE, Difference, Factor, Value


class SuiteKind(Kind):
    name = "suite"
    precedence = Precedence.SUITE

    def apply(self, values: Values, draft: Draft) -> None:
        """Takes the cell's suite of that name, or else another cell's."""
        for cell in (draft.cell, *draft.matrix.cells):
            for suite in cell.suites:
                if suite.name == values[SUITE]:
                    draft.suite = suite
                    return

    def describe(self, factor: Factor, value: Value) -> str:
        return f"the suite {value}"

    def parts(
        self, whole: Difference, beneath: Sequence[Difference], attachments: Sequence[Any]
    ) -> list[Difference]:
        return list(beneath)


KIND = SuiteKind()

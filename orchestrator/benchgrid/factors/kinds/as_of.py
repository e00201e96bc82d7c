"""The date of the packages. It matters through the packages that were released since."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from benchgrid.errors import UsageError
from benchgrid.factors.kind import Candidate, Cost, Draft, Kind, Precedence, Resolved, ValueRange, Values
from benchgrid.factors.setup import Difference, Factor

AS_OF = Factor("date", "as_of")


class DateKind(Kind):
    name = "date"
    cost = Cost.BUILD
    precedence = Precedence.DATE
    names = ("as_of",)
    needs_locks = True

    def apply(self, values: Values, draft: Draft) -> None:
        if values[AS_OF] is not None:
            draft.change_cell(as_of=date.fromisoformat(str(values[AS_OF])))
            draft.cell = replace(draft.cell, keeps_versions_of=None)

    def checked(self, value: str) -> str:
        try:
            return date.fromisoformat(value).isoformat()
        except ValueError as error:
            raise UsageError(f"--with as_of takes a date as YYYY-MM-DD, not {value!r}.") from error

    def parts(
        self, whole: Difference, beneath: Sequence[Difference], attachments: Sequence[Any]
    ) -> list[Difference]:
        return list(beneath)

    def between(
        self, factor: Factor, good: str | None, bad: str | None, resolved: Resolved
    ) -> ValueRange | None:
        if not (good and bad):
            return None
        day, last = date.fromisoformat(good), date.fromisoformat(bad)
        if day == last:
            raise UsageError("--good and --bad are the same day. Name two.")
        is_backwards = last < day
        steps = [Candidate(good, good)]
        while day != last:
            day += timedelta(days=-1 if is_backwards else 1)
            steps.append(Candidate(str(day), str(day)))
        return ValueRange(factor, steps, is_backwards)


KIND = DateKind()

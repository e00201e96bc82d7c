"""The seed of the generators that the tests leave to chance: of all of them, or of one."""

import re
from collections.abc import Sequence
from typing import Any

from benchgrid.errors import UsageError
from benchgrid.factors.kind import Draft, Kind, Values
from benchgrid.factors.setup import Difference, Factor, Value
from benchgrid.probe.generators import GENERATORS

SEED = Factor("seed", "seed")
_LARGEST = 2**31


class SeedKind(Kind):
    name = "seed"
    verdict = "seed"
    names = ("seed",)
    # Each further test in a process takes the next seed.
    needs_own_process = True

    def apply(self, values: Values, draft: Draft) -> None:
        seeds = {factor.name: int(str(value)) for factor, value in values.items() if value is not None}
        if SEED.name in seeds:
            draft.use_instrument("seed", {"seed": seeds.pop(SEED.name), "others": seeds})

    def checked(self, value: str) -> str:
        if not re.fullmatch(r"[0-9]{1,10}", value) or int(value) > _LARGEST:
            raise UsageError(f"--with seed takes a whole number from 0 to {_LARGEST}, not {value!r}.")
        return value

    def describe(self, factor: Factor, value: Value) -> str:
        if value is None:
            return "no seed"
        if factor == SEED:
            return f"seed {value}"
        return f"{factor.name} at seed {value}"

    def parts(
        self, whole: Difference, beneath: Sequence[Difference], attachments: Sequence[Any]
    ) -> list[Difference]:
        """Returns the seed of each generator that the test's process has loaded."""
        if whole.factor != SEED or None in (whole.passing, whole.failing):
            return []
        loaded = set()
        for attachment in attachments:
            loaded.update(attachment["generators"])
        parts = []
        for name in GENERATORS:
            if name in loaded or not loaded:
                parts.append(whole._replace(factor=Factor(self.name, name)))
        return parts


KIND = SeedKind()

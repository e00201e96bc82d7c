"""An environment variable."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from benchgrid.factors.kind import Draft, Kind, Resolved, Typed, Values
from benchgrid.factors.setup import Difference, Factor, Value
from benchgrid.frameworks import PREALLOCATION
from benchgrid.matrix.cell import Matrix
from benchgrid.probe.protocol.requests import HASH_SEED
from benchgrid.probe.redaction import HIDDEN

HASH_SEED_FACTOR = Factor("variable", HASH_SEED)
_MOST_REMOVALS = 20
_TIME_ZONES = ("UTC0", "JST-9", "PST8PDT")
"""In POSIX's form, which needs no database of zones. One lies east, and one west with summer time."""
_ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0"}
_UTF8 = {"LC_ALL": "C.UTF-8"}


class VariableKind(Kind):
    name = "variable"
    symptoms = {  # noqa: RUF012
        "TZ": r"datetime|time.?zone|timestamp|\butc|\btz|\d\d:\d\d",
        "LC_ALL": r"unicode|codec|encod|locale",
        **dict.fromkeys(PREALLOCATION, r"memory|alloc|cublas|cudnn"),
    }

    def apply(self, values: Values, draft: Draft) -> None:
        """Sets variables, over any value from the matrix, the suite or the machine.

        None takes away the matrix's and the suite's value. So does HIDDEN, which stands for the machine's.
        """
        names = {factor.name for factor in values}
        draft.change_cell(env=_without(names, draft.cell.changes.env))
        draft.suite = replace(draft.suite, env=_without(names, draft.suite.env))
        for factor, value in values.items():
            if value is None or value == HIDDEN:
                continue
            draft.set_variable(factor.name, str(value))
            # A value that starts with `<NAME` stands for a secret, which is still passed and still hidden.
            if factor.name in draft.cell.pass_env and not str(value).startswith(f"<{factor.name}"):
                draft.not_passed.append(factor.name)

    def read(self, resolved: Resolved) -> Values:
        """Returns the variables that the cell and the suite set, less those that `pass_env` overrides."""
        values = {}
        for name in {**resolved.draft.cell.changes.env, **resolved.draft.suite.env}:
            if name not in resolved.passed:
                values[Factor(self.name, name)] = resolved.variables[name]
        return values

    def value_of(self, factor: Factor, resolved: Resolved) -> Value:
        return resolved.variables.get(factor.name)

    def differences(self, passing: Resolved, failing: Resolved) -> list[Difference]:
        """Compares what the tests see, since an axis may set a variable that only one side's `env` names."""
        found = []
        for factor, *_ in super().differences(passing, failing):
            seen = [self.value_of(factor, side) for side in (passing, failing)]
            good, bad = (None if value == HIDDEN else value for value in seen)
            if good != bad:
                found.append(Difference(factor, good, bad))
        return found

    def parse(self, typed: Typed, matrix: Matrix) -> Values:
        name = typed.name.removeprefix("env:")
        is_meant = name != typed.name or name == name.upper()
        if typed.sign == "=" and is_meant and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            return {Factor(self.name, name): typed.value}
        return {}

    def spell(self, factor: Factor, value: Value) -> str | None:
        if value is None:
            return None
        if factor.name == factor.name.upper() and not str(value).startswith("="):
            return f"{factor.name}={value}"
        return f"env:{factor.name}={value}"

    def guesses(self, resolved: Resolved) -> Iterator[Values]:
        """Yields the removal of each variable that is set, and changes to the zone and the encoding."""
        yield from self.oddities(resolved)
        for zone in _TIME_ZONES:
            yield variables({"TZ": zone})
        yield variables(_ASCII)
        if resolved.variables.keys() & {"LC_ALL", "LC_CTYPE", "LANG"}:
            yield variables(_UTF8)

    def oddities(self, resolved: Resolved) -> Iterator[Values]:
        for factor in list(self.read(resolved))[:_MOST_REMOVALS]:
            if factor != HASH_SEED_FACTOR:
                yield {factor: None}


def variables(env: Mapping[str, str | None]) -> dict[Factor, Value]:
    return {Factor("variable", name): value for name, value in env.items()}


def _without(names: set[str], env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in names}


KIND = VariableKind()

"""The machine that a test runs on. The engine and the interpreter can be varied. The rest is only recorded."""

from benchgrid.factors.kind import Cost, Draft, Kind, Precedence, Values
from benchgrid.factors.setup import Factor, Value
from benchgrid.results.model import CellResult

ENGINE = Factor("machine", "engine")
INTERPRETER = Factor("machine", "interpreter")
HARDWARE = Factor("machine", "hardware")
STAND_INS = Factor("machine", "stand-ins")
PASSED = "pass_env"
"""The name of the factors for the variables that `pass_env` takes from the machine."""


class MachineKind(Kind):
    name = "machine"
    cost = Cost.BUILD
    precedence = Precedence.SOURCES

    def apply(self, values: Values, draft: Draft) -> None:
        draft.engine = self.show(values.get(ENGINE))
        draft.python = self.show(values.get(INTERPRETER))

    def recorded(self, cell: CellResult) -> Values:
        values: dict[Factor, Value] = {
            ENGINE: cell.engine,
            INTERPRETER: cell.request.python,
            HARDWARE: cell.hardware,
            STAND_INS: ", ".join(cell.stand_ins) or None,
        }
        return values | passed_values(cell.origin.get("passed", ""))

    def describe(self, factor: Factor, value: Value) -> str:
        if factor == ENGINE:
            return f"the {value or 'usual'} engine"
        return str(value or f"the usual {factor.name}")


def passed_values(marks: str) -> dict[Factor, Value]:
    """Returns a factor for each `NAME=MARK` that a run has stored in place of a passed value."""
    values: dict[Factor, Value] = {}
    for word in marks.split():
        name, _, mark = word.partition("=")
        values[Factor("machine", PASSED, name)] = mark
    return values


KIND = MachineKind()

"""Checks whether the test passes without the variables that its suite sets."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Conclusion
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.experiments.suite_difference import compare_suites
from benchgrid.causes.investigation import Investigation


def _own_variables(investigation: Investigation) -> list[str]:
    """Returns the variables whose values come from the suite, and are not overridden by `pass_env`."""
    return [name for name in investigation.failure.suite.env if name in investigation.failing.env]


def _applies(investigation: Investigation) -> bool:
    return investigation.fails_alone and bool(_own_variables(investigation))


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    names, of_the_cell = _own_variables(investigation), investigation.failure.cell.changes.env
    without = investigation.failing.with_env({name: of_the_cell.get(name) for name in names})
    yield from compare_suites(
        investigation, without, f"without the suite's {', '.join(names)}", is_lead=False
    )


EXPERIMENT = Experiment(Cost.GUESS, _applies, _run)

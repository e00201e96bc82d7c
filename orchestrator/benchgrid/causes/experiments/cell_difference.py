"""Walks from a passing cell to the failing one: axis by axis, then through variables and packages."""

from collections.abc import Iterator, Sequence

from benchgrid.causes.conclusions import (
    Conclusion,
    Factor,
    RuledOut,
    Untested,
    Verdict,
    differing_factors,
)
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.failure import axes_apart
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.package_difference import narrow_to_package, packages_apart
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.setups import Setup

_MOST_CELLS = 3


def _applies(investigation: Investigation) -> bool:
    return investigation.fails_alone and bool(investigation.failure.passing_cells)


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    failure, tried = investigation.failure, 0
    for cell in failure.passing_cells:
        apart = axes_apart(cell, failure.cell)
        try:
            passing = investigation.setup_of(cell, failure.suite)
            if not investigation.fails_where_it_passed(passing):
                yield from _through_axes(investigation, passing, apart)
                return
        except CannotRunError as error:
            yield Untested(f"{cell.name}, where it passed: {error}", is_lead=True)
            continue
        yield RuledOut(f"{', '.join(apart)}: it fails in {cell.name} too", investigation.evidence(passing))
        if not investigation.is_flaky_alone:
            yield Untested(f"why it passed in {cell.name} in the run, and not alone", is_lead=True)
        tried += 1
        if tried == _MOST_CELLS:
            return


def _through_axes(investigation: Investigation, passing: Setup, apart: Sequence[str]) -> Iterator[Conclusion]:
    failing = investigation.failing
    axes = [Factor(axis, passing.cell.values.get(axis), failing.cell.values.get(axis)) for axis in apart]

    def setup_with(chosen: Sequence[Factor]) -> Setup:
        if len(chosen) in (0, len(axes)):
            return failing if chosen else passing
        values = {factor.name: factor.failing or "" for factor in chosen}
        return passing.with_values(values, investigation.runner.matrix)

    if not (found := (yield from investigation.reduce(axes, setup_with))):
        yield Untested(f"why it passes in {passing.title}: no axis explained that", is_lead=True)
        return
    evidence = investigation.evidence(setup_with(found))
    for axis in axes:
        if axis not in found:
            yield RuledOut(f"{axis.name}: it fails with {axis.name}={axis.passing} too", evidence)
    yield investigation.blame(Verdict.AXIS, found, evidence, investigation.evidence(passing))
    yield from _beneath_axes(investigation, passing, setup_with(found), [axis.name for axis in found])


def _beneath_axes(
    investigation: Investigation, passing: Setup, failing: Setup, axes: Sequence[str]
) -> Iterator[Conclusion]:
    """Checks whether the axes matter only through a variable, or through another version of a package."""

    def with_variables(chosen: Sequence[Factor]) -> Setup:
        return passing.with_env({factor.name: factor.failing for factor in chosen})

    variables = differing_factors(passing.env, failing.env)
    if (yield from investigation.blame_fewest(Verdict.SETTING, variables, with_variables)):
        return
    if variables:
        names = ", ".join(variable.name for variable in variables[:8])
        yield from investigation.rule_out_if_passing(
            f"the variables that differ too: {names}", with_variables(variables)
        )
    yield from narrow_to_package(
        investigation, passing, failing, packages_apart(investigation, passing, failing, axes)
    )


EXPERIMENT = Experiment(Cost.SEARCH, _applies, _run)

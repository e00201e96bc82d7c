"""Finds which variable, argument, time limit or `gpu_count` sets the failing suite apart from one that passed."""

import shlex
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from benchgrid.causes.conclusions import (
    Conclusion,
    Factor,
    RuledOut,
    Untested,
    Verdict,
    differing_factors,
)
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.setups import Setup


def _applies(investigation: Investigation) -> bool:
    return investigation.fails_alone and bool(investigation.failure.passing_suites)


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    for suite in investigation.failure.passing_suites:
        passing = investigation.setup_of(investigation.failure.cell, suite)
        passing = replace(passing, name=f"{passing.name}'s suite {suite.name}")
        if (
            yield from compare_suites(
                investigation, passing, f"as the suite {suite.name} runs it", is_lead=True
            )
        ):
            return


def compare_suites(
    investigation: Investigation, other: Setup, description: str, *, is_lead: bool
) -> Generator[Conclusion, None, bool]:
    """Compares the failing set-up with another in the same cell, and returns whether that gave a cause."""
    failing = investigation.failing
    try:
        if investigation.fails_where_it_passed(other) if is_lead else investigation.fails(other):
            yield RuledOut(f"the suite: it fails {description} too", investigation.evidence(other))
            if is_lead and not investigation.evidence(other).passes and not investigation.is_flaky_alone:
                yield Untested(f"why it passed {description} in the run, and not alone", is_lead=True)
            return False
    except CannotRunError as error:
        yield Untested(f"the test {description}: {error}", is_lead)
        return False

    variables = differing_factors(other.env, failing.env)
    # Each is named after a field of the suite.
    settings = [
        Factor("args", shlex.join(other.suite.args) or None, shlex.join(failing.suite.args) or None),
        Factor("timeout", f"{other.suite.timeout:g}", f"{failing.suite.timeout:g}"),
        Factor("gpu_count", str(other.suite.gpu_count), str(failing.suite.gpu_count)),
    ]

    def setup_with(chosen: Sequence[Factor]) -> Setup:
        setup = other.with_env({factor.name: factor.failing for factor in chosen if factor in variables})
        for factor in settings:
            if factor in chosen:
                suite = replace(setup.suite, **{factor.name: getattr(failing.suite, factor.name)})
                setup = setup.with_suite(f"{factor.name}={factor.failing or 'none'}", suite)
        return setup

    factors = [factor for factor in (*variables, *settings) if factor.passing != factor.failing]
    if (yield from investigation.blame_fewest(Verdict.SETTING, factors, setup_with)):
        return True
    yield Untested(f"why it passes {description}: no variable or argument explained that", is_lead=True)
    return False


EXPERIMENT = Experiment(Cost.SEARCH, _applies, _run)

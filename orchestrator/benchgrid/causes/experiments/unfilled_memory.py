"""Checks whether the test reads an array that `np.empty` or its kin left unfilled, and finds where that is made."""

from collections.abc import Iterator, Sequence

from benchgrid.causes.conclusions import Cause, Conclusion, RuledOut, Untested, Verdict
from benchgrid.causes.evidence import Evidence
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.contrast import find_pair
from benchgrid.causes.search.reduce import reduce
from benchgrid.causes.search.sampling import CannotRunError, Count, Sampler, SamplingPolicy
from benchgrid.causes.setups import Setup
from benchgrid.causes.speculation import Run, speculate
from benchgrid.probe.protocol.requests import FILL_VALUES

_TRIES = 3


def may_have_arrays(investigation: Investigation) -> bool:
    failure = investigation.failure
    has_arrays = {"numpy", "torch"} & failure.record.observed.get("packages", {}).keys()
    return bool(has_arrays) and failure.is_pytest_test


def try_values(investigation: Investigation, rounds: int = 1) -> Iterator[Conclusion]:
    seen: list[Evidence] = []
    others = [filled(investigation, value) for value in [*FILL_VALUES][1:]]

    def first_runs() -> Iterator[tuple[str, bool]]:
        # One run of a flaky test says little, so it gets each value twice.
        for value in [*FILL_VALUES] * max(rounds, 2 if investigation.is_flaky_alone else 1):
            seen.append(investigation.run(filled(investigation, value), 1))
            if seen[-1].attachments("fill") == [[]]:
                return  # It has made no such array.
            if len(seen) == 1 and seen[0].failures:
                investigation.look_ahead(others)
            elif len(seen) == 1 and rounds == 1 and _seems_to_pass_in_all(investigation, others):
                return
            yield value, bool(seen[-1].failures)

    def sampler_of(value: str) -> Sampler:
        return lambda runs: investigation.run(filled(investigation, value), runs).count

    try:
        if pair := find_pair(first_runs(), sampler_of):
            yield from _explain(investigation, *pair)
        elif len(seen) >= len(FILL_VALUES) and all(each.failures for each in seen):
            yield RuledOut("unfilled memory: it fails whatever such arrays hold", seen[-1])
    except CannotRunError as error:
        yield Untested(f"unfilled memory: {error}")


def filled(investigation: Investigation, value: str, others: dict[str, str] | None = None) -> Setup:
    title = f"fill {value}" + "".join(f", {other} at {site}" for site, other in (others or {}).items())
    return investigation.failing.with_instrument("fill", {"value": value, "others": others or {}}, title)


def _seems_to_pass_in_all(investigation: Investigation, setups: Sequence[Setup]) -> bool:
    return all(seen and seen.passes for seen in speculate(investigation, [Run(setup) for setup in setups]))


def _explain(
    investigation: Investigation, failing: str, passing: str, policy: SamplingPolicy
) -> Iterator[Conclusion]:
    bad, good = filled(investigation, failing), filled(investigation, passing)

    def oracle(chosen: Sequence[str], runs: int) -> Count:
        return investigation.run(filled(investigation, passing, dict.fromkeys(chosen, failing)), runs).count

    if not _is_the_recorded_failure(investigation, good):
        yield Untested(f"a second fault: it also fails when unfilled arrays hold {failing}")
        return
    evidence = investigation.evidence(bad)
    sites = list(dict.fromkeys(site for listed in evidence.attachments("fill") for site in listed))
    if not (found := reduce(sites, oracle, policy)):
        yield Untested(f"which unfilled array it reads: it fails when they all hold {failing}", is_lead=True)
        return
    summary = (
        f"It reads memory that nothing has filled, from {' and '.join(found)}. "
        f"It fails when that holds {failing}, and passes with {passing}."
    )
    yield Cause(
        Verdict.UNINITIALISED,
        {"site": found[0]},
        summary,
        evidence,
        investigation.evidence(good),
        evidence.trial,
        policy.runs,
        setup=bad,
        overrides={"fill": failing},
    )


def _is_the_recorded_failure(investigation: Investigation, harmless: Setup) -> bool:
    """Checks that harmless contents also cure the failure where it was seen: alone, or in the run's order."""
    history = investigation.failure.history
    order = [*history.other_files, *next(iter(history.orders_before_failure()), ())]
    first = () if investigation.fails_alone else order
    return any(investigation.run(harmless, 1, first).passes for _ in range(_TRIES))


EXPERIMENT = Experiment(Cost.CHECK, may_have_arrays, try_values)

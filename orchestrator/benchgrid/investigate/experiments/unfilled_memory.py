"""Checks whether the test reads an array that `np.empty` or its kin left unfilled, and finds where that is made."""

from collections.abc import Iterator, Sequence

from benchgrid.investigate.conclusions import Cause, Conclusion, RuledOut, Untested, Verdict
from benchgrid.investigate.experiments.base import Cost, Experiment
from benchgrid.investigate.investigation import Investigation
from benchgrid.investigate.search.reduce import reduce
from benchgrid.investigate.search.sampling import CannotRunError, Count, SamplingPolicy
from benchgrid.investigate.setups import Setup
from benchgrid.probe.protocol.requests import FILL_VALUES

_CONFIRMATIONS = 3


def _applies(investigation: Investigation) -> bool:
    failure = investigation.failure
    has_arrays = {"numpy", "torch"} & failure.record.observed.get("packages", {}).keys()
    return bool(has_arrays) and failure.is_pytest_test and investigation.alone.runs > 0


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    values: dict[bool, str] = {}
    try:
        for value in FILL_VALUES:
            evidence = investigation.run(_filled(investigation, value), 1)
            if evidence.attachments("fill") == [[]]:
                return  # It made no such array.
            values.setdefault(bool(evidence.failures), value)
            if len(values) == 2:
                yield from _explain(investigation, failing=values[True], passing=values[False])
                return
    except CannotRunError as error:
        yield Untested(f"unfilled memory: {error}")
        return
    if True in values:
        yield RuledOut("unfilled memory: it fails whatever such arrays hold", evidence)


def _filled(investigation: Investigation, value: str, others: dict[str, str] | None = None) -> Setup:
    title = f"fill {value}" + "".join(f", {other} at {site}" for site, other in (others or {}).items())
    return investigation.failing.with_instrument("fill", {"value": value, "others": others or {}}, title)


def _explain(investigation: Investigation, failing: str, passing: str) -> Iterator[Conclusion]:
    bad, good = _filled(investigation, failing), _filled(investigation, passing)

    def oracle(chosen: Sequence[str], runs: int) -> Count:
        return investigation.run(_filled(investigation, passing, dict.fromkeys(chosen, failing)), runs).count

    for _ in range(_CONFIRMATIONS):
        if investigation.run(bad, 1).passes or investigation.run(good, 1).failures:
            return
    if not _is_the_recorded_failure(investigation, good):
        yield Untested(f"a second fault: it also fails when unfilled arrays hold {failing}")
        return
    evidence = investigation.evidence(bad)
    sites = list(dict.fromkeys(site for listed in evidence.attachments("fill") for site in listed))
    if not (found := reduce(sites, oracle, SamplingPolicy())):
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
        setup=bad,
        overrides={"fill": failing},
    )


def _is_the_recorded_failure(investigation: Investigation, harmless: Setup) -> bool:
    """Checks that harmless contents also cure the failure where it was seen: alone, or in the run's order."""
    if investigation.fails_alone:
        return not investigation.fails(harmless)
    history = investigation.failure.history
    orders = [[*history.other_files, *order] for order in history.orders_before_failure()[:1] or [()]]
    return not any(investigation.run(harmless, 1, order).failures for order in orders)


EXPERIMENT = Experiment(Cost.CHECK, _applies, _run)

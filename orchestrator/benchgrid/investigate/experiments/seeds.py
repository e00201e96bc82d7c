"""Checks whether random numbers decide a flaky test, and finds the generators that they come from."""

from collections.abc import Iterator, Sequence

from benchgrid.analysis import rates
from benchgrid.investigate.conclusions import Cause, Conclusion, Untested, Verdict
from benchgrid.investigate.experiments.base import Cost, Experiment
from benchgrid.investigate.investigation import Investigation
from benchgrid.investigate.search.reduce import reduce
from benchgrid.investigate.search.sampling import CannotRunError, Count, SamplingPolicy
from benchgrid.investigate.setups import Setup
from benchgrid.probe.generators import GENERATORS

_MOST_PROCESSES = 60
_STEADY = 5
"""So many runs with one seed must agree. Chance alone gives two such rows at most one time in 1,000."""


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    try:
        if not (pair := _in_one_process(investigation) or _in_new_processes(investigation)):
            yield Untested("the seeds of generators: no pair of seeds told failing from passing")
        elif _decide(investigation, *pair):
            yield from _name_generators(investigation, *pair)
        else:
            yield Untested("the seeds of generators: a seed did not give the same outcome again")
    except CannotRunError as error:
        yield Untested(f"the seeds of generators: {error}")


def _seeded(investigation: Investigation, seed: int, others: dict[str, int] | None = None) -> Setup:
    title = f"seed {seed}" + "".join(f", {name} at {value}" for name, value in (others or {}).items())
    return investigation.failing.with_instrument("seed", {"seed": seed, "others": others or {}}, title)


def _in_one_process(investigation: Investigation) -> tuple[int, int] | None:
    """Returns a failing and a passing seed from repeats, each of which takes the next seed."""
    if investigation.fresh:
        return None
    setup = investigation.failing.with_instrument("seed", {"seed": 1}, "a seed for each run")
    evidence = investigation.run(setup, investigation.policy.runs, fresh=False)
    failing, passing = (
        [each.attachments["seed"]["seed"] for each in executions if each.attachments]
        for executions in (evidence.failures, evidence.passes)
    )
    return (failing[0], passing[0]) if failing and passing else None


def _in_new_processes(investigation: Investigation) -> tuple[int, int] | None:
    seeds: dict[bool, int] = {}
    for seed in range(1, min(investigation.policy.runs, _MOST_PROCESSES) + 1) if investigation.fresh else ():
        seeds.setdefault(bool(investigation.run(_seeded(investigation, seed), 1).failures), seed)
        if len(seeds) == 2:
            return seeds[True], seeds[False]
    return None


def _decide(investigation: Investigation, failing: int, passing: int) -> bool:
    """Checks that one seed fails and the other passes, again and again in new processes."""
    return all(
        investigation.run(_seeded(investigation, failing), 1).failures
        and investigation.run(_seeded(investigation, passing), 1).passes
        for _ in range(_STEADY)
    )


def _name_generators(investigation: Investigation, failing: int, passing: int) -> Iterator[Conclusion]:
    setup = _seeded(investigation, failing)
    with_failing = investigation.evidence(setup)
    in_use = {name for each in with_failing.attachments("seed") for name in each["generators"]}

    def oracle(chosen: Sequence[str], runs: int) -> Count:
        return investigation.run(_seeded(investigation, passing, dict.fromkeys(chosen, failing)), runs).count

    if not (
        names := reduce(
            [name for name in GENERATORS if name in (in_use or GENERATORS)], oracle, SamplingPolicy()
        )
    ):
        yield Untested(
            f"which generator decides: it fails with the seed {failing}, and passes with {passing}"
        )
        return
    count = investigation.alone
    details = {"generators": names, "passing": passing, "failing": failing, **count._asdict()}
    summary = (
        f"It depends on unseeded random numbers from {' and '.join(GENERATORS[name].title for name in names)}. "
        f"It fails with the seed {failing}, and passes with {passing}. Unseeded, {rates.describe(*count)}."
    )
    with_passing = investigation.evidence(_seeded(investigation, passing))
    overrides = {"seed": str(failing)}
    yield Cause(
        Verdict.SEED,
        details,
        summary,
        with_failing,
        with_passing,
        with_failing.trial,
        setup=setup,
        overrides=overrides,
    )


EXPERIMENT = Experiment(Cost.SEARCH, lambda investigation: investigation.is_flaky_alone, _run)

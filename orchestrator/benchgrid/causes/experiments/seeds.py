"""Checks whether random numbers decide a flaky test, and finds the generators that they come from."""

from collections.abc import Iterator, Sequence

from benchgrid.causes.conclusions import Cause, Conclusion, Untested, Verdict
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.contrast import find_pair
from benchgrid.causes.search.reduce import reduce
from benchgrid.causes.search.sampling import CannotRunError, Count, Sampler, SamplingPolicy
from benchgrid.causes.setups import Setup
from benchgrid.findings import rates
from benchgrid.probe.generators import GENERATORS
from benchgrid.probe.protocol.execution import FAILING

_MOST_PROCESSES = 60


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    def sampler_of(seed: int) -> Sampler:
        return lambda runs: investigation.run(_seeded(investigation, seed), runs).count

    try:
        if pair := find_pair(_first_runs(investigation), sampler_of):
            yield from _name_generators(investigation, *pair)
        else:
            yield Untested("the seeds of generators: no pair of seeds told failing from passing")
    except CannotRunError as error:
        yield Untested(f"the seeds of generators: {error}")


def _seeded(investigation: Investigation, seed: int, others: dict[str, int] | None = None) -> Setup:
    title = f"seed {seed}" + "".join(f", {name} at {value}" for name, value in (others or {}).items())
    return investigation.failing.with_instrument("seed", {"seed": seed, "others": others or {}}, title)


def _first_runs(investigation: Investigation) -> Iterator[tuple[int, bool]]:
    """Yields seeds, each with whether the test failed with it. Repeats in one process take one seed after another."""
    if investigation.fresh:
        for seed in range(1, min(investigation.policy.runs, _MOST_PROCESSES) + 1):
            yield seed, bool(investigation.run(_seeded(investigation, seed), 1).failures)
        return
    setup = investigation.failing.with_instrument("seed", {"seed": 1}, "a seed for each run")
    for each in investigation.run(setup, investigation.policy.runs, fresh=False).executions:
        if each.attachments and "seed" in each.attachments:
            yield each.attachments["seed"]["seed"], each.outcome in FAILING


def _name_generators(
    investigation: Investigation, failing: int, passing: int, policy: SamplingPolicy
) -> Iterator[Conclusion]:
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
        policy.runs,
        setup=setup,
        overrides=overrides,
    )


EXPERIMENT = Experiment(Cost.SEARCH, lambda investigation: investigation.is_flaky_alone, _run)

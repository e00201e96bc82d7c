"""Checks whether Python's hash seed decides a test that fails in some processes and not in others."""

from collections.abc import Iterator
from dataclasses import replace

from benchgrid.causes.conclusions import Conclusion, Factor, RuledOut, Untested, Verdict
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.contrast import find_pair
from benchgrid.causes.setups import Setup
from benchgrid.probe.protocol.requests import HASH_SEED

_MOST_SEEDS = 30


def _applies(investigation: Investigation) -> bool:
    return investigation.is_flaky_alone and investigation.fresh and investigation.fixed_hash_seed is None


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    def seeded(seed: str) -> Setup:
        return investigation.failing.with_env({HASH_SEED: seed})

    seeds = map(str, range(1, min(investigation.policy.runs, _MOST_SEEDS) + 1))
    tried: list[Setup] = []

    def first_runs() -> Iterator[tuple[str, bool]]:
        for seed in seeds:
            tried.append(seeded(seed))
            yield seed, bool(investigation.run(tried[-1], 1).failures)

    if pair := find_pair(first_runs(), lambda seed: investigation.sampler(seeded(seed))):
        failing, passing = (investigation.evidence(seeded(seed)) for seed in (pair.failing, pair.passing))
        cause = investigation.blame(
            Verdict.SETTING, [Factor(HASH_SEED, pair.passing, pair.failing)], failing, passing
        )
        setup, overrides = seeded(pair.failing), {HASH_SEED: pair.failing}
        yield replace(cause, trial=failing.trial, runs=pair.policy.runs, setup=setup, overrides=overrides)
    elif mixed := [each for each in map(investigation.evidence, tried) if each.failures and each.passes]:
        yield RuledOut("the hash seed alone: with one seed it both passes and fails", mixed[0])
    else:
        yield Untested("the hash seed: no pair of seeds told failing from passing")


EXPERIMENT = Experiment(Cost.SEARCH, _applies, _run)

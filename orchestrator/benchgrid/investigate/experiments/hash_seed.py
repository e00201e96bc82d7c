"""Checks whether Python's hash seed decides a test that fails in some processes and not in others."""

from collections.abc import Iterator
from dataclasses import replace

from benchgrid.investigate.conclusions import Conclusion, Factor, RuledOut, Untested, Verdict
from benchgrid.investigate.experiments.base import Cost, Experiment
from benchgrid.investigate.investigation import Investigation
from benchgrid.investigate.search.sampling import SamplingPolicy
from benchgrid.investigate.setups import Setup
from benchgrid.probe.protocol.requests import HASH_SEED

_MOST_SEEDS = 30
_CONFIRMATIONS = 3
"""Chance alone would pass a single one too often, in a test that fails every other time."""


def _applies(investigation: Investigation) -> bool:
    return investigation.is_flaky_alone and investigation.fresh and investigation.fixed_hash_seed is None


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    def seeded(seed: str) -> Setup:
        return investigation.failing.with_env({HASH_SEED: seed})

    failing_seed = passing_seed = None
    for seed in map(str, range(1, min(investigation.policy.runs, _MOST_SEEDS) + 1)):
        if investigation.run(seeded(seed), 1).failures:
            failing_seed = failing_seed or seed
        else:
            passing_seed = passing_seed or seed
        if failing_seed and passing_seed:
            break
    else:
        yield Untested("the hash seed: no pair of seeds told failing from passing")
        return

    failing, passing = seeded(failing_seed), seeded(passing_seed)
    samplers = investigation.sampler(failing), investigation.sampler(passing)
    is_confirmed = all(SamplingPolicy().confirms(*samplers) for _ in range(_CONFIRMATIONS))
    with_failing, with_passing = investigation.evidence(failing), investigation.evidence(passing)
    if is_confirmed:
        factor = Factor(HASH_SEED, passing_seed, failing_seed)
        cause = investigation.blame(Verdict.SETTING, [factor], with_failing, with_passing)
        yield replace(
            cause, trial=with_failing.trial, runs=1, setup=failing, overrides={HASH_SEED: failing_seed}
        )
    else:
        yield RuledOut("the hash seed: with one seed it both passes and fails", with_failing + with_passing)


EXPERIMENT = Experiment(Cost.SEARCH, _applies, _run)

"""Tries other hash seeds, where the matrix, the suite or the machine has fixed one."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Conclusion, Factor, RuledOut
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.probe.protocol.requests import HASH_SEED

_OTHER_SEEDS = 5


def _applies(investigation: Investigation) -> bool:
    return investigation.fails_alone and investigation.fixed_hash_seed is not None


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    fixed = investigation.fixed_hash_seed
    seeds = [seed for seed in map(str, range(1, _OTHER_SEEDS + 2)) if seed != fixed][:_OTHER_SEEDS]
    evidence = []
    for seed in seeds:
        changed = investigation.failing.with_env({HASH_SEED: seed})
        conclusion = investigation.try_setting([Factor(HASH_SEED, seed, fixed)], changed)
        if not isinstance(conclusion, RuledOut):
            yield conclusion
            return
        evidence.append(conclusion.evidence)
    yield RuledOut(
        f"{HASH_SEED}: it fails with each of {', '.join(seeds)} too", sum(evidence[1:], evidence[0])
    )


EXPERIMENT = Experiment(Cost.GUESS, _applies, _run)

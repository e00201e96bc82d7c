"""Looks for a setting, or hardware with a stand-in, under which a test that passes here fails."""

from collections.abc import Iterator
from dataclasses import replace

from benchgrid.causes.conclusions import Conclusion, Factor, Untested, Verdict, describe_values
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import CannotRunError, SamplingPolicy, measure
from benchgrid.causes.single_changes import single_changes, stand_ins

_MOST_RUNS = 20


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    start = investigation.failing
    for change in (*single_changes(investigation, start), *stand_ins(investigation, start)):
        tried = describe_values([(factor.name, factor.passing) for factor in change.factors])
        if change.name in start.cell.axes:
            yield Untested(f"{tried}: it is an axis of the matrix, so add the value there")
            continue
        sampler = investigation.sampler(change.setup)
        try:
            investigation.check_not_overridden(change.setup)
            if not (count := sampler(1)).failures:
                continue
            policy = SamplingPolicy.for_count(measure(sampler, count.plus(sampler(3)), _MOST_RUNS))
            is_confirmed = policy.confirms(sampler, investigation.sampler(start))
        except CannotRunError as error:
            yield Untested(f"{tried}: {error}")
            continue
        if not investigation.passes_alone:
            return
        if is_confirmed:
            factors = [Factor(name, passing=now, failing=new) for name, new, now in change.factors]
            failing = investigation.evidence(change.setup)
            cause = investigation.blame(Verdict.SETTING, factors, failing, investigation.evidence(start))
            stood_in = "".join(
                f" That rests on a stand-in: {name}." for name in failing.trial.placement.fit.stand_ins
            )
            yield replace(
                cause,
                summary=cause.summary + stood_in,
                trial=failing.trial,
                runs=policy.runs,
                setup=change.setup,
                overrides={factor.name: factor.failing or "" for factor in factors},
            )
            return
        yield Untested(f"{tried}: it failed at first, but that did not hold up")


EXPERIMENT = Experiment(Cost.SEARCH, lambda investigation: investigation.is_hunting, _run)

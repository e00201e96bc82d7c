"""The lead that tries the switches of a GPU, before the search goes to cells that have none."""

from benchgrid.causes.leads.base import Case, Likelihood, Proposals
from benchgrid.causes.leads.settings import one_at_a_time
from benchgrid.factors.kinds import gpu


def likelihood(case: Case) -> Likelihood:
    """The switches come first unless something points elsewhere. They are then left to the other guesses."""
    failure = case.failure
    if not case.resolved.has_gpu or failure.clues.points_to_a_release:
        return Likelihood.NONE
    if any(record.observed.get("device") == "cpu" for record in failure.failures_in_run):
        return Likelihood.NONE
    for found in failure.passes_in_run:
        if found.record.observed.get("device") == "gpu" and found.test == failure.test:
            return Likelihood.NONE
    return Likelihood.LIKELY


def switches(case: Case) -> Proposals:
    """Proposes full precision, blocking launches, no autotuner, deterministic kernels, and no preallocation."""
    changes = []
    for values in gpu.KIND.guesses(case.resolved):
        ((factor, value),) = values.items()
        if gpu.meaning_of(factor, value):
            changes.append(values)
    return one_at_a_time(case, changes)

"""Compares the failure with a stored run in which the test passed in the same cell: its packages and its commit."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Conclusion, Untested
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.past import since_commit, since_versions


def _applies(investigation: Investigation) -> bool:
    """A flaky test has passed in most runs, so that is no lead."""
    return investigation.always_fails_alone and bool(investigation.failure.passes_in_other_runs)


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    folder, record, _ = investigation.failure.passes_in_other_runs[0]
    where = f"the run {folder.name}"
    observed = record.observed
    versions = {
        n: v for n, v in observed.get("packages", {}).items() if n not in observed.get("unpublished", [])
    }
    if (yield from since_versions(investigation, versions, f"the packages of {where}")):
        return
    has_other_sources = record.origin.get("sources") != investigation.runner.executor.snapshot.digest
    commit = record.origin.get("commit")
    if has_other_sources and commit and (yield from since_commit(investigation, [commit])):
        return
    yield Untested(f"why it passed in {where}: no package, commit or order explained that", is_lead=True)


EXPERIMENT = Experiment(Cost.SEARCH, _applies, _run)

"""Says what a cell ran, so that a resumed run and a merge can tell whether two attempts ran the same."""

from collections.abc import Mapping
from dataclasses import replace

from benchgrid.files import digest
from benchgrid.images.lock import Image
from benchgrid.matrix.cell import Cell
from benchgrid.results.events import Origin
from benchgrid.results.store import RunRequest
from benchgrid.run.secrets import lasting_values
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.trial import Placement, Trial

_SUITE_FIELDS_IN_FIRST_RELEASE = ("name", "paths", "pyargs", "args", "data", "artifacts", "env", "timeout")


def fingerprint(cell: Cell, first_trials: Mapping[str, Trial], request: RunRequest) -> str:
    """Identifies a cell's work by the first trial of each suite, from which the others follow.

    Credentials are left out, since a token is expected to change between attempts. So are `expect`, which applies
    to stored results too, and the hash seed, which the run keeps.
    """
    suites = [
        [suite.name, _lasting_part(first_trials[suite.name]).digest, suite.artifacts]
        for suite in cell.suites
        if suite.name in first_trials
    ]
    return digest([suites, request.repeat, *lasting_values(cell).split()])


def _lasting_part(trial: Trial) -> Trial:
    return replace(trial, private_variables="", expected=(), hash_seed=None)


def fingerprint_of_first_release(placement: Placement, origin: Origin, request: RunRequest) -> str:
    """Returns the fingerprint that the first release stored for the same work, so that its runs resume."""
    cell = placement.cell
    suites = [{name: vars(suite)[name] for name in _SUITE_FIELDS_IN_FIRST_RELEASE} for suite in cell.suites]
    asked = [suites, cell.memory, request.pytest_args, request.repeat, request.fresh, request.shuffle]
    ran = [origin["environment"], origin["lock"], origin["sources"], origin["settings"]]
    return digest([ran, asked, placement.fit.stand_ins, placement.cpu_model, *lasting_values(cell).split()])


def origin_of(cell: Cell, image: Image | None, environment: str | None, snapshot: Snapshot) -> Origin:
    settings = [cell.values, cell.changes.env, [suite.env for suite in cell.suites], cell.network]
    # These are left out where there are none, so that the digests of the first release stay.
    settings += [*cell.changes.args, *(suite.command for suite in cell.suites if suite.command)]
    settings += [suite.instruments for suite in cell.suites if suite.instruments]
    origin = Origin(
        image=image.name if image else None,
        environment=environment,
        lock=image.lock.digest if image else environment,
        sources=snapshot.digest,
        settings=digest(settings),
        commit=snapshot.commit,
        dirty=snapshot.is_dirty,
    )
    if passed := lasting_values(cell):
        origin["passed"] = passed
    return origin

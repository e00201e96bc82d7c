"""Decides, before anything is built, what becomes of each selected cell on this host."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from benchgrid.engines.choose import pin_base
from benchgrid.engines.protocol import Engine
from benchgrid.hardware import claims
from benchgrid.hardware.fit import EMULATED, NO_GPU, TF32_SIMULATED, Fit, fit
from benchgrid.images.locker import Locker, Locks
from benchgrid.images.targets import ImageTargets, Target, image_targets
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.runner.job import Job


@dataclass(frozen=True)
class Policy:
    strict: bool = False
    locked: bool = False
    emulate: bool = False
    single: bool = False

    @property
    def stand_ins(self) -> frozenset[str]:
        allowed = {TF32_SIMULATED: True, EMULATED: self.emulate or self.single, NO_GPU: self.single}
        return frozenset(name for name in allowed if allowed[name] and not self.strict)


def fit_for(cell: Cell, engine: Engine, policy: Policy) -> Fit:
    fitted = fit(cell, engine.host(), policy.stand_ins)
    if not fitted.reason and (refusal := engine.unavailable_reason(cell)):
        return Fit(fitted.platform, refusal)
    return fitted


def best_single(cells: Sequence[Cell], engine: Engine, policy: Policy) -> Cell:
    """The first of those that need the fewest stand-ins."""

    def cost(cell: Cell) -> tuple[bool, bool, int]:
        fitted = fit_for(cell, engine, policy)
        return not cell.suites, bool(fitted.reason), len(fitted.stand_ins)

    return min(cells, key=cost)


def plan_jobs(
    matrix: Matrix, cells: Sequence[Cell], engine: Engine, policy: Policy, notify: Callable[[str], None]
) -> list[Job]:
    """Locks what is missing or stale on the way, unless the policy forbids it."""
    jobs = [_job(cell, engine, policy) for cell in cells]
    if not engine.needs_locks or all(job.refusal for job in jobs):
        return jobs

    plan = image_targets(matrix, engine.host().platform)
    targets = {
        job.cell.name: plan.by_cell[job.cell.name].get(job.fit.platform) for job in jobs if not job.refusal
    }
    wanted = [target for target in targets.values() if target]
    locks = lock_images(matrix, plan, wanted, notify, locked=policy.locked or policy.strict)

    def with_image(job: Job) -> Job:
        if not (target := targets[job.cell.name]):
            others = ", ".join(plan.by_cell[job.cell.name])
            reason = f"locked only for {others}; set `platforms: [{others}, {job.fit.platform}]`"
            return _refused(job, reason, policy)
        if target.name in locks.errors:
            return replace(job, refusal={"event": "error", "reason": locks.errors[target.name]})
        return replace(job, image=locks.images[target.name])

    return [job if job.refusal else with_image(job) for job in jobs]


def lock_images(
    matrix: Matrix,
    plan: ImageTargets,
    wanted: Sequence[Target],
    notify: Callable[[str], None],
    *,
    locked: bool,
) -> Locks:
    names = {target.name for target in wanted}
    targets = [target for target in plan.targets if target.name in names]
    locker = Locker(matrix, plan)
    if locked:
        return locker.current(targets)
    return locker.update(targets, pin_base, lambda name, why: notify(f"Locking {name} ({why})."))


def _job(cell: Cell, engine: Engine, policy: Policy) -> Job:
    job = Job(cell, fit_for(cell, engine, policy))
    if not cell.suites:
        return _refused(job, "no selected suite runs in it", Policy())
    if job.fit.reason:
        return _refused(job, job.fit.reason, policy)
    return replace(job, notes=[*engine.caveats(cell), *claims.idle_axes(cell, job.fit)])


def _refused(job: Job, reason: str, policy: Policy) -> Job:
    refusal = {"event": "unavailable", "reason": reason}
    if policy.strict:
        refusal = {"event": "error", "reason": f"{reason} (--strict)"}
    return replace(job, fit=Fit(job.fit.platform), refusal=refusal)

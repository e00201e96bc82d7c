"""Runs a matrix on a Slurm cluster: plans its jobs, builds their environments, submits them and merges."""

import contextlib
import json
import os
import re
import shlex
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.engines.choose import WITHOUT_DAEMON
from benchgrid.errors import Exit, UsageError
from benchgrid.files import digest, write_atomically
from benchgrid.fleet import slurm
from benchgrid.fleet.plan import plan_request, under_slurm
from benchgrid.fleet.slurm import JobId, QueuedJob, SbatchOptions, SlurmError
from benchgrid.hardware.host import this_machine
from benchgrid.history.stored_runs import StoredRuns
from benchgrid.matrix.cell import Cell, Matrix, Runner
from benchgrid.notices import notify
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.results import plan_file, store
from benchgrid.results.merge import load
from benchgrid.results.model import Status
from benchgrid.results.plan_file import Plan, PlannedJob
from benchgrid.results.store import RunRequest
from benchgrid.run.build import build_images
from benchgrid.run.request import select_work
from benchgrid.run.run import RunReport, report_run
from benchgrid.run.sources.roots import SourceRoots

_BUILDS_AT_ONCE = 2
"""A login node has many cores, but allows each user few threads."""
_IDS_FILE = "slurm.json"
_LONGEST_POLL_INTERVAL = 30
_CANCEL_TIMEOUT = 30
_NEEDED_VARIABLES = re.compile(r"BENCHGRID_\w+|HOME|XDG_CACHE_HOME|PATH|PYTHONPATH|LD_LIBRARY_PATH")
"""What a job needs in order to start benchgrid, and to find the environments that were built for it."""


@dataclass(frozen=True)
class FinishedSubmission:
    report: RunReport
    is_interrupted: bool

    @property
    def exit_code(self) -> Exit:
        return Exit.INTERRUPTED if self.is_interrupted else self.report.exit_code


def submit(
    matrix: Matrix,
    request: RunRequest,
    results: Path,
    out: Path | None,
    on_error: Callable[[str], None],
    *,
    resume: bool,
) -> FinishedSubmission:
    """Submits a new plan, or with `resume` the unfinished jobs of the plan in `out` or the latest."""
    runners = [under_slurm(runner) for runner in matrix.runners if runner.slurm is not None]
    draft = None
    if resume:
        out = store.folder_to_resume(results, out)
        plan = plan_file.read_plan(out)
    else:
        draft = plan_request(matrix, request, _of_this_architecture(runners), "slurm")
        plan = draft.plan
    _check_runners_exist(plan, runners)
    slurm.require_slurm()

    folder = out or store.new_folder(results)
    with store.claim(folder, resume=resume):
        if draft:
            draft.manifest.matrix = os.path.relpath(matrix.file, folder)
            draft.write(folder)
        jobs = _unfinished_jobs(plan, folder)
        cells = _cells_of(jobs, matrix, store.read_manifest(folder).request)
        # A job whose environment failed is still sent: its cells then report the reason.
        engine = WITHOUT_DAEMON.open(matrix.cells[0].base)
        built = build_images(matrix, cells, engine, jobs=_BUILDS_AT_ONCE, run_folder=folder)
        for reason in built.errors.values():
            on_error(reason)
        has_finished = _Submission(replace(matrix, cells=cells), folder, jobs).run()
        report = report_run(folder, SourceRoots.of(matrix).root, StoredRuns(results, matrix.file))
        return FinishedSubmission(report, is_interrupted=not has_finished)


def _of_this_architecture(runners: list[Runner]) -> list[Runner]:
    """Leaves out the runners that could not start this machine's Python, which is what a job runs."""
    is_arm = this_machine().cpu == "arm64"
    usable, others = [], []
    for runner in runners:
        if runner.cpu == "any" or (runner.cpu == "arm64") == is_arm:
            usable.append(runner)
        else:
            others.append(runner)
    if others:
        names = ", ".join(runner.name for runner in others)
        reason = f"this machine's Python cannot run on {names}. Run `submit` on a node of that architecture."
        if not usable:
            raise UsageError(reason)
        notify(f"Warning: {reason}")
    return usable


def _check_runners_exist(plan: Plan, runners: Sequence[Runner]) -> None:
    gone = {job.runner for job in plan.jobs} - {runner.name for runner in runners}
    if gone:
        raise UsageError(
            f"the plan uses the runner {min(gone)!r}, which the matrix no longer has. Put it back."
        )


def _cells_of(jobs: list[PlannedJob], matrix: Matrix, request: RunRequest) -> tuple[Cell, ...]:
    """Returns the jobs' cells with their selected suites, as the matrix has them now."""
    names: set[str] = set()
    for job in jobs:
        names.update(job.cells)
    gone = names - {cell.name for cell in matrix.cells}
    if gone:
        raise UsageError(
            f"the plan has the cell {min(gone)}, which the matrix no longer has. Put it back, or submit anew."
        )
    cells = select_work(matrix, RunRequest(suites=request.suites, pytest_args=request.pytest_args)).cells
    return tuple(cell for cell in cells if cell.name in names)


def _unfinished_jobs(plan: Plan, folder: Path) -> list[PlannedJob]:
    unfinished = set()
    for cell in load([folder]).cells:
        if cell.status in (Status.MISSING, Status.ERROR) or cell.counts[Outcome.NOT_RUN]:
            unfinished.add(cell.name)
    return [job for job in plan.jobs if unfinished.intersection(job.cells)]


class _Submission:
    """The Slurm jobs of one plan. Their ids are kept in its folder, so a later `submit` can follow them."""

    def __init__(self, matrix: Matrix, folder: Path, jobs: Sequence[PlannedJob]) -> None:
        self._matrix = matrix
        self._folder = folder.absolute()
        self._jobs = jobs
        self._ids = _read_ids(folder / _IDS_FILE)
        self._prefix = f"benchgrid-{self._folder.name}"
        # Each name is unique, so that a job is found even if sbatch was cut off before it gave the id.
        suffix = digest(folder.resolve())[:6]
        self._slurm_names = {job.name: f"{self._prefix}-{job.name}-{suffix}" for job in jobs}

    def run(self) -> bool:
        """Submits the jobs and waits for them to end. Returns False if it was interrupted.

        Jobs that an earlier `submit` left in the queue are followed, and not submitted again.
        """
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)  # A lost connection ends this process, and no job.
        try:
            queued = self._queued()
            for job in self._jobs:
                if job.name not in queued:
                    self._submit(job)
            self._follow()
        except KeyboardInterrupt:
            self._cancel()
            return False
        return True

    def _submit(self, job: PlannedJob) -> None:
        command = [sys.executable, "-m", "benchgrid", "run", "-f", str(self._matrix.file)]
        command += ["--engine", str(WITHOUT_DAEMON.name)]
        command += ["--strict", "--plan", str(self._folder), "--job", job.name]
        command += ["--resume", "--out", str(self._folder / "jobs" / job.name)]
        (self._folder / "logs").mkdir(exist_ok=True)
        # Slurm reads the name as a pattern, in which %j is the job's id.
        log = str(self._folder / "logs" / job.name).replace("%", "%%") + "-%j.log"
        options = [*self._resources(job), f"--job-name={self._slurm_names[job.name]}", f"--output={log}"]
        try:
            # With exec, Slurm's SIGTERM reaches benchgrid, which then records what was not run.
            self._ids[job.name] = slurm.submit(options, f"#!/bin/sh\nexec {shlex.join(command)}\n")
        except SlurmError as error:
            notify(f"{job.name} was not submitted: {error}")
            return
        _write_ids(self._folder / _IDS_FILE, self._ids)
        notify(f"{job.name}: submitted as job {self._ids[job.name]}")

    def _resources(self, job: PlannedJob) -> list[str]:
        """Returns the options for sbatch that ask for what a job's cells need."""
        runners = {runner.name: runner for runner in self._matrix.runners}
        cells = [cell for cell in self._matrix.cells if cell.name in job.cells]
        return SbatchOptions(runners[job.runner].slurm or ()).for_job(
            cpus=max(cell.threads for cell in cells),
            gpus=max(cell.gpu_count for cell in cells),
            memory=cells[0].memory,
            variables=_variables_for(cells[0]),
        )

    def _follow(self) -> None:
        """Reports each change in a job's state, until none is left in the queue."""
        known: dict[str, str] = {}
        interval = 0.5
        while True:
            try:
                states = {name: job.state for name, job in self._queued().items()}
            except SlurmError as error:
                # A busy controller times out now and then. The jobs go on.
                notify(f"{error}. Asking again.")
            else:
                for name in known | states:
                    if states.get(name) != known.get(name):
                        notify(f"{name}: {states.get(name, 'ended')}")
                if not states:
                    return
                known = states
            time.sleep(interval)
            interval = min(interval * 1.2, _LONGEST_POLL_INTERVAL)

    def _queued(self) -> dict[str, QueuedJob]:
        """Returns each of our jobs that is still in the queue, by its name in the plan.

        An id alone is not enough, since it could have passed to another job.
        """
        by_name = {slurm_name: name for name, slurm_name in self._slurm_names.items()}
        by_id = {id: name for name, id in self._ids.items()}
        clusters = {id.cluster for id in by_id} | {""}
        ours = {}
        for cluster in sorted(clusters):
            for job in slurm.queue(cluster):
                name = by_name.get(job.name) or by_id.get(job.id)
                if name and job.name.startswith(self._prefix):
                    ours[name] = job
        return ours

    def _cancel(self) -> None:
        """Cancels our jobs, and waits a while for them to leave the queue."""
        try:
            ids = [job.id for job in self._queued().values()]
        except SlurmError:
            ids = [self._ids[job.name] for job in self._jobs if job.name in self._ids]
        if not ids:
            return
        notify(f"Cancelling jobs {', '.join(map(str, ids))}.")
        try:
            slurm.cancel(ids)
        except SlurmError as error:
            notify(f"They may still be running: {error}")
            return
        deadline = time.monotonic() + _CANCEL_TIMEOUT
        with contextlib.suppress(KeyboardInterrupt, SlurmError):
            while self._queued() and time.monotonic() < deadline:
                time.sleep(0.5)


def _read_ids(file: Path) -> dict[str, JobId]:
    """Returns the id of each job that an earlier `submit` has sent, by its name in the plan."""
    if not file.exists():
        return {}
    try:
        stored = json.loads(file.read_bytes())
        return {name: JobId.parse(text) for name, text in stored.items()}
    except (ValueError, AttributeError) as error:
        raise UsageError(f"{file} is damaged. Remove it, and give the command again.") from error


def _write_ids(file: Path, ids: dict[str, JobId]) -> None:
    write_atomically(file, json.dumps({name: id.text() for name, id in ids.items()}))


def _variables_for(cell: Cell) -> list[str]:
    """Returns the names of the variables of this process that a job must inherit."""
    names = []
    for name in sorted(os.environ):
        if _NEEDED_VARIABLES.fullmatch(name) or name in cell.pass_env:
            names.append(name)
    return names

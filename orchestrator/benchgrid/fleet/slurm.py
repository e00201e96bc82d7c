"""Submits a plan's jobs with sbatch, follows them, and cancels them if we are interrupted."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchgrid.engines.choose import WITHOUT_DAEMON
from benchgrid.errors import BenchgridError, tail
from benchgrid.files import write_atomically
from benchgrid.matrix.cell import Cell, Matrix, Runner
from benchgrid.results.plan_file import PlannedJob

_IDS_FILE = "slurm.json"
_LONGEST_POLL_INTERVAL = 30
_CANCEL_TIMEOUT = 30


class SlurmError(BenchgridError):
    """One of Slurm's commands is missing, or failed."""


def require_slurm() -> None:
    if not all(map(shutil.which, ("sbatch", "squeue", "scancel"))):
        raise SlurmError("Slurm's commands are not on the PATH. Run `submit` on the cluster's login node.")


class Submission:
    """The Slurm jobs of one plan. Their ids are kept in its folder, so a later `submit` can follow them."""

    def __init__(self, matrix: Matrix, folder: Path, notify: Callable[[str], None]) -> None:
        self._matrix, self._folder, self._notify = matrix, folder.absolute(), notify
        known = folder / _IDS_FILE
        self._ids: dict[str, str] = json.loads(known.read_text()) if known.exists() else {}
        self._name = f"benchgrid-{self._folder.name}"

    def run(self, jobs: Sequence[PlannedJob]) -> bool:
        """Submits the jobs and waits for them to end. Returns False if it was interrupted.

        Jobs that an earlier `submit` left in the queue are followed, and not submitted again.
        """
        try:
            queued = self._states()
            for job in (job for job in jobs if job.name not in queued):
                self._submit(job)
            self._follow()
        except KeyboardInterrupt:
            self._cancel()
            return False
        return True

    def _submit(self, job: PlannedJob) -> None:
        runner = next(runner for runner in self._matrix.runners if runner.name == job.runner)
        cells = [cell for cell in self._matrix.cells if cell.name in job.cells]
        command = [sys.executable, "-m", "benchgrid", "run", "-f", str(self._matrix.file)]
        command += ["--engine", str(WITHOUT_DAEMON.name)]
        command += ["--strict", "--plan", str(self._folder), "--job", job.name]
        command += ["--resume", "--out", str(self._folder / "jobs" / job.name)]
        (self._folder / "logs").mkdir(exist_ok=True)
        log = str(self._folder / "logs" / job.name).replace("%", "%%") + "-%j.log"
        options = [*_resources(runner, cells), "--parsable", f"--job-name={self._name}", f"--output={log}"]
        # With exec, Slurm's SIGTERM reaches benchgrid, which then records what was not run.
        script = f"#!/bin/sh\nexec {shlex.join(command)}\n"
        try:
            self._ids[job.name] = _run_command(["sbatch", *options], script).strip().partition(";")[0]
        except SlurmError as error:
            self._notify(f"{job.name} was not submitted: {error}")
            return
        write_atomically(self._folder / _IDS_FILE, json.dumps(self._ids))
        self._notify(f"{job.name}: submitted as job {self._ids[job.name]}")

    def _follow(self) -> None:
        known: dict[str, str] = {}
        interval = 0.5
        while True:
            try:
                states = self._states()
            except SlurmError as error:
                # A busy controller times out now and then. The jobs go on.
                self._notify(f"{error}. Asking again.")
            else:
                for name in {**known, **states}:
                    if states.get(name) != known.get(name):
                        self._notify(f"{name}: {states.get(name, 'ended')}")
                if not (known := states):
                    return
            time.sleep(interval)
            interval = min(interval * 1.2, _LONGEST_POLL_INTERVAL)

    def _states(self) -> dict[str, str]:
        """Returns the state of each of our jobs that is still in the queue, by name.

        Slurm's name for the job must match too, since an id could have passed to another job.
        """
        listing = _run_command(["squeue", "--noheader", f"--user={os.getuid()}", "--format=%i|%T|%r|%j"])
        rows = {
            row[0]: row[1:] for line in listing.splitlines() if len(row := line.strip().split("|", 3)) == 4
        }
        states = {}
        for name, id in self._ids.items():
            if id in rows and rows[id][2] == self._name:
                state, reason, _ = rows[id]
                states[name] = state.lower() if reason == "None" else f"{state.lower()} ({reason})"
        return states

    def _cancel(self) -> None:
        if ours := [self._ids[name] for name in self._states()]:
            self._notify(f"Cancelling jobs {', '.join(ours)}.")
            _run_command(["scancel", *ours])
        deadline = time.monotonic() + _CANCEL_TIMEOUT
        with contextlib.suppress(KeyboardInterrupt):
            while self._states() and time.monotonic() < deadline:
                time.sleep(0.5)


def _resources(runner: Runner, cells: Sequence[Cell]) -> list[str]:
    """Returns the sbatch options that the cells need. The runner's own options come last, so they win."""
    own = list(runner.slurm or ())
    options = ["--nodes=1", "--ntasks=1", f"--cpus-per-task={max(cell.threads for cell in cells)}"]
    if any(cell.wants_gpu for cell in cells) and not any(
        o.startswith(("--gres", "--gpus", "-G")) for o in own
    ):
        options.append("--gres=gpu:1")
    if (memory := cells[0].memory) and not any(option.startswith("--mem") for option in own):
        options.append(f"--mem={memory // 2**20 + 512}M")  # With room for benchgrid itself.
    return [*options, *own]


def _run_command(command: Sequence[str], script: str = "") -> str:
    # In a session of its own, Ctrl-C cannot cut sbatch off between submitting a job and naming it.
    done = subprocess.run(command, input=script, capture_output=True, text=True, start_new_session=True)
    if done.returncode:
        raise SlurmError(" ".join(tail(done.stderr, 3).split()) or f"{command[0]} failed")
    return done.stdout

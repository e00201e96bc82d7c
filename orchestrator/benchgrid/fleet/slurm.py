"""Talks to Slurm: runs sbatch, squeue and scancel, and writes the options for a job."""

import argparse
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from benchgrid.errors import BenchgridError, tail_in_one_line

# These would filter the queue, ask before cancelling, make sbatch wait, make an array, move a job's errors out of
# its log, or ask for GPUs where benchgrid does that itself. Accounts, partitions and limits stay the user's.
_IGNORED_VARIABLES = re.compile(
    r"(SQUEUE|SCANCEL)_\w+|SBATCH_(WAIT|ARRAY_INX|ERROR|GRES|GPUS\w*|TRES_PER_TASK|CPUS_PER_GPU)"
)

_GPU_OPTIONS = ("--gpus", "--gpus-per-node", "--gpus-per-socket", "--gpus-per-task")
_MEMORY_OPTIONS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
_READ_OPTIONS = (*_GPU_OPTIONS, *_MEMORY_OPTIONS, "--cpus-per-gpu", "--export", "--gres", "--tres-per-task")
# As in `gpu`, `gpu:2`, `gpu:a100`, `gres/gpu:a100=2`, and the parts of a GPU that `shard` and `mps` are.
_GPU_RESOURCE = re.compile(r"(?:gres[:/])?(?P<kind>gpu|shard|mps)(?::[^:=]+?)??(?:[:=](?P<count>\d+))?")


class SlurmError(BenchgridError):
    """One of Slurm's commands is missing, or failed."""


class JobId(NamedTuple):
    number: str
    cluster: str = ""
    """Set only for a job that was sent to a cluster by name."""

    @classmethod
    def parse(cls, text: str) -> "JobId":
        """Reads what `sbatch --parsable` prints."""
        number, _, cluster = text.partition(";")
        return cls(number, cluster)

    def text(self) -> str:
        """Returns the form that `parse` reads."""
        return f"{self.number};{self.cluster}" if self.cluster else self.number

    def __str__(self) -> str:
        return f"{self.number} on {self.cluster}" if self.cluster else self.number


class QueuedJob(NamedTuple):
    id: JobId
    name: str
    state: str


def require_slurm() -> None:
    if not all(shutil.which(program) for program in ("sbatch", "squeue", "scancel")):
        raise SlurmError("Slurm's commands are not on the PATH. Run `submit` on the cluster's login node.")


def submit(options: Sequence[str], script: str) -> JobId:
    output = _run(["sbatch", *options, "--parsable"], script)
    # A site's wrapper around sbatch may print lines of its own.
    ids = re.findall(r"(?m)^\d+(?:;\S+)?$", output)
    if not ids:
        raise SlurmError(f"sbatch named no job: {tail_in_one_line(output)}")
    return JobId.parse(ids[-1])


def queue(cluster: str) -> Iterator[QueuedJob]:
    """Yields this user's jobs on a cluster. Without `--all`, squeue leaves out those in hidden partitions."""
    place = f"--clusters={cluster}" if cluster else "--federation"
    listing = _run(["squeue", "--noheader", "--all", place, f"--user={os.getuid()}", "--format=%i|%T|%r|%j"])
    for number, state, reason, name in re.findall(r"(?m)^ *(\d+)\|(\w+)\|([^|\n]*)\|(.*?) *$", listing):
        state = state.lower()
        if reason != "None":
            state += f" ({reason})"
        yield QueuedJob(JobId(number, cluster), name, state)


def cancel(ids: Iterable[JobId]) -> None:
    by_cluster: dict[str, list[str]] = {}
    for id in ids:
        by_cluster.setdefault(id.cluster, []).append(id.number)
    for cluster, numbers in by_cluster.items():
        command = ["scancel"]
        if cluster:
            command.append(f"--clusters={cluster}")
        _run(command + numbers)


def _run(command: Sequence[str], script: str = "") -> str:
    """Runs one of Slurm's commands so that the user's own defaults cannot hide a job, and returns its output."""
    env = {name: value for name, value in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
    if command[0] != "sbatch":
        env.pop("SLURM_CLUSTERS", None)  # A job's id says where it is.
    done = subprocess.run(
        command, input=script, capture_output=True, text=True, env=env, start_new_session=True
    )
    if done.returncode:
        raise SlurmError(tail_in_one_line(done.stderr) or f"{command[0]} failed")
    return done.stdout


class SbatchOptions:
    """A runner's own options for sbatch. They win over what a job would ask for, and sbatch takes the last of each."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = list(words)
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for option in _READ_OPTIONS:
            parser.add_argument(option, dest=option, nargs="?")
        parser.add_argument("-G", dest="--gpus", nargs="?")
        parsed, _ = parser.parse_known_args(words)
        self._given = {option: value for option, value in vars(parsed).items() if value}

    @property
    def gpu_count(self) -> int | None:
        """How many GPUs the options ask for, or None if they leave that to the job."""
        for option in _GPU_OPTIONS:
            # As in `2`, or `a100:2,v100:1`.
            counts = re.findall(r"(?:^|[:,])(\d+)(?=,|$)", self._given.get(option, ""))
            if counts:
                return sum(int(count) for count in counts)
        # In `--gres`, a GPU without a count only gives the type.
        total = self._gpus_among("--gres", default_count=0) + self._gpus_among(
            "--tres-per-task", default_count=1
        )
        return total or None

    def for_job(self, *, cpus: int, gpus: int, memory: int | None, variables: Sequence[str]) -> list[str]:
        """Returns all the options for a job, which needs these variables from the environment."""
        options = ["--nodes=1", "--ntasks=1", "--export=ALL"]
        if "--cpus-per-gpu" not in self._given:
            options.append(f"--cpus-per-task={cpus}")
        if memory and self._given.keys().isdisjoint(_MEMORY_OPTIONS):
            options.append(f"--mem={memory // 2**20 + 512}M")  # With room for benchgrid itself.
        options += self._words
        # These two come last, since they extend an option of the runner's own.
        if gpus and not self.gpu_count:
            options.append(f"--gres={self._resources_with(gpus)}")
        exported = {entry.upper() for entry in self._entries("--export")}
        if exported and "ALL" not in exported:
            options.append(f"--export={self._exports_with(variables)}")
        return options

    def _gpus_among(self, option: str, default_count: int) -> int:
        """Counts the GPUs in an option's generic resources. Any parts of a GPU count as one."""
        total = 0
        for resource in self._entries(option):
            match = _GPU_RESOURCE.fullmatch(resource)
            if match and match["kind"] == "gpu":
                total += int(match["count"] or default_count)
            elif match:
                total += 1
        return total

    def _resources_with(self, gpus: int) -> str:
        """Returns the runner's `--gres` with a number of GPUs, of any type that it names, as in `gpu:a100`."""
        resources = [resource for resource in self._entries("--gres") if resource != "none"]
        gpu = "gpu"
        for resource in resources:
            if _GPU_RESOURCE.fullmatch(resource):
                gpu = resource
                break
        others = [resource for resource in resources if resource != gpu]
        return ",".join([*others, f"{gpu.removesuffix(':0')}:{gpus}"])

    def _exports_with(self, variables: Sequence[str]) -> str:
        """Returns the runner's `--export`, with those of some variables that it lacks."""
        kept, missing = [], list(variables)
        for entry in self._entries("--export"):
            if entry.upper() in ("NONE", "NIL"):
                continue
            kept.append(entry)
            name = entry.partition("=")[0]
            if name in missing:
                missing.remove(name)
        return ",".join(kept + missing)

    def _entries(self, option: str) -> list[str]:
        """Returns the parts of an option's value between its commas."""
        return [entry for entry in self._given.get(option, "").split(",") if entry]

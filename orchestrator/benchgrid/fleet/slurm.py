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
        return ";".join(filter(None, self))

    def __str__(self) -> str:
        return " on ".join(filter(None, self))


class QueuedJob(NamedTuple):
    id: JobId
    name: str
    state: str


def require_slurm() -> None:
    if not all(map(shutil.which, ("sbatch", "squeue", "scancel"))):
        raise SlurmError("Slurm's commands are not on the PATH. Run `submit` on the cluster's login node.")


def submit(options: Sequence[str], script: str) -> JobId:
    output = _run(["sbatch", *options, "--parsable"], script)
    # A site's wrapper around sbatch may print lines of its own.
    if not (ids := re.findall(r"(?m)^\d+(?:;\S+)?$", output)):
        raise SlurmError(f"sbatch named no job: {tail_in_one_line(output)}")
    return JobId.parse(ids[-1])


def queue(cluster: str) -> Iterator[QueuedJob]:
    """Yields this user's jobs on a cluster. Without `--all`, squeue leaves out those in hidden partitions."""
    place = f"--clusters={cluster}" if cluster else "--federation"
    listing = _run(["squeue", "--noheader", "--all", place, f"--user={os.getuid()}", "--format=%i|%T|%r|%j"])
    for number, state, reason, name in re.findall(r"(?m)^ *(\d+)\|(\w+)\|([^|\n]*)\|(.*?) *$", listing):
        yield QueuedJob(
            JobId(number, cluster), name, state.lower() + ("" if reason == "None" else f" ({reason})")
        )


def cancel(ids: Iterable[JobId]) -> None:
    by_cluster: dict[str, list[str]] = {}
    for id in ids:
        by_cluster.setdefault(id.cluster, []).append(id.number)
    for cluster, numbers in by_cluster.items():
        _run(["scancel", *([f"--clusters={cluster}"] if cluster else []), *numbers])


def _run(command: Sequence[str], script: str = "") -> str:
    env = {name: value for name, value in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
    if command[0] != "sbatch":
        env.pop("SLURM_CLUSTERS", None)  # A job's id says where it is.
    done = subprocess.run(
        command, input=script, capture_output=True, text=True, env=env, start_new_session=True
    )
    if done.returncode:
        raise SlurmError(tail_in_one_line(done.stderr) or f"{command[0]} failed")
    return done.stdout


_GPU_OPTIONS = ("--gpus", "--gpus-per-node", "--gpus-per-socket", "--gpus-per-task")
_MEMORY_OPTIONS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
_READ_OPTIONS = (*_GPU_OPTIONS, *_MEMORY_OPTIONS, "--cpus-per-gpu", "--export", "--gres", "--tres-per-task")
# As in `gpu`, `gpu:2`, `gpu:a100`, `gres/gpu:a100=2`, and the parts of a GPU that `shard` and `mps` are.
_GPU_RESOURCE = re.compile(r"(?:gres[:/])?(?P<kind>gpu|shard|mps)(?::[^:=]+?)??(?:[:=](?P<count>\d+))?")


class SbatchOptions:
    """A runner's own options. They win over what a job would ask for, and sbatch takes the last of each."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = list(words)
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for option in _READ_OPTIONS:
            parser.add_argument(option, *(["-G"] if option == "--gpus" else []), dest=option, nargs="?")
        self._given = {
            name: value for name, value in vars(parser.parse_known_args(words)[0]).items() if value
        }

    @property
    def gpu_count(self) -> int | None:
        """How many GPUs the options ask for, or None if they leave that to the job."""
        for option in _GPU_OPTIONS:
            if counts := re.findall(r"(?:^|[:,])(\d+)(?=,|$)", self._given.get(option, "")):
                return sum(map(int, counts))
        counts = [int(each["count"] or 1) if each["kind"] == "gpu" else 1 for each in self._counted_gpus()]
        return sum(counts) or None

    def for_job(self, *, cpus: int, gpus: int, memory: int | None, variables: Sequence[str]) -> list[str]:
        """Returns all the options for a job, which needs these variables from the environment."""
        options = ["--nodes=1", "--ntasks=1", "--export=ALL"]
        if "--cpus-per-gpu" not in self._given:
            options.append(f"--cpus-per-task={cpus}")
        if memory and not self._given.keys() & _MEMORY_OPTIONS:
            options.append(f"--mem={memory // 2**20 + 512}M")  # With room for benchgrid itself.
        options += self._words
        if gpus and not self.gpu_count:
            resources = [each for each in self._list("--gres") if each != "none"]
            # A GPU without a count gives the type, as in `gpu:a100`.
            gpu = next(filter(_GPU_RESOURCE.fullmatch, resources), "gpu")
            others = [each for each in resources if each != gpu]
            options.append("--gres=" + ",".join([*others, f"{gpu.removesuffix(':0')}:{gpus}"]))
        if (exported := self._list("--export")) and "ALL" not in map(str.upper, exported):
            kept = [each for each in exported if each.upper() not in ("NONE", "NIL")]
            named = {each.partition("=")[0] for each in kept}
            options.append(
                f"--export={','.join([*kept, *(name for name in variables if name not in named)])}"
            )
        return options

    def _counted_gpus(self) -> list[re.Match[str]]:
        """Returns the generic resources that fix the number of GPUs. In `--gres`, a GPU needs a count to do so."""
        in_gres = filter(None, map(_GPU_RESOURCE.fullmatch, self._list("--gres")))
        per_task = filter(None, map(_GPU_RESOURCE.fullmatch, self._list("--tres-per-task")))
        return [*(each for each in in_gres if each["count"] or each["kind"] != "gpu"), *per_task]

    def _list(self, option: str) -> list[str]:
        return [each for each in self._given.get(option, "").split(",") if each]

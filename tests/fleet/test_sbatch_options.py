import shlex

import pytest

from benchgrid.fleet.slurm import SbatchOptions


def effective(own, gpus=2):
    """Returns the last value of each long option, which is the one that sbatch takes."""
    words = SbatchOptions(shlex.split(own)).for_job(
        cpus=4, gpus=gpus, memory=2**30, variables=["PATH", "TOKEN"]
    )
    return dict(word.partition("=")[::2] for word in words)


@pytest.mark.parametrize(
    ("own", "gres"),
    [
        ("", "gpu:2"),
        ("--gres-flags=enforce-binding --gpu-bind=closest --gpu-freq=high", "gpu:2"),
        ("--gres=tmpfs:10G", "tmpfs:10G,gpu:2"),
        ("--gres gpumem:8,tmpfs:1", "gpumem:8,tmpfs:1,gpu:2"),
        ("--gres=gpu:a100,tmpfs:1", "tmpfs:1,gpu:a100:2"),
        ("--gres=gpu:2080ti", "gpu:2080ti:2"),
        ("--gres=none", "gpu:2"),
        ("--gres=gpu:0", "gpu:2"),
        ("--gres=gpu:a100:4", "gpu:a100:4"),
        ("--gres=shard:3", "shard:3"),
        ("-G2", None),
        ("--gpus-per-node a100:2", None),
        ("--tres-per-task=gres/gpu=2", None),
    ],
)
def test_gpus_are_asked_for_unless_the_runner_does(own, gres):
    assert effective(own).get("--gres") == gres


@pytest.mark.parametrize(
    ("own", "count"),
    [
        ("-p gpu", None),
        ("--gres=gpu:a100", None),
        ("--gres=gpu:1g.5gb:3", 3),
        ("-G 4", 4),
        ("--gpus=a100:2", 2),
    ],
)
def test_a_count_in_the_options_is_read(own, count):
    assert SbatchOptions(shlex.split(own)).gpu_count == count


def test_a_job_without_gpus_asks_for_none():
    assert "--gres" not in effective("", gpus=0)


@pytest.mark.parametrize(
    ("own", "memory"), [("--mem-bind=local", "1536M"), ("--mem=8G", "8G"), ("--mem-per-cpu 1G", None)]
)
def test_memory_is_asked_for_unless_the_runner_does(own, memory):
    assert effective(own).get("--mem") == memory


def test_cpus_for_each_gpu_take_the_place_of_cpus_for_the_task():
    assert "--cpus-per-task" not in effective("--cpus-per-gpu=8")


@pytest.mark.parametrize(
    ("own", "exported"),
    [
        ("", "ALL"),
        ("--export=NONE", "PATH,TOKEN"),
        ("--export=A=1,PATH=/bin", "A=1,PATH=/bin,TOKEN"),
        ("--export=ALL,A=1", "ALL,A=1"),
    ],
)
def test_the_variables_that_a_job_needs_reach_it(own, exported):
    assert effective(own)["--export"] == exported

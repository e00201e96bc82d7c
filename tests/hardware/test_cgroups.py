"""Memory limits are found wherever in the tree of cgroups they are set."""

import pytest

from benchgrid.hardware.host import memory_limits


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        (
            "0::/slurm/job_7/step",
            {"slurm/job_7/memory.max": "4096", "slurm/job_7/step/memory.max": "max"},
            [4096],
        ),
        (
            "4:memory:/slurm/job_7\n1:cpu:/\n0::/",
            {"memory/slurm/job_7/memory.limit_in_bytes": "512\n"},
            [512],
        ),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "1024"}, [1024]),
        ("0::/user.slice/a:b.scope", {"user.slice/memory.max": "9", "other.slice/memory.max": "1"}, [9]),
        ("", {}, []),
    ],
    ids=["Slurm, v2", "Slurm, v1", "a container, v1", "systemd", "no cgroups"],
)
def test_the_limits_of_the_own_cgroup_and_those_above_it_count(tmp_path, membership, files, limits):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory_limits(membership, tmp_path)) == limits

"""Which CPUs `bench` holds its processes to, on machines that are described as the kernel would."""

import pytest

from benchgrid.probe.instruments import timing

HYBRID = {"cpu_core/cpus": "0-3", "cpu_atom/cpus": "4-7"} | {
    f"system/cpu/cpu{cpu}/topology/thread_siblings_list": siblings
    for cpu, siblings in enumerate(["0-1", "0-1", "2-3", "2-3", "4", "5", "6", "7"])
}
BIG_FIRST = {f"system/cpu/cpu{cpu}/cpu_capacity": "1024" if cpu < 2 else "446" for cpu in range(8)}


@pytest.mark.parametrize(
    ("files", "usable", "count", "chosen"),
    [
        ({}, range(8), 2, [6, 7]),
        ({"cpu_core/cpus": ""}, range(8), 1, [7]),
        (HYBRID, range(8), 1, [3]),
        (HYBRID, range(8), 2, [1, 3]),
        (HYBRID, range(8), 5, [0, 1, 2, 3, 7]),
        (HYBRID, [4, 5], 1, [5]),
        (BIG_FIRST, range(8), 1, [1]),
    ],
)
def test_the_last_of_the_fastest_cores_are_chosen(tmp_path, files, usable, count, chosen):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert timing.best_cores(usable, count, str(tmp_path)) == chosen

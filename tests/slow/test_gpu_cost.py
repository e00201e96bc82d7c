"""What the wait for the GPU adds to a test, with the stand-in driver. A real one adds its own time."""

import os
import subprocess
import sys

import pytest
from support.gpus import stand_in_driver

pytestmark = pytest.mark.slow

TIMING = """
import ctypes, sys, time, types
from benchgrid.probe.gpu.watch import GpuWatch
from benchgrid.probe.protocol.execution import Execution, Outcome

if sys.argv[1] == "with a context":
    ctypes.CDLL("libcuda.so.1").stand_in_launch(0)
watch = GpuWatch(types.SimpleNamespace(in_child=False, send=print), has_gpu=True)
execution, started = Execution("test", Outcome.PASSED), time.process_time()
for _ in range(20_000):
    watch.check()
    watch.check()
    watch.after_test(execution)
print((time.process_time() - started) / 20_000 * 1000)
"""


@pytest.mark.parametrize("state", ["before the driver is loaded", "with a context"])
def test_the_wait_takes_under_a_tenth_of_a_millisecond(tmp_path, compiler, state):
    env = os.environ | {"LD_LIBRARY_PATH": str(stand_in_driver(tmp_path))}
    milliseconds = float(subprocess.check_output([sys.executable, "-c", TIMING, state], env=env))
    print(f"{state}: {milliseconds:.3f} ms a test")
    assert milliseconds < 0.1

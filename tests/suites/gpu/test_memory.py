"""A second process asks for two fifths of the GPU's memory. That fails if the first has reserved most of it."""

import ctypes
import subprocess
import sys

import backend
import numpy as np

BLOCK = 2**28


def total_memory():
    driver, device, total = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_size_t()
    assert not driver.cuInit(0)
    assert not driver.cuDeviceGet(ctypes.byref(device), 0)
    assert not driver.cuDeviceTotalMem_v2(ctypes.byref(total), device)
    return total.value


def test_a_second_process_gets_memory():
    backend.check_product(backend.load())
    blocks = total_memory() * 2 // 5 // BLOCK
    backend.report(f"a second process asked for {blocks * BLOCK / 2**30:.1f} GiB")
    assert subprocess.run([sys.executable, __file__, str(blocks)]).returncode == 0


if __name__ == "__main__":
    framework = backend.load()
    block = framework.tensor(np.zeros(BLOCK // 4, np.float32))
    held = []
    for number in range(1, int(sys.argv[1])):
        held.append(block + number)
        # XLA waits ten seconds for each block that it cannot have, so the first such must end the process.
        assert framework.numpy(held[-1][:1])[0] == number

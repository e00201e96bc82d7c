"""Starts the probe in each Python process whose PYTHONPATH begins with this folder.

Those are the processes of a script or a command, which then runs just as it does by itself, and all those of a
suite that has a GPU.
"""

import importlib
import os
import sys


def _start() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    # Python imports only the first module of this name. The environment or the project may have another.
    own = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError:
        pass
    finally:
        sys.modules.setdefault(__name__, own)
    if "BENCHGRID_REPLAY" in os.environ:  # This is a reproducer, which has no supervisor.
        importlib.import_module("benchgrid_probe.replay.instruments").start()
    if "BENCHGRID_GPU_USE" in os.environ:
        importlib.import_module("benchgrid_probe.gpu.use").USE_LOG.start()
    if "BENCHGRID_PROGRAM" in os.environ:
        importlib.import_module("benchgrid_probe.drivers.program").start()


_start()

"""Fixtures that skip a test when the machine lacks an optional tool.

Where benchgrid has a check of its own, the guard asks it, so that the two cannot disagree.
"""

import os
import shutil
import subprocess

import pytest

from benchgrid.axes import DEFAULTS
from benchgrid.axes.base import EMULATED
from benchgrid.axes.fit import fit
from benchgrid.engines.choose import choose
from benchgrid.engines.docker import daemon
from benchgrid.errors import EngineError
from benchgrid.fleet.slurm import SlurmError, require_slurm
from benchgrid.hardware.host import this_machine
from benchgrid.matrix.cell import DEFAULT_BASE, Cell


def require(condition, reason):
    """Skips for want of a tool, except in CI, where every test must run."""
    if not condition:
        (pytest.fail if os.environ.get("BENCHGRID_TEST_EVERYTHING") else pytest.skip)(reason)


def require_programs(*names):
    missing = [name for name in names if not shutil.which(name)]
    require(not missing, f"needs {', '.join(missing)}")


def require_root():
    require(os.geteuid() == 0, "needs root")


def require_cell(**values):
    """Skips unless this machine can run a cell with these values, natively or under QEMU."""
    reason = fit(Cell(values, DEFAULTS | values), this_machine(), frozenset([EMULATED])).reason
    require(not reason, reason)


@pytest.fixture(scope="session")
def docker(machine_env):
    """A client of this machine's daemon."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("BENCHGRID_BASE", "BENCHGRID_CACHE"):
            patch.setenv(name, machine_env[name])
        try:
            client = daemon.connect()
            # Asked first, since the engine would look for an absent base in a registry.
            base = machine_env["BENCHGRID_BASE"]
            require(
                daemon.image_id(client, base), f"container tests need the image {base}: run `nox -s base`"
            )
            choose("docker", DEFAULT_BASE, None)
        except EngineError as error:
            require(False, f"container tests need Docker: {error}")
    return client


@pytest.fixture(scope="session")
def docker_command(docker):
    require_programs("docker")


@pytest.fixture(scope="session")
def compiler(tmp_path_factory):
    """A compiler may be installed without the C library's headers, so this one is tried."""
    require_programs("cc", "gcc")
    command = ["cc", "-shared", "-x", "c", "-", "-o", tmp_path_factory.mktemp("compiler") / "empty.so"]
    done = subprocess.run(command, input="#include <stdio.h>", capture_output=True, text=True)
    require(not done.returncode, f"needs a C compiler that works: {done.stderr}")


@pytest.fixture(scope="session")
def slurm_programs():
    require_root()
    try:
        require_slurm()
    except SlurmError as error:
        require(False, str(error))
    require_programs("munged", "slurmctld", "slurmd", "sinfo", "setpriv")

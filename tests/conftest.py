import os
import shutil

import hypothesis
import pytest
from support import daemons
from support.browser import browser_tab, page_at
from support.fakes import FakeProject
from support.guards import (
    compiler,
    docker,
    docker_command,
    require_programs,
    require_root,
    slurm_programs,
)
from support.histories import stored
from support.index import serve
from support.locking import run_lock
from support.project import Project

from benchgrid.engines.docker import bases
from benchgrid.files import locked
from benchgrid.notices import sent_to

__all__ = [
    "browser_tab",
    "compiler",
    "docker",
    "docker_command",
    "page_at",
    "run_lock",
    "slurm_programs",
    "stored",
]

# The tests start benchgrid hundreds of times, and it must not be compiled anew each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder for all of xdist's workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def machine_env(shared):
    """The tests build on `benchgrid base`'s image unless told otherwise, so they never ask a registry."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in ("BENCHGRID_ENGINE", "BENCHGRID_UNDER_NOX")
    }
    return {
        "BENCHGRID_CACHE": str(shared / "cache"),
        "BENCHGRID_BASE": bases.OWN_BASE,
        **env,
        "COLUMNS": "80",
    }


@pytest.fixture(params=["local", "docker"])
def engine(request):
    if request.param == "docker":
        request.getfixturevalue("docker")
    return request.param


@pytest.fixture(scope="session")
def plain_images(shared, machine_env):
    """The lock of a matrix that asks for nothing, which most tests can use as it is."""
    project = Project(shared / "plain", machine_env)
    with locked(shared / "plain.lock", wait=lambda: None):
        project.matrix()
        project.benchgrid("lock", exit=0)
    return project.folder / "images"


@pytest.fixture
def project(tmp_path, machine_env, plain_images):
    project = Project(tmp_path / "project", machine_env)
    shutil.copytree(plain_images, project.folder / "images")
    yield project
    project.close()


@pytest.fixture(scope="module")
def private_daemon(docker, machine_env):
    """A daemon that a test may kill, with a stand-in for NVIDIA's runtime."""
    require_root()
    require_programs("dockerd", "ip", "runc")
    with daemons.private(docker, machine_env["BENCHGRID_BASE"]) as private:
        yield private


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """A project that runs on the fake executor."""
    return FakeProject(tmp_path / "project", monkeypatch)


@pytest.fixture
def notices():
    """What benchgrid tells the user during the test, in this process."""
    told = []
    with sent_to(told.append):
        yield told


@pytest.fixture
def index():
    with serve() as index:
        yield index

"""Images that machines share through a registry."""

import json
import re
import socket
import subprocess

import pytest
from support import daemons, slurm
from support.gpus import stand_in_nvidia_smi
from support.guards import require_programs
from support.project import wait_until


@pytest.fixture
def registry(tmp_path):
    require_programs("docker-registry")
    port = slurm.free_port()
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(settings))
    with subprocess.Popen(
        ["docker-registry", "serve", tmp_path / "registry.yml"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:
        with socket.socket() as probe:
            wait_until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
        yield f"127.0.0.1:{port}"
        server.terminate()


def test_an_empty_remote_daemon_runs_a_cell_from_the_registry_without_building(
    project, private_daemon, registry, tmp_path
):
    base = f"{registry}/base:1"
    private_daemon.client.tag(project.env.pop("BENCHGRID_BASE"), f"{registry}/base", "1")
    assert "error" not in private_daemon.client.push(base)
    project.env["BENCHGRID_REGISTRY"] = f"{registry}/team"
    project.matrix(f'base: "{base}"')
    project.tests("def test_one(): pass")
    first = project.run(engine="docker", env=private_daemon.env, exit=0)
    assert "building" in first.text
    assert re.search(
        rf"ARG BASE={base}@sha256:\w{{64}}\n", next(project.folder.glob("images/*/Dockerfile")).read_text()
    )

    port = slurm.free_port()
    with daemons.private(port=port) as empty:
        assert not empty.client.images()
        # This process sees a GPU, but the daemon's containers do not.
        remote = {"DOCKER_HOST": f"tcp://127.0.0.1:{port}", **stand_in_nvidia_smi(tmp_path)}
        second = project.run(engine="docker", env=remote, exit=0)
        assert "building" not in second.text
        tag = second.cell["origin"]["environment"]
        assert empty.client.inspect_image(tag)["Id"] == private_daemon.client.inspect_image(tag)["Id"]

        project.matrix(f'base: "{base}"\naxes: {{cuda: [none, 12]}}')
        available = [
            [
                cell["available"]
                for cell in json.loads(project.benchgrid("list", "--json", env=env).stdout)["cells"]
            ]
            for env in (remote, {"PATH": remote["PATH"]})
        ]
        assert available == [[True, False], [True, True]]

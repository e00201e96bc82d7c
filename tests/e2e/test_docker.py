"""Images, what they share, and a daemon that misbehaves. The daemon here is the tests' own."""

import json
import re
import shutil
import subprocess
import tarfile
import uuid

import pytest
import rattler
from support import daemons
from support.gpus import A100, MIG, USES_GPU, stand_in_cards, stand_in_driver, stand_in_nvidia_smi, uuid_of
from support.project import processes_with, wait_until

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines.docker import bases, buildx
from benchgrid.engines.protocol import Build

# Bytecode and the installers' own records hold times and addresses, so only their names are compared.
LISTING = """
import hashlib, json, os, re
found = {}
for folder, folders, files in os.walk("/opt/env"):
    for path in (os.path.join(folder, name) for name in folders + files):
        has_contents = os.path.isfile(path) and not re.search(r"\\.pyc$|/conda-meta/", path)
        found[path] = hashlib.sha256(open(path, "rb").read()).hexdigest() if has_contents else ""
print(json.dumps(found))
"""


@pytest.fixture
def project(project, private_daemon):
    project.env |= private_daemon.env
    return project


@pytest.fixture
def no_images(private_daemon):
    """Removes the images of earlier tests, from which the next would be derived. Their layers stay cached."""
    for tag in our_tags(private_daemon):
        private_daemon.client.remove_image(tag)


def tags(daemon):
    return {tag for image in daemon.client.images() for tag in image["RepoTags"] or []}


def our_tags(daemon):
    return {tag for tag in tags(daemon) if tag.startswith("benchgrid-") and tag != bases.OWN_BASE}


def environment_of(report, cell="default"):
    return report.cells[cell]["origin"]["environment"]


def layers(daemon, tag):
    return daemon.client.inspect_image(tag)["RootFS"]["Layers"]


def files_of(project, tag):
    command = ["docker", "run", "--rm", "--network=none", tag, "python", "-c", LISTING]
    return json.loads(subprocess.check_output(command, env=project.env))


def test_images_share_layers_and_keep_nothing_of_the_machines_settings(
    project, private_daemon, tmp_path, no_images
):
    project.matrix("axes: {lib: {a: {pip: six}, b: {pip: idna, apt: jq}}}")
    project.tests("import shutil\ndef test_apt():\n    print(shutil.which('jq'))")
    bundle = tmp_path / "ca.pem"
    bundle.write_text(f"# telltale\n{settings.ca_bundle().read_text()}")
    mirror = settings.mirrors().get("CONDA_MIRROR") or rattler.Channel("conda-forge").base_url
    env = {
        "SSL_CERT_FILE": str(bundle),
        "CONDA_MIRROR": mirror.replace("://", "://telltale:x@"),
        "no_proxy": "telltale",
    }
    report = project.run(engine="docker", env=env, exit=0)
    assert [report.result("test_apt", cell)["output"].strip() for cell in "ab"] == ["None", "/usr/bin/jq"]
    # Above Python's layer come apt's, PyPI's and that of the working directory.
    a, b = (layers(private_daemon, environment_of(report, cell)) for cell in "ab")
    assert a[:-2] == b[:-3]

    saved = tmp_path / "image.tar"
    with saved.open("wb") as file:
        file.writelines(private_daemon.client.get_image(environment_of(report, "a")))
    assert tarfile.is_tarfile(saved)
    assert b"telltale" not in saved.read_bytes()
    assert not any("telltale" in path.read_text() for path in project.folder.glob("images/*/*"))


def test_a_derived_image_has_the_files_of_one_that_is_built_whole(
    project, private_daemon, docker_command, no_images
):
    project.tests("def test_it(): pass")
    project.matrix("conda: [toolz==0.12.0, mdurl]\npip: [six==1.15.0, idna, sniffio]")
    parent = environment_of(project.run(engine="docker", exit=0))
    # One of each changes, one of each goes, one comes, and one moves from PyPI to conda-forge.
    project.matrix("conda: [toolz==0.12.1, sniffio]\npip: [six==1.16.0, wcwidth]")
    derived = environment_of(project.run(engine="docker", exit=0))
    assert layers(private_daemon, derived)[:-1] == layers(private_daemon, parent)
    assert max(step["Size"] for step in private_daemon.client.history(derived)[:3]) < 20e6
    found = files_of(project, derived)

    for tag in (derived, parent):
        private_daemon.client.remove_image(tag)
    assert environment_of(project.run(engine="docker", exit=0)) == derived
    assert not any("update.py" in step["CreatedBy"] for step in private_daemon.client.history(derived))
    assert found == files_of(project, derived)


@pytest.mark.slow
def test_packages_with_a_file_in_common_are_built_whole(project, no_images):
    """Both of these install the package `slugify`, so to take one out would break the other."""
    project.tests("def test_it():\n    import slugify\n    assert slugify.__file__")
    project.matrix("pip: [python-slugify, unicode-slugify]")
    project.run(engine="docker", exit=0)
    project.matrix("pip: [python-slugify]")
    assert "from its own Dockerfile" in project.run(engine="docker", exit=0).text


@pytest.mark.slow
def test_the_first_builds_on_an_empty_daemon_share_their_layers(project, docker, machine_env):
    """`apt` keeps the images from being derived from each other."""
    project.matrix("blas: openblas\naxes: {tool: {a: {}, b: {apt: jq}, c: {apt: tree}}}")
    project.tests("def test_it(): pass")
    with daemons.private(docker, machine_env["BENCHGRID_BASE"]) as empty:
        report = project.run("--jobs", "3", engine="docker", env=empty.env, exit=0)
        a, b, c = (layers(empty, environment_of(report, cell)) for cell in "abc")
    assert a[:-2] == b[:-3] == c[:-3]


def test_a_folder_builds_without_benchgrid(project, docker_command, monkeypatch, tmp_path):
    monkeypatch.setenv("BENCHGRID_CACHE", project.env["BENCHGRID_CACHE"])
    (dockerfile,) = project.folder.glob("images/*/Dockerfile")
    options = [
        "--network=host",
        f"--build-arg=BASE={project.env['BENCHGRID_BASE']}",
        f"--secret=id=ca,src={settings.ca_bundle()}",
    ]
    options += [f"--build-arg={name}={value}" for name, value in settings.mirrors().items()]
    options += ["--tag=by-hand", f"--file={dockerfile.parent.name}/Dockerfile"]
    with buildx.command(Build(tmp_path / "log", Cancel())) as builder:
        subprocess.run(
            [*builder, "build", *options, "."], cwd=project.folder / "images", env=project.env, check=True
        )
    command = ["docker", "run", "--rm", "--network=none", "by-hand", "python", "-m", "pytest", "--version"]
    assert (
        "pytest"
        in subprocess.run(command, env=project.env, capture_output=True, text=True, check=True).stdout
    )


def test_the_own_base_serves_when_the_default_cannot_be_pulled(
    private_daemon, machine_env, monkeypatch, tmp_path, notices
):
    private_daemon.client.tag(machine_env["BENCHGRID_BASE"], *bases.OWN_BASE.split(":"))
    monkeypatch.delenv("BENCHGRID_BASE", raising=False)
    monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path))
    monkeypatch.setattr(bases, "DEFAULT_BASE", unreachable := "127.0.0.1:9/default:1")
    assert bases.replacement(private_daemon.client, unreachable, False) == bases.OWN_BASE
    assert notices == [f"{unreachable} cannot be pulled, so images are built on {bases.OWN_BASE}."]
    with pytest.raises(bases.EngineError, match="cannot be pulled"):
        bases.replacement(private_daemon.client, "127.0.0.1:9/their-own:1", False)


def test_gpus_are_requested_by_id_and_a_cell_that_finds_none_is_an_error(project, private_daemon, tmp_path):
    project.matrix("axes: {cuda: [none, 12], gpu: [a100, rtx3080]}")
    project.tests("def test_no_gpu():\n    assert os.environ['CUDA_VISIBLE_DEVICES'] == ''")
    project.env |= stand_in_nvidia_smi(tmp_path)
    report = project.run(engine="docker", exit=3)
    assert report.statuses == {
        "cpu-a100": "passed",
        "cpu-rtx3080": "passed",
        "cuda12-a100": "error",
        "cuda12-rtx3080": "unavailable",
    }
    assert report.cells["cuda12-a100"]["reason"] == "claimed cuda=12, observed a computation on the CPU"
    project.run("cuda12-a100", engine="docker", env={"CUDA_VISIBLE_DEVICES": MIG[1]}, exit=3)
    requests = private_daemon.gpus_requested()
    assert [env["NVIDIA_VISIBLE_DEVICES"] for env in requests] == [A100, MIG[1]]
    assert requests[0]["NVIDIA_DRIVER_CAPABILITIES"] == "compute,utility"


def test_a_container_gets_two_gpus_and_each_suite_sees_its_share(project, private_daemon, tmp_path, compiler):
    """The stand-in driver travels with the sources. It reports the GPUs that the runtime was asked for."""
    shutil.copytree(stand_in_driver(tmp_path), project.folder / "driver")
    suites = "{one: tests, two: {path: tests, gpu_count: 2}}"
    project.matrix("cuda: 12\nenv: {LD_LIBRARY_PATH: /work/src/driver}", suites)
    project.tests(f"def test_gpus():\n    {USES_GPU}\n    print(os.environ.get('CUDA_VISIBLE_DEVICES'))")
    report = project.run(engine="docker", env=stand_in_cards(tmp_path, "A100, 8.0", "A100, 8.0"), exit=0)
    assert private_daemon.gpus_requested()[-1]["NVIDIA_VISIBLE_DEVICES"] == f"{uuid_of(0)},{uuid_of(1)}"
    assert [test["results"]["default"]["output"].strip() for test in report.json["tests"]] == [
        uuid_of(0),
        "None",
    ]


def test_doctor_starts_a_container_with_each_gpu(project, private_daemon, tmp_path):
    """This base has an nvidia-smi that always sees the first card, as a stale list of CDI devices would make it."""
    client, script = private_daemon.client, f"echo 'GPU 0: A100 (UUID: {uuid_of(0)})'"
    command = ["sh", "-c", 'echo "$0" > /usr/bin/nvidia-smi; chmod 755 /usr/bin/nvidia-smi', script]
    client.start(container := client.create_container(project.env["BENCHGRID_BASE"], command))
    client.wait(container)
    client.commit(container, "with-smi", "1")
    client.remove_container(container)
    project.matrix("cuda: 12")
    env = stand_in_cards(tmp_path, "A100, 8.0", "A100, 8.0") | {"BENCHGRID_BASE": "with-smi:1"}
    text = project.benchgrid("doctor", env=env, exit=0).text
    assert "ok docker gpu A container was started with GPU 0, and saw it." in text
    assert "No container gets GPU 1" in text
    assert "That is another card" in text


def test_doctor_names_the_remedy_for_a_daemon_without_the_toolkit(project, docker, tmp_path):
    if "nvidia" in docker.info()["Runtimes"] or shutil.which("nvidia-container-runtime-hook"):
        pytest.skip("this machine has the toolkit")
    del project.env["DOCKER_HOST"]
    project.matrix("cuda: 12")
    text = project.benchgrid("doctor", env=stand_in_cards(tmp_path, "A100, 8.0"), exit=0).text
    assert "-- docker gpu No container gets GPU 0" in text
    assert "sudo nvidia-ctk runtime configure --runtime=docker" in text
    assert "0 of 1 cells can run here" in text


@pytest.mark.slow
def test_a_daemon_without_the_toolkit_says_so_and_keeps_no_container(project, docker, tmp_path):
    if "nvidia" in docker.info()["Runtimes"] or shutil.which("nvidia-container-runtime-hook"):
        pytest.skip("this machine has the toolkit")
    del project.env["DOCKER_HOST"]
    project.matrix("cuda: 12")
    project.tests("def test_one(): pass")
    report = project.run(engine="docker", env=stand_in_nvidia_smi(tmp_path), exit=3)
    assert "NVIDIA Container Toolkit" in report.cell["reason"]
    assert not docker.containers(all=True, filters={"ancestor": report.cell["origin"]["environment"]})


def test_a_daemon_that_dies_is_an_error_and_the_run_can_be_resumed(project, private_daemon):
    marker = uuid.uuid4().hex
    project.matrix("pass_env: [HURRY_TOKEN]")
    project.tests(f"""
        def test_before(): pass
        def test_during():
            if not os.environ.get("HURRY_TOKEN"):
                subprocess.run(["sh", "-c", "sleep 999; : {marker}"])
    """)
    run = project.start("run", "--engine", "docker", "--out", "out")
    wait_until(lambda: processes_with(marker) and '"result"' in project.events("out"))
    private_daemon.kill()
    try:
        assert run.wait(30) == 3
    finally:
        private_daemon.start()
    report = project.report("out")
    assert "the Docker daemon went away" in report.cell["reason"]
    assert report.outcomes() == {"test_before": "passed", "test_during": "not-run"}
    assert set(
        project.run("--resume", "--out", "out", engine="docker", env={"HURRY_TOKEN": "1"}, exit=0)
        .outcomes()
        .values()
    ) == {"passed"}
    wait_until(lambda: not processes_with(marker), 20)


@pytest.mark.slow
def test_a_daemon_that_dies_in_a_build_leaves_no_image(project, private_daemon):
    project.matrix("pip: [toolz]")
    project.tests("def test_one(): pass")
    log = project.folder / "out/cells/default/build.log"
    run = project.start("run", "--engine", "docker", "--out", "out")
    wait_until(lambda: log.exists() and re.search(r"install\.py pypi|update\.py", log.read_text()))
    private_daemon.kill()
    try:
        assert run.wait(60) == 3
    finally:
        private_daemon.start()
    assert "the Docker daemon went away" in project.report("out").cell["reason"]
    assert "building" in project.run("--resume", "--out", "out", engine="docker", exit=0).text


def test_clean_removes_only_our_images_that_are_not_in_use(project, private_daemon, tmp_path):
    project.env["BENCHGRID_CACHE"] = str(tmp_path / "cache")  # Other tests hold leases in the shared one.
    client = private_daemon.client
    project.tests("def test_wait():\n    time.sleep(100)")
    run = project.start("run", "--engine", "docker", "--out", "out")
    wait_until(lambda: "collected" in project.events("out"))
    in_use = json.loads(project.events("out").splitlines()[0])["origin"]["environment"]
    client.tag(in_use, "theirs", "1")
    client.tag(in_use, "benchgrid-unused", "0" * 20)

    project.benchgrid("clean", "--engine", "docker", exit=0)
    # Another matrix may have given the same image another name.
    assert {tag.rpartition(":")[2] for tag in our_tags(private_daemon)} == {in_use.rpartition(":")[2]}
    assert run.poll() is None
    run.terminate()
    run.wait()
    project.benchgrid("clean", "--engine", "docker", exit=0)
    assert not our_tags(private_daemon)
    assert {"theirs:1", project.env["BENCHGRID_BASE"]} <= tags(private_daemon)
    assert not [record for record in client.df()["BuildCache"] or [] if record["Type"] == "exec.cachemount"]

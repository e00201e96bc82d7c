"""`lock` against the real solvers."""

import base64
import json
import re
import shutil
import uuid

import pytest
from support.git import commit_all, git
from support.marks import slow_in_docker
from support.project import REPOSITORY, Project

from benchgrid.frameworks import FRAMEWORKS
from benchgrid.images import folder
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.load import load
from benchgrid.notices import sent_to
from benchgrid.run.locking import update_locks

OFFLINE = dict.fromkeys(["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"], "http://127.0.0.1:9")


@pytest.fixture
def project(project):
    shutil.rmtree(project.folder / "images")
    return project


def versions(project, image="default"):
    (path,) = project.folder.glob(f"images/{image}-linux-*")
    return {name: pin.version for name, pin in folder.read(path).lock.pins.items()}


def snapshot(project):
    return {path: path.read_bytes() for path in project.folder.glob("images/*/*")}


def test_the_shipped_locks_are_current_and_hold_no_address(machine_env):
    checked = Project(REPOSITORY, machine_env).benchgrid("lock", "--check", env=OFFLINE, exit=0)
    assert "17 of 17" in checked.text
    files = [path for path in REPOSITORY.glob("images/**/*") if path.is_file()]
    assert not [path for path in files if re.search(r"https?://", path.read_text())]


def test_editing_one_value_relocks_only_what_it_touches(project, run_lock):
    matrix = "axes:\n  lib: {old: {pip: six==1.15.0}, new: {pip: six}}\n  mode: {a: {}, b: {env: {B: %s}}}"
    project.matrix(matrix % 1)
    assert "not locked yet" in project.benchgrid("lock", "--check", env=OFFLINE, exit=1).text
    run_lock()
    assert versions(project, "old")["six"] == "1.15.0" != versions(project, "new")["six"]
    before = snapshot(project)

    project.matrix((matrix % 2).replace("1.15.0", "1.14.0"))
    assert "its requirements changed" in project.benchgrid("lock", "--check", env=OFFLINE, exit=1).text
    assert "is stale" in project.run("old", "a", "--locked", exit=3).cell["reason"]
    assert "1 written, 1 unchanged" in run_lock()
    changed = {path.parent.name[:3] for path, data in snapshot(project).items() if data != before[path]}
    assert changed == {"old"}


def test_only_upgrade_moves_a_locked_version(project, run_lock):
    project.matrix("pip: [six==1.15.0]")
    run_lock()
    project.matrix("pip: [six, idna]")
    run_lock()
    assert versions(project)["six"] == "1.15.0"
    run_lock("--upgrade")
    assert versions(project)["six"] != "1.15.0"


def test_neighbours_settle_on_the_lower_version_and_the_rest_is_reported(project, run_lock, index):
    for version in ("1.0", "2.0"):
        index.add("shared", version)
        index.add("split", version)
    index.add("modern", "1.0", ["split>=2"])
    index.add("legacy", "1.0", ["shared<2", "split<2"])
    project.matrix(f"""
        indexes: {{own: {{url: "{index.url}", packages: [shared, split, modern, legacy]}}}}
        pip: [shared]
        axes: {{lib: {{new: {{pip: modern}}, old: {{pip: legacy}}}}}}
    """)
    text = run_lock()
    assert versions(project, "new")["shared"] == versions(project, "old")["shared"] == "1.0"
    assert "split along lib: 2.0 (new), 1.0 (old)" in text
    assert "shared along" not in text


def test_as_of_holds_on_both_sources_except_for_exact_pins(project, run_lock):
    project.matrix("python: 3.11\nas_of: 2024-06-01\npip: [idna, six==1.17.0]\nconda: [toolz, zipp==3.21.0]")
    run_lock()
    found = versions(project)
    assert (found["idna"], found["toolz"]) == ("3.7", "0.12.1")
    assert (found["six"], found["zipp"]) == ("1.17.0", "3.21.0")


def test_numpy_from_conda_forge_obeys_pins_and_the_caps_of_pypi_packages(project, run_lock, index):
    index.add("capped", "1.0", ["numpy<2.3"])
    project.matrix(f"""
        blas: openblas
        indexes: {{own: {{url: "{index.url}", packages: capped}}}}
        axes: {{how: {{pinned: {{pip: numpy==1.26.4}}, capped: {{pip: capped}}}}}}
    """)
    run_lock()
    assert versions(project, "pinned")["numpy"] == "1.26.4"
    assert versions(project, "capped")["numpy"].startswith("2.2.")
    assert not any("numpy" in path.read_text() for path in project.folder.glob("images/*/requirements.txt"))


def test_an_image_that_cannot_be_solved_is_its_own_cells_error(project):
    project.matrix(
        "axes: {lib: {fine: {}, pypi: {pip: [six==1.15.0, six==1.16.0]}, conda: {conda: zlib==0.0.1}}}"
    )
    project.tests("def test_one(): pass")
    report = project.run(exit=3)
    assert report.statuses == {"fine": "passed", "pypi": "error", "conda": "error"}
    assert "six==1.15.0" in report.cells["pypi"]["reason"]
    assert "zlib" in report.cells["conda"]["reason"]


def lock_with_compilers(project, monkeypatch, compilers):
    """Locks in this process, as if the built-in rules named these compilers. Returns the notices."""
    monkeypatch.setattr(Recipe, "compilers", compilers)
    monkeypatch.setattr("benchgrid.run.locking.FRAMEWORKS", {**FRAMEWORKS, "none": FRAMEWORKS["torch"]})
    for name in ("BENCHGRID_CACHE", "BENCHGRID_BASE"):
        monkeypatch.setenv(name, project.env[name])
    notices = []
    with sent_to(notices.append):
        update = update_locks(load(project.folder / "matrix.yaml"), [], upgrade=False)
    assert not update.locks.errors
    return notices


def test_an_image_whose_compiler_cannot_be_had_is_locked_with_a_warning(project, monkeypatch):
    project.matrix()
    assert "lacks no-such-compiler" in lock_with_compilers(project, monkeypatch, ["no-such-compiler"])[-1]


@pytest.mark.slow
def test_a_torch_lock_without_a_compiler_stays_fresh_and_is_told_how_to_gain_one(
    project, run_lock, docker, monkeypatch
):
    project.matrix("framework: torch\nblas: openblas")
    project.tests("def test_compile():\n    import torch\n    torch.compile(torch.sin)(torch.ones(9))")
    with monkeypatch.context() as for_one_lock:
        lock_with_compilers(project, for_one_lock, [])
    report = project.run("--locked", engine="docker", exit=1)
    assert report.result("test_compile")["signatures"] == ["no-compiler"]
    assert "lock --upgrade" in report.text
    assert "lacks gxx" in run_lock()
    assert "lacks gxx" not in run_lock("--upgrade")
    assert "gxx" in versions(project)


def test_a_lock_never_mixes_cuda_majors(project, run_lock):
    project.matrix("framework: jax\ncuda: 12\npip: [torch>=2.11]")
    assert "would mix CUDA 12" in run_lock(exit=3)


def test_a_cuda_minor_is_held(project, run_lock):
    project.matrix("framework: jax\ncuda: 12.8")
    run_lock()
    assert versions(project)["nvidia-cuda-runtime-cu12"].startswith("12.8.")


def test_only_our_own_folders_are_replaced_or_removed(project, run_lock):
    project.matrix("axes: {lib: {a: {pip: six}, b: {pip: idna}}}")
    run_lock()
    (ours,) = project.folder.glob("images/a-*")
    theirs = project.write(f"images/{ours.name.replace('a-', 'c-', 1)}/Dockerfile", "FROM mine")
    project.matrix("axes: {lib: {a: {pip: six}, c: {}}}")
    assert "was not written by benchgrid" in run_lock(exit=3)
    project.matrix("axes: {lib: {a: {pip: six}}}")
    assert "Removed b-" in run_lock()
    assert theirs.read_text() == "FROM mine"

    for path in ours.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    run_lock("--check")
    (ours / "requirements.txt").write_text("six==1.0")
    assert "edited" in run_lock("--check", exit=1)
    (ours / "lock.json").write_text("<<<<<<< HEAD")
    assert "damaged" in run_lock("--check", exit=1)
    run_lock()
    (ours / "lock.json").write_text(json.dumps({"generator": "benchgrid", "format": 2}))
    assert "newer benchgrid" in run_lock(exit=3)


@slow_in_docker
def test_a_private_index_and_a_git_requirement_are_locked_and_installed(
    project, run_lock, engine, index, tmp_path
):
    index.authorization = "Basic " + base64.b64encode(b"me:hunter2").decode()
    index.add("nightly", "9.9", ["six"])
    index.add("six", "99")
    project.env |= {"UV_INDEX_OWN_USERNAME": "me", "UV_INDEX_OWN_PASSWORD": "hunter2"}
    library = Project(tmp_path / "library", {})
    library.write("pyproject.toml", '[project]\nname = "library"\nversion = "1"')
    library.write("library.py", "STATE = 'locked'")
    commit_all(library.folder)
    git(library.folder, "update-server-info")
    index.repository = library.folder / ".git"
    project.matrix(f"""
        indexes: {{own: {{url: "{index.url}", packages: nightly}}}}
        pip: [nightly, "git+http://127.0.0.1:{index.server_port}/git"]
    """)
    project.tests("""
        def test_sources():
            import library, nightly, six
            assert (library.STATE, nightly.__version__) == ("locked", "9.9") and six.__version__ != "99"
    """)
    run_lock()
    library.write("library.py", "STATE = 'moved on'")
    commit_all(library.folder)
    git(library.folder, "update-server-info")
    report = project.run(engine=engine, exit=0)
    assert report.outcomes() == {"test_sources": "passed"}
    files = {path.name: data.decode() for path, data in snapshot(project).items()}
    assert not any("hunter2" in text for text in files.values())
    assert "127.0.0.1" not in files["lock.json"]


@slow_in_docker
def test_a_wrong_hash_is_an_error_and_a_passing_fault_is_retried(project, run_lock, engine, index):
    name = f"package{uuid.uuid4().hex}"
    index.add(name, "1.0")
    project.matrix(f'indexes: {{own: {{url: "{index.url}", packages: {name}}}}}\npip: [{name}]')
    project.tests(f"def test_import():\n    import {name}")
    run_lock()
    genuine = dict(index.files)

    index.add(name, "1.0", body="tampered = True")
    reason = project.run(engine=engine, exit=3).cell["reason"]
    assert "does not have the locked hash" in reason
    assert "The log ends" in reason

    index.files, index.outages = genuine, 1
    # uv would otherwise spend many seconds on retries of its own.
    report = project.run(engine=engine, env={"UV_HTTP_RETRIES": "0"}, exit=0)
    assert "retrying after a network fault" in report.text
    assert report.outcomes() == {"test_import": "passed"}


@pytest.mark.slow
def test_a_mirror_that_stays_down_is_an_error_without_its_password(project, run_lock, tmp_path):
    project.tests("def test_one(): pass")
    run_lock()
    env = {
        "BENCHGRID_CACHE": str(tmp_path / "cold"),
        "CONDA_MIRROR": "http://me:hunter2@127.0.0.1:9/conda-forge",
    }
    report = project.run(env=env, exit=3)
    assert "a download kept failing" in report.cell["reason"]
    assert not any(b"hunter2" in path.read_bytes() for path in report.folder.rglob("*") if path.is_file())


def test_a_conda_package_whose_name_pypi_could_not_have_is_locked(project, run_lock):
    project.matrix("conda: [_python_abi3_support]\npip: [six]")
    run_lock()
    assert versions(project).keys() >= {"_python_abi3_support", "six"}


@pytest.mark.slow
def test_sphinx_from_conda_forge_is_locked_and_runs(project, engine):
    project.matrix("blas: openblas\nconda: [sphinx]\npip: [six]")
    project.tests("def test_it():\n    import sphinx, six")
    assert project.run(engine=engine, exit=0).outcomes() == {"test_it": "passed"}


@pytest.mark.parametrize(
    "matrix", ["python: 3.14t", pytest.param("python: 3.14t\nresolution: lowest", marks=pytest.mark.slow)]
)
def test_a_free_threaded_python_is_locked_with_its_own_wheels(project, run_lock, index, matrix):
    index.add("native", "1.0", tag="cp314-cp314-manylinux_2_28_x86_64")
    index.add("native", "2.0", tag="cp314-cp314t-manylinux_2_28_x86_64")
    index.add("native", "3.0", tag="cp39-abi3-manylinux_2_28_x86_64")
    indexes = f'indexes: {{own: {{url: "{index.url}", packages: native}}}}'
    project.matrix(f"{matrix}\nplatforms: linux-64\npip: native>=1\n{indexes}")
    run_lock()
    assert versions(project)["native"] == "2.0"


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.13t", "3.14t"])
def test_a_free_threaded_python_runs_with_wheels_and_condas_pure_packages(project, engine, python):
    project.matrix(f"python: {python}\nconda: toolz\npip: markupsafe==3.0.3")
    project.tests("""
        def test_it():
            import markupsafe._speedups, toolz
            assert not sys._is_gil_enabled()
    """)
    assert project.run(engine=engine, exit=0).outcomes() == {"test_it": "passed"}


@pytest.mark.slow
def test_a_containers_environment_belongs_to_its_tests_in_a_derived_image_too(project, docker, index):
    project.tests("""
        def test_it():
            for parent, folders, files in os.walk(sys.prefix):
                for name in (".", *folders, *files):
                    stat = os.lstat(os.path.join(parent, name))
                    assert (stat.st_uid, stat.st_gid) == (10001, 10001), (parent, name)
    """)
    for version in ("1.0", "2.0"):
        index.add("small", version, body=f"PORT = {index.server_port}")
        project.matrix(f'indexes: {{own: {{url: "{index.url}", packages: small}}}}\npip: small=={version}')
        tag = project.run(engine="docker", exit=0).cell["origin"]["environment"]
    last = next(step for step in docker.history(tag) if step["Size"])
    assert "update.py" in last["CreatedBy"]
    assert last["Size"] < 1e6


@pytest.mark.slow
def test_as_of_behind_a_mirror_without_dates_blames_the_mirror(project, index):
    index.add("pytest", "9.0")
    project.matrix("as_of: 2025-01-01")
    text = project.benchgrid("lock", env={"PYPI_MIRROR": index.url}, exit=3).text
    assert "mirror of PyPI does not say when its files were uploaded" in text

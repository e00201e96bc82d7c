"""`resolution`, `constraints`, `prerelease`, `indexes`, `from_pypi` and `relock`, against the real solvers."""

import json
import shutil
import subprocess

import pytest
from support.git import commit_all, git
from support.marks import slow_in_docker
from support.project import Project
from uv import find_uv_bin

from benchgrid.images import folder


@pytest.fixture
def project(project):
    shutil.rmtree(project.folder / "images")
    project.env["BENCHGRID_ENGINE"] = "local"
    return project


def lock_of(project, image="default"):
    (path,) = project.folder.glob(f"images/{image}-linux-*")
    return folder.read(path).lock


def versions(project, image="default"):
    return {name: pin.version for name, pin in lock_of(project, image).pins.items()}


def wheels(project, image="default"):
    return {package.name for package in lock_of(project, image).pypi}


def on_index(index, *packages):
    return f'indexes: {{own: {{url: "{index.url}", packages: [{", ".join(packages)}]}}}}'


def cause(project, test="test_works"):
    answer = json.loads(project.benchgrid("why", test, "--json", exit=0).stdout)
    assert answer["verdict"] == "package", answer
    return answer["cause"]["changes"]


def test_lowest_takes_the_lowest_wheel_that_fits_and_lowers_nothing_else(project, run_lock, index):
    index.add_source("bounded", "1.0")
    index.add("bounded", "1.1", tag="cp27-cp27m-manylinux1_x86_64")
    index.add("bounded", "1.2", yanked=True)
    for version in ("0.9", "2.0", "3.0"):
        index.add("bounded", version, ["needed>=3", "indirect"])
        index.add("unbounded", version)
        index.add("indirect", version)
    for release in range(1, 6):
        index.add("needed", f"{release}.0")
    project.write(
        "pyproject.toml",
        """
        project = {name = "mine", version = "1", dependencies = ["bounded>=1", "needed>=1", "unbounded<9"]}
        build-system = {requires = ["flit_core>=3.2"], build-backend = "flit_core.buildapi"}
        """,
    )
    start = f"project: .\npip: pytest>=7\n{on_index(index, 'bounded', 'needed', 'unbounded', 'indirect')}\n"
    project.matrix(start + "axes: {deps: {new: {}, old: {}}}")
    run_lock()
    project.matrix(start + "axes: {deps: {new: {}, old: {resolution: lowest}}}")
    assert "differ" not in run_lock()
    new, old = versions(project, "new"), versions(project, "old")
    assert {name: (new[name], old[name]) for name in new if new[name] != old[name]} == {
        "bounded": ("3.0", "2.0"),
        "needed": ("5.0", "3.0"),
    }

    project.matrix(start + "axes: {deps: {old: {pip: six}}}")
    run_lock()
    assert versions(project, "old")["bounded"] == "3.0"


def test_no_older_release_is_taken_to_do_without_a_package_of_the_index(project, run_lock, index):
    index.add("library", "1.0")
    index.add("library", "2.0", ["companion"])
    index.add("companion", "1.0")
    index.add("unneeded", "1.0", ["library<3"])
    project.matrix(f"pip: library\n{on_index(index, 'library', 'companion', 'unneeded')}")
    run_lock()
    assert (versions(project)["library"], wheels(project) & {"companion", "unneeded"}) == (
        "2.0",
        {"companion"},
    )


def test_conda_forges_numpy_is_lowered_held_and_replaced(project, run_lock, index):
    index.add("numpy", "99.0.dev1")
    project.write("constraints.txt", "numpy==2.2.6\nsix==1.15.0\n")
    project.matrix(f"""
        blas: openblas
        pip: [numpy>=1.20]
        axes:
          deps:
            oldest: {{resolution: lowest}}
            locked: {{constraints: constraints.txt}}
            wheel: {{from_pypi: numpy}}
            nightly: {{prerelease: true, {on_index(index, "numpy")}}}
    """)
    text = run_lock()
    found = {name: versions(project, name)["numpy"] for name in ("oldest", "locked", "nightly")}
    assert found == {"oldest": "1.26.0", "locked": "2.2.6", "nightly": "99.0.dev1"}
    assert [name for name in (*found, "wheel") if "numpy" in wheels(project, name)] == ["nightly", "wheel"]
    assert "six" not in versions(project, "locked")
    assert text.count("Give these cells `blas: bundled`") == 2


@pytest.mark.parametrize("file", ["uv.lock", pytest.param("pylock.toml", marks=pytest.mark.slow)])
def test_a_lock_from_uv_holds_each_python_to_its_fork_and_a_repository_to_its_commit(
    project, run_lock, index, tmp_path, file
):
    library = Project(tmp_path / "library", {})
    library.write("pyproject.toml", '[project]\nname = "library"\nversion = "1"')
    library.write("library.py", "")
    commit_all(library.folder)
    address = f"git+{library.folder.as_uri()}"
    project.write(
        "pyproject.toml",
        f"""
        [project]
        name = "mine"
        version = "1"
        requires-python = ">=3.11"
        dependencies = [
            "six==1.15.0; python_version < '3.12'", "six==1.16.0; python_version >= '3.12'", "library @ {address}",
        ]
        """,
    )
    command = [find_uv_bin(), "export", "--quiet", "--output-file", "pylock.toml"]
    subprocess.run(command, cwd=project.folder, check=True)
    library.write("library.py", "moved_on = True")
    commit_all(library.folder)
    git(library.folder, "tag", "later")
    project.matrix(
        f'constraints: {file}\npip: [six, "library @ {address}"]\naxes: {{python: ["3.11", "3.12"]}}'
    )
    run_lock()
    assert [versions(project, name)["six"] for name in ("py3.11", "py3.12")] == ["1.15.0", "1.16.0"]
    (locked,) = [package.url for package in lock_of(project, "py3.12").pypi if package.name == "library"]
    assert locked.rpartition("@")[2] in (project.folder / file).read_text()

    project.write(
        file, (project.folder / file).read_text().replace('version = "1.15.0"', 'version = "1.14.0"')
    )
    run_lock("--check", exit=1)


def test_a_conflict_names_its_requirements_and_their_keys(project, run_lock, index):
    index.add("library", "1.0", ["six>=1.16"])
    project.write("constraints.txt", "six==1.15.0\nidna==3.7\n")
    project.write(
        "pyproject.toml",
        'project = {name = "mine", version = "1", optional-dependencies = {test = ["library>=1", "idna"]}}',
    )
    project.matrix(f"project: .\nextras: test\nconstraints: constraints.txt\n{on_index(index, 'library')}")
    text = run_lock(exit=3)
    assert "library>=1 (`extras`: test) and six==1.15.0 (`constraints`: constraints.txt) conflict." in text
    assert "Change `extras`, `constraints` or `indexes`." in text
    assert "idna" not in text


def test_torch_as_a_dependency_is_the_cpu_build_unless_none_fits_or_the_matrix_says_otherwise(
    project, run_lock, index
):
    index.add("helper", "1.0", ["torch"])
    project.matrix(f"""
        {on_index(index, "helper")}
        pip: helper
        axes: {{how: {{plain: {{}}, wheel: {{from_pypi: torch}}, unbuilt: {{pip: torch==2.2.1}}}}}}
    """)
    text = run_lock()
    assert lock_of(project, "plain").pins["torch"].build.startswith("cpu")
    assert not [name for name in wheels(project, "plain") if name.startswith(("nvidia", "cuda", "triton"))]
    assert "torch" in wheels(project, "wheel") & wheels(project, "unbuilt")
    assert text.count("Warning") == 1
    assert "holds PyPI's torch 2.2.1, since no CPU build" in text
    assert "from_pypi: [torch]" in text


@pytest.mark.slow
def test_the_other_frameworks_and_torchs_companions_are_cpu_builds_too(project, run_lock, index):
    index.add("helper", "1.0", ["torchvision", "tensorflow[and-cuda]", "jax[cuda12]"])
    project.matrix(f"framework: jax\npip: [helper]\n{on_index(index, 'helper')}")
    assert "Warning" not in run_lock()
    assert lock_of(project).pins["torchvision"].build.startswith("cpu")
    assert {"tensorflow-cpu", "jaxlib"} <= wheels(project)
    assert not [
        name for name in wheels(project) if name == "tensorflow" or "cuda" in name or "nvidia" in name
    ]


@pytest.mark.slow
def test_lowest_and_constraints_reach_the_cpu_build_of_torch(project, run_lock):
    project.write("constraints.txt", "torch==2.7.1+cpu\nfsspec==2025.5.1\nnumpy==2.0.1\n")
    project.matrix("""
        framework: torch
        pip: [torch>=2.4]
        axes: {deps: {oldest: {resolution: lowest}, locked: {constraints: constraints.txt}}}
    """)
    assert "Warning" not in run_lock()
    assert versions(project, "oldest")["torch"] == "2.4.0"
    assert versions(project, "locked").items() >= {
        ("torch", "2.7.1"),
        ("fsspec", "2025.5.1"),
        ("numpy", "2.0.1"),
    }
    assert "torch" not in wheels(project, "oldest") | wheels(project, "locked")


def test_a_neighbour_does_not_change_the_blas_of_a_cell_that_names_none(project, run_lock):
    project.matrix("conda: [numpy]\naxes: {blas: [bundled]}")
    run_lock()
    alone = lock_of(project, "bundled").pins["libblas"].build.rpartition("_")[2]
    shutil.rmtree(project.folder / "images")
    project.matrix("conda: [numpy]\naxes: {blas: [blis, bundled]}")
    run_lock()
    assert lock_of(project, "bundled").pins["libblas"].build.rpartition("_")[2] == alone != "blis"


@pytest.fixture
def nightly(project, index):
    """A matrix whose nightly cell takes six from an index, where the third build broke the test."""

    def publish(build):
        index.add("companion", f"1.dev{build}")
        index.add("six", f"99.dev{build}", [f"companion==1.dev{build}"], f"BROKEN = {build >= 3}")

    for build in range(1, 5):
        publish(build)
    project.matrix(f"""
        pip: six
        axes:
          deps:
            stable: {{}}
            nightly: {{prerelease: true, relock: true, {on_index(index, "six", "companion")}}}
    """)
    project.tests("def test_works():\n    import six\n    assert not getattr(six, 'BROKEN', False)")
    return publish


@slow_in_docker
@pytest.mark.slow
def test_a_nightly_cell_is_locked_by_each_run_and_why_finds_the_build(
    project, run_lock, engine, index, nightly
):
    project.env["BENCHGRID_ENGINE"] = engine
    assert "Skipped nightly-" in run_lock()
    assert "Up to date: 1 of 1" in run_lock("--check")
    report = project.run("--locked", engine=engine, exit=1)
    (stored,) = report.folder.glob("images/*/")
    assert folder.read(stored).lock.pins["six"].version == "99.dev4"
    assert [path.name.partition("-")[0] for path in project.folder.glob("images/*/")] == ["stable"]

    index.add("six", "99.dev5")
    assert cause(project) == [
        {"name": "six", "passing": "99.dev2", "failing": "99.dev3"},
        {"name": "companion", "passing": "1.dev2", "failing": "1.dev3"},
    ]
    project.run("nightly", "--locked", engine=engine, exit=0)


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["stable", "nightly"])
def test_bisect_crosses_from_pypi_to_an_index_without_any_run(project, nightly, cell):
    ends = ["--package", "six", "--good", "1.16.0", "--bad", "99.dev4", "--cell", cell, "--json"]
    answer = json.loads(project.benchgrid("bisect", "tests/test_it.py::test_works", *ends, exit=0).stdout)
    assert (answer["before"], answer["after"], answer["exact"]) == ("99.dev2", "99.dev3", True)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["resolution: lowest", "constraints: constraints.txt"])
@pytest.mark.parametrize("old_fails", [True, False])
def test_why_finds_the_release_between_an_old_cell_and_a_new_one(project, index, key, old_fails):
    for release in range(1, 6):
        index.add(
            "library", f"{release}.0", [f"companion=={release}.0"], f"WORKS = {(release >= 3) == old_fails}"
        )
        index.add("companion", f"{release}.0")
        index.add("bystander", f"{release}.0")
    project.write("constraints.txt", "library==1.0\ncompanion==1.0\nbystander==1.0\n")
    project.matrix(f"""
        {on_index(index, "library", "companion", "bystander")}
        pip: [library>=1, bystander>=1]
        axes: {{deps: {{new: {{}}, old: {{{key}}}}}}}
    """)
    project.tests("def test_works():\n    import library\n    assert library.WORKS")
    project.run(exit=1)
    passing, failing = ("3.0", "2.0") if old_fails else ("2.0", "3.0")
    # Each release pins its companion, so the two cannot be parted.
    assert cause(project) == [
        {"name": name, "passing": passing, "failing": failing} for name in ("library", "companion")
    ]

    ends = ["--good", "5.0", "--bad", "1.0"] if old_fails else ["--good", "1.0", "--bad", "5.0"]
    shutil.rmtree(project.folder / "results")
    words = ["tests/test_it.py::test_works", "--package", "library", "--cell", "old", "--json", *ends]
    answer = json.loads(project.benchgrid("bisect", *words, exit=0).stdout)
    assert (answer["before"], answer["after"], list(answer["moved"])) == ("2.0", "3.0", ["companion"])


@pytest.mark.slow
def test_a_reproducer_of_a_nightly_failure_holds_the_runs_lock_and_builds(
    project, index, nightly, docker, tmp_path
):
    project.run("nightly", exit=1)
    index.add("six", "99.dev5")
    project.benchgrid("repro", "test_works", "--out", tmp_path / "repro", exit=0)
    assert "six==99.dev4" in (tmp_path / "repro/requirements.txt").read_text()
    assert index.url in (tmp_path / "repro/Dockerfile").read_text()

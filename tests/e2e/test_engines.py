"""What a cell is given, and kept from, in each engine."""

import os
import shlex
from pathlib import Path

import pytest
from support.git import git
from support.marks import slow_in_docker
from support.project import REPOSITORY, wait_until

UNREACHABLE = dict.fromkeys(["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"], "http://127.0.0.1:9")


def test_a_cell_is_sealed_from_the_host_and_a_second_run_needs_no_build_or_network(project, engine, tmp_path):
    (tmp_path / "leak").mkdir()
    (tmp_path / "leak/leaked.py").write_text("")
    outside = tmp_path / "outside.txt"
    outside.write_text("as it was")
    (project.folder / "link.txt").symlink_to(outside)
    project.matrix("env: {GREETING: 'a b; $(c)'}\npass_env: [TOKEN]")
    project.tests("""
        def test_python_path():
            with pytest.raises(ImportError):
                import leaked
        def test_site_packages():
            with pytest.raises(ImportError):
                import rich
        def test_variables():
            assert os.environ["OMP_NUM_THREADS"] == "1"
            assert os.environ["GREETING"] == "a b; $(c)"
            assert "OPENBLAS_CORETYPE" not in os.environ
        def test_passed_variable():
            print(os.environ["TOKEN"])
            assert os.environ["TOKEN"][::-1] == "terces-a"
        def test_writes():
            for name in ("tests/test_it.py", "link.txt", "new.txt", os.path.expanduser("~/new.txt")):
                open(name, "w").write("changed")
    """)
    host = {
        "PYTHONPATH": f"{tmp_path}/leak:{REPOSITORY}/orchestrator",
        "OMP_NUM_THREADS": "7",
        "OPENBLAS_CORETYPE": "Haswell",
        "TOKEN": "a-secret",
    }
    report = project.run(engine=engine, env=host, exit=0)
    assert list(report.outcomes().values()) == ["passed"] * 5
    assert report.cell["engine"] == engine
    assert "def test_writes" in (project.folder / "tests/test_it.py").read_text()
    assert outside.read_text() == "as it was"
    assert not (project.folder / "new.txt").exists()
    assert not any(b"a-secret" in path.read_bytes() for path in report.folder.rglob("*") if path.is_file())

    project.tests("def test_two(): pass")
    second = project.run(engine=engine, env=host | UNREACHABLE, exit=0)
    assert second.outcomes() == {"test_two": "passed"}
    assert "building" not in second.text
    assert "Locking" not in second.text
    assert report.cell["origin"]["environment"] == second.cell["origin"]["environment"]
    assert report.cell["origin"]["sources"] != second.cell["origin"]["sources"]


@pytest.mark.parametrize(("network", "interfaces"), [("off", False), ("on", True)])
def test_auto_takes_a_container_which_has_no_root_and_a_network_only_on_request(
    project, docker, network, interfaces
):
    project.matrix(f"network: {network}")
    project.tests(f"""
        import getpass, socket
        def test_user():
            assert os.getuid() != 0 and getpass.getuser() == "tester"
        def test_network():
            assert ("eth0" in os.listdir("/sys/class/net")) is {interfaces}
            assert socket.gethostbyname(socket.gethostname())
        def test_shared_memory():
            with open("/dev/shm/block", "wb") as block:
                block.write(bytes(200 * 2**20))
        def test_no_mount_of_the_checkout():
            assert "/project" not in open("/proc/self/mountinfo").read()
    """)
    report = project.run(engine="auto", exit=0)
    assert report.cell["engine"] == "docker"
    assert set(report.outcomes().values()) == {"passed"}


def test_auto_says_why_it_falls_back_and_what_local_cannot_give(project, tmp_path):
    project.matrix("apt: [jq]")
    project.tests("def test_one(): pass")
    report = project.run(engine="auto", env={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}, exit=0)
    assert report.cell["engine"] == "local"
    assert "Using the local engine: the Docker daemon at" in report.text
    assert "For containers, start Docker." in report.text
    assert "installs no apt packages (jq)" in report.text
    assert "the local engine cannot keep tests off the network" in report.cell["notes"]
    assert "network" not in report.text


def test_auto_passes_docker_over_if_the_base_cannot_be_had(project, docker):
    project.tests("def test_one(): pass")
    report = project.run(engine="auto", env={"BENCHGRID_BASE": "127.0.0.1:9/none:1"}, exit=0)
    assert report.cell["engine"] == "local"
    assert "127.0.0.1:9/none:1, which cannot be had" in report.text


def test_a_cell_gets_what_git_does_not_ignore_and_its_data(project):
    git(project.folder, "init", "-q")
    project.write(".gitignore", "*.secret\nweights/\n")
    for name in ("key.secret", "weights/a.bin", "untracked.txt"):
        project.write(name, "x")
    project.matrix(suites="{unit: {path: tests, data: weights}}")
    project.tests("""
        def test_files():
            assert os.path.exists("untracked.txt") and os.path.exists("weights/a.bin")
            assert not {"key.secret", ".git", "results"} & set(os.listdir())
    """)
    assert project.run(exit=0).cell["origin"]["sources"] == project.run(exit=0).cell["origin"]["sources"]


def test_ids_are_the_same_in_each_engine_for_awkward_paths_and_installed_modules(project, engine):
    project.write("mes tests é/test_à.py", "def test_ü(): pass")
    project.write(
        "sub/matrix.yaml",
        "suites: {own: ../mes tests é, installed: {pyargs: this_module}}\nimages: ../images\nenv: {PYTHONPATH: ..}",
    )
    project.write("sub/this_module/__init__.py", "")
    project.write("sub/this_module/test_x.py", "def test_x(): pass")
    report = project.run("-f", "sub/matrix.yaml", engine=engine, exit=0)
    assert [test["id"] for test in report.json["tests"]] == [
        "mes tests é/test_à.py::test_ü",
        "sub/this_module/test_x.py::test_x",
    ]


def test_the_printed_command_reruns_just_that_failure(project):
    project.matrix("axes: {mode: {a: {}, b: {env: {BROKEN: 1}}}}", suites="{one: tests, two: other}")
    project.write("other/test_other.py", "def test_other(): pass")
    project.tests("""
        @pytest.mark.parametrize("text", ["it's $HOME; *", "fine"])
        def test_text(text):
            assert text == "fine" or not os.environ.get("BROKEN")
    """)
    first = project.benchgrid("run", env={"BENCHGRID_ENGINE": "local"}, exit=1)
    assert project.report().statuses == {"a": "passed", "b": "failed"}
    command = first.stdout.partition("$ benchgrid ")[2].replace("\\\n", "").splitlines()[0]
    again = project.benchgrid(*shlex.split(command), exit=1)
    assert "Running b with the local engine" in again.text
    assert project.report().outcomes() == {"test_text[it's $HOME; *]": "failed"}


@slow_in_docker
def test_single_shows_output_while_the_test_still_runs(project, engine):
    project.tests("""
        def test_slow():
            print("half way")
            time.sleep(60)
    """)
    process = project.start("single", "--engine", engine)
    assert any("half way" in line for line in process.stdout)
    assert process.poll() is None
    process.terminate()
    assert process.wait(20) == 130


def test_cells_run_in_parallel_unless_jobs_says_otherwise(project, tmp_path):
    """Each cell waits a while for the other. Side by side both see the other, and in turn only the second does."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    project.tests("""
        def test_meet():
            place, deadline = os.environ["PLACE"], time.time() + float(os.environ["PATIENCE"])
            os.mkdir(f"{place}/{os.getpid()}")
            while len(os.listdir(place)) < 2 and time.time() < deadline:
                time.sleep(0.02)
            print(len(os.listdir(place)), os.environ["OMP_NUM_THREADS"])
    """)
    for jobs, patience, expected in (("2", 60, ["2 1", "2 1"]), ("1", 2, ["1 1", "2 1"])):
        (tmp_path / jobs).mkdir()
        project.matrix(f"axes: {{copy: [a, b]}}\nenv: {{PLACE: {tmp_path / jobs}, PATIENCE: {patience}}}")
        report = project.run("--jobs", jobs, exit=0)
        assert sorted(report.result("test_meet", cell)["output"].strip() for cell in "ab") == expected


def test_bytecode_is_shared_and_belongs_to_its_own_source(project, index):
    index.add("lib", "1.0", body="def where(): return where.__code__.co_filename")
    index.add("lib", "2.0", body="def where(): return where.__code__.co_filename")  # Of the same size.
    axis = "axes: {v: {one: {pip: lib==1.0}, two: {pip: lib==2.0}}}"
    project.matrix(f'indexes: {{own: {{url: "{index.url}", packages: lib}}}}\n{axis}')
    project.tests("""
        def test_it():
            import lib, pluggy
            assert lib.where() == lib.__file__
            assert pluggy.PluginManager.register.__code__.co_filename.startswith(sys.prefix)
            print(lib.__version__, sys.prefix)
    """)
    report = project.run("--jobs", "1", exit=0)
    versions, prefixes = zip(
        *(report.result("test_it", cell)["output"].split() for cell in ("one", "two")), strict=True
    )
    assert versions == ("1.0", "2.0")
    for module in ("__pycache__/turtle.*.pyc", "site-packages/pygments/lexers/__pycache__/ada.*.pyc"):
        one, two = (next(Path(prefix).glob(f"lib/python3.*/{module}")) for prefix in prefixes)
        assert one.samefile(two)


def test_absent_hardware_is_unavailable_and_an_error_only_under_strict(project):
    project.matrix("axes: {threads: [1, 999]}")
    project.tests("def test_one(): pass")
    report = project.run(exit=0)
    assert report.statuses == {"threads1": "passed", "threads999": "unavailable"}
    assert "needs 999 cores" in report.cells["threads999"]["reason"]
    assert project.run("--strict", exit=3).statuses == {"threads1": "passed", "threads999": "error"}
    assert "No test ran" in project.run("threads999", exit=3).text


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    """A cache that the next test finds cold and fills, and that the one after it empties."""
    return tmp_path_factory.mktemp("cache")


def test_two_runs_at_once_share_a_cold_cache(project, own_cache):
    project.matrix("pip: [six]")
    project.tests("def test_six():\n    import six")
    cold = {"BENCHGRID_CACHE": str(own_cache)}
    runs = [project.start("run", "--engine", "local", env=cold) for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert sum("building" in output for output in outputs) == 1
    assert len(list(project.folder.glob("results/*/report.json"))) == 2


def test_clean_spares_what_is_in_use_and_what_is_not_ours(project, own_cache):
    project.env["BENCHGRID_CACHE"] = str(own_cache)
    project.matrix("pip: [six]")
    theirs = own_cache / "envs/my-own-env"
    theirs.mkdir(parents=True)
    project.tests("def test_wait():\n    time.sleep(100)")
    run = project.start("run", "--engine", "local", "--out", "out")
    wait_until(lambda: "collected" in project.events("out"))
    assert "in use" in project.benchgrid("clean", "--engine", "local", exit=0).text
    assert len(list(theirs.parent.iterdir())) == 2
    run.terminate()
    run.wait()
    assert "kept" in project.benchgrid("clean", "--engine", "local", "--keep", "5G", exit=0).text
    assert "would go" in project.benchgrid("clean", "--engine", "local", "--dry-run", exit=0).text
    assert len(list(theirs.parent.iterdir())) == 2
    project.benchgrid("clean", "--engine", "local", exit=0)
    assert list(theirs.parent.iterdir()) == [theirs]

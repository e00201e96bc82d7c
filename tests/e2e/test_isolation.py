"""No run can change another: whatever a test does, the next trial gets exactly the lock."""

import os
import sys
from pathlib import Path

import pytest
from support.marks import slow_in_docker
from support.project import wait_until

WITHOUT_OVERLAYS = """
from benchgrid.cli import main
from benchgrid.engines.local import engine
engine.allows_overlays = lambda: False
main()
"""
VANDAL = """
    import mdurl, shutil
    def test_finds_the_lock_and_wrecks_it():
        folder = os.path.dirname(mdurl.__file__)
        assert not hasattr(mdurl, "PATCHED") and not os.path.exists(folder + "/planted.py")
        assert os.path.exists(folder + "/py.typed") and not os.path.exists(os.path.expanduser("~/left"))
        before = os.stat(mdurl.__file__)
        with open(mdurl.__file__, "r+") as file:
            file.write("PATCHED=1;")
        os.utime(mdurl.__file__, ns=(before.st_atime_ns, before.st_mtime_ns))
        shutil.rmtree(folder + "/__pycache__")
        os.remove(folder + "/py.typed")
        for path in (folder + "/planted.py", os.path.expanduser("~/left")):
            open(path, "w").close()
        assert "PATCHED" in open(mdurl.__file__).read()
"""


@pytest.fixture(params=["overlay", pytest.param("docker", marks=pytest.mark.slow), "copy"])
def isolation(request, project):
    """Gives the engine for each way in which a sandbox gets an environment of its own."""
    if request.param == "docker":
        request.getfixturevalue("docker")
        return "docker"
    if request.param == "copy":
        project.command = [sys.executable, "-c", WITHOUT_OVERLAYS]
    return "local"


def environment_of(project):
    return Path(project.benchgrid("build", "--engine", "local", exit=0).stdout.split()[-1])


@pytest.mark.slow
def test_an_edit_of_a_dependency_stays_out_of_another_project(project, engine):
    project.copy_suite("trust/poisoned-cache")
    for folder, exit in (("b", 1), ("a", 0), ("b", 1)):
        project.run("-f", f"{folder}/matrix.yaml", engine=engine, exit=exit)


@slow_in_docker
def test_what_a_command_installs_does_not_stay(project, engine):
    project.copy_suite("trust/install-persists")
    # It needs no network for a wheel that lies in the sources.
    install = "python -m pip install -q --no-index idna-3.10-py3-none-any.whl"
    project.wheel("idna", "3.10", {"idna/__init__.py": "__version__ = '3.10'"})
    suites = f"{{latest: {{command: '{install} && pytest tests'}}, unit: tests}}"
    project.matrix("pip: [idna==3.6, pip]", suites)
    outcomes = project.run(engine=engine, exit=1).outcomes()
    assert outcomes == {"latest": "passed", "test_must_fail": "failed"}
    project.benchgrid("shell", "--engine", engine, "--", *install.split(), exit=0)
    project.run("--strict", "--suite", "unit", engine=engine, exit=1)


def test_each_suite_repeat_and_shard_finds_the_lock(project, isolation):
    project.matrix("pip: [mdurl==0.1.2]", "{one: {path: tests, shards: 2}, two: tests/test_it.py}")
    project.tests(VANDAL)
    project.tests(VANDAL, "test_other.py")
    report = project.run("--repeat", 2, "--fresh", engine=isolation, exit=0)
    assert [test["results"]["default"]["runs"] for test in report.json["tests"]] == [2, 2, 2]


def test_the_suites_of_a_cell_still_share_their_sources(project, engine):
    project.matrix(suites="{makes: {command: echo made > data}, reads: {command: grep made data}}")
    project.run(engine=engine, exit=0)


@pytest.mark.slow
@pytest.mark.parametrize("hides_it", [False, True])
def test_an_edit_from_outside_is_found_and_undone_in_the_downloads_too(project, hides_it):
    project.matrix("pip: [wcwidth==0.2.13]")
    project.tests("import wcwidth\ndef test_it(): assert '#patched' not in open(wcwidth.__file__).read()")
    module = next(environment_of(project).glob("lib/*/site-packages/wcwidth/__init__.py"))
    before = module.stat()
    with module.open("r+") as file:
        file.write('#patched\n"""')
    if hides_it:
        os.utime(module, ns=(before.st_atime_ns, before.st_mtime_ns))
    # An environment that is installed later would link to the same download.
    project.matrix(f"pip: [wcwidth==0.2.13, {'six' if hides_it else 'mdurl'}]")
    project.run(exit=0)
    project.matrix("pip: [wcwidth==0.2.13]")
    project.run(exit=0)


def test_a_trial_during_which_the_environment_changed_is_an_error(project, tmp_path):
    project.matrix(f"pip: [wcwidth==0.2.13]\nenv: {{FLAG: {tmp_path}/flag}}", "{one: tests/a, two: tests/b}")
    project.tests(
        """
        def test_waits():
            open(os.environ["FLAG"], "w").close()
            while os.path.exists(os.environ["FLAG"]): time.sleep(0.02)
        """,
        "a/test_a.py",
    )
    project.tests("def test_later():\n with pytest.raises(ImportError): import planted", "b/test_b.py")
    site = next(environment_of(project).glob("lib/*/site-packages"))
    running = project.start("run", "--engine", "local", "--out", "results/one")
    wait_until((tmp_path / "flag").exists)
    (site / "planted.py").touch()
    (tmp_path / "flag").unlink()
    assert running.wait() == 3
    report = project.report("results/one")
    assert "planted.py is no longer as it was installed" in report.cell["reason"]
    assert report.outcomes()["test_later"] == "passed"


def test_a_test_cannot_write_to_the_cache_by_its_path(project):
    project.tests(f"""
        def test_it():
            with pytest.raises(OSError, match="Read-only"):
                open({project.env["BENCHGRID_CACHE"]!r} + "/downloads/planted", "w")
    """)
    project.run(exit=0)


@slow_in_docker
def test_a_package_that_hides_the_locked_one_is_a_broken_claim(project, engine):
    project.matrix("env: {PYTHONPATH: vendor}")
    project.tests("def test_it(): pass")
    project.write("vendor/iniconfig-0.1.dist-info/METADATA", "Name: iniconfig\nVersion: 0.1\n")
    assert "observed 0.1" in project.run(engine=engine, exit=3).cell["reason"]

    project.matrix()
    project.write("conftest.py", "import sys\nsys.path.insert(0, 'vendor')")
    assert "the tests ran with iniconfig 0.1" in project.run(engine=engine, exit=3).cell["reason"]

"""The machine's settings in real cells: each is recorded, can be changed without root, and is named as a cause."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from support.marks import slow_in_docker
from support.project import COMMAND

slow = pytest.mark.slow
needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
ON_ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *COMMAND]


@pytest.fixture
def project(project):
    project.env["BENCHGRID_ENGINE"] = "local"
    return project


def case(project, name):
    shutil.rmtree(project.folder / "images")
    project.copy_suite(f"causes/{name}")


def ask(project, *words, env=()):
    """Returns the answer of `why`, once its command has made the test fail in an ordinary shell."""
    answer = json.loads(project.benchgrid("why", *words, "--json", env=env, exit=0).stdout)
    project.command = COMMAND
    project.benchgrid(*shlex.split(answer["command"])[1:], exit=1)
    return answer


@slow_in_docker
def test_each_setting_reaches_the_tests(project, engine):
    project.tests("""
        import datetime, glob, multiprocessing, pathlib, resource, tempfile
        def test_inherited():
            assert (len(os.sched_getaffinity(0)), os.cpu_count()) == (1, 7)
            shown = subprocess.check_output("ulimit -n; ulimit -s; ulimit -v; umask", shell=True, text=True)
            assert shown.split() == ["300", "2048", "8388608", "0077"]
        def test_folders():
            assert not pathlib.Path.home().exists()
            assert " " in tempfile.mkdtemp()
        def test_clock():
            days = [datetime.date.today(), datetime.datetime.now(), datetime.datetime.fromtimestamp(time.time())]
            assert {day.strftime("%F") for day in days} == {time.strftime("%F")} == {"2024-02-29"}
        def test_listing(tmp_path):
            for name in "bdac":
                (tmp_path / name).touch()
            for paths in (os.listdir(tmp_path), glob.glob(f"{tmp_path}/*"), tmp_path.glob("*"), tmp_path.iterdir()):
                assert "".join(map(os.path.basename, paths)) == "dcba"
        def test_start_method():
            assert multiprocessing.get_context().get_start_method() == "spawn"
    """)
    settings = (
        "cpus=1 cpu_count=7 open_files=300 stack=2048K address_space=8G umask=0077 home=missing tmp=spaces"
    )
    settings += " clock=2024-02-29T12:00 listing=reversed start_method=spawn"
    options = [word for setting in settings.split() for word in ("--with", setting)]
    machine = project.run(*options, engine=engine, exit=0).cell["observed"]["machine"]
    assert (machine["cpus"], machine["stack"], machine["umask"]) == ("1", "2M", "077")
    assert machine.keys() >= {"user", "shm", "listing", "start_method", "load"}


@slow
def test_a_setting_that_the_machine_does_not_allow_is_an_error(project):
    project.tests("def test_it(): pass")
    assert "does not allow cpus=9999" in project.run("--with", "cpus=9999", exit=3).cell["reason"]


@slow
def test_a_busy_cpu_slows_the_tests_and_ends_with_them(project):
    project.tests("""
        def test_it():
            began, used = time.monotonic(), time.process_time()
            while time.process_time() - used < 0.3:
                pass
            assert time.monotonic() - began > 0.9
    """)
    project.run("--with", "load=busy", exit=0)
    assert subprocess.run(["pgrep", "-f", r"while \[ -e /proc/"]).returncode == 1


@slow
@needs_two_cpus
@pytest.mark.parametrize("command", [COMMAND, ON_ONE_CPU], ids=["with all", "with one"])
def test_one_cpu(project, command):
    case(project, "one-cpu")
    project.run(exit=0)
    project.command = ON_ONE_CPU
    assert "The machine's settings changed: cpus" in project.run(exit=1).text
    project.command = command
    answer = ask(project, "test_workers_return_copies")
    (change,) = answer["cause"]["changes"]
    assert (answer["verdict"], change["name"], change["failing"]) == ("machine", "cpus", "1")


@slow
@needs_two_cpus
def test_a_hunt_tries_one_cpu_and_a_reproducer_holds_it(project, docker, tmp_path):
    case(project, "one-cpu")
    project.run(exit=0)
    assert ask(project, "test_workers_return_copies", "--hunt")["factors"][0]["name"] == "cpus"
    shutil.rmtree(max((project.folder / "results").glob("2*")))
    project.benchgrid("repro", "test_workers_return_copies", "--out", tmp_path / "repro", exit=0)
    trial = json.loads((tmp_path / "repro/replay/trial.json").read_text())
    assert trial["instruments"] == {"machine": {"cpus": "1"}}


def copy_of_environment(project, folder):
    command = ["sh", "-c", 'cp -a "$(dirname "$(command -v python)")/.." "$0"', folder]
    project.benchgrid("shell", "--", *command, exit=0)
    return folder / "bin/python"


@slow
@pytest.mark.parametrize("is_asked_there", [True, False])
def test_a_file_in_the_home(project, tmp_path, is_asked_there):
    case(project, "home-rc")
    project.run(exit=0)
    python, home = copy_of_environment(project, tmp_path / "environment"), tmp_path / "home"
    for name, text in {
        ".config/matplotlib/matplotlibrc": "toolbar: toolmanager",
        ".config/a": "",
        "b": "",
    }.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    report = project.run("--python", python, engine="current", env={"HOME": str(home)}, exit=1)
    assert "matplotlibrc" not in project.events(report.folder)

    (tmp_path / "other").mkdir()
    answer = ask(project, "test_settings", env={"HOME": str(home if is_asked_there else tmp_path / "other")})
    file = str(home / ".config/matplotlib/matplotlibrc")
    assert answer["factors"] == [{"kind": "machine", "name": "home", "passing": None, "failing": file}]
    assert f"--python {python}" in answer["command"]


@slow
@pytest.mark.parametrize("has_it", ["failing", "passing"])
def test_a_package_that_only_one_side_has(project, tmp_path, has_it):
    project.tests("""
        import importlib.util
        def test_it(request):
            has_plugin = request.config.pluginmanager.has_plugin("timeout")
            assert has_plugin == bool(importlib.util.find_spec("pytest_timeout"))
            assert has_plugin == (os.environ["HAS_IT"] == "passing")
    """)
    project.matrix(f"env: {{HAS_IT: {has_it}}}")
    python = copy_of_environment(project, tmp_path / "environment")
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "-q",
        "--python",
        python,
        "pytest-timeout",
        "six",
    ]
    subprocess.run(install, check=True)
    runs = [((), "local"), (("--python", python), "current")]
    for exit, (options, engine) in enumerate(runs if has_it == "failing" else runs[::-1]):
        project.run(*options, engine=engine, exit=exit)
    answer = ask(project, "test_it")
    (factor,) = answer["factors"]
    assert (answer["verdict"], factor["name"], bool(factor[has_it])) == ("machine", "pytest-timeout", True)


@slow
def test_a_version_in_the_users_own_environment(project, tmp_path):
    project.tests("def test_it():\n    import idna\n    assert idna.__version__ not in ('3.8', '3.9')")
    project.matrix("pip: [idna]\nconstraints: pins.txt")
    project.write("pins.txt", "idna==3.6")
    project.run(exit=0)
    python = copy_of_environment(project, tmp_path / "environment")
    subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", python, "idna==3.9"], check=True
    )
    project.run("--python", python, engine="current", exit=1)
    assert ask(project, "test_it")["cause"] == {
        "changes": [{"name": "idna", "passing": "3.7", "failing": "3.8"}]
    }


@slow
def test_hypothesis_is_a_generator_and_each_repeat_starts_afresh(project):
    case(project, "drawn-example")
    project.tests("""
        from hypothesis import given, strategies
        class TestMethods:
            @given(strategies.booleans())
            def test_method(self, value): pass
    """)
    report = project.run("--repeat", 60, exit=1)
    assert report.result("test_third_moment_vanishes")["failures"] < 30
    assert report.outcomes()["test_method"] == "passed"
    answer = ask(project, "test_third_moment_vanishes")
    assert (answer["verdict"], answer["cause"]["generators"]) == ("seed", ["hypothesis"])
    assert answer["cause"]["failures"] < answer["cause"]["runs"] / 2


@slow
@pytest.mark.parametrize("is_a_strangers", [False, True])
def test_a_package_that_the_interpreter_has_lost(project, tmp_path, is_a_strangers):
    project.tests("def test_it():\n    import six")
    python = copy_of_environment(project, tmp_path / "environment")
    uv = [sys.executable, "-m", "uv", "pip", "-q"]
    subprocess.run([*uv, "install", "--python", python, "--link-mode=copy", "six==1.16.0"], check=True)
    if is_a_strangers:
        (metadata,) = (tmp_path / "environment").glob("lib/python3.12/*/six-*/METADATA")
        metadata.write_text(metadata.read_text() + "Ours is private.")
    project.run("--python", python, engine="current", exit=0)
    subprocess.run([*uv, "uninstall", "--python", python, "six"], check=True)
    project.run("--python", python, engine="current", exit=1)
    answer = json.loads(project.benchgrid("why", "test_it", "--json").stdout)
    if is_a_strangers:
        assert (answer["verdict"], "another six 1.16.0" in answer["untested"][0]) == ("inconclusive", True)
    else:
        assert answer["factors"] == [{"kind": "machine", "name": "six", "passing": "1.16.0", "failing": None}]

"""`why`, `bisect`, `repro`, `shell` and `capture`, on failures whose causes are known."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import wait_until
from support.release import keys_of, released_output

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines.docker import buildx
from benchgrid.engines.protocol import Build
from benchgrid.hardware.host import this_machine


def why(project, test, *words, exit=0, shows=True):
    answer = json.loads(project.benchgrid("why", test, "--json", *words, exit=exit).stdout)
    if shows:
        project.benchgrid(*shlex.split(answer["command"])[1:], exit=1)
    return answer


def bisect(project, test, *words, exit=0):
    return json.loads(project.benchgrid("bisect", test, "--json", *words, exit=exit).stdout)


@pytest.fixture
def project(project):
    project.env["BENCHGRID_ENGINE"] = "local"
    return project


@pytest.mark.slow
def test_one_polluter_among_a_thousand_takes_at_most_twenty_processes(project, tmp_path):
    project.write("conftest.py", f"open({str(tmp_path / 'log')!r}, 'a').write('.')")
    project.tests(
        """
        @pytest.mark.parametrize("n", range(1000))
        def test_n(n):
            if n == 617:
                sys.polluted = True
    """,
        "test_a.py",
    )
    project.tests("def test_victim():\n    assert not hasattr(sys, 'polluted')", "test_b.py")
    project.run(exit=1)
    (tmp_path / "log").write_text("")
    answer = why(project, "test_victim", shows=False)
    assert (answer["verdict"], answer["cause"]) == (
        "order",
        {"tests": ["tests/test_a.py::test_n[617]"], "state": []},
    )
    assert len((tmp_path / "log").read_text()) == answer["processes"]
    # The follow-ups on the cause begin with a look at the state.
    (journal,) = project.folder.glob("results/*/experiments/events.jsonl")
    instruments = [json.loads(line)["trial"].get("instruments") for line in journal.read_text().splitlines()]
    assert instruments.index(["state"]) <= 20


@pytest.mark.slow
def test_a_pair_of_polluters_and_a_polluting_import_are_found(project):
    project.tests(
        """
        @pytest.mark.parametrize("n", range(8))
        def test_n(n):
            open(f"marker{n}", "w")
        def test_needs_two():
            assert not (os.path.exists("marker1") and os.path.exists("marker6"))
        def test_needs_an_import():
            assert "LEAK" not in os.environ
    """,
        "test_a.py",
    )
    project.tests("def test_b(): pass", "test_b.py")
    project.tests("os.environ['LEAK'] = '1'\ndef test_c(): pass", "test_c.py")
    project.run(exit=1)
    assert why(project, "test_needs_two")["cause"] == {
        "tests": [f"tests/test_a.py::test_n[{n}]" for n in (1, 6)],
        "state": [],
    }
    assert why(project, "test_needs_an_import")["cause"] == {
        "tests": ["tests/test_c.py"],
        "state": [{"name": "LEAK", "passing": None, "failing": "1"}],
    }


@pytest.mark.skipif(this_machine().isa not in ("avx2", "avx512"), reason="needs an x86-64 CPU with AVX2")
@pytest.mark.slow
def test_the_blas_is_named_for_the_numerics(project):
    project.copy_suite("numerics")
    with (project.folder / "matrix.yaml").open("a") as matrix:
        matrix.write("isa: avx2\n")
    project.run(exit=1)
    answer = why(project, "test_explained_by_mkl")
    assert (answer["verdict"], answer["cause"]) == (
        "axis",
        {"changes": [{"name": "blas", "passing": "openblas", "failing": "mkl"}]},
    )


@pytest.mark.slow
def test_each_remaining_verdict_is_given_where_it_is_true(project, tmp_path):
    project.matrix(f"env: {{ONCE: {tmp_path}/once}}")
    project.tests("""
        import random
        def test_always():
            assert False
        def test_threads():
            assert os.environ["OMP_NUM_THREADS"] != "1"
        def test_flaky():
            assert random.SystemRandom().random() > 0.2
        def test_spoils_itself():
            assert not hasattr(sys, "spoilt")
            sys.spoilt = True
        def test_once():
            first = not os.path.exists(os.environ["ONCE"])
            open(os.environ["ONCE"], "w")
            assert not first
    """)
    run = project.run("--repeat", "100", exit=1).folder
    assert why(project, "test_always", "--run", run, shows=False)["verdict"] == "always"
    assert why(project, "test_threads", "--run", run, shows=False)["cause"]["changes"] == [
        {"name": "threads", "passing": "2", "failing": "1"}
    ]
    flaky = why(project, "test_flaky", "--run", run, shows=False)
    assert flaky["verdict"] == "flaky"
    assert 0 < flaky["cause"]["failures"] < flaky["cause"]["runs"]
    assert why(project, "test_once", "--run", run, exit=1, shows=False)["verdict"] == "not-reproduced"
    assert why(project, "test_spoils_itself", "--run", run)["cause"] == {
        "tests": ["tests/test_it.py::test_spoils_itself"],
        "state": [],
    }
    assert "fits 5 tests" in project.benchgrid("why", "test_", "--run", run, exit=2).text


@pytest.mark.slow
def test_why_uses_the_interpreter_of_the_run(project):
    project.tests("def test_it():\n    assert sys.prefix == os.environ['OURS']")
    project.env["OURS"] = sys.prefix
    environment = project.benchgrid("build", exit=0).stdout.split()[-1]
    project.run("--python", environment, engine="current", exit=1)
    assert why(project, "test_it", shows=False)["verdict"] == "always"
    other = why(project, "test_it", "--python", sys.executable, "--budget", "5s", exit=1, shows=False)
    assert other["verdict"] in ("not-reproduced", "inconclusive")


@pytest.mark.slow
def test_a_hash_seed_is_found(project):
    project.matrix("env: {PYTHONHASHSEED: 1}")
    project.tests("""
        def test_hash():
            command = [sys.executable, "-c", "print(hash('a'))"]
            assert hash("a") != int(subprocess.check_output(command, env={"PYTHONHASHSEED": "1"}))
    """)
    project.run(exit=1)
    assert why(project, "test_hash")["cause"]["changes"] == [
        {"name": "PYTHONHASHSEED", "passing": "2", "failing": "1"}
    ]


@pytest.mark.slow
def test_why_keeps_to_its_budget_and_goes_on_without_repeating(project, tmp_path):
    log = tmp_path / "log"
    project.write("conftest.py", f"open({str(log)!r}, 'a').write('.')")
    project.tests("""
        @pytest.mark.parametrize("n", range(30))
        def test_n(n):
            os.environ[f"RAN{n}"] = ""
        def test_victim():
            assert "RAN7" not in os.environ
    """)
    project.run(exit=1)
    log.write_text("")
    stopped = why(project, "test_victim", "--budget", "2s", exit=1, shows=False)
    assert stopped["verdict"] == "inconclusive"
    assert "the time ran out" in stopped["untested"][-1]
    so_far = len(log.read_text())
    process = project.start("why", "test_victim")
    wait_until(lambda: len(log.read_text()) > so_far + 2)
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 130
    answer = why(project, "test_victim", shows=False)
    assert answer["cause"] == {
        "tests": ["tests/test_it.py::test_n[7]"],
        "state": [{"name": "RAN7", "passing": None, "failing": ""}],
    }
    assert len(log.read_text()) <= answer["processes"] + 2


@pytest.fixture
def library(project, index):
    """Breaks in 5 and is fixed in 9. Release 8 is yanked, 3 cannot be installed, and 4 fails in another way."""
    for release in range(1, 11):
        body = "raise ImportError" if release == 4 else f"WORKS = {not 5 <= release < 9}"
        index.add("companion", f"{release}.0")
        index.add(
            "library",
            f"{release}.0",
            [f"companion=={99 if release == 3 else release}.0"],
            body,
            yanked=release == 8,
        )
    project.tests("def test_works():\n    import library\n    assert library.WORKS")
    return f'indexes: {{own: {{url: "{index.url}", packages: [library, companion]}}}}\n'


WORKS = ["tests/test_it.py::test_works", "--package", "library"]


def test_bisect_reports_a_range_and_leaves_the_locks_alone(project, library):
    project.matrix(f"{library}pip: [library, companion==10.0]")
    project.benchgrid("lock", exit=0)
    locks = {path: path.read_bytes() for path in project.folder.glob("images/*/*")}
    broke = bisect(project, *WORKS, "--good", "2.0", "--bad", "5.0")
    assert [broke[key] for key in ("before", "after", "change", "exact")] == ["2.0", "5.0", "broke", False]
    assert keys_of(released_output("bisect")) - keys_of(broke) == set()
    assert sorted(broke["skipped"]) == ["3.0", "4.0"]
    assert broke["moved"] == {"companion": {"before": "2.0", "after": "5.0"}}
    assert locks == {path: path.read_bytes() for path in project.folder.glob("images/*/*")}


@pytest.mark.slow
def test_bisect_reports_fixes_and_bad_ends(project, library):
    project.matrix(f"{library}pip: [library, companion==10.0]")
    broke = bisect(project, *WORKS, "--good", "1.0", "--bad", "7.0")
    assert (broke["before"], broke["after"]) == ("2.0", "5.0")
    fixed = bisect(project, "test_works", *WORKS[1:], "--good", "10.0", "--bad", "7.0")
    assert [fixed[key] for key in ("before", "after", "change", "exact", "yanked")] == [
        "8.0",
        "9.0",
        "fixed",
        True,
        ["8.0"],
    ]
    assert (
        "does not fail at library 10.0"
        in bisect(project, *WORKS, "--good", "2.0", "--bad", "10.0", exit=1)["remarks"][0]
    )
    assert "Near it are" in project.benchgrid("bisect", *WORKS, "--good", "2.5", "--bad", "7.0", exit=2).text


@pytest.mark.slow
def test_why_follows_an_axis_down_to_the_release(project, library):
    project.matrix(f"{library}axes: {{lib: {{old: {{pip: library==6.0}}, new: {{pip: library==10.0}}}}}}")
    project.run(exit=1)
    answer = why(project, "test_works")
    assert (answer["verdict"], answer["cause"]) == (
        "package",
        # Each release of the library needs its own of the companion.
        {
            "changes": [
                {"name": name, "passing": "9.0", "failing": "8.0"} for name in ("library", "companion")
            ]
        },
    )


def test_an_end_that_conda_forge_has_not_built_for_this_python_is_refused_with_others(project):
    project.matrix("blas: openblas")
    project.tests("def test_one(): pass")
    ends = ["--package", "numpy", "--good", "1.25.2", "--bad", "2.0.0"]
    message = project.benchgrid("bisect", "tests/test_it.py::test_one", *ends, exit=2).text
    assert "no build of it for Python 3.12" in message
    assert "1.26.0" in message


@pytest.mark.slow
def test_bisect_by_date_names_the_day_and_what_changed_on_it(project):
    project.matrix("python: 3.11\npip: [six]")
    project.tests("def test_six():\n    import six\n    assert six.__version__ == '1.16.0'")
    answer = bisect(project, "tests/test_it.py::test_six", "--good", "2024-12-02", "--bad", "2024-12-05")
    assert (answer["package"], answer["before"], answer["after"]) == (None, "2024-12-03", "2024-12-04")
    assert answer["moved"]["six"] == {"before": "1.16.0", "after": "1.17.0"}


def test_a_reproducer_moved_elsewhere_fails_with_docker_alone(
    project, docker, docker_command, tmp_path, monkeypatch
):
    project.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"')
    project.write("src/mine/__init__.py", "")
    project.matrix("""project: .\nenv: {WORDS: "it's $(x)\\nRUN false"}""")
    project.tests(
        """
        import mine
        def test_victim():
            assert os.environ["WORDS"] == "it's $(x)\\nRUN false", "the variable was mangled"
            assert not hasattr(sys, "polluted"), "polluted"
    """,
        "test_b.py",
    )
    project.tests("def test_polluter():\n    sys.polluted = True", "test_a.py")
    project.run(engine="docker", exit=1)
    project.benchgrid("repro", "test_victim", "--engine", "docker", exit=0)
    assert "exists already" in project.benchgrid("repro", "test_victim", exit=2).text
    moved = shutil.move(project.folder / "repro", tmp_path / "elsewhere")
    shutil.rmtree(project.folder)
    assert "test_polluter" in Path(moved, "README.md").read_text()

    options = [
        "--network=host",
        f"--build-arg=BASE={project.env['BENCHGRID_BASE']}",
        f"--secret=id=ca,src={settings.ca_bundle()}",
    ]
    options += [f"--build-arg={name}={value}" for name, value in settings.mirrors().items()]
    monkeypatch.setenv("BENCHGRID_CACHE", project.env["BENCHGRID_CACHE"])
    with buildx.command(Build(tmp_path / "buildx.log", Cancel(), print)) as builder:
        subprocess.run([*builder, "build", *options, "--tag=benchgrid-test-repro", moved], check=True)
    shown = subprocess.run(["docker", "run", "--rm", "benchgrid-test-repro"], capture_output=True, text=True)
    docker.remove_image("benchgrid-test-repro")
    assert shown.returncode == 1
    assert "AssertionError: polluted" in shown.stdout


def test_a_shell_is_inside_the_cell(project, engine, request):
    if engine == "docker":
        request.getfixturevalue("docker_command")
    project.matrix("env: {GREETING: hello}")
    project.tests("def test_one(): pass")
    script = 'echo "$GREETING $OMP_NUM_THREADS"; python -m pytest -v; rm -r tests; exit 7'
    done = project.benchgrid("shell", "--engine", engine, "--", "sh", "-c", script, exit=7)
    assert done.stdout.startswith("hello 1\n")
    assert "/src\n" in done.stdout.partition("rootdir: ")[2].splitlines(keepends=True)[0]
    assert "1 passed" in done.stdout
    assert (project.folder / "tests").exists()


def test_a_captured_environment_can_be_rebuilt(project):
    project.matrix("python: 3.11\nblas: openblas\npip: [six==1.15.0]")
    project.tests("def test_one(): pass")
    original = project.run(exit=0).cell["observed"]
    environment = project.benchgrid("build", exit=0).stdout.split()[-1]
    (project.folder / "matrix.yaml").unlink()
    shutil.rmtree(project.folder / "images")
    project.benchgrid("capture", "--python", environment, "--out", "matrix.yaml", exit=0)
    assert str(Path(environment).parent) not in (project.folder / "matrix.yaml").read_text()
    rebuilt = project.run(exit=0).cell["observed"]
    assert (rebuilt["packages"], rebuilt["blas"]) == (original["packages"], "openblas")

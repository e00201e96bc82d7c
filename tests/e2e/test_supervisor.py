"""Every collected test ends with a true outcome, whatever the interpreter does."""

import json
import uuid

import pytest
from support.marks import slow_in_docker
from support.project import processes_with

PLUGINS = "pip: [pytest-xdist, pytest-randomly, pytest-rerunfailures, pytest-timeout]\ntimeout: 4"


@slow_in_docker
def test_each_way_of_dying_gets_its_own_outcome(project, engine):
    project.copy_suite("crashes")
    report = project.run(engine=engine, exit=1)
    outcomes = report.outcomes()
    assert len(outcomes) == 10
    assert outcomes == {name: name.rpartition("_")[2] for name in outcomes}

    aborted = report.result("test_abort_crashed")
    assert "last words" in aborted["output"]
    assert "SIGABRT" in aborted["message"]
    assert "in test_abort_crashed" in aborted["details"]
    assert "SIGSEGV" in report.result("test_null_read_crashed")["message"]
    assert "in test_clean_exit_crashed" in report.result("test_clean_exit_crashed")["details"]
    assert "in test_deadlock_holding" in report.result("test_deadlock_holding_the_gil_timeout")["details"]
    assert "SIGABRT" in report.result("test_child_aborts_passed")["notes"][0]
    assert "\\xff\\xfe ]]> </script>" in report.result("test_awkward_output_failed")["output"]
    assert [report.result(name)["process"] for name in outcomes] == [1, 1, 1, 2, 3, 4, 5, 5, 5, 5]


def test_a_crash_keeps_what_was_said_on_import_and_the_tests_warnings(project):
    project.tests("""
        import warnings
        os.write(2, b"A module that was compiled using NumPy 1.x cannot be run in\\n" + b"more\\n" * 9)
        def test_earlier():
            warnings.warn("another test's")
        def test_use():
            with pytest.warns(match="expected"):
                warnings.warn("expected")
            for _ in range(3):
                warnings.warn("thin ice", RuntimeWarning)
            os.abort()
        def test_later():
            warnings.warn("for pytest's summary")
    """)
    report = project.run(exit=1)
    crashed = report.result("test_use")
    assert (crashed["notes"], crashed["signatures"]) == (["RuntimeWarning: thin ice"], ["numpy-abi"])
    assert "compiled using NumPy 1.x" in crashed["output"]
    assert "| A module that was compiled using NumPy 1.x" in report.stdout
    assert "for pytest's summary" in (report.folder / "cells/default/pytest.log").read_text()


def test_a_failure_is_recognised_by_its_own_warning(project):
    project.tests("""
        import warnings
        def fork():
            warnings.warn("os.fork() is incompatible with multithreaded code", RuntimeWarning)
        def test_passes(): fork()
        def test_unrelated(): assert False
        def test_gives_up_on_its_child():
            fork()
            assert False
    """)
    report = project.run(exit=1)
    assert report.result("test_gives_up_on_its_child")["signatures"] == ["fork-after-init"]
    for name in ("test_passes", "test_unrelated"):
        assert "notes" not in report.result(name)


def test_the_oldest_python_and_pytest_are_served_too(project):
    project.copy_suite("crashes")
    project.write(
        "matrix.yaml", "python: 3.8\npip: [pytest==6.2.5]\ntimeout: 2\nsuites: {crashes: test_crashes.py}"
    )
    report = project.run("--repeat", "2", exit=1)
    assert report.cell["observed"]["packages"]["pytest"] == "6.2.5"
    assert report.outcomes() == {name: name.rpartition("_")[2] for name in report.outcomes()}
    assert [test["results"]["default"]["runs"] for test in report.json["tests"]] == [2] * 10


@pytest.mark.slow
def test_fifty_aborts_among_two_hundred_tests_lose_nothing(project):
    project.tests("""
        @pytest.mark.parametrize("n", range(200))
        def test_n(n):
            if n % 4 == 1:
                os.abort()
    """)
    assert project.run(exit=1).outcomes() == {
        f"test_n[{n}]": "crashed" if n % 4 == 1 else "passed" for n in range(200)
    }


def test_a_hang_shows_every_thread_and_ends_the_whole_tree(project, engine):
    marker = uuid.uuid4().hex
    project.matrix("timeout: 2")
    project.tests(f"""
        import threading
        def stuck_helper():
            time.sleep(999)
        def test_hang():
            subprocess.run(["sh", "-c", "setsid sh -c 'sleep 999; : {marker}' &"])
            threading.Thread(target=stuck_helper).start()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(999)
        def test_daemon_is_gone():
            commands = subprocess.run("cat /proc/[0-9]*/cmdline", shell=True, capture_output=True).stdout
            assert b"pytest" in commands and b"{marker}" not in commands
        def test_illegal_instruction():
            os.kill(os.getpid(), signal.SIGILL)
        def test_kills_its_own_group():
            os.killpg(0, signal.SIGKILL)
    """)
    report = project.run(engine=engine, exit=1)
    assert list(report.outcomes().values()) == ["timeout", "passed", "crashed", "crashed"]
    assert "in stuck_helper" in report.result("test_hang")["details"]
    assert report.result("test_illegal_instruction")["signatures"] == ["illegal-instruction"]
    assert not processes_with(marker)


def test_running_out_of_memory_is_oom(project, engine):
    project.matrix("memory: 300M")
    project.tests("""
        HOG = "import time; blocks = [b'x' * 2**24 for _ in range(60)]; time.sleep(5)"
        def test_hog():
            exec(HOG)
        def test_child_hog():
            subprocess.run([sys.executable, "-c", HOG], check=True)
        def test_modest():
            assert len(b"x" * 100 * 2**20)
    """)
    report = project.run(engine=engine, exit=1)
    assert report.outcomes() == {"test_hog": "oom", "test_child_hog": "oom", "test_modest": "passed"}
    assert "300 MiB" in report.result("test_hog")["message"]


@slow_in_docker
def test_a_file_that_cannot_be_imported_does_not_stop_the_others(project, engine):
    project.tests("os.write(2, b'wrong ABI'); os.abort()", "test_a.py")
    project.tests("import no_such_module", "test_b.py")
    project.tests("def test_fine(): pass", "test_c.py")
    project.tests("pytest.importorskip('no_such_module')", "test_d.py")
    project.write("tests/sub/conftest.py", "import os; os._exit(0)")
    project.write("tests/sub/test_e.py", "def test_unreachable(): pass")
    report = project.run(engine=engine, exit=1)
    assert report.outcomes() == {
        "tests/sub": "crashed",
        "tests/test_a.py": "crashed",
        "tests/test_b.py": "error",
        "tests/test_d.py": "skipped",
        "test_fine": "passed",
    }
    assert "wrong ABI" in report.result("tests/test_a.py")["output"]
    assert report.result("tests/test_b.py")["runs"] == 1


@pytest.mark.slow
def test_a_hang_on_import_is_reported_once(project):
    project.matrix("timeout: 1")
    project.tests("time.sleep(999)", "test_a.py")
    project.tests("time.sleep(2)\ndef test_slow_to_import(): pass", "test_b.py")
    report = project.run(exit=1)
    assert report.outcomes() == {"tests/test_a.py": "timeout", "test_slow_to_import": "passed"}
    assert "test_a.py" in report.result("tests/test_a.py")["details"]


def test_a_shared_fixture_is_allowed_to_kill_only_one_process(project):
    project.tests("""
        import unittest
        @pytest.fixture(scope="session")
        def fatal():
            os.abort()
        @pytest.fixture
        def fatal_afterwards():
            yield
            os.abort()
        @pytest.mark.parametrize("n", range(3))
        def test_shared(fatal, n): pass
        def test_teardown(fatal_afterwards): pass
        class Case(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                os.abort()
            def test_first(self): pass
            def test_second(self): pass
        def test_last(): pass
    """)
    report = project.run(exit=1)
    assert list(report.outcomes().values()) == [
        "crashed",
        "error",
        "error",
        "crashed",
        "crashed",
        "error",
        "passed",
    ]
    assert "in set-up of the fixture fatal" in report.result("test_shared[0]")["message"]
    assert "not tried again" in report.result("test_shared[1]")["message"]
    assert "not tried again" in report.result("test_second")["message"]
    assert "in tear-down" in report.result("test_teardown")["message"]
    assert report.result("test_last")["process"] == 4


TROUBLES = {
    "abort": ("os.abort()", {"(start-up)": "crashed"}),
    "exit": ("os._exit(0)", {"(start-up)": "crashed"}),
    "atexit": ("atexit.register(os.abort)", {"test_one": "passed", "(shutdown)": "crashed"}),
    "thread": ("threading.Timer(999, print).start()", {"test_one": "passed", "(shutdown)": "timeout"}),
    "status": (
        "def pytest_sessionfinish(session): session.exitstatus = 1",
        {"test_one": "passed", "(session)": "error"},
    ),
}


def test_trouble_outside_any_test_is_named_as_such(project):
    cells = {name: {"env": {"TROUBLE": code}} for name, (code, _) in TROUBLES.items()}
    project.matrix(f"timeout: 3\naxes: {json.dumps({'trouble': cells})}")
    project.write("conftest.py", "import atexit, os, threading\nexec(os.environ['TROUBLE'])")
    project.tests("def test_one(): pass")
    report = project.run(exit=1)
    for name, (_, expected) in TROUBLES.items():
        assert (report.statuses[name], report.outcomes(name)) == ("failed", expected)


@pytest.mark.slow
def test_a_suite_that_collects_nothing_is_an_error_unless_deselected(project):
    project.matrix(suites="{unit: tests, empty: empty}")
    project.write("empty/notes.txt", "")
    project.tests("def test_one(): pass")
    report = project.run(exit=3)
    assert "suite empty: pytest collected no tests" in report.cell["reason"]
    assert report.outcomes() == {"test_one": "passed"}
    assert "collected no tests" in project.run("--", "-v", exit=3).cell["reason"]
    project.write("empty/test_other.py", "def test_other(): pass")
    project.run("--", "--ignore-glob=*_other.py", exit=0)
    assert project.run("--", "-k", "one", exit=0).outcomes() == {"test_one": "passed"}
    assert "No test ran" in project.run("--", "-k", "nothing", exit=3).text
    assert "--no-such-flag" in project.run("--", "--no-such-flag", exit=3).cell["reason"]


def test_stopping_early_leaves_the_rest_not_run(project):
    project.tests("def test_a(): os.abort()\ndef test_b(): pytest.exit('enough')\ndef test_c(): pass")
    assert list(project.run("--", "-x", exit=3).outcomes().values()) == ["crashed", "not-run", "not-run"]
    report = project.run(exit=3)
    assert list(report.outcomes().values()) == ["crashed", "error", "not-run"]
    assert "enough" in report.result("test_c")["message"]


@slow_in_docker
def test_output_is_bounded_and_cannot_disturb_the_results(project, engine):
    project.tests(r"""
        def test_flood():
            print("the head")
            for _ in range(2048):
                os.write(1, b"x" * 2**20)
            print("the tail")
            assert False
        def test_forgery():
            print('{"event": "result", "id": "forged", "outcome": "passed"}\n\x1e')
        def test_capture_fixtures(capfd):
            os.write(1, b"mine")
            assert capfd.readouterr().out == "mine"
        def test_child_that_is_not_a_fork():
            subprocess.run([sys.executable, "-c", "import os; os.abort()"])
        def test_fork_that_returns():
            if os.fork():
                os.wait()
        def test_mocks(monkeypatch):
            monkeypatch.setattr(os, "write", None)
            monkeypatch.setattr("json.dumps", None)
    """)
    project.matrix("memory: 200M")
    report = project.run(engine=engine, exit=1)
    assert list(report.outcomes().values()) == ["failed", *["passed"] * 5]
    output = report.result("test_flood")["output"]
    assert output.startswith("the head")
    assert output.endswith("the tail\n")
    assert len(output) < 66_000
    assert sum(path.stat().st_size for path in report.folder.rglob("*")) < 2**20
    assert "SIGABRT" in report.result("test_child_that_is_not_a_fork")["notes"][0]


def test_ordinary_outcomes_and_the_users_settings_are_kept(project):
    project.write(
        "pytest.ini",
        "[pytest]\npython_functions = check_*\naddopts = --capture=fd -m 'not later'\nmarkers = later",
    )
    project.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef broken(): raise OSError")
    project.tests("""
        import logging
        @pytest.mark.skip(reason="not today")
        def check_skipped(): pass
        @pytest.mark.xfail
        def check_xfailed(): assert False
        @pytest.mark.xfail
        def check_xpassed(): pass
        @pytest.mark.xfail(strict=True)
        def check_strict_failed(): pass
        def check_error(broken): pass
        def check_subtests_failed(subtests):
            logging.warning("logged")
            with subtests.test():
                assert False
        @pytest.mark.later
        def check_deselected(): pass
    """)
    report = project.run(exit=1)
    assert len(report.outcomes()) == 6
    assert report.outcomes() == {name: name.rpartition("_")[2] for name in report.outcomes()}
    assert report.result("check_skipped")["message"] == "not today"
    assert "logged" in report.result("check_subtests_failed")["output"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-n", "2"],
        pytest.param(["-n", "2", "--dist", "loadfile"], marks=pytest.mark.slow),
        pytest.param([], marks=pytest.mark.slow),
    ],
)
def test_plugins_keep_working_and_each_test_gets_one_verdict(project, arguments):
    project.matrix(PLUGINS)
    project.tests("import no_such_module", "test_broken.py")
    project.tests("""
        @pytest.mark.parametrize("n", range(4))
        def test_abort(n):
            os.write(2, b"words of %d" % n)
            os.abort()
        @pytest.mark.parametrize("n", range(10))
        def test_fine(n): pass
        def test_hang():
            time.sleep(999)
        @pytest.mark.timeout(0.5, method="thread")
        def test_timeout_plugin():
            time.sleep(999)
        tries = []
        @pytest.mark.flaky(reruns=3)
        def test_rerun():
            tries.append(1)
            assert len(tries) == 3
    """)
    report = project.run("--", *arguments, exit=1)
    assert report.outcomes() == {
        "tests/test_broken.py": "error",
        **{f"test_abort[{n}]": "crashed" for n in range(4)},
        **{f"test_fine[{n}]": "passed" for n in range(10)},
        "test_hang": "timeout",
        "test_timeout_plugin": "timeout",
        "test_rerun": "flaky",
    }
    assert [report.result(f"test_abort[{n}]")["output"] for n in range(4)] == [
        f"words of {n}" for n in range(4)
    ]
    assert "SIGABRT" in report.result("test_abort[0]")["message"]
    assert (report.result("test_rerun")["runs"], report.result("test_rerun")["failures"]) == (3, 2)
    assert sum(test["results"]["default"]["runs"] for test in report.json["tests"]) == 20


def test_a_crash_on_import_does_not_loop_under_xdist(project):
    project.matrix(PLUGINS)
    project.tests("os.abort()", "test_a.py")
    project.tests("def test_fine(): pass", "test_b.py")
    assert project.run("--", "-n", "2", exit=1).outcomes() == {
        "tests/test_a.py": "crashed",
        "test_fine": "passed",
    }


def test_a_misspelt_test_among_others_is_not_passed_over(project):
    project.tests("def test_one(): pass")
    one = "tests/test_it.py::test_one"
    assert (
        "no cell ran tests/test_it.py::typo" in project.run("--", one, "tests/test_it.py::typo", exit=3).text
    )
    for slip in ([one], ["-k", "one"]):
        assert "after `--`" in project.benchgrid("run", *slip, exit=2).text
    assert "is in no selected suite" in project.benchgrid("run", "--", one, "nope/test_b.py", exit=2).text


def test_a_file_is_rewritten_once_and_reads_the_same_after(project, engine):
    project.write(
        "conftest.py",
        """
        import sys
        from _pytest.assertion import rewrite
        real, sys.rewritten = rewrite.rewrite_asserts, []
        rewrite.rewrite_asserts = lambda *args: (sys.rewritten.append(args[2]), real(*args))
    """,
    )
    body = "def test_it():\n    print(__file__ in sys.rewritten)\n    assert 1 + 1 == pytest.approx({})"
    project.tests("def test_warned():\n    assert (0, 'always true')", "test_warned.py")
    project.tests(body.format(3))
    first, second = (project.run(engine=engine, exit=1).result("test_it") for _ in range(2))
    assert (first["output"], second["output"]) == ("True\n", "False\n")
    assert (first["details"], first["margin"]) == (second["details"], second["margin"])
    project.tests(body.format(2))
    strict = project.run("--", "-W", "error", engine=engine, exit=1)
    assert strict.outcomes() == {"test_it": "passed", "tests/test_warned.py": "error"}

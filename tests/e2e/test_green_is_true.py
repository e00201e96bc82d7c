"""A suite is green only on positive evidence, whatever its tests, its hooks and `expect` do."""

import json
import signal

import pytest
from support.marks import slow_in_docker
from support.project import wait_until

ANSWERS = {
    "closed-streams": (0, {"test_stdin": "passed", "test_cli": "passed", "test_next": "passed"}),
    "duplicate-id": (
        1,
        {
            **dict.fromkeys(["add", "test_x[a-b-c]", "test_x[a-b-b-c]", "test_x[a-c]"], "passed"),
            **dict.fromkeys(["add[#2]", "test_x[a-b-c][#2]"], "failed"),
        },
    ),
    "expect-hides-session": (3, {"other/test_b.py": "xfailed"}),
    "expect-hides-teardown": (1, {"test_a": "passed", "test_known": "error"}),
    "fork-child": (1, {"test_fork": "failed"}),
    "interrupt-in-collection": (3, {"tests/test_a.py": "skipped"}),
    "sysexit-on-import": (1, {"test_a": "passed", "tests/test_b.py": "error", "test_c": "failed"}),
    "tmp-cleaned": (1, {"test_clean": "passed", "test_b": "crashed", "test_c": "passed"}),
}
AGAINST_THE_SANDBOX = ("closed-streams", "tmp-cleaned")
"""The others depend only on the probe, which is the same in both engines."""
ANSWERS_WITH_PLUGINS = {
    "expect-hides-coverage": (1, {"test_a": "passed", "test_known": "xfailed", "(session)": "error"}),
    "pyfakefs": (0, {"test_fakefs": "passed", "test_b": "passed"}),
}
SHOWN = {
    "expect-hides-coverage": "Required test coverage of 90% not reached",
    "expect-hides-teardown": "In the tear-down of a shared fixture: AssertionError: GPU memory leaked",
    "interrupt-in-collection": "did not finish collecting the tests: the session was ended early: KeyboardInterrupt",
    "sysexit-on-import": "SystemExit: 0, while this was imported",
}
UNSTABLE = {
    "ids": "[os.urandom(8).hex() for _ in range(3)]",
    "order": "random.sample([(n,) for n in range(30)], 30)",
}


def check_known_answer(project, engine, name, answers):
    project.copy_suite(f"parity/{name}")
    exit, outcomes = answers[name]
    report = project.run(engine=engine, exit=exit)
    assert report.outcomes() == outcomes
    assert SHOWN.get(name, "Cells: ") in report.text


@pytest.mark.parametrize("name", AGAINST_THE_SANDBOX)
def test_a_suite_that_upsets_its_sandbox_gets_its_known_answer(project, engine, name):
    check_known_answer(project, engine, name, ANSWERS)


@slow_in_docker
@pytest.mark.parametrize("name", [name for name in ANSWERS if name not in AGAINST_THE_SANDBOX])
def test_an_awkward_suite_gets_its_known_answer(project, engine, name):
    check_known_answer(project, engine, name, ANSWERS)


@slow_in_docker
@pytest.mark.parametrize("name", ANSWERS_WITH_PLUGINS)
def test_an_awkward_suite_with_a_plugin_gets_its_known_answer(project, engine, name):
    check_known_answer(project, engine, name, ANSWERS_WITH_PLUGINS)


@pytest.mark.slow
def test_a_shared_id_keeps_its_number_when_tests_are_chosen_or_reordered(project):
    project.copy_suite("parity/duplicate-id")
    with (project.folder / "tests/conftest.py").open("a") as conftest:
        conftest.write("def pytest_collection_modifyitems(items): items.reverse()")
    assert project.run("--", "tests/cases.json::add[#2]", exit=1).outcomes() == {"add[#2]": "failed"}
    answer = json.loads(project.benchgrid("why", "add[#2]", "--json").stdout)
    assert answer["verdict"] == "always"


def test_a_fork_that_runs_on_is_unheard_and_does_not_multiply_with_repeats(project):
    project.tests("""
        def test_fork():
            if pid := os.fork():
                assert os.waitpid(pid, 0)[1] == 0
        def test_after():
            print("runs in", os.getpid())
    """)
    report = project.run("--repeat", "25", exit=0, timeout=60)
    assert [test["results"]["default"]["runs"] for test in report.json["tests"]] == [25, 25]


@slow_in_docker
def test_an_id_means_the_same_test_after_a_resume(project, engine):
    project.copy_suite("parity/set-order-resume")
    process = project.start("run", "--engine", engine, "--out", "out")
    wait_until(lambda: project.events("out").count('"event":"result"') >= 2)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    report = project.run("--resume", "--out", "out", engine=engine, exit=1)
    results = [test["results"]["default"] for test in report.json["tests"]]
    assert sorted(result["outcome"] for result in results) == ["failed", *["passed"] * 5]
    assert len({result["output"] for result in results}) == 6
    assert len({result["process"] for result in results}) == 2


def test_a_set_has_the_same_order_when_its_file_comes_from_the_bytecode_cache(project):
    project.matrix("env: {PYTHONHASHSEED: 927773651}")
    project.tests("""
        @pytest.mark.parametrize("x", {("a",), ("b",), ("c",), ("d",), ("e",), ("bad",)})
        def test_it(x): print(x)
    """)
    cold, warm = (project.run(exit=0).json["tests"] for _ in range(2))
    for compiled, loaded in zip(cold, warm, strict=True):
        assert compiled["results"]["default"]["output"] == loaded["results"]["default"]["output"]


def test_restarts_keep_the_hash_seed_and_fresh_repeats_and_the_matrix_change_it(project):
    project.tests("""
        def test_first(): print(hash("text"), end="", flush=True); os.abort()
        def test_second(): print(hash("text"), end="")
    """)

    def hashes(*options):
        report = project.run(*options, exit=1)
        events = map(json.loads, project.events(report.folder).splitlines())
        return [event["output"] for event in events if event["event"] == "result"], report.cell["origin"]

    (a, b, c, d), origin = hashes("--repeat", "2", "--fresh")
    assert a == b != c == d
    project.matrix(f"env: {{PYTHONHASHSEED: {origin['hash_seed']}}}")
    assert hashes("--repeat", "2", "--fresh")[0] == [a] * 4


@pytest.mark.parametrize("kind", UNSTABLE)
def test_a_collection_that_differs_after_a_restart_is_an_error(project, kind):
    project.matrix("expect: [{test: test_crash}]")
    project.tests(f"""
        import random
        def test_crash(): os.abort()
        @pytest.mark.parametrize("x", {UNSTABLE[kind]})
        def test_x(x): pass
    """)
    assert "a new process collected other tests than the first" in project.run(exit=3).cell["reason"]


def test_random_data_and_the_paths_of_the_copy_are_no_difference(project):
    project.matrix("expect: [{test: test_crash}]")
    project.tests("""
        def test_crash(): os.abort()
        @pytest.mark.parametrize("x", [(os.urandom(8),), __file__])
        def test_x(x): pass
    """)
    assert list(project.run(exit=0).outcomes()) == [
        "test_crash",
        "test_x[x0]",
        "test_x[/work/src/tests/test_it.py]",
    ]


def test_expect_excuses_each_failure_that_is_the_tests_own(project):
    project.matrix("timeout: 2\nexpect: [{test: ['test_known_*', test_broken.py]}]")
    project.tests("import absent", "test_broken.py")
    project.tests("""
        @pytest.fixture
        def before(): raise OSError
        @pytest.fixture
        def after(): yield; raise OSError
        @pytest.fixture(scope="session", autouse=True)
        def shared(): yield
        def test_known_setup(before): pass
        def test_known_timeout(): time.sleep(99)
        def test_known_call(): assert 0
        def test_fine(): pass
        def test_known_teardown(after): pass
        def test_known_crash(): os.abort()
    """)
    report = project.run(exit=0)
    assert sorted(report.outcomes().values()) == ["passed", *["xfailed"] * 6]
    assert "the tear-down of its shared fixtures and the checks" in report.text


SHARED = "@pytest.fixture(scope='module', autouse=True{})\ndef shared(request):\n    yield\n    {}"
SETS_STATUS = "def pytest_sessionfinish(session, exitstatus):\n    session.exitstatus = exitstatus or 1"
NOT_EXCUSED = {
    # The conftest.py, the body of the test, and the outcomes that stay red.
    "status": (SETS_STATUS, "assert 0", {"(session)": "error"}),
    "status_after_crash": (SETS_STATUS, "os.abort()", {"(session)": "error"}),
    "status_5": ("def pytest_sessionfinish(session): session.exitstatus = 5", "pass", {"(session)": "error"}),
    "start_up": ("os.abort()", "pass", {"(start-up)": "crashed"}),
    "shutdown": ("import atexit; atexit.register(os.abort)", "pass", {"(shutdown)": "crashed"}),
    "exit": ("", "pytest.exit('enough', 0)", {"test_known": "error"}),
    "crash": (SHARED.format("", "os.abort()"), "pass", {"test_known": "crashed"}),
    "switch": (
        SHARED.format(", params=[1, 2]", "assert request.param == 2"),
        "pass",
        {"test_known[2]": "error"},
    ),
    "finalizer": ("", "request.session.addfinalizer(lambda: 1 / 0)", {"test_known": "error"}),
}


def test_expect_excuses_nothing_else(project):
    """Each case is a cell, whose conftest.py and test are the files that its variable names."""
    cells = {case: {"env": {"CASE": case}} for case in NOT_EXCUSED}
    project.matrix(f"axes: {json.dumps({'case': cells})}\nexpect: [{{test: '*'}}]")
    project.write("conftest.py", "import os, pytest\nexec(open(os.environ['CASE'] + '.hooks').read())")
    project.tests("def test_known(request): exec(open(os.environ['CASE'] + '.body').read())")
    for case, (hooks, body, _) in NOT_EXCUSED.items():
        project.write(f"{case}.hooks", hooks)
        project.write(f"{case}.body", body)
    report = project.run(exit=1)
    assert report.statuses == dict.fromkeys(NOT_EXCUSED, "failed")
    for case, (_, _, red) in NOT_EXCUSED.items():
        outcomes = report.outcomes(case)
        assert {name: outcome for name, outcome in outcomes.items() if not outcome.startswith("x")} == red, (
            case
        )


def test_expect_does_not_excuse_a_test_that_did_not_run(project):
    project.matrix("expect: [{test: '*'}]")
    project.tests("def test_known(): assert 0\ndef test_other(): pass")
    assert project.run("--", "-x", exit=3).outcomes() == {"test_known": "xfailed", "test_other": "not-run"}


@pytest.mark.parametrize("options", [[], ["--fresh"]])
def test_a_suite_that_stops_among_its_repeats_is_not_green(project, options):
    project.write(
        "conftest.py",
        """
        import os, pytest
        def pytest_runtest_logfinish():
            with open("runs", "a") as runs:
                runs.write("x")
            if os.path.getsize("runs") == 3:
                pytest.exit("enough", 0)
    """,
    )
    project.tests("def test_a(): pass\ndef test_b(): pass")
    assert "some tests were not run" in project.run("--repeat", "2", *options, exit=3).cell["reason"]


def test_a_failure_that_a_plugin_counts_outlasts_a_later_expectation(project):
    project.write(
        "conftest.py",
        """
        import pytest
        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtestloop(session):
            yield
            session.testsfailed += 1
    """,
    )
    project.tests("def test_known(): assert 0")
    project.run(exit=1)
    project.matrix("expect: [{test: test_known}]")
    assert project.run("--resume", exit=1).outcomes() == {"test_known": "xfailed", "(session)": "error"}


def test_a_project_may_end_the_process_itself_after_its_last_test(project):
    project.write("conftest.py", "import os\ndef pytest_sessionfinish(exitstatus): os._exit(exitstatus)")
    project.tests("def test_one(): pass")
    assert project.run(exit=0).outcomes() == {"test_one": "passed"}


def test_the_probe_survives_patches_that_outlast_a_test(project):
    project.write("tests/test_helper.py", "VALUE = 1")
    project.tests("""
        import builtins, json, shutil, tempfile
        from unittest import mock
        @pytest.fixture(scope="module")
        def patched():
            with pytest.MonkeyPatch.context() as patch:
                for owner, names in [
                    (os, "write fstat getpid open pread"), (time, "time monotonic"), (builtins, "open"),
                    (json, "dumps loads"), (json.JSONEncoder, "encode iterencode"), (os.path, "relpath"),
                ]:
                    for name in names.split():
                        patch.setattr(owner, name, mock.Mock(side_effect=OSError if name == "open" else None))
                yield
        def test_removes_the_temporary_folder():
            os.environ["FIRST"] = tempfile.gettempdir()
            shutil.rmtree(tempfile.gettempdir())
            os.abort()
        def test_has_one_again():
            assert tempfile.gettempdir() == os.environ["TMPDIR"]
        def test_compares(patched):
            del sys.modules["test_helper"]
            import test_helper
            assert test_helper.VALUE == pytest.approx(1)
        def test_fails(patched):
            assert 0
    """)
    report = project.run(exit=1)
    assert list(report.outcomes().values()) == ["crashed", "passed", "passed", "failed"]
    assert report.result("test_compares")["margin"] == 0
    assert not [note for note in report.cell["notes"] if "instrument" in note]


def test_a_cell_says_whether_its_tests_imported_its_framework(project):
    project.matrix("axes: {framework: [jax], backend: {own: {env: {BACKEND: jax}}, numpy: {}}}")
    project.tests("""
        import importlib.util
        def test_it():
            assert importlib.util.find_spec("jax")
            __import__(os.environ.get("BACKEND", "numpy"))
    """)
    report = project.run(exit=0)
    assert [cell["observed"]["framework_imported"] for cell in report.json["cells"]] == [True, False]
    assert "The tests in jax-numpy never imported jax" in report.text


def test_pytest_has_the_rootdir_the_arguments_and_the_conftests_that_it_would_have_bare(project):
    # The file that marks each suite's root, its arguments, its rootdir, and whether the top conftest.py is loaded.
    cases = {
        "settings": ("tests/pytest.ini", [], "tests", False),
        "packaged": ("setup.py", [], "packaged", False),
        "uncut": ("setup.py", ["--confcutdir=."], "uncut", True),
        "unmarked": ("x", [], "src", True),
    }
    suites = {}
    for name, (marker, arguments, _, _) in cases.items():
        suites[name] = {"path": f"{name}/tests", "args": arguments}
        project.write(f"{name}/{marker}", "")
        project.write(
            f"{name}/tests/test_it.py",
            f"""
            import sys
            def test_{name}(pytestconfig):
                print(pytestconfig.rootpath.name, "conftest" in sys.modules, *sys.argv[1:])
            """,
        )
    project.write("conftest.py", "")
    project.matrix(suites=json.dumps(suites))
    report = project.run(exit=0)
    for name, (_, arguments, rootdir, is_loaded) in cases.items():
        assert report.test(f"test_{name}")["id"] == f"{name}/tests/test_it.py::test_{name}"
        printed = report.result(f"test_{name}")["output"].split()
        assert printed == [rootdir, str(is_loaded), f"{name}/tests", *arguments]


def test_only_an_attempt_that_failed_makes_a_test_flaky(project):
    project.write(
        "conftest.py",
        """
        import pytest
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item, nextitem):
            runtestprotocol(item, log=False, nextitem=item.parent)
        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport():
            (yield).get_result().context = "not a subtest's"
    """,
    )
    project.tests("tries = []\ndef test_steady(): pass\ndef test_cold(): tries.append(1); assert tries[1:]")
    assert project.run(exit=1).outcomes() == {"test_steady": "passed", "test_cold": "flaky"}


@pytest.mark.slow
def test_a_threshold_covers_benchmarks_and_expect_reaches_xdists_subtests(project):
    project.matrix("pip: [pytest-cov, pytest-benchmark, pytest-xdist]\nexpect: [{test: test_known}]")
    project.tests("""
        def test_timed(benchmark):
            benchmark.pedantic(int)
        def test_known(subtests):
            with subtests.test():
                assert 0
    """)
    for options in (["--cov=tests", "--cov-fail-under=100"], ["-n", "1"]):
        assert project.run("--", *options, exit=0).outcomes() == {
            "test_timed": "passed",
            "test_known": "xfailed",
        }


def test_the_settings_beside_one_of_several_paths_count(project):
    project.matrix(suites="{unit: [one, two]}")
    project.write("one/pytest.ini", "[pytest]\npython_functions = check")
    project.write("two/test_it.py", "def check(): pass")
    assert project.run(exit=0).outcomes() == {"check": "passed"}

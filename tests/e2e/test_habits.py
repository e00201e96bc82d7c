"""pytest's habits, through real cells."""

import subprocess

from support.marks import slow_in_docker


def typing(project, text, *words):
    """Runs `single` with some text as its standard input."""
    done = subprocess.run(
        [*project.command, "single", *words],
        input=text,
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done.returncode, done.stdout + done.stderr


def test_collect_only_lists_the_tests_and_stores_nothing(project):
    project.tests("def test_a(): os.abort()\ndef test_b(): pass")
    project.write("a.py", "raise SystemExit(1)")
    project.matrix("axes: {mode: [a, b]}", "{unit: {path: tests, shards: 2}, examples: {scripts: a.py}}")
    done = project.benchgrid("run", "--engine", "local", "--", "--collect-only", "-q", exit=0)
    assert done.stdout.splitlines() == ["tests/test_it.py::test_a", "tests/test_it.py::test_b", "a.py"]
    assert "3 tests in a, b." in done.stderr
    assert not (project.folder / "results").exists()

    project.tests("import absent", "test_broken.py")
    done = project.benchgrid("single", "--engine", "local", "--", "--co", exit=1)
    assert "tests/test_broken.py: ModuleNotFoundError: No module named 'absent'" in done.stderr


def test_failed_takes_up_a_file_that_could_not_be_imported(project):
    project.tests("def test_a(): pass\ndef test_b(): assert os.path.exists('fixed')")
    project.tests("open('fixed')\ndef test_c(): pass", "test_other.py")
    project.run(exit=1)
    project.write("fixed", "")
    project.tests("os.abort()", "test_not_imported.py")
    assert project.run("--failed", exit=0).outcomes() == {"test_b": "passed", "test_c": "passed"}
    assert "No test failed in" in project.benchgrid("run", "--failed", exit=0).text


def test_durations_and_the_summaries_of_plugins_are_shown(project):
    project.tests("def test_a(): assert 0, 'its own failure'")
    project.write(
        "tests/conftest.py", "def pytest_terminal_summary(terminalreporter): terminalreporter.line('3 leaks')"
    )
    report = project.run("--", "--durations=1", "--durations-min=0", exit=1)
    assert "slowest 1 durations" in report.stdout
    assert "3 leaks" in report.stdout
    assert "= FAILURES =" not in report.stdout
    assert project.run(command="single", exit=1).stdout.count("3 leaks") == 1


@slow_in_docker
def test_a_breakpoint_gives_a_prompt_with_no_time_limit(project, engine):
    project.tests("def test_a():\n    secret = 6 * 7\n    breakpoint()\n    secret += 1\n    print('on')")
    project.matrix("timeout: 2")
    commands = "p secret\n!time.sleep(3)\nb 7\nc\np secret\nc\n"
    status, text = typing(project, commands, "--engine", engine)
    assert (status, "(Pdb) 42" in text, "(Pdb) 43" in text) == (0, True, True), text


def test_pdb_stops_at_a_failure_and_ends_with_the_input(project):
    project.tests("def test_a():\n    time.sleep(2.5)\n    shape = (3, 4)\n    assert 0")
    project.matrix("timeout: 2")
    status, text = typing(project, "p shape\n", "--engine", "local", "--", "--pdb")
    assert (status, "(Pdb) (3, 4)" in text, "1 failed" in text) == (1, True, True), text


def test_a_breakpoint_in_a_script_gives_a_prompt(project):
    project.write("a.py", "size = 6 * 7\nbreakpoint()\nprint('on')")
    project.matrix("", "{examples: {scripts: a.py}}")
    status, text = typing(project, "p size\nc\n", "--engine", "local")
    assert (status, "(Pdb) 42" in text) == (0, True), text


def test_a_breakpoint_does_not_hold_up_a_run(project):
    project.tests("def test_a(): breakpoint()")
    assert project.run().exit != 0

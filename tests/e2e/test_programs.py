"""Suites of scripts, and commands: the same supervision as pytest's tests, in real cells."""

import json
import subprocess

import pytest
from support.marks import slow_in_docker

SCRIPTS = {
    "fine": "import sys; assert __name__ == '__main__'; assert 'pytest' not in sys.modules; print(sys.argv)",
    "raises": "def load():\n    raise KeyError('weights')\nload()",
    "exits": "print('no such dataset'); raise SystemExit(3)",
    "aborts": "import os\ndef kernel():\n    os.write(2, b'last words'); os.abort()\nkernel()",
    "spawns": """
        import multiprocessing
        def square(x): return x * x
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                assert pool.map(square, [3]) == [9]
    """,
}


def test_each_script_and_each_command_is_one_supervised_test(project, engine):
    for name, text in SCRIPTS.items():
        project.write(f"examples/{name}.py", text)
    project.write("-odd name.py", "")
    project.write("hangs.py", "import time\ndef wait():\n    time.sleep(600)\nwait()")
    suites = {
        "examples": {"scripts": ["examples/*.py", "-odd name.py"], "args": "--small"},
        "stuck": {"scripts": "hangs.py", "timeout": 2},
        "good": {
            "command": 'test "$MODE" = quick\npython examples/fine.py | grep fine',
            "env": {"MODE": "quick"},
        },
        "first_line": {"command": "python examples/exits.py | cat\ntrue"},
        "crash": {"command": "python examples/aborts.py\ntrue"},
        "hang": {"command": "python hangs.py; true", "timeout": 2},
    }
    project.matrix("args: -x", json.dumps(suites))
    report = project.run(engine=engine, exit=1)
    assert report.outcomes() == {
        "examples/aborts.py": "crashed",
        "examples/exits.py": "failed",
        "examples/fine.py": "passed",
        "hangs.py": "timeout",
        "examples/raises.py": "failed",
        "examples/spawns.py": "passed",
        "-odd name.py": "passed",
        "good": "passed",
        "first_line": "failed",
        "crash": "crashed",
        "hang": "timeout",
    }
    assert report.result("examples/fine.py")["output"] == "['examples/fine.py', '--small']\n"
    assert report.result("examples/raises.py")["message"] == "KeyError: 'weights'"
    assert 'File "examples/raises.py", line 2' in report.result("examples/raises.py")["details"]
    assert "status 3. Its output ends:\nno such dataset" in report.result("examples/exits.py")["message"]
    for id in ("examples/aborts.py", "crash"):
        result = report.result(id)
        assert ("SIGABRT" in result["message"], "in kernel" in result["details"]) == (True, True)
        assert "last words" in result["output"]
    assert all("in wait" in report.result(id)["details"] for id in ("hangs.py", "hang"))


def test_ids_after_the_dashes_pick_scripts_and_commands(project):
    project.tests("def test_a(): pass")
    project.write("a.py", "")
    project.write("b.py", "")
    project.matrix("", "{unit: tests, examples: {scripts: '*.py'}, docs: {command: 'true'}}")
    assert project.run("--", "b.py", "docs", exit=0).outcomes() == {"b.py": "passed", "docs": "passed"}
    assert project.run("--", "-k", "test_a", exit=0).outcomes() == {"test_a": "passed"}


def test_a_script_imports_the_project_and_its_use_of_the_framework_is_seen(project):
    project.write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"')
    project.write("src/mine/__init__.py", "")
    project.write("examples/a.py", "import importlib.metadata, mine; importlib.metadata.version('mine')")
    project.matrix("project: .", "{examples: {scripts: examples/a.py}}")
    assert project.run(exit=0).cell["observed"]["imported_from"] == {"mine": "src/mine/__init__.py"}


def test_a_script_that_needs_too_much_memory_is_oom(project):
    project.write("a.py", "import time; held = b'x' * 2**29; time.sleep(60)")
    project.matrix("memory: 200M", "{examples: {scripts: a.py}}")
    assert project.run(exit=1).outcomes() == {"a.py": "oom"}


@pytest.mark.slow
def test_why_names_the_variable_that_fails_a_command(project):
    axes = "axes: {mode: {old: {env: {STRICT: 0}}, new: {env: {STRICT: 1}}}}"
    project.matrix(axes, """{check: {command: 'test "$STRICT" = 0'}}""")
    project.run(exit=1)
    answer = json.loads(project.benchgrid("why", "check", "--json", exit=0).stdout)
    assert answer["cause"] == {"changes": [{"name": "STRICT", "passing": "0", "failing": "1"}]}
    assert answer["command"].endswith("single new --engine local -- check")


@pytest.fixture
def polluted(project):
    project.write("examples/a.py", "")
    project.write("examples/b.py", "open('checkpoint', 'w')")
    project.write("examples/c.py", "import os; assert not os.path.exists('checkpoint'), 'stale'")
    project.write("examples/d.py", "")
    project.matrix("", "{examples: {scripts: 'examples/*.py'}}")
    project.run(exit=1)
    return project


def test_why_names_the_script_that_left_a_file_behind(polluted):
    answer = json.loads(polluted.benchgrid("why", "examples/c.py", "--json", exit=0).stdout)
    assert (answer["verdict"], answer["cause"]) == ("order", {"tests": ["examples/b.py"], "state": []})
    assert "once examples/b.py has run" in answer["summary"]


def test_a_reproducer_runs_the_scripts_in_their_order(polluted, tmp_path):
    polluted.benchgrid("repro", "examples/c.py", "--out", tmp_path / "repro", exit=0)
    script = (tmp_path / "repro/run.sh").read_text().replace("/work", str(tmp_path / "repro"))
    done = subprocess.run(
        ["sh", "-c", script.replace(" python ", " python3 ")], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "AssertionError: stale")


@slow_in_docker
def test_a_status_is_what_the_program_means_by_it(project, engine):
    for status in (137, 139):
        project.write(f"exit{status}.py", f"raise SystemExit({status})")
    suites = {
        "examples": {"scripts": "exit*.py"},
        "list": {"command": "false && echo checked\necho done"},
        "guard": {"command": "[ -f absent ] && echo checked\necho done"},
        "killed": {"command": "sh -c 'kill -KILL $$' && echo checked\necho done"},
    }
    project.matrix("", json.dumps(suites))
    report = project.run(engine=engine, exit=1)
    failed = dict.fromkeys(["exit137.py", "exit139.py", "list"], "failed")
    assert report.outcomes() == failed | {"guard": "passed", "killed": "crashed"}
    assert report.result("exit137.py")["message"] == "The process exited with status 137."
    assert "SIGKILL" in report.result("killed")["message"]


@pytest.mark.slow
def test_a_reproducer_fails_where_the_command_did(project, tmp_path):
    project.matrix("", json.dumps({"check": {"command": "sh -c 'exit 7' && echo checked\necho done"}}))
    project.run(exit=1)
    project.benchgrid("repro", "check", "--out", tmp_path / "repro", exit=0)
    script = (tmp_path / "repro/run.sh").read_text().replace("/work", str(tmp_path / "repro"))
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "")


@pytest.mark.slow
def test_a_command_that_cannot_be_parsed_is_not_green(project):
    project.matrix("", json.dumps({"check": {"command": "true\nfalse && ("}}))
    assert "line 2 of the suite's `command` cannot be parsed" in project.run(exit=3).text

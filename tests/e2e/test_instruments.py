"""An instrument that does not work in a cell says so, and the tests run all the same."""

import json
from pathlib import Path

import pytest

from benchgrid.probe import instruments


def test_every_file_of_an_instrument_is_listed():
    files = {path.stem for path in Path(instruments.__file__).parent.glob("*.py")}
    assert sorted(instruments.INSTRUMENTS) == sorted(files - {"__init__", "base"})


def test_an_instrument_whose_private_api_has_gone_is_a_note_on_the_cell(project):
    project.matrix("env: {PYTHONPATH: future}")
    # A NumPy whose `allclose` no longer looks `isclose` up where it did.
    project.write("future/numpy/__init__.py", "def allclose(a, b): return a == b")
    # A Python whose `poll` no longer hands the status to a private method.
    project.write(
        "future/sitecustomize.py",
        """
        import subprocess, sys
        if "benchgrid_probe.observe" in sys.orig_argv:
            sys.modules["numpy"] = None
            subprocess.Popen.poll = lambda self: 3
    """,
    )
    project.tests("""
        def test_compare():
            assert 1.05 == pytest.approx(1, abs=0.1)
            import numpy
            assert numpy.allclose(1, 1)
            assert not hasattr(os.waitpid, '__wrapped__'), 'an instrument whose proof failed was installed'
    """)
    report = project.run(exit=0)
    assert [note for note in report.cell["notes"] if "instrument" in note] == [
        "the instrument `child_faults` is unavailable: this Python's subprocess module does not show how a child ended",
        "the instrument `margins` is unavailable: it cannot see the calls of numpy.allclose in this version",
    ]
    assert round(report.result("test_compare")["margin"], 2) == 0.5


def test_an_instrument_that_cannot_be_imported_is_reported_and_the_others_load():
    errors = {}
    loaded = instruments.load(["absent"], on_error=errors.__setitem__)
    assert (list(errors), "margins" in loaded, "tf32" in loaded) == (["absent"], True, False)


def test_an_instrument_that_raises_is_switched_off_and_breaks_nothing(project):
    project.tests("""
        from benchgrid_probe.instruments.margins import Margins
        Margins.after_test = lambda self, execution: execution.attach("margins", {"not", "JSON"})
        def test_one(): pass
        def test_two(): pass
    """)
    report = project.run(exit=0)
    assert report.outcomes() == {"test_one": "passed", "test_two": "passed"}
    assert "the instrument `margins` is unavailable: TypeError" in report.text
    assert project.events(report.folder).count("instrument-unavailable") == 1


def test_a_fault_in_a_child_of_the_fork_server_is_noted_once(project):
    project.tests("""
        import multiprocessing
        children = []
        def run(target, *args):
            children.append(multiprocessing.get_context("forkserver").Process(target=target, args=args))
            children[-1].start()
            children[-1].join()
        def test_fault():
            run(os.abort)
        def test_exit():
            run(sys.exit, 6)
            assert [child.exitcode for child in children] == [-6, 6]
    """)
    report = project.run(exit=0)
    assert report.result("test_fault")["notes"] == ["A child process was killed by SIGABRT (Aborted)."]
    assert not report.result("test_exit").get("notes")


@pytest.mark.slow
def test_a_torch_that_is_too_old_to_simulate_tf32_is_named(project):
    project.matrix("framework: torch\nprecision: tf32\npip: torch==2.8.0")
    project.tests("def test_it(): pass")
    assert "simulating TF32 needs torch 2.9 or later, and this cell has 2.8.0" in project.run(exit=3).text


@pytest.mark.slow
def test_what_a_benchmark_prepares_on_a_gpu_is_not_timed(project):
    project.matrix("pip: [pytest-benchmark]")
    # A stand-in for torch on a GPU, which does its queued work only when it is waited for.
    project.write(
        "tests/torch.py",
        """
        import time
        queue = []
        class cuda:
            is_initialized = device_count = is_available = lambda: 1
            def synchronize(device):
                while queue:
                    time.sleep(queue.pop())
    """,
    )
    project.tests("""
        import torch
        def prepare():
            torch.queue.append(0.2)
        @pytest.mark.parametrize("step", ["setup", "teardown", "test"])
        def test_it(benchmark, step):
            prepare()
            options = {} if step == "test" else {step: prepare, "rounds": 3}
            benchmark.pedantic(lambda: torch.queue.append(0.01), **options)
    """)
    done = project.benchgrid("bench", "--engine", "local", "--json", "--rounds", "2", exit=0)
    medians = [each["cells"]["default"]["median"] for each in json.loads(done.stdout)["benchmarks"]]
    assert [0.01 <= median < 0.1 for median in medians] == [True] * 3

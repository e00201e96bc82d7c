"""Faults, use and sharing of a card, with real processes and a stand-in for the driver."""

import json
import shutil
import sys
import textwrap
import time

import pytest
from support.gpus import CARD, stand_in_cards, stand_in_driver
from support.project import SUITES

A100 = "NVIDIA A100-SXM4-40GB, 8.0"
FAULT = "The GPU's context was left unusable{}: CUDA_ERROR_ASSERT (710), device-side assert triggered."
AFTER = """
    @pytest.mark.parametrize("number", range(3))
    def test_after(number):
        assert launch(0) == 0
"""


@pytest.fixture
def card(project, tmp_path, compiler):
    """Gives a function that writes a CUDA matrix and its tests, for a machine with one stand-in card."""
    project.env |= stand_in_cards(tmp_path, A100) | {"LD_LIBRARY_PATH": str(stand_in_driver(tmp_path))}
    (tmp_path / "memory").mkdir()
    project.write("tests/card.py", CARD)

    def write(*tests, matrix="cuda: 12", suites="{unit: tests}"):
        project.matrix(f"{matrix}\nenv: {{CARD: {tmp_path / 'memory'}}}", suites)
        project.tests("from card import *\n" + "\n".join(map(textwrap.dedent, tests)))

    return write


def not_passed(report):
    return {name: outcome for name, outcome in report.outcomes().items() if outcome != "passed"}


# A fault stays with its test.


def check_faults_stay(project, engine, driver, *words):
    shutil.copy(SUITES / "cards/stand-in/test_fault.py", project.folder / "tests/test_fault.py")
    project.tests(
        """
        import threading
        from card import *

        def test_from_a_thread():
            thread = threading.Thread(target=launch, args=[1])
            thread.start()
            thread.join()

        def test_after_the_thread():
            assert launch(0) == 0
        """
    )
    project.matrix(f"cuda: 12\npip: [pytest-xdist]\nenv: {{LD_LIBRARY_PATH: {driver}}}")
    report = project.run("--", *words, engine=engine, exit=1)
    assert not_passed(report) == {"test_leaves_a_fault": "crashed", "test_from_a_thread": "crashed"}
    assert len(report.outcomes()) == 14
    for name in not_passed(report):
        result = report.result(name)
        assert (result["message"], result["signatures"]) == (FAULT.format(""), ["gpu-kernel-fault"])
        assert "Assertion `index < size` failed" in result["output"]
    assert report.cell["observed"]["used_gpu"] is True


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_fault_stays_with_its_test(project, card, tmp_path, workers):
    check_faults_stay(project, "local", tmp_path / "driver", workers)


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_fault_stays_with_its_test_in_docker(project, card, private_daemon, tmp_path, workers):
    shutil.copytree(tmp_path / "driver", project.folder / "driver")
    project.env |= private_daemon.env
    check_faults_stay(project, "docker", "/work/src/driver", workers)


@pytest.mark.parametrize("workers", ["-n0", pytest.param("-n2", marks=pytest.mark.slow)])
def test_a_fault_stays_with_its_fixture_or_its_import(project, card, workers):
    card(
        """
        @pytest.fixture
        def before(): launch(1)
        @pytest.fixture
        def after():
            yield
            launch(1)
        @pytest.fixture
        def tidy():
            yield
            open("tidied", "w").close()
        @pytest.fixture(scope="module")
        def shared(): launch(1)
        @pytest.fixture(scope="class")
        def shared_after():
            yield
            launch(1)

        def test_set_up(before): pass
        def test_torn_down(after): pass
        def test_shared(shared): pass
        def test_shared_again(shared): pass
        class TestLast:
            def test_shared_torn_down(self, shared_after): pass
        @pytest.mark.xfail
        def test_expected():
            launch(1)
            assert False
        def test_noticed(tidy):
            launch(1)
            assert launch(0) == 0
        """,
        AFTER,
        matrix="cuda: 12\npip: [pytest-xdist]",
        suites="{unit: {path: tests, artifacts: tidied}}",
    )
    project.tests("from card import *\nlaunch(1)\ndef test_never(): pass", "test_import.py")
    report = project.run("--", workers, "--dist=loadfile", exit=1)
    messages = {name: report.result(name)["message"] for name in not_passed(report)}
    assert "The fixture shared was not tried again" in messages.pop("test_shared_again")
    assert messages == {
        "tests/test_import.py": FAULT.format(" while this was imported and collected"),
        "test_set_up": FAULT.format(" in set-up"),
        "test_torn_down": FAULT.format(" in tear-down"),
        "test_shared": FAULT.format(" in set-up of the fixture shared"),
        "test_shared_torn_down": FAULT.format(" in tear-down of a shared fixture"),
        "test_expected": FAULT.format(""),
        "test_noticed": FAULT.format(""),
    }
    assert list(report.outcomes().values()).count("passed") == 3
    assert "assert 710 == 0" in report.result("test_noticed")["details"]
    assert list(report.folder.glob("cells/*/artifacts/unit/tidied"))


def test_the_wait_starts_nothing_changes_nothing_and_takes_a_passing_error_for_none(project, card):
    card("""
        def current():
            context = ctypes.c_void_p()
            cuda.cuCtxGetCurrent(ctypes.byref(context))
            return context.value

        def test_first(): pass
        def test_not_started():
            assert not cuda.stand_in_is_started()
            cuda.cuInit(0)
        def test_no_context():
            is_active = ctypes.c_int()
            cuda.cuDevicePrimaryCtxGetState(0, None, ctypes.byref(is_active))
            assert not is_active
            launch(0)
            cuda.cuCtxSetCurrent(None)
            cuda.stand_in_fail_once(999)
        def test_as_it_was_left():
            assert (current(), cuda.stand_in_retained()) == (None, 0)
    """)
    project.tests("assert 'libcuda' not in open('/proc/self/maps').read()", "test_a.py")
    assert len(project.run(exit=0).outcomes()) == 4


def test_a_script_that_leaves_a_fault_has_crashed(project, card):
    card(suites="{examples: {scripts: tests/example_*.py}}")
    for is_faulty in (0, 1):
        project.write(f"tests/example_{is_faulty}.py", f"from card import *\nlaunch({is_faulty})")
    report = project.run(exit=1)
    assert not_passed(report) == {"tests/example_1.py": "crashed"}
    assert report.cell["observed"]["used_gpu"] is True


# Green means that the card was used.

PYTHON = "subprocess.run([sys.executable, {}'-c', '{}'], cwd='tests', check=True)"
IN_A_PROCESS = (
    "p = __import__('multiprocessing').get_context('{}').Process(target={}, args=[0]); p.start(); p.join()"
)
WAYS = {
    "nothing": ("pass", False),
    "only_looks": ("cuda.cuInit(0)", False),
    "idle_child": (PYTHON.format("", "import card"), False),
    "idle_fork": (IN_A_PROCESS.format("fork", "abs"), False),
    "idle_spawn": (IN_A_PROCESS.format("spawn", "abs"), False),
    "uname": ("subprocess.run(['uname'])", False),
    "itself": ("launch(0)", True),
    "child": (PYTHON.format("", "import card; card.launch(0)"), True),
    "fork": (IN_A_PROCESS.format("fork", "launch"), True),
    "spawn": (IN_A_PROCESS.format("spawn", "allocate").replace("[0]", "[1]"), True),
    "isolated_child": (PYTHON.format("'-S', ", "import card; card.launch(0)"), None),
    "program": ("subprocess.run(['true'])", None),
    "shell": ("os.system('true')", None),
}


def test_a_cell_that_never_used_its_card_is_an_error_unless_that_cannot_be_known(project, card):
    branches = "".join(f"    if way == {name!r}: {code}\n" for name, (code, _) in WAYS.items())
    values = ", ".join(f"{name}: {{env: {{WAY: {name}}}}}" for name in WAYS)
    card(
        f"def test_it():\n    way = os.environ['WAY']\n{branches}",
        matrix=f"cuda: 12\naxes: {{way: {{{values}}}}}",
    )
    report = project.run(exit=3)
    used = {name: cell["observed"]["used_gpu"] for name, cell in report.cells.items()}
    assert used == {name: expected for name, (_, expected) in WAYS.items()}
    assert report.statuses == {name: "error" if used[name] is False else "passed" for name in WAYS}
    assert "no test used the GPU" in report.text
    assert "args: --device cuda" in report.cells["nothing"]["reason"]


def test_the_merged_cell_is_judged_and_a_narrowed_one_is_only_marked(project, card):
    card("def test_gpu(): launch(0)\ndef test_cpu(): pass", suites="{unit: {path: tests, shards: 2}}")
    assert project.run(exit=0).cell["observed"]["used_gpu"] is True
    narrowed = project.run("--", "-k", "cpu", exit=0)
    assert narrowed.cell["observed"]["used_gpu"] is False
    assert "! The tests that ran in default never used the GPU" in narrowed.text


@pytest.mark.slow
def test_a_job_is_not_judged_by_its_own_shard(project, card):
    matrix = "cuda: 12\nrunners: {gpu: {gpu: any, labels: gpu}}"
    card(
        "def test_gpu(): pass\ndef test_cpu(): pass", matrix=matrix, suites="{unit: {path: tests, shards: 2}}"
    )
    jobs = json.loads(project.benchgrid("plan", "--json", "--out", "plan", exit=0).stdout)["jobs"]
    for job in jobs:
        project.run("--plan", "plan", "--job", job["name"], "--out", f"plan/jobs/{job['name']}", exit=0)
    assert len(jobs) == 2
    assert "no test used the GPU" in project.report("plan").cell["reason"]


def test_with_a_driver_that_lacks_the_calls_nothing_is_known(project, tmp_path, compiler):
    env = stand_in_cards(tmp_path, A100) | {
        "LD_LIBRARY_PATH": str(stand_in_driver(tmp_path, knows_contexts=False))
    }
    project.matrix("cuda: 12")
    project.tests("def test_it(): pass")
    cell = project.run(env=env, exit=0).cell
    assert cell["observed"]["used_gpu"] is None
    assert "the driver has no cuDevicePrimaryCtxGetState" in " ".join(cell["notes"])


def test_without_a_matrix_a_fault_is_caught_and_an_idle_card_is_no_error(project, card):
    card("def test_fault(): launch(1)\ndef test_idle(): pass")
    (project.folder / "matrix.yaml").unlink()
    report = project.run("--python", sys.executable, engine="current", exit=1)
    assert not_passed(report) == {"test_fault": "crashed"}
    idle = project.run("--python", sys.executable, "--", "-k", "idle", engine="current", exit=0)
    assert "never used" not in idle.text


TORCH = """
    import types
    sizes, allocations = {"current": 0, "peak": 0}, {"allocated": 0}
    stats = {"allocation": {"all": allocations}, "allocated_bytes": {"all": sizes}}
    sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(
        is_initialized=lambda: True, device_count=lambda: 1, memory_stats_as_nested_dict=lambda device: stats
    ))

    @pytest.mark.parametrize("size", [0, 500, 100, 900])
    def test_it(size):
        launch(0)
        if size and os.environ["WAY"] == "computes":
            allocations["allocated"] += 1
            sizes["peak"] = max(sizes["peak"], size)
"""


def test_a_frameworks_counters_tell_which_tests_used_the_card(project, card):
    """torch's CUDA allocator is a stand-in too, since it needs a card."""
    card(
        TORCH, matrix="cuda: 12\naxes: {way: {computes: {env: {WAY: computes}}, looks: {env: {WAY: looks}}}}"
    )
    report = project.run(exit=0)
    results = [report.result(f"test_it[{size}]", "computes") for size in (0, 500, 100, 900)]
    seen = [(result.get("used_gpu"), result.get("gpu_peak")) for result in results]
    assert seen == [(None, None), (True, 500), (True, None), (True, 900)]
    assert [cell["observed"]["used_gpu"] for cell in report.cells.values()] == [True, None]


# Keeping the card busy.

MEET = """
    def meet(name, seconds):
        # It returns whether the other shard's test is running too.
        mine, other = (os.path.join(os.environ["CARD"], each) for each in (name, "ab".replace(name, "")))
        open(mine, "w").close()
        deadline = time.monotonic() + seconds
        while not os.path.exists(other) and time.monotonic() < deadline:
            time.sleep(0.02)
        met = os.path.exists(other)
        time.sleep(0.2)
        os.remove(mine)
        return met
"""
SHARDED = "{unit: {path: tests, shards: 2}}"


def test_shards_share_a_card_and_one_that_runs_out_of_memory_there_runs_again_alone(project, card):
    card(
        MEET,
        """
        @pytest.mark.parametrize("name", "ab")
        def test_it(name):
            print(meet(name, 5))
            allocate(float(os.environ["GIB"]))
            time.sleep(0.5)
        """,
        suites=SHARDED,
    )

    def run(gib):
        report = project.run("-j2", "--with", f"GIB={gib}", exit=0)
        met = [report.result(f"test_it[{name}]")["output"].strip() for name in "ab"]
        return (
            sorted(met),
            [note for note in report.cell["notes"] if "alone" in note],
            report.cell["observed"],
        )

    met, notes, observed = run(1)
    assert (met, notes, observed["gpu_memory"]) == (["True", "True"], [], 2**30)
    met, notes, observed = run(30)
    assert (met, observed["gpu_memory"]) == (["False", "True"], 30 * 2**30)
    assert "ran out of GPU memory" in notes[0]
    # Now that the memory has been measured, they take turns from the start.
    assert run(30)[:2] == (["False", "False"], [])


@pytest.mark.slow
def test_an_exclusive_card_takes_one_shard_at_a_time(project, card, tmp_path):
    card(
        MEET,
        "@pytest.mark.parametrize('name', 'ab')\ndef test_it(name): assert not launch(0) + meet(name, 3)",
        suites=SHARDED,
    )
    project.run("-j2", env=stand_in_cards(tmp_path, A100, mode="Exclusive_Process"), exit=0)


def test_auto_splits_a_long_suite_and_leaves_a_short_one_whole(project):
    project.matrix(
        suites="{long: {path: tests/test_long.py, shards: auto}, short: {path: tests/test_it.py, shards: auto}}"
    )
    project.tests("@pytest.mark.parametrize('n', range(7))\ndef test_long(n): time.sleep(1)", "test_long.py")
    project.tests("def test_short(): pass\ndef test_other(): pass")
    project.run("-j2", exit=0)
    report = project.run("-j2", exit=0)
    assert json.loads((report.folder / "earlier.json").read_text())["shards"] == {
        "default": {"long": 2, "short": 1}
    }
    assert len(report.outcomes()) == 9
    assert "shard 2 of 2" in report.text


@pytest.mark.slow
def test_the_compile_cache_keeps_the_kernels_of_triton_and_cupy(project):
    """Triton's own cache is asked. CuPy needs a card to be imported, so only its folder is checked."""
    project.matrix(f"pip: [triton]\ncompile_cache: true\nenv: {{OWN_KEY: k{time.time_ns()}}}")
    project.tests("""
        from triton.runtime.cache import get_cache_manager

        def test_it():
            cache = get_cache_manager("ab" * 32)
            print(bool((cache.get_group("k.json") or {}).get("k.cubin")), os.path.exists(os.environ["CUPY_CACHE_DIR"]))
            cache.put_group("k.json", {"k.cubin": cache.put(b"code", "k.cubin")})
            os.makedirs(os.environ["CUPY_CACHE_DIR"], exist_ok=True)
            open(os.environ["CUPY_CACHE_DIR"] + "/k.cubin", "w").close()
    """)
    outputs = [project.run(exit=0).result("test_it")["output"].strip() for _ in range(3)]
    assert outputs == ["False False", "True True", "True True"]


# Causes.


def test_why_names_the_switch_that_a_real_process_sees(project, card):
    """The conftest.py replaces XLA's flags, as many do. Its `jax` is an empty module."""
    card("""
        @pytest.mark.parametrize("wanted", ["xla_gpu_autotune_level=0", ":4096:8"])
        def test_it(wanted):
            launch(0)
            assert wanted in os.environ.get("XLA_FLAGS", "") + os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""), "off"
    """)
    project.write("tests/jax.py", "")
    project.write("tests/conftest.py", "import os\nos.environ['XLA_FLAGS'] = '--own'\nimport jax")
    project.run(exit=1)
    answer = json.loads(project.benchgrid("why", "autotune", "--json", exit=0).stdout)
    assert answer["factors"] == [{"kind": "gpu", "name": "autotuner", "passing": "off", "failing": None}]
    report = project.run("--with", "determinism=on", exit=1)
    assert list(not_passed(report)) == ["test_it[xla_gpu_autotune_level=0]"]


# Compiled under another name, so that it counts as a part of NumPy and not of the project.
INEXACT_ON_GPU = """
import functools, os, numpy
if os.environ["CUDA_VISIBLE_DEVICES"]:
    inexact = eval(compile("lambda x, exp=exp: exp(x) + 0.01", "<kernels>", "eval"), {"exp": numpy.exp})
    numpy.exp = functools.wraps(numpy.exp)(inexact)
"""
DEVICE_IN_ID = "pip: [numpy]\naxes: {cuda: {none: {args: --device cpu}, 12: {args: --device cuda}}}"


@pytest.mark.slow
def test_a_device_in_the_id_is_paired_in_findings_why_and_trace(project, card):
    card(matrix=DEVICE_IN_ID)
    project.tests(
        """
        import numpy as np

        def test_x(device):
            if device == "cuda":
                __import__("card").launch(0)
            found = np.exp(np.ones(3) * 2)
            np.testing.assert_allclose(found, 7.389056, rtol=1e-6)
        """
    )
    shutil.copy(SUITES / "cards/device-in-id/conftest.py", project.folder)
    project.write("tests/conftest.py", INEXACT_ON_GPU)
    text = project.run(exit=1).text
    assert "1 test fails when cuda=12" in text
    assert "Its twin test_x[cpu] passes in cpu." in text
    trace = json.loads(project.benchgrid("trace", "test_x", "--json", exit=0).stdout)
    assert ([cause["operation"] for cause in trace["causes"]], trace["against"]) == (["numpy.exp"], "cpu")
    (answer,) = json.loads(project.benchgrid("why", "--json", exit=0).stdout)["answers"]
    assert answer["factors"][0]["name"] == "cuda"
    assert answer["trace"]["causes"]

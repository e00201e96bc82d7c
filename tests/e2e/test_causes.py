"""`why` on real failures with known causes. The command at the end of each answer must show the failure."""

import contextlib
import json
import os
import pty
import shlex
import shutil
import subprocess
from subprocess import PIPE

import pytest
from support.git import commit_all, git
from support.project import NUMPY_FOR_TENSORFLOW

from benchgrid.hardware.host import this_machine

slow = pytest.mark.slow


@pytest.fixture
def project(project):
    project.env["BENCHGRID_ENGINE"] = "local"
    return project


def ask(project, *words, exit=0):
    """Returns the answer of `why`, once its command has made the test fail."""
    answer = json.loads(project.benchgrid("why", *words, "--json", exit=exit).stdout)
    if exit == 0:
        shown = project.benchgrid(*shlex.split(answer["command"])[1:], exit=1)
        (test,) = [each for each in project.report().json["tests"] if each["id"] == answer["test"]]
        assert test["results"][answer["cell"]]["failures"], shown.text
    return answer


def case(project, name):
    shutil.rmtree(project.folder / "images")
    project.copy_suite(f"causes/{name}")


def names(factors):
    return [factor["name"] for factor in factors]


@slow
def test_seed(project):
    case(project, "mesh-smoothing")
    project.run("--repeat", 100, exit=1)
    answer = ask(project, "test_blur_lowers_the_peak")
    cause = answer["cause"]
    assert (answer["verdict"], cause["generators"]) == ("seed", ["numpy"])
    assert 0 < cause["failures"] < cause["runs"]
    project.run("--with", f"seed={cause['passing']}", "--", "-k", "peak", exit=0)


@slow
def test_needs_in_a_run_that_left_the_other_test_out(project):
    case(project, "segment-labels")
    project.run("--", "-k", "test_long_series", exit=1)
    answer = ask(project, "test_long_series")
    assert answer["verdict"] == "needs"
    assert answer["cause"] == {"tests": ["tests/test_segments.py::test_short_series"]}
    assert not any("order" in line for line in answer["ruled_out"])


@slow
def test_a_package_that_only_drags_the_culprit_in(project):
    case(project, "dragged-package")
    project.run(exit=1)
    assert ask(project, "test_quote")["factors"] == [
        {"kind": "package", "name": "werkzeug", "passing": "2.3.8", "failing": "3.0.0"}
    ]


@slow
def test_state_that_piles_up(project):
    case(project, "pile-up")
    project.run(exit=1)
    answer = ask(project, "test_room_is_left")
    assert (answer["verdict"], len(answer["cause"]["tests"])) == ("order", 7)


@slow
@pytest.mark.parametrize(
    ("name", "leak"),
    [
        ("descriptors", "os.pipe()"),
        ("threads", "threading.Thread(target=time.sleep, args=[99], daemon=True).start()"),
        ("memory", "b'x' * (30_000_000 + number)"),
    ],
)
def test_what_grows_is_named(project, name, leak):
    project.tests(f"""
        import json, threading
        json.kept = []  # No state is looked for in another library's module.
        @pytest.mark.parametrize("number", range(4))
        def test_leak(number):
            json.kept.append({leak})
        def test_victim():
            assert len(json.kept) < 4
    """)
    project.run(exit=1)
    answer = ask(project, "test_victim")
    assert (names(answer["cause"]["grows"]), f"meanwhile: {name} from" in answer["summary"]) == ([name], True)


def test_a_whole_run_is_settled_on_one_screen(project):
    project.matrix("env: {FAST: 1}")
    project.tests("""
        @pytest.mark.parametrize("number", range(3))
        def test_fast(number):
            assert "FAST" not in os.environ
    """)
    report = project.run(exit=1)
    controller, terminal = pty.openpty()
    env = project.env | {"TERM": "xterm"}
    process = subprocess.Popen(
        [*project.command, "why"], cwd=project.folder, env=env, stdout=PIPE, stderr=terminal
    )
    os.close(terminal)
    progress = b""
    with contextlib.suppress(OSError):  # Reading fails once the process has ended.
        while chunk := os.read(controller, 4096):
            progress += chunk
    screen = process.communicate()[0].decode()

    # Each step erases the one before it.
    assert (progress.count(b"alone, in default") > 3, progress.count(b"\n") < 8) == (True, True)
    assert (process.returncode, len(screen.splitlines()) < 15, "Ruled out" in screen) == (0, True, False)
    for part in (
        "test_fast[0] and 2 others",
        "because of FAST=1",
        "Confirmed both ways",
        "tests/test_it.py:6",
        "3 of 3 failures",
    ):
        assert part in " ".join(screen.split())
    assert "because of FAST=1" in (report.folder / "report.html").read_text()
    assert "Ruled out" in project.benchgrid("why", "-v", exit=0).stdout


@slow
def test_one_of_a_cells_arguments(project):
    case(project, "coverage-resize")
    project.run(exit=1)
    assert ask(project, "test_new_qubit_starts_at_zero")["factors"] == [
        {"kind": "argument", "name": "args", "passing": None, "failing": "--cov=qstate"}
    ]


def test_with_takes_another_release_of_a_package(project, index):
    for version in ("1.0", "2.0"):
        index.add("library", version, body=f"VERSION = {version}")
    project.matrix(f'indexes: {{own: {{url: "{index.url}", packages: [library]}}}}\npip: library')
    project.tests("def test_it():\n    import library\n    assert library.VERSION == 2")
    report = project.run("--with", "library=1.0", exit=1)
    assert report.cell["observed"]["packages"]["library"] == "1.0"
    assert "library==2.0" in next(project.folder.glob("images/*/requirements.txt")).read_text()


@slow
def test_concurrency(project):
    case(project, "mesh-export")
    report = project.run(exit=1)
    failed = next(name for name, outcome in report.outcomes().items() if outcome != "passed")
    answer = ask(project, failed)
    assert answer["verdict"] == "concurrency"
    (other,) = answer["cause"]["tests"]
    assert "test_round_trip" in other
    assert other != answer["test"]


@slow
def test_concurrency_between_shards(project, tmp_path):
    project.matrix(suites="{unit: {path: tests, shards: 2}}")
    for name in "ab":
        holds = f"os.mkdir({str(tmp_path / 'lock')!r}); time.sleep(0.5); os.rmdir({str(tmp_path / 'lock')!r})"
        project.tests(f"def test_{name}(): time.sleep(0.1); {holds}", f"test_{name}.py")
    for _ in range(10):
        if failed := [name for name, outcome in project.run().outcomes().items() if outcome != "passed"]:
            break
    other = "b" if failed == ["test_a"] else "a"
    answer = json.loads(project.benchgrid("why", failed[0], "--json", exit=0).stdout)
    assert (answer["verdict"], answer["cause"]) == (
        "concurrency",
        {"tests": [f"tests/test_{other}.py::test_{other}"]},
    )


@slow
def test_uninitialised(project):
    case(project, "batch-det")
    project.run(exit=1)
    answer = ask(project, "test_stack_shape")
    assert (answer["verdict"], answer["cause"]) == ("uninitialised", {"site": "tests/test_det.py:19"})


@slow
def test_a_hunt_finds_the_time_zone(project):
    case(project, "stamp-roundtrip")
    project.run(exit=0)
    assert "--hunt" in project.benchgrid("why", "test_seconds_agree", exit=2).text
    answer = ask(project, "test_seconds_agree", "--hunt")
    assert (answer["verdict"], names(answer["cause"]["changes"])) == ("setting", ["TZ"])


@slow
def test_a_file_that_cannot_be_imported(project):
    case(project, "regression-fit")
    project.run(exit=1)
    answer = ask(project, "test_fit.py")
    assert answer["cause"] == {"changes": [{"name": "scipy", "passing": "1.15.3", "failing": "1.16.0"}]}


@slow
@pytest.mark.skipif(this_machine().isa not in ("avx2", "avx512"), reason="needs an x86-64 CPU with AVX2")
def test_a_release_that_needs_an_instruction_set(project):
    case(project, "slice-ranks")
    # With AVX-512, the older NumPy sorts in the same way as the newer.
    project.write("matrix.yaml", (project.folder / "matrix.yaml").read_text() + "isa: avx2")
    project.run(exit=1)
    answer = ask(project, "test_slice_positions")
    assert answer["cause"] == {"changes": [{"name": "numpy", "passing": "1.26.4", "failing": "2.0.0"}]}
    assert names(answer["conditions"]) == ["isa"]


@slow
def test_a_setting_of_jax_that_is_left_behind(project):
    case(project, "fd-solver")
    project.run(exit=1)
    assert ask(project, "test_newton_converges")["cause"] == {
        "tests": ["tests/test_nodes.py::test_spacing"],
        "state": [{"name": "jax_enable_x64", "passing": "True", "failing": "False"}],
    }


LIBRARY = """
    import functools, threading
    CALLS, OPTIONS, LOCAL = [], {"fast": False}, threading.local()
    class Layer:
        scale = 1
    def size(): return 1
    @functools.lru_cache
    def cached_size(): return size()
"""
LEAKS = {
    "library.Layer.scale": ("library.Layer.scale = 2", "library.Layer.scale == 1"),
    "library.OPTIONS": ("library.OPTIONS['fast'] = True", "not library.OPTIONS['fast']"),
    "library.LOCAL.policy": ("library.LOCAL.policy = object()", "not hasattr(library.LOCAL, 'policy')"),
    "library.size": ("library.size = lambda: 2", "library.size() == 1"),
    "library.cached_size's cache": ("library.cached_size()", "not library.cached_size.cache_info().currsize"),
    "MODE": ("os.environ['MODE'] = 'fast'", "'MODE' not in os.environ"),
    "the working directory": ("os.chdir('/')", "os.path.exists('library.py')"),
    "random's generator": ("random.random()", "random.random() == random.Random(1).random()"),
}


@pytest.mark.parametrize(
    ("name", "on_import"),
    [
        ("library.Layer.scale", False),
        *(pytest.param(name, False, marks=slow) for name in list(LEAKS)[1:]),
        *(pytest.param(name, True, marks=slow) for name in ("library.OPTIONS", "MODE")),
    ],
)
def test_the_state_that_matters_is_told_from_the_rest(project, name, on_import):
    leak, check = LEAKS[name]
    leaks = f"library.CALLS.append(1); os.environ['HARMLESS'] = '1'; {leak}"
    project.write("library.py", LIBRARY)
    start = "import library, random\nrandom.seed(1)\n"
    project.tests(
        start + (f"{leaks}\ndef test_a(): pass" if on_import else f"def test_a(): {leaks}"), "test_a.py"
    )
    project.tests(f"{start}def test_b(): assert {check}", "test_b.py")
    project.run(exit=1)
    cause = ask(project, "test_b.py::test_b")["cause"]
    assert cause["tests"] == ["tests/test_a.py" if on_import else "tests/test_a.py::test_a"]
    assert names(cause["state"]) == [name]


@slow
def test_no_value_of_the_machine_is_stored_with_the_state(project):
    project.env |= {"BENCHGRID_ENGINE": "current", "OUR_TOKEN": "hunter2secret"}
    project.tests("""
        HEADER = "Bearer " + os.environ["OUR_TOKEN"]
        def test_a(): del os.environ["OUR_TOKEN"]
        def test_b(): assert len(os.environ.get("OUR_TOKEN", "")) > 0
    """)
    project.run("--", "--tb=no", engine="current", exit=1)
    assert ask(project, "test_b")["cause"]["state"] == [
        {"name": "OUR_TOKEN", "passing": "***", "failing": None}
    ]
    assert [path for path in project.folder.glob("results/**/*.json*") if "hunter2" in path.read_text()] == []


@slow
@pytest.mark.parametrize(
    ("matrix", "draw", "generator"),
    [
        ("", "import random\ndef draw(): return random.Random().random()", "random"),
        ("", "import random\nAT_IMPORT = random.random()\ndef draw(): return AT_IMPORT", "random"),
        (
            "pip: numpy==2.2.6",
            "import numpy\ndef draw(): return numpy.random.default_rng().random()",
            "numpy-fresh",
        ),
        ("framework: torch", "import torch\ndef draw(): return torch.rand(())", "torch"),
        (
            f"framework: tensorflow\npip: {NUMPY_FOR_TENSORFLOW}",
            "import tensorflow as tf\ndef draw(): return tf.random.uniform(())",
            "tensorflow",
        ),
        (
            "framework: torch\npip: keras",
            "import keras\ndef draw(): return keras.random.uniform(())",
            "keras",
        ),
    ],
)
def test_each_generator_is_named(project, matrix, draw, generator):
    shutil.rmtree(project.folder / "images")
    project.matrix(matrix)
    project.tests(f"{draw}\ndef test_draw(): assert draw() > 0.4")
    project.run("--repeat", 20, *(["--fresh"] if "AT_IMPORT" in draw else []), exit=1)
    assert ask(project, "test_draw")["cause"]["generators"] == [generator]


@pytest.mark.parametrize(
    ("verdict", "matrix", "condition", "options"),
    [
        pytest.param("always", "", "False", [], marks=slow),
        pytest.param(
            "axis", "axes: {threads: [1, 2]}", "os.environ['OMP_NUM_THREADS'] == '1'", [], marks=slow
        ),
        pytest.param("flaky", "", "os.urandom(1)[0] > 100", ["--repeat", 40], marks=slow),
        pytest.param(
            "setting",
            "env: {LC_ALL: C, PYTHONUTF8: 0}",
            "sys.flags.utf8_mode",
            [],
            marks=slow,
        ),
        pytest.param("setting", "", "hash('a') % 2", ["--repeat", 12, "--fresh"], marks=slow),
    ],
)
def test_the_other_verdicts(project, verdict, matrix, condition, options):
    project.env["BENCHGRID_ENGINE"] = "current"
    project.matrix(matrix)
    project.tests(f"def test_it(): assert {condition}")
    project.run(*options, engine="current", exit=1)
    assert ask(project, "::test_it")["verdict"] == verdict


@slow
def test_with_no_green_cell_an_earlier_date_leads_to_the_release(project):
    shutil.rmtree(project.folder / "images")
    project.matrix("pip: numpy\nas_of: 2024-09-01")
    project.tests("def test_alias():\n    import numpy\n    numpy.float_")
    project.run(exit=1)
    answer = ask(project, "test_alias")
    assert answer["cause"] == {"changes": [{"name": "numpy", "passing": "1.26.4", "failing": "2.0.0"}]}


@slow
def test_a_stored_run_leads_to_the_release(project):
    project.tests("def test_old():\n    import six\n    assert six.__version__ < '1.15'")
    for version, status in (("1.12.0", 0), ("1.16.0", 1)):
        project.matrix(f"pip: six=={version}")
        project.run(exit=status)
    answer = ask(project, "test_old")
    assert answer["cause"] == {"changes": [{"name": "six", "passing": "1.14.0", "failing": "1.15.0"}]}


def commit(project, subject, **files):
    for name, text in files.items():
        project.write(f"{name}.py", text)
    commit_all(project.folder)
    git(project.folder, "commit", "--amend", "--quiet", "-m", subject)
    return git(project.folder, "rev-parse", "HEAD").strip()


@pytest.fixture
def history(project):
    """A repository whose test was broken on a branch that has been merged. One commit cannot be imported."""
    project.write(".gitignore", "results\nimages\nmatrix.yaml")
    project.tests("def test_value():\n    import library\n    assert library.VALUE == 1")
    commits = {"first": commit(project, "Begin", library="VALUE = 1")}
    git(project.folder, "checkout", "--quiet", "-b", "side")
    commits["before"] = commit(project, "Prepare", side="")
    commits["guilty"] = commit(project, "Double it", library="VALUE = 2")
    commit(project, "Go on", side="1")
    git(project.folder, "checkout", "--quiet", "-")
    commit(project, "Mistype", library="VALUE = = 1")
    commit(project, "Retype", library="VALUE = 1")
    git(project.folder, "merge", "--quiet", "--no-edit", "side")
    commits["last"] = commit(project, "Finish", other="")
    return commits


def test_commit(project, history):
    project.run(exit=1)
    project.write("other.py", "not_committed = True")
    state = [
        git(project.folder, *words) for words in (["status", "--short"], ["reflog"], ["worktree", "list"])
    ]
    words = ["test_value", "--good", history["first"][:8], "--bad", "HEAD", "--json"]
    found = json.loads(project.benchgrid("bisect", *words, exit=0).stdout)
    assert (found["before"], found["after"]) == (history["before"], history["guilty"])
    assert (found["package"], found["change"], found["exact"]) == (None, "broke", True)
    assert state == [
        git(project.folder, *words) for words in (["status", "--short"], ["reflog"], ["worktree", "list"])
    ]
    refusal = project.benchgrid("bisect", "test_value", "--good", "v9", "--bad", "HEAD", exit=2)
    assert "git knows no commit 'v9'" in refusal.text


@slow
def test_why_finds_the_commit_with_no_green_run(project, history):
    project.run(exit=1)
    answer = ask(project, "test_value")
    assert (answer["verdict"], answer["cause"]) == (
        "commit",
        {"commit": history["guilty"], "subject": "Double it"},
    )


@slow
def test_a_fix_is_found_for_a_test_that_was_written_afterwards(project, history):
    fixed = commit(project, "Halve it", library="VALUE = 1")
    commit(project, "Go on again", other="2")
    project.tests("def test_new():\n    import library\n    assert library.VALUE < 2", "test_new.py")
    ends = ["--good", "HEAD", "--bad", history["guilty"]]
    done = project.benchgrid("bisect", "tests/test_new.py::test_new", *ends, exit=0)
    assert f"It was fixed in {fixed[:10]} (Halve it)." in done.text


@slow
def test_each_commit_has_its_own_dependencies(project):
    project.write(".gitignore", "results\nimages")
    project.matrix("pip: -r requirements.txt")
    project.tests("def test_old():\n    import six\n    assert six.__version__ < '1.15'")
    commits = []
    for number, version in enumerate(["1.14.0", "1.14.0", "1.16.0", "1.16.0"]):
        project.write("requirements.txt", f"six=={version}")
        commits.append(commit(project, f"Step {number}", step=str(number)))
    words = ["tests/test_it.py::test_old", "--good", commits[0], "--bad", commits[-1], "--json"]
    found = json.loads(project.benchgrid("bisect", *words, exit=0).stdout)
    assert (found["after"], found["moved"]) == (commits[2], {"six": {"before": "1.14.0", "after": "1.16.0"}})


@slow
def test_changes_that_are_not_committed(project, history):
    commit(project, "Halve it", library="VALUE = 1")
    project.run(exit=0)
    project.write("library.py", "VALUE = 3")
    project.run(exit=1)
    answer = ask(project, "test_value")
    assert (answer["verdict"], answer["cause"]["commit"]) == ("commit", None)

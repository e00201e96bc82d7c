"""`trace` in real environments: on real differences between instruction sets, and on planted faults."""

import shlex
import shutil

import pytest
from support.project import Project
from support.traces import marked, named, trace, with_causes, with_faults, with_kinds

from benchgrid.hardware.host import this_machine

slow = pytest.mark.slow
needs_avx2 = pytest.mark.skipif(
    this_machine().isa not in ("avx2", "avx512"), reason="needs an x86-64 CPU with AVX2"
)


def sites(operations):
    return [(each["site"].rpartition(":")[2], each["operation"]) for each in operations]


def traced_case(project, name, engine):
    shutil.rmtree(project.folder / "images")
    project.copy_suite(f"traces/{name}")
    project.run(engine=engine, exit=1)
    return trace(project, "test_", "--engine", engine)


@slow
@needs_avx2
def test_a_product_of_numpy_and_its_amplifier(project, engine):
    """Its tolerance lies between the errors of two of OpenBLAS's kernels."""
    answer = traced_case(project, "numpy", engine)
    assert sites(answer["causes"]) == [("6", "numpy.matmul")]
    assert sites([answer["amplifier"]]) == [("8", "numpy.subtract")]
    assert answer["amplifier"]["gain"] == pytest.approx(1200, rel=0.2)


@slow
@needs_avx2
def test_a_fused_operation_of_torch_after_a_harmless_one(project, engine):
    answer = traced_case(project, "torch", engine)
    assert (sites(answer["causes"]), sites(answer["harmless"])) == (
        [("9", "aten.addcmul")],
        [("7", "aten.sigmoid")],
    )
    exact = answer["causes"][0]["float64"]
    assert exact["passing"]["ulps"] <= 0.5 < 100 < exact["failing"]["ulps"]


@slow
@needs_avx2
def test_a_difference_that_only_fusion_makes_inside_a_jitted_function(project, engine):
    (cause,) = traced_case(project, "jax-jit", engine)["causes"]
    assert (cause["operation"], cause["stack"]) == ("jax.sub", ["test_jax_jit.py:10", "test_jax_jit.py:18"])


@slow
@needs_avx2
def test_an_operation_that_only_fails_a_later_assertion_is_no_cause(project):
    shutil.rmtree(project.folder / "images")
    project.copy_suite("causes/other-assertion")
    project.run(exit=1)
    assert sites(trace(project, "test_total", "--engine", "local")["causes"]) == [("11", "numpy.dot")]


@slow
@needs_avx2
def test_both_sides_get_the_earlier_test_that_the_failure_takes(project):
    shutil.rmtree(project.folder / "images")
    project.copy_suite("causes/other-assertion")
    text = (project.folder / "test_total.py").read_text().replace("rtol=5e-7", "rtol=RTOL[0]")
    polluter = "import numpy as np; RTOL = [1.0]\ndef test_a(): RTOL[0] = float(np.float64(5e-7) * 1)\n"
    project.write("test_total.py", text.replace("import numpy as np\n\n", polluter))
    project.run(exit=1)
    assert project.benchgrid("why", "::test_total", exit=0).stdout.count("It also takes blas=netlib") == 1
    assert sites(trace(project, "::test_total", "--engine", "local")["causes"]) == [("11", "numpy.dot")]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory, machine_env):
    """Returns the project with a library's tests from `suites/traces/kinds`, which has been run."""
    projects = {}

    def of(library):
        if library not in projects:
            projects[library] = with_kinds(Project(tmp_path_factory.mktemp(library), machine_env), library)
        return projects[library]

    return of


@pytest.mark.parametrize(
    ("library", "test"),
    [
        pytest.param(library, test, marks=() if test == "test_a_later_source_would_hide_the_cause" else slow)
        for library in ("arrays", "torch", "jax", "tensorflow")
        for test in with_causes(library)
    ],
)
def test_the_marked_lines_are_named(kinds, library, test):
    answer = trace(kinds(library), test)
    assert named(answer) == marked(library, test)
    assert not any("changes the outcome" in line for line in answer["untested"])


@slow
def test_an_operation_that_fails_a_later_line_is_not_called_harmless(kinds):
    answer = trace(kinds("arrays"), "test_a_second_assertion_has_its_own_cause")
    assert "the failing line holds in faulty, though a later one fails" in answer["summary"]
    (line,) = answer["untested"]
    assert line.startswith("numpy.cos at tests/test_arrays.py:47: ")
    assert line.endswith("makes the test fail in another way")


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("test_no_seed_helps", "do not agree with each other, even with the seeds fixed"),
        pytest.param("test_tracing_changes_the_outcome", "Tracing changes the outcome", marks=slow),
        pytest.param("test_text_decides", "still fails with every source swapped", marks=slow),
        pytest.param("test_an_input_differs_unseen", "differ already, and what made them so", marks=slow),
    ],
)
def test_nothing_is_named_without_proof(kinds, test, reason):
    answer = trace(kinds("arrays"), test, exit=1)
    assert (answer["verdict"], answer["causes"], answer["harmless"]) == ("inconclusive", [], [])
    assert reason in answer["summary"]


def test_a_budget_that_runs_out_is_said(kinds):
    answer = trace(kinds("arrays"), "test_each_of_two", "--budget", "1s", exit=1)
    assert answer["causes"] == []
    assert "the time ran out" in answer["untested"][0]
    assert list(kinds("arrays").folder.glob("results/*/experiments/arrays-*")) == []


def test_what_cannot_be_traced_is_refused(kinds):
    refusal = kinds("arrays").benchgrid("trace", "test_in_place", "--against", "faulty", exit=2)
    assert "selects only cells in which the test failed" in refusal.text


AWKWARD_TEST = """
    import numpy as np
    LIBRARY, FAULTS = "numpy", {"tanh": 1e-3, "sin": 2e-7}
    @pytest.mark.parametrize("name", ["<b>bold</b>"])
    def test_it(name):
        x = np.sin(np.linspace(1, 2, 8, dtype=np.float32))
        y = np.tanh(x)  # </pre><i>text</i> \x1b[2J ##[error]
        np.testing.assert_allclose(y - 0.6, np.sinh(x) / np.cosh(x) - 0.6, rtol=1e-4)
"""


@pytest.mark.slow
def test_the_terminal_and_the_page_mark_the_line_and_keep_it_as_text(project, page_at):
    with_faults(project, "numpy").tests(AWKWARD_TEST)
    project.run(exit=1)
    printed = project.benchgrid("trace", "test_it", exit=0).stdout
    assert ">    9 |     y = np.tanh(x)  # </pre><i>text</i> \\x1b[2J ## [error]" in printed
    page = page_at(project.folder / printed.split()[-1])
    assert page.inner_text(".card .marked").endswith("np.tanh(x)  # </pre><i>text</i> \\x1b[2J ##[error]")
    assert "test_it[<b>bold</b>]" in page.inner_text("header")
    assert page.locator("i").count() == 0
    cause, harmless = (page.locator(f".ring.{role} circle").bounding_box() for role in ("cause", "harmless"))
    assert harmless["x"] < cause["x"]
    assert harmless["y"] > cause["y"]


def with_numpy(project, more=""):
    project.env["BENCHGRID_ENGINE"] = "local"
    project.matrix(f"pip: numpy\n{more}")


THREADS = """
    import numpy as np
    def test_it():
        scale = 1 + 0.01 * (os.environ["OMP_NUM_THREADS"] == "2")
        np.testing.assert_allclose(np.ones(3) * scale, 1)
"""


@slow
def test_why_leads_to_trace_where_no_cell_has_passed(project):
    with_numpy(project, "threads: 2")
    project.tests(THREADS)
    project.run(exit=1)
    assert "ask `benchgrid why` first" in project.benchgrid("trace", "test_it", exit=2).text
    suggestion = project.benchgrid("why", "test_it", exit=0).stdout.replace("\\\n", "").rpartition("$ ")[2]
    assert shlex.split(suggestion)[:2] == ["benchgrid", "trace"]
    answer = trace(project, *shlex.split(suggestion)[2:])
    assert (sites(answer["causes"]), answer["against"]) == (
        [("7", "numpy.multiply")],
        "default with threads=1",
    )


@slow
def test_a_release_that_why_has_named(project):
    with_numpy(project, "as_of: 2024-09-01")
    project.tests(
        "import numpy as np\ndef test_it():\n    assert abs(float(np.float32(1) / 3.0) - 1 / 3) < 1e-12"
    )
    project.run(exit=1)
    assert "benchgrid trace" in project.benchgrid("why", "test_it", exit=0).text
    answer = trace(project, "test_it")
    assert (sites(answer["causes"]), answer["against"]) == (
        [("5", "numpy.divide")],
        "default with numpy 1.26.4",
    )


@slow
def test_across_engines(project, docker):
    with_numpy(project)
    project.tests(THREADS.replace('os.environ["OMP_NUM_THREADS"] == "2"', 'os.getcwd() == "/work/src"'))
    project.run(engine="local", exit=0)
    project.run(engine="docker", exit=1)
    del project.env["BENCHGRID_ENGINE"]
    answer = trace(project, "test_it")
    assert (sites(answer["causes"]), answer["against"]) == (
        [("7", "numpy.multiply")],
        "default with the local engine",
    )


@slow
def test_an_installed_library_is_opened(project, tmp_path):
    library = tmp_path / "site-packages/waves.py"
    library.parent.mkdir()
    library.write_text("import numpy as np\ndef wave(x):\n    y = x + 0\n    return np.cos(y)\n")
    with_faults(project, "numpy").tests(f"""
        sys.path.append({str(library.parent)!r})
        import math, waves, numpy as np
        LIBRARY, FAULTS = "numpy", {{"cos": 0.01}}
        def test_it():
            assert waves.wave(np.ones(2))[0] == pytest.approx(math.cos(1))
    """)
    project.run(exit=1)
    (cause,) = trace(project, "test_it")["causes"]
    assert (cause["site"], cause["library_site"], cause["operation"]) == (
        "tests/test_it.py:8",
        "waves.py:4",
        "numpy.cos",
    )


@slow
def test_a_cell_without_numpy_says_what_it_needs(project):
    project.matrix("axes: {threads: [1, 2]}")
    project.tests("def test_it(): assert os.environ['OMP_NUM_THREADS'] == '1'")
    project.run(exit=1)
    assert "Add numpy" in trace(project, "test_it", "--engine", "local", exit=1)["summary"]


@slow
def test_a_jitted_function_with_a_checkpoint_runs_in_float64(project):
    with_faults(project, "jax").tests("""
        import jax, jax.numpy as jnp, numpy as np
        LIBRARY, FAULTS = "jax", {"cos": 1e-2}
        def test_it():
            def layer(x):
                for _ in range(1001):  # It is too long to open, and so is measured as a whole.
                    x = x * 1.0
                return jnp.cos(x)
            np.testing.assert_allclose(jax.jit(jax.checkpoint(layer))(np.float32([1])), np.cos(1), rtol=1e-4)
    """)
    project.run(exit=1)
    (cause,) = trace(project, "test_it")["causes"]
    assert cause["float64"]["passing"]["ulps"] < 2 < 1000 < cause["float64"]["failing"]["ulps"]

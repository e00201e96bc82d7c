"""`trace` in real environments: on real differences between instruction sets, and on planted faults."""

import re
import shlex
import shutil

import pytest
from support.project import Project
from support.traces import kinds_of, marked, named, trace, with_causes, with_faults, with_kinds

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
        for library in ("arrays", "torch", "jax", "jax_loops", "tensorflow")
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


@slow
@needs_avx2
def test_a_loop_that_gives_other_bits_once_opened_has_a_lead(project):
    """XLA inlines a loop of one iteration, and fuses its addition with the product before it."""
    with_faults(project, "jax").tests("""
        import jax, jax.numpy as jnp, numpy as np
        LIBRARY, FAULTS = "jax", {"cos": 1e-2}
        @jax.jit
        def run(x, y):
            def advance(state, _):
                return (state[0] - y, jnp.cos(state[1])), None
            return jax.lax.scan(advance, (x * x, x), length=1)[0]
        def test_it():
            x = np.linspace(0.5, 1.5, 16, dtype=np.float32)
            np.testing.assert_allclose(run(x, x * x)[1], np.cos(x), rtol=1e-4)
    """)
    project.run(exit=1)
    answer = trace(project, "test_it")
    assert [cause["operation"] for cause in answer["causes"]] in (["jax.scan"], ["jax.jit(run)"])
    assert sites(answer["leads"]) == [("9", "jax.cos")]


def line_at(site):
    return kinds_of("loops").splitlines()[int(site.rpartition(":")[2]) - 1]


@slow
@pytest.mark.parametrize("test", ["test_a_logistic_map", "test_a_lorenz_system"])
def test_a_chaotic_loop_is_named_beside_the_cause(kinds, test):
    answer = trace(kinds("loops"), test)
    (cause,), chaos = answer["causes"], answer["chaos"]
    assert cause["operation"] in ("numpy.tanh", "numpy.cos")
    assert line_at(chaos["site"]).endswith("# chaotic")
    assert (chaos["fails_test"], chaos["exact"], chaos["branch"]) == (True, True, None)
    assert chaos["growth"] >= 1000
    assert answer["amplifier"] is None
    assert f"The loop around {chaos['site']} is chaotic" in answer["summary"]


@slow
def test_the_branch_at_which_chaotic_paths_part_is_shown(kinds):
    project = kinds("loops")
    printed = project.benchgrid("trace", "test_a_map_with_a_branch", exit=0).stdout
    page = (project.folder / printed.split()[-1]).read_text()
    assert re.search(r"Chaotic: .*\n(.*\n){2}  > .* # chaotic\n", printed)
    assert re.search(r"Paths part: .*\n(.*\n){2}  > .* if x < 0.5:  # branch\n", printed)
    assert re.search(r'class="marked">[^<]*# branch', page)


@slow
def test_chaos_is_said_where_every_source_is_enough(kinds):
    answer = trace(kinds("loops"), "test_each_of_many_sources_is_enough", exit=1)
    assert (answer["verdict"], answer["chaos"]["fails_test"]) == ("inconclusive", True)
    assert line_at(answer["chaos"]["site"]).endswith("# chaotic")
    assert "is chaotic" in answer["summary"]
    assert "build up" not in answer["summary"]


@slow
@pytest.mark.parametrize(
    ("test", "is_tried"), [("test_an_error_that_adds_up", False), ("test_steps_that_shrink", True)]
)
def test_an_error_that_the_loop_does_not_amplify_is_no_chaos(kinds, test, is_tried):
    answer = trace(kinds("loops"), test)
    assert answer["chaos"] is None
    assert ("early iterations of a loop" in (kinds("loops").folder / answer["page"]).read_text()) is is_tried


@slow
def test_a_chaotic_loop_that_does_not_matter_stays_out_of_the_summary(kinds):
    answer = trace(kinds("loops"), "test_a_chaotic_loop_that_does_not_matter")
    assert ([cause["operation"] for cause in answer["causes"]], answer["chaos"]["fails_test"]) == (
        ["numpy.cos"],
        False,
    )
    assert "chaotic" not in answer["summary"]


@slow
def test_a_chaotic_scan(project):
    with_faults(project, "jax").tests("""
        import jax, jax.numpy as jnp, numpy as np
        LIBRARY, FAULTS = "jax", {"cos": 1e-6}
        def advance(x, _):
            return 3.9 * x * (1 - x), None
        def test_it():
            run = lambda x: jax.lax.scan(advance, x * 0.3, length=60)[0]
            assert abs(run(jnp.cos(jnp.zeros(()))) - run(jnp.ones(()))) < 1e-3
    """)
    project.run(exit=1)
    answer = trace(project, "test_it")
    assert sites(answer["causes"]) == [("10", "jax.cos")]
    assert (answer["chaos"]["site"], answer["chaos"]["fails_test"]) == ("tests/test_it.py:7", True)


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
def test_a_type_that_numpy_2_has_changed(project):
    project.env["BENCHGRID_ENGINE"] = "local"
    project.matrix("axes: {release: {old: {pip: [numpy==1.26.4]}, new: {pip: [numpy>=2]}}}")
    project.tests("""
        import numpy as np
        def test_it():
            np.float32(2) * 4.0
            total = np.float32(3) + 3.0
            assert total.dtype == np.float64
    """)
    project.run(exit=1)
    answer = trace(project, "test_it")
    (cause,), (harmless,) = answer["causes"], answer["harmless"]
    assert sites([cause, harmless]) == [("7", "numpy.add"), ("6", "numpy.multiply")]
    for source in cause, harmless:
        assert (source["error"], source["ulps"]) == (None, None)
        assert source["types"] == {"failing": "float32[]", "passing": "float64[]"}
    assert "It returns float32[] in new, and float64[] in old." in answer["summary"]
    assert "0 ulps" not in (project.folder / answer["page"]).read_text()


@slow
def test_a_type_that_no_swap_can_change_is_said(project):
    with_faults(project, "jax").tests("""
        import jax.numpy as jnp
        LIBRARY, FAULTS = "jax", {}
        def test_it():
            total = jnp.sum(jnp.ones(3), keepdims=os.environ["FAULTY"] == "yes")
            assert total.shape == ()
    """)
    project.run(exit=1)
    summary = trace(project, "test_it", exit=1)["summary"]
    assert "test_it.py:7 returns float32[1] in faulty, and float32[] in exact" in summary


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

"""Margins, repeats, shuffling, expectations and benchmarks, as measured in real cells."""

import pytest
from support.project import Project, short

COMPARISONS = """
    import unittest
    import numpy as np
    from helpers import close
    def test_allclose_0_5(): assert np.allclose([1.0, 2.5], [1, 2], rtol=0, atol=1)
    def test_helper_0_25(): close(np.float32([1.25, np.nan, np.inf]), [1, np.nan, np.inf])
    def test_almost_equal_0_2(): np.testing.assert_almost_equal(1.03, 1, decimal=1)
    def test_array_almost_equal_0_4(): np.testing.assert_array_almost_equal([1, 2.06], [1, 2], 1)
    def test_approx_0_75(): assert [1, 4.3] == pytest.approx([1, 4], rel=0.1)
    def test_approx_array_0_1(): assert np.array([1.01]) == pytest.approx(np.array([1.0]), abs=0.1)
    class Case(unittest.TestCase):
        def test_unittest_0_6(self): self.assertAlmostEqual(1.03, 1, places=1)
    def test_failing_3_0(): close(4, 1)
    def test_failing_approx_2_0():
        assert (
            1.2 == pytest.approx(1, abs=0.1)
        )
    def test_on_purpose_then_real_0_5():
        with pytest.raises(AssertionError):
            close(9, 1)
        with pytest.raises(AssertionError):
            close([1, 2], [1, 2, 3])
        assert not np.allclose(1, 2) and [1, 5] != pytest.approx([1.9, 1], abs=1)
        close(1.5, 1)
    def test_fails_for_another_reason():
        assert not np.allclose(1, 2)
        assert False
    def test_no_tolerance(): np.testing.assert_allclose(1, 2, rtol=0)
"""
SIDE_EFFECTS = """
    import unittest
    import numpy as np
    class OnDevice:
        transfers = 0
        def __array__(self, dtype=None, copy=None):
            self.transfers += 1
            return np.ones(3)
    @pytest.mark.parametrize("name", ["assert_allclose", "assert_array_almost_equal", "allclose"])
    def test_transfers(name):
        array = OnDevice()
        (getattr(np.testing, name, None) or getattr(np, name))(array, np.ones(3))
        assert array.transfers == 1
    def test_identity():
        import pickle
        assert pickle.loads(pickle.dumps(np.testing.assert_almost_equal)) is np.testing.assert_almost_equal
    def test_almost_equal(): np.testing.assert_almost_equal(1, 2)
    def test_allclose(): np.testing.assert_allclose(1, 2)
    class Case(unittest.TestCase):
        def test_unittest(self): self.assertAlmostEqual(1, 2)
"""


@pytest.fixture(scope="module")
def measured(tmp_path_factory, machine_env):
    """The report of one run of both files, since locking NumPy takes longer than running them."""
    project = Project(tmp_path_factory.mktemp("measured"), machine_env)
    project.matrix("blas: openblas\npython: 3.11")
    project.write(
        "tests/helpers.py",
        "from numpy.testing import assert_allclose\ndef close(a, b): assert_allclose(a, b, rtol=0, atol=1)",
    )
    project.tests(COMPARISONS, "test_comparisons.py")
    project.tests(SIDE_EFFECTS, "test_side_effects.py")
    return project.run(exit=1)


def results_in(report, file):
    tests = [test for test in report.json["tests"] if test["id"].startswith(f"tests/{file}::")]
    return {short(test["id"]): test["results"][report.cell["name"]] for test in tests}


def test_each_kind_of_comparison_records_its_margin(measured):
    margins = {name: result["margin"] for name, result in results_in(measured, "test_comparisons.py").items()}
    assert (margins.pop("test_fails_for_another_reason"), margins.pop("test_no_tolerance")) == (None, None)
    assert margins == pytest.approx({name: float(".".join(name.split("_")[-2:])) for name in margins})
    (helper,) = [site for site in measured.json["sites"] if site["margin"] == 0.25]
    assert (helper["site"], helper["dtype"]) == ("tests/test_comparisons.py:8", "float32")


def test_measuring_changes_no_traceback_and_adds_no_transfer(measured):
    results = results_in(measured, "test_side_effects.py")
    assert [result["outcome"] for result in results.values()] == ["passed"] * 4 + ["failed"] * 3
    assert results["test_transfers[assert_allclose]"]["margin"] == 0
    for name in ("test_almost_equal", "test_allclose", "test_unittest"):
        details = results[name]["details"]
        assert "benchgrid" not in details
        assert details.splitlines()[-1].startswith("tests/test_side_effects.py:"), details


@pytest.mark.parametrize(("options", "processes"), [([], 1), (["--fresh"], 6)])
def test_repeats_get_fresh_fixtures_and_count_each_symptom(project, tmp_path, options, processes):
    project.matrix(f"env: {{LOG: {tmp_path}/log}}")
    project.tests("""
        import unittest
        @pytest.fixture
        def basket():
            return []
        def test_fixture(basket):
            basket.append(1)
            assert basket == [1]
        class TestPlain:
            def test_instance(self):
                assert not hasattr(self, "used")
                self.used = True
        class Case(unittest.TestCase):
            def setUp(self):
                self.count = getattr(self, "count", 0) + 1
            def test_unittest(self):
                self.assertEqual(self.count, 1)
        def test_sometimes():
            with open(os.environ["LOG"], "a+") as log:
                print(os.getpid(), file=log)
                log.seek(0)
                run = len(log.readlines())
            assert run not in (1, 2), f"wrong value {run}"
            if run == 4:
                raise OSError("another way")
    """)
    report = project.run("--repeat", "6", *options, exit=1)
    assert list(report.outcomes().values()) == ["passed", "passed", "passed", "flaky"]
    flaky = report.result("test_sometimes")
    assert (flaky["runs"], flaky["failures"]) == (6, 3)
    assert [symptom["count"] for symptom in flaky["symptoms"]] == [2, 1]
    assert flaky["interval"][0] < 0.5 < flaky["interval"][1]
    assert report.result("test_fixture")["ruled_out"] == pytest.approx(0.393, abs=0.001)
    assert len(set((tmp_path / "log").read_text().split())) == processes


def test_shuffling_follows_its_recorded_seed(project):
    project.tests("@pytest.mark.parametrize('n', range(12))\ndef test_n(n): pass")
    first = project.run("--shuffle", exit=0)
    seed = first.text.partition("with seed ")[2].partition(".")[0]
    assert list(project.run("--shuffle", seed, exit=0).outcomes()) == list(first.outcomes())
    assert list(first.outcomes()) != [f"test_n[{n}]" for n in range(12)]


def test_expected_failures_are_xfailed_and_their_passes_xpassed(project):
    project.matrix("""
        axes: {mode: {a: {}, b: {env: {BROKEN: 1}}}}
        expect:
          - {test: test_crash, when: {mode: b}, reason: known}
          - {test: "tests/test_it.py::test_fi*"}
    """)
    project.tests("def test_crash():\n    os.environ.get('BROKEN') and os.abort()\ndef test_fine(): pass")
    report = project.run(exit=0)
    assert report.outcomes("a") == {"test_crash": "passed", "test_fine": "xpassed"}
    assert report.outcomes("b") == {"test_crash": "xfailed", "test_fine": "xpassed"}


def test_benchmarks_have_the_machine_to_themselves(project):
    project.matrix(
        "pip: [pytest-benchmark]\naxes: {pause: {short: {env: {PAUSE: 0}}, long: {env: {PAUSE: 3}}}}"
    )
    project.tests("""
        def test_benchmark(benchmark):
            print(time.time())
            benchmark.pedantic(time.sleep, [0.2], rounds=5)
            print(time.time())
        def test_plain():
            print(time.time())
            time.sleep(float(os.environ["PAUSE"]))
            print(time.time())
    """)
    report = project.run("--jobs", "2", exit=0)
    spans = {
        (name, cell): [*map(float, report.result(name, cell)["output"].split())]
        for name in report.outcomes()
        for cell in report.cells
    }
    for cell in report.cells:
        start, end = spans["test_benchmark", cell]
        assert all(
            other[1] < start or end < other[0]
            for key, other in spans.items()
            if key != ("test_benchmark", cell)
        )
        assert report.result("test_benchmark", cell)["benchmark"]["median"] == pytest.approx(0.25, abs=0.06)

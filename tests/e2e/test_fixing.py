"""`fix` in real environments."""

import shutil
import subprocess

import pytest
from support.fixes import added_lines, apply, fix, generated, with_two_orders
from support.project import SUITES, short

slow = pytest.mark.slow


def with_sums(project, name, *more):
    with_two_orders(project, *more)
    for each in ("sums.py", name):
        shutil.copy(SUITES / "fixes" / each, project.folder / "tests")


def patches(found):
    return {short(each["tests"][0]): added_lines(each["patch"]) for each in found["fixes"]}


def test_rounding_gets_a_tolerance_in_its_list_of_parameters_and_a_bug_gets_none(project):
    with_sums(project, "test_forms.py")
    project.tests(
        """
        from sums import *

        def test_dropped():
            check(sums() - (TERMS[:, 0] / 50).astype("float32"), rtol=1e-6)
        """
    )
    project.run("--", "-k", "test_parameter or dropped", exit=1)
    before = (project.folder / "tests/test_forms.py").read_text()
    found = fix(project, exit=1)
    assert (project.folder / "tests/test_forms.py").read_text() == before

    ((tolerance,), (refusal,)) = found["fixes"], found["unfixed"]
    assert "[(np.float32, 5e-6), (np.float64, 1e-13)]" in added_lines(tolerance["patch"])[0]
    assert tolerance["proof"]["cells"]["serial"] == {
        "without": {"failures": 2, "runs": 2},
        "with": {"failures": 0, "runs": 2},
    }
    assert tolerance["proof"]["comparisons"][0]["catches"] <= 1e-5
    assert refusal["tests"] == ["tests/test_it.py::test_dropped"]
    assert "not shown to be rounding" in refusal["reason"]
    apply(project, tolerance["patch"])
    project.run("--", "-k", "test_parameter", exit=0)


@slow
def test_each_way_to_state_a_tolerance(project):
    with_sums(project, "test_forms.py")
    project.run(exit=1)
    found = fix(project)
    assert patches(found) == {
        "test_keyword": ["np.testing.assert_allclose(sums(), EXACT, rtol=5e-6)  # A comment stays."],
        "test_default": ["rtol=5e-6,"],
        "test_approx": ["assert sums() == pytest.approx(EXACT, rel=5e-6)"],
        "test_bound": ["assert error < 5e-6"],
        "test_allclose": ["assert np.allclose(sums(), EXACT, rtol=5e-6, atol=0)"],
        "test_decimals": ["np.testing.assert_array_almost_equal(sums(), EXACT, decimal=2)"],
        "test_shared_helper": ["check(sums(), rtol=5e-6)"],
        "test_helper_without_a_parameter": [
            "def check_closely(actual, rtol=2e-7):",
            "np.testing.assert_allclose(actual, EXACT, rtol=rtol)",
            "check_closely(sums(), rtol=5e-6)",
        ],
        "test_parameter[float32-2e-07]": [
            '@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-6), (np.float64, 1e-13)])'
        ],
        "test_one_dtype[float32]": [
            "np.testing.assert_allclose(sums(dtype), EXACT, rtol=5e-6 if dtype == np.float32 else 2e-7)"
        ],
        "test_places": ["self.assertAlmostEqual(sums()[0], EXACT[0], delta=2e-3)"],
    }
    for each in found["fixes"]:
        apply(project, each["patch"])
    project.run(exit=0)


@slow
def test_the_comparisons_of_the_frameworks(project):
    with_sums(project, "test_frameworks.py", "framework: jax\npip: [chex, keras, torch, scipy]")
    project.run(exit=1)
    found = fix(project, "--apply")
    assert [("rtol=5e-6" in line) for (line,) in patches(found).values()] == [True] * 4
    project.run(exit=0)


@slow
def test_a_tolerance_over_seeds_holds_in_further_runs(project):
    with_two_orders(project).matrix("pip: numpy")
    project.tests(
        """
        import numpy as np

        def test_it():
            x = np.random.default_rng().uniform(1, 2, 3000).astype("float32")
            np.testing.assert_allclose(x.cumsum()[-1], x.sum(dtype=float), rtol=1e-6)
        """
    )
    project.run("--repeat", "50", exit=1)
    (found,) = fix(project, "--apply")["fixes"]
    assert found["proof"]["cells"]["default"]["with"]["runs"] >= 100
    project.run("--repeat", "200", exit=0)


@slow
def test_an_unstable_formula_gets_its_line_and_no_patch(project):
    ((seed, program),) = generated([9], have_bugs=True).items()
    with_two_orders(project).write(f"tests/test_{seed}.py", program["text"])
    project.run(exit=1)
    found = fix(project, exit=1)
    assert found["fixes"] == []
    assert "The code is unstable: numpy.subtract at tests/test_9.py" in found["unfixed"][0]["reason"]


@slow
@pytest.mark.parametrize(
    ("framework", "head"),
    [("torch", "import torch; put = torch.from_numpy"), ("jax", "from jax.numpy import asarray as put")],
)
def test_tf32_gets_full_precision_unless_that_would_hide_a_bug(project, framework, head):
    with_two_orders(project).matrix(
        f"framework: {framework}\npip: numpy\naxes: {{precision: [highest, tf32]}}"
    )
    project.tests(
        f"""
        import numpy as np
        {head}

        X = np.random.default_rng(0).uniform(1, 2, (16, 16)).astype("float32")

        def test_product():
            np.testing.assert_allclose(put(X) @ put(X), X @ X, rtol=1e-5)

        def test_wrong_factor():
            np.testing.assert_allclose(put(X) @ put(X) * 1.0005, X @ X, rtol=5.2e-4)
        """
    )
    project.run(exit=1)
    found = fix(project, "--apply", exit=1)
    assert [(each["kind"], list(map(short, each["tests"]))) for each in found["fixes"]] == [
        ("precision", ["test_product"])
    ]
    assert "without TF32" in found["unfixed"][0]["reason"]
    project.run("--", "-k", "product", exit=0)


LEAK = """
    {head}

    class TestIt:
        @classmethod
        def setup_class(cls):
            cls.made = __import__("types").SimpleNamespace(items=[1])

        def test_leaks(self):
            {leak}

        def test_victim(self):
            assert {check}
"""


@pytest.mark.parametrize(
    ("head", "leak", "check"),
    [
        ("SETTINGS = {}", "SETTINGS['a'] = 1", "not SETTINGS"),
        pytest.param("", "os.environ['MODE'] = 'fast'", "'MODE' not in os.environ", marks=slow),
        pytest.param("", "os.chdir('/')", "os.getcwd() != '/'", marks=slow),
        pytest.param("import numpy", "numpy.seterr(all='raise')", "numpy.log(0) < 0", marks=slow),
        pytest.param("import lib", "lib.level = 2", "lib.level == 1", marks=slow),
        pytest.param("import lib", "lib.shared.level = 2", "lib.shared.level == 1", marks=slow),
        pytest.param("import lib", "lib.nested['a'].append(1)", "not lib.nested['a']", marks=slow),
        pytest.param("D = {1: 0, 2: 0}", "D[1] = D.pop(1)", "list(D) == [1, 2]", marks=slow),
        pytest.param("import lib", "self.made.items.pop()", "self.made.items", marks=slow),
        pytest.param("import lib", "lib.extra = 2", "not hasattr(lib, 'extra')", marks=slow),
    ],
)
def test_leaked_state_is_put_back_by_the_test_that_leaks_it(project, head, leak, check):
    with_two_orders(project).matrix("pip: numpy")
    project.write(
        "tests/lib.py", "class Settings:\n    level = 1\nshared, level, nested = Settings(), 1, {'a': []}"
    )
    project.tests(LEAK.format(head=head, leak=leak, check=check))
    project.run(exit=1)
    printed = project.benchgrid("fix", exit=0).stdout
    assert "Fix (isolation)" in printed
    apply(project, printed)
    assert '")\n    def test_leaks' in (project.folder / "tests/test_it.py").read_text()
    project.run(exit=0)


@slow
def test_a_suite_may_list_tests_of_several_files(project):
    with_two_orders(project).write(
        "matrix.yaml", "suites: {unit: {path: [tests/test_z.py::test_leaks, tests/test_a.py::test_victim]}}"
    )
    project.write("tests/test_z.py", "import os\ndef test_leaks(): os.environ['MODE'] = 'fast'")
    project.write("tests/test_a.py", "import os\ndef test_victim(): assert 'MODE' not in os.environ")
    project.run(exit=1)
    assert [each["kind"] for each in fix(project)["fixes"]] == ["isolation"]


@slow
def test_a_finding_that_takes_too_long_leaves_time_to_patch_the_others(project):
    with_two_orders(project).write("matrix.yaml", "suites: {unit: tests}")
    project.write("tests/test_a.py", LEAK.format(head="D = {}", leak="D[1] = 1", check="not D"))
    project.write("tests/test_z.py", "import time\ndef test_stubborn():\n    time.sleep(30)\n    1 / 0")
    project.run(exit=1)
    found = fix(project, "--budget", "2m", exit=1)
    assert [each["kind"] for each in found["fixes"]] == ["isolation"]
    assert ["The time ran out" in each["reason"] for each in found["unfixed"]] == [True]


def with_dependencies(project, requirements, tests):
    shutil.rmtree(project.folder / "images")
    project.env["BENCHGRID_ENGINE"] = "local"
    project.write(
        "pyproject.toml", f'[project]\nname = "lib"\nversion = "1"\ndependencies = {requirements}\n'
    )
    project.write("lib.py", "")
    project.write("tests/test_it.py", tests)
    subprocess.run(["git", "init", "--quiet"], cwd=project.folder, check=True)
    project.benchgrid("init", exit=0)


def test_one_fix_corrects_a_floor_and_the_floor_that_it_had_hidden(project):
    tests = "from cachetools import TLRUCache\nfrom more_itertools import batched\ndef test_it(): pass\n"
    with_dependencies(project, '["cachetools>=4.2.4", "more-itertools >= 8.14"]', tests)
    assert project.run(exit=1).statuses == {"newest": "passed", "oldest": "failed"}
    (found,) = fix(project, "--apply")["fixes"]
    assert added_lines(found["patch"]) == ['dependencies = ["cachetools>=5.0.0", "more-itertools >= 9.0.0"]']
    project.run(exit=0)


@slow
def test_a_floor_goes_past_the_releases_that_fail_in_another_way(project):
    tests = (
        "import cachetools\ndef test_it():\n    assert cachetools.__version__ >= '5'\n"
        "    assert cachetools.__version__ >= '5.2'\n"
    )
    with_dependencies(project, '["cachetools>=4.2.4"]', tests)
    project.run(exit=1)
    assert added_lines(fix(project)["fixes"][0]["patch"]) == ['dependencies = ["cachetools>=5.2.0"]']


@slow
def test_a_newer_release_gets_a_cap_and_the_line_that_uses_it(project):
    with_dependencies(project, '["itsdangerous>=2.0"]', "def test_it():\n    from itsdangerous import json\n")
    project.run(exit=1)
    (found,) = fix(project, "--apply")["fixes"]
    assert added_lines(found["patch"]) == ['dependencies = ["itsdangerous>=2.0,<2.1.0"]']
    assert "start at tests/test_it.py:2" in found["summary"]
    project.run(exit=0)


def test_only_xfail_expects_a_failure_and_in_just_its_cells(project):
    with_two_orders(project, "").tests("def test_it():\n    assert os.environ['ORDER'] != 'serial'")
    project.run(exit=1)
    assert fix(project, exit=1)["fixes"] == []
    (found,) = fix(project, "--xfail", "--apply")["fixes"]
    assert (found["kind"], "ORDER=serial" in found["patch"]) == ("xfail", True)
    report = project.run(exit=0)
    assert [report.result("test_it", cell)["outcome"] for cell in report.cells] == ["passed", "xfailed"]


@slow
def test_only_xfail_fixes_a_seed(project):
    with_two_orders(project).matrix()
    project.tests("import random\ndef test_it():\n    assert random.random() > 0.2")
    project.run("--repeat", "50", exit=1)
    assert fix(project, exit=1)["fixes"] == []
    assert [each["kind"] for each in fix(project, "--xfail", "--apply")["fixes"]] == ["seed"]
    project.run("--repeat", "100", exit=0)


@slow
def test_a_patch_that_breaks_another_test_is_not_given(project):
    with_two_orders(project).matrix()
    project.tests(
        """
        SETTINGS = {}
        def test_leaks(): SETTINGS["a"] = 1
        def test_victim(): assert not SETTINGS
        def test_needs_the_leak(): assert SETTINGS
        """
    )
    project.run(exit=1)
    (refusal,) = fix(project, exit=1)["unfixed"]
    assert "would change the outcome of tests/test_it.py::test_needs_the_leak" in refusal["reason"]

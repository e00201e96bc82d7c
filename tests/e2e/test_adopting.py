"""`init`, `project` and `artifacts`, as a library's maintainer meets them."""

import shutil

import pytest
from support.git import commit_all, git
from support.marks import slow_in_docker

PYPROJECT = """
    [build-system]
    requires = ["{requires}"]
    build-backend = "{backend}"
    [project]
    name = "my-lib"
    version = "1.2"
    dependencies = [{dependencies}]
    optional-dependencies = {{fast = ["idna"], all = ["my-lib[fast]"]}}
    scripts = {{my-tool = "my_lib:main"}}
    [dependency-groups]
    test = ["toolz", "my-lib[all]"]
"""
TESTS = """
    import importlib.metadata
    import idna, toolz
    import my_lib
    def test_answer():
        assert my_lib.ANSWER == 42
    def test_installed():
        assert importlib.metadata.version("my-lib") == "1.2"
        assert subprocess.check_output(["my-tool"]) == b"42\\n"
"""


def library(project, source, dependencies='"six"', requires="setuptools", backend="setuptools.build_meta"):
    project.write(
        "pyproject.toml", PYPROJECT.format(requires=requires, backend=backend, dependencies=dependencies)
    )
    project.write(f"{source}/__init__.py", "ANSWER = 42\ndef main(): print(ANSWER)")
    project.tests(TESTS)
    (project.folder / "matrix.yaml").unlink()
    shutil.rmtree(project.folder / "images")


@pytest.mark.slow  # The next test shows `init` and a run of its draft, and needs no framework.
def test_init_and_run_work_unedited_on_a_src_layout_with_jax(project):
    library(project, "src/my_lib", '"jax"', "hatchling", "hatchling.build")
    project.write("tests/test_jax.py", "import jax\ndef test_jax():\n    assert jax.numpy.ones(3).sum() == 3")
    commit_all(project.folder)
    project.benchgrid("init", exit=0)
    cell = project.run(exit=0).cell
    assert (cell["name"], cell["observed"]["imported_from"]) == (
        "jax-cpu",
        {"my_lib": "src/my_lib/__init__.py"},
    )
    assert cell["origin"]["commit"] == git(project.folder, "rev-parse", "HEAD").strip()
    assert cell["origin"]["dirty"] is True


@slow_in_docker
def test_a_change_to_the_code_is_tested_without_a_rebuild(project, engine):
    library(project, "my_lib")
    project.write("noxfile.py", "# mine")
    commit_all(project.folder)
    assert "add to it" in project.benchgrid("init", exit=0).text
    written = (project.folder / "matrix.yaml").read_text()
    assert "Kept matrix.yaml" in project.benchgrid("init", exit=0).text
    assert ((project.folder / "noxfile.py").read_text(), (project.folder / "matrix.yaml").read_text()) == (
        "# mine",
        written,
    )
    first = project.run(engine=engine, exit=0)
    assert first.outcomes() == {"test_answer": "passed", "test_installed": "passed"}
    assert first.cell["observed"]["imported_from"] == {"my_lib": "my_lib/__init__.py"}
    assert first.cell["origin"]["commit"] == git(project.folder, "rev-parse", "HEAD").strip()
    assert first.cell["origin"]["dirty"] is True
    project.write("my_lib/__init__.py", "ANSWER = 41\ndef main(): print(42)")
    report = project.run(engine=engine, exit=1)
    assert report.outcomes()["test_answer"] == "failed"
    assert "building" not in report.text
    assert not list(project.folder.glob("*.egg-info"))


def test_a_compiled_extension_is_built_in_the_cell(project, compiler):
    setup = """
        from setuptools import Extension, setup
        NEEDS = ["six"]
        setup(name="fast", install_requires=NEEDS, ext_modules=[Extension("fast", ["fast.c"])])
    """
    source = """
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "from C"};
        PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
    """
    project.write("setup.py", setup)
    project.write("fast.c", source)
    project.matrix("project: .")
    project.tests("def test_fast():\n    import fast, six\n    assert fast.__doc__ == 'from C'")
    assert project.run(exit=0).cell["observed"]["imported_from"]["fast"].endswith(".so")
    project.write("fast.c", "#warning noise\n" * 40 + '#include "vendor/library.h"')
    commit_all(project.folder)
    project.write(".gitmodules", '[submodule "vendor"]\npath = vendor\nurl = ../vendor')
    git(project.folder, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    first, *log = project.run(exit=3).cell["reason"].splitlines()
    assert "building fast exited with status 1. If it needs the empty submodule vendor," in first
    assert "fatal error: vendor/library.h" in log[1]


def test_a_copy_from_elsewhere_than_the_working_tree_is_an_error(project):
    project.write("pyproject.toml", '[project]\nname = "six"\nversion = "0"')
    project.write("src/six/__init__.py", "")
    project.write("conftest.py", "import sys, sysconfig\nsys.path.insert(0, sysconfig.get_path('purelib'))")
    project.matrix("project: .\npip: [six]")
    project.tests("def test_import():\n    import six")
    assert "not from the working tree" in project.run(exit=3).cell["reason"]


def test_artifacts_are_kept_with_the_results(project, engine):
    project.matrix(suites="{unit: {path: tests, artifacts: [plots/loss, score.txt, absent]}}")
    project.tests("""
        def test_write():
            os.makedirs("plots/loss")
            open("plots/loss/1.png", "w").write("picture")
            os.symlink("/etc/passwd", "plots/loss/link")
            open("score.txt", "w").write("0.9")
    """)
    kept = project.run(engine=engine, exit=0).folder / "cells/default/artifacts/unit"
    assert {str(path.relative_to(kept)): path.read_text() for path in kept.rglob("*") if path.is_file()} == {
        "plots/loss/1.png": "picture",
        "score.txt": "0.9",
    }
    project.matrix(suites="{unit: {path: tests, artifacts: ../../elsewhere}}")
    assert "beneath the matrix" in project.benchgrid("list", exit=2).text


def test_the_compile_cache_is_filled_once_and_is_off_for_repeats(project):
    project.matrix("framework: jax\ncompile_cache: true")
    project.tests("""
        import jax
        def test_compile():
            hits = []
            jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
            jax.jit(lambda x: x * 7.25)(1.0)
            print("hit" if any(hits) else "miss")
    """)
    outputs = [
        project.run(*options, exit=0).result("test_compile")["output"]
        for options in ([], [], ["--repeat", "2"])
    ]
    assert outputs[1:] == ["hit\n", "miss\n"]

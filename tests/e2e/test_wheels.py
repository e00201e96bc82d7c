"""`install: wheel` tests what users install, and a compiled project is built once."""

import json
import subprocess
import sys

import pytest
from support.marks import slow_in_docker

PYPROJECT = """
    [build-system]
    requires = ["setuptools"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "mylib"
    version = "1"
    [tool.setuptools]
"""
COMPILED = """
    import os, time
    from setuptools import Extension, setup
    # Each build leaves its own time in the extension.
    macros = [("BUILT", str(time.time_ns())), ("LEVEL", os.environ.get("LEVEL", "0"))]
    setup(name="mylib", packages=["mylib"], ext_modules=[Extension("mylib._c", ["c.c"], define_macros=macros)])
"""
EXTENSION = """
    #include <Python.h>
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_c"};
    PyMODINIT_FUNC PyInit__c(void) {
        PyObject *module = PyModule_Create(&definition);
        PyModule_AddIntConstant(module, "built", BUILT);
        PyModule_AddIntConstant(module, "level", LEVEL);
        return module;
    }
"""


@slow_in_docker
def test_a_wheel_that_lacks_a_package_is_red_after_init(project, engine):
    project.copy_suite("trust/wheel-broken")
    project.benchgrid("init", exit=0)
    report = project.run(engine=engine, exit=1)
    assert "No module named 'mylib.sub'" in report.text


@slow_in_docker
def test_nothing_leads_the_tests_back_to_the_checkout(project, engine):
    project.write("pyproject.toml", PYPROJECT + '    packages = ["mylib", "mylib.tests"]\n')
    project.write("pytest.ini", "[pytest]\npythonpath = .\n")
    project.write("conftest.py", "import mylib")
    project.write("mylib/__init__.py", "def helped():\n    import unshipped\n\ndef wrong():\n    assert 0\n")
    project.write("mylib/tests/__init__.py", "")
    project.write("mylib/tests/test_inside.py", "def test_inside(): pass")
    project.write("mylib/data.txt", "")
    project.write("unshipped.py", "")
    project.write("helper.py", "")
    project.tests("""
        import helper, mylib, pathlib
        def test_place(): assert "site-packages" in mylib.__file__
        def test_child():
            subprocess.run([sys.executable, "-c", "import mylib; assert 'site-packages' in mylib.__file__"], check=True)
        def test_isolated(): subprocess.run([sys.executable, "-I", "-c", "import mylib"], env={}, check=True)
        def test_module(): mylib.helped()
        def test_data(): (pathlib.Path(mylib.__file__).resolve().parent / "data.txt").read_text()
        def test_wrong(): mylib.wrong()
    """)
    suites = "{unit: {path: [tests, mylib], args: --cov=mylib --cov-fail-under=100}}"
    project.matrix("project: {install: wheel}\npip: [pytest-cov]", suites)
    report = project.run(engine=engine, exit=1)
    assert report.outcomes() == {
        **dict.fromkeys(["test_place", "test_child", "test_isolated", "test_inside"], "passed"),
        **dict.fromkeys(["test_module", "test_data", "test_wrong"], "failed"),
    }
    assert "\nmylib/__init__.py:5: AssertionError" in report.result("test_wrong")["details"]
    for command in (["combine", report.folder / "coverage"], ["report", "--fail-under=100"]):
        subprocess.run([sys.executable, "-m", "coverage", *command], cwd=project.folder, check=True)


def builds(project, engine, *words):
    """Runs the compiled project, and returns the time and the level of each build that a test has imported."""
    report = project.run(*words, engine=engine, exit=0)
    results = [result for test in report.json["tests"] for result in test["results"].values()]
    return {tuple(json.loads(result["output"])) for result in results}


def write_compiled(project, install):
    """Writes a project with an extension, and returns the text of its tests."""
    project.write("setup.py", COMPILED)
    project.write("c.c", EXTENSION)
    project.write("mylib/__init__.py", "")
    place = "site-packages" if install == "wheel" else "src"
    tests = f"""
        from mylib import _c
        @pytest.mark.parametrize("number", range(2))
        def test_it(number):
            assert _c.__file__.split("/")[-3] == {place!r}
            print([_c.built, _c.level])
    """
    project.tests(tests)
    axis = "axes: {mode: {a: {env: {COLOUR: red}}, b: {env: {COLOUR: blue}}}}"
    project.matrix(f"project: {{install: {install}}}\n{axis}", "{unit: {path: tests, shards: 2}}")
    return tests


@slow_in_docker
@pytest.mark.parametrize("install", ["editable", pytest.param("wheel", marks=pytest.mark.slow)])
def test_a_compiled_project_is_built_once_for_its_sources(project, engine, compiler, install):
    tests = write_compiled(project, install)
    (first,) = builds(project, engine)
    project.tests(tests + "    # An edit of a test is no reason to build.")
    assert builds(project, engine, "a") == {first}


@pytest.mark.slow
@pytest.mark.parametrize("install", ["editable", "wheel"])
def test_a_compiled_project_is_built_again_for_other_code_or_variables(project, engine, compiler, install):
    write_compiled(project, install)
    (first,) = builds(project, engine, "a")
    project.write("c.c", EXTENSION + "// An edit of the code is a reason to build.")
    (second,) = builds(project, engine, "a")
    assert second != first
    project.matrix(f"project: {{install: {install}}}\nenv: {{LEVEL: 2}}")
    assert [level for _, level in builds(project, engine)] == [2]


@pytest.mark.slow
def test_a_package_that_the_wheel_lacks_altogether_cannot_be_imported(project):
    project.write("setup.py", "from setuptools import *\nsetup(name='acme-foo', py_modules=['other'])")
    for file in ("acme/foo/__init__.py", "second/__init__.py", "examples/__init__.py", "other.py"):
        project.write(file, "")
    project.tests(
        "@pytest.mark.parametrize('name', ['acme.foo', 'second', 'examples'])\ndef test(name): __import__(name)"
    )
    project.matrix("project: {install: wheel}")
    outcomes = project.run(exit=1).outcomes()
    assert outcomes == {"test[acme.foo]": "failed", "test[second]": "failed", "test[examples]": "passed"}


@pytest.mark.slow
def test_the_wheel_has_the_data_that_git_would_list_and_coverage_omits_as_told(project):
    settings = """
        [build-system]
        requires = ["setuptools", "setuptools-scm"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "mylib"
        dynamic = ["version"]
        [tool.setuptools_scm]
        [tool.coverage.run]
        omit = ["src/mylib/vendored.py", "*/src/*/unused.py"]
    """
    project.write("pyproject.toml", settings)
    for file in ("__init__.py", "vendored.py", "unused.py", "data.json"):
        project.write(f"src/mylib/{file}", "1\n")
    project.tests("import mylib\ndef test(): open(mylib.__path__[0] + '/data.json').close()")
    suites = "{unit: {path: tests, args: --cov=mylib --cov-fail-under=100}}"
    project.matrix("project: {install: wheel}\npip: [pytest-cov]", suites)
    project.run(exit=0)

"""A failure goes from a reporter to a maintainer in one file. Neither has a matrix, unless a test says so."""

import json
import os
import platform
import shutil
import socket
import subprocess
import sys
import time
import zipfile

import pytest
from support.git import git
from support.project import REPOSITORY
from support.users import User, factors, text_in
from uv import find_uv_bin

SECRET = "q8Zr2LmX0vT7kPw4NcY6"

# A kernel that only the reporter's interpreter has, as if their CPU computed it so.
INEXACT_TANH = """
import functools, numpy
def plant(real):
    numpy.tanh = functools.wraps(real)(lambda x: real(x) * numpy.float32(1.001))
    numpy.sin = functools.wraps(numpy.sin)(lambda x, sin=numpy.sin: sin(x) * numpy.float32(1.0000002))
plant(numpy.tanh)
"""
SIN_DECIDES = """
import functools, numpy
numpy.sin = functools.wraps(numpy.sin)(lambda x, real=numpy.sin: RESULT)
numpy.tanh = functools.wraps(numpy.tanh)(lambda x, real=numpy.tanh: real(x) * numpy.float32(1.0000002))
"""
LIBRARY = """
import numpy as np

SETTINGS = {}  # No file may hold this line: it is in no traceback.


def activate(x):
    x = np.sin(x)
    y = np.tanh(x)
    return [np.sum(y * weight) for weight in (1, 2)]
"""
NUMBERS = """
import numpy as np, lib

def test_numbers():
    x = np.random.default_rng().random(SIZE, dtype=np.float32)
    expected = sum(math.tanh(math.sin(each)) for each in x.tolist())
    np.testing.assert_allclose(lib.activate(x)[0], expected, rtol=1e-4)
""".replace("import numpy", "import math, numpy")
FOUR_FAILURES = f"""
import os, getpass, socket, tempfile, warnings, itsdangerous
{NUMBERS.replace("SIZE", "8")}

def test_package():
    assert itsdangerous.json

def test_machine(tmp_path):
    print(dict(os.environ), getpass.getuser(), socket.gethostname(), tmp_path, lib.__file__, os.getcwd())
    warnings.warn(" ".join(["Beware:", os.getenv("MY_TOKEN", ""), os.getenv("ACME_PROJECT", ""), lib.__file__]))
    (tmp_path / "file").touch()
    assert (tmp_path / "file").stat().st_mode & 0o044, tmp_path

def test_order():
    assert not lib.SETTINGS

def test_polluter():
    lib.SETTINGS["strict"] = True
"""


@pytest.fixture
def people(tmp_path, machine_env):
    """Returns a function that makes the reporter and the maintainer of a library that is installed as editable."""

    def make(tests, theirs=(), ours=(), python=sys.executable):
        maintainer = User(tmp_path, machine_env, "ourselves", ours)
        maintainer.write("src/lib/__init__.py", LIBRARY if "numpy" in "".join(ours) else "SETTINGS = {}")
        maintainer.write("pyproject.toml", '[tool.pytest.ini_options]\ntestpaths = ["tests"]')
        maintainer.write("examples/test_not_collected.py", "raise SystemExit")
        maintainer.write("tests/test_it.py", tests)
        maintainer.write(".gitignore", "__pycache__")
        maintainer.commit()
        reporter = User(tmp_path, machine_env, "zreporter", theirs, python)
        reporter.clone(maintainer)
        for user in (reporter, maintainer):
            (site_of(user) / "lib.pth").write_text(str(user.folder / "src"))
        return reporter, maintainer

    return make


def site_of(user):
    return next(user.home.glob("env/lib/*/site-packages"))


def with_kernel(user, kernel):
    (site_of(user) / "kernel.pth").write_text(
        f"import sys; exec(compile({kernel!r}, '<kernel>', 'exec'), {{}})"
    )


def test_a_package_an_order_a_machine_and_numbers_in_one_file(people):
    reporter, maintainer = people(
        FOUR_FAILURES, ["numpy", "itsdangerous==2.1.2"], ["numpy", "itsdangerous==2.0.1"]
    )
    with_kernel(reporter, INEXACT_TANH)
    reporter.under("sh", "-c", 'umask 077; exec "$@"', "sh")
    reporter.env |= {
        "MY_TOKEN": SECRET,
        "ACME_PROJECT": "moon-7f3a9c21-landing",
        "INDEX": "https://pkg.acme.test/x",
    }
    order = [
        f"tests/test_it.py::test_{name}" for name in ("polluter", "order", "package", "machine", "numbers")
    ]
    sent = reporter.send(maintainer, "--", *order)

    assert "The arrays are the tests' data" in sent.text
    to_read = sent.text.rpartition("$ ")[2].partition("Whoever")[0]
    assert "UserWarning: Beware:" in reporter.type(to_read, exit=1).stdout
    held = text_in(maintainer.folder / "failure.zip")
    assert "zreporter" in text_in_results(reporter)
    for private in (
        SECRET,
        "zreporter",
        "home of",
        str(reporter.home.parent),
        "moon-7f",
        "acme.test",
        "No file may",
    ):
        assert private not in held
    assert socket.gethostname() == "localhost" or f" {socket.gethostname()} " not in held
    assert git(reporter.folder, "status", "--short").split() == ["??", "failure.zip"]

    answers = maintainer.why()
    assert factors(answers["test_package"]) == [("package", "itsdangerous", "2.1.0")]
    assert factors(answers["test_order"]) == [("earlier test", order[0], "first")]
    assert factors(answers["test_machine"]) == [("machine", "umask", "077")]
    assert maintainer.type(answers["test_package"]["command"]).returncode == 1
    assert {path.name.split("-")[0] for path in maintainer.home.glob("cache/packages/*/*.dist-info")} == {
        "itsdangerous"
    }

    numbers = answers["test_numbers"]
    trace = numbers["trace"]
    assert (numbers["verdict"], numbers["line"]) == ("operation", "src/lib/__init__.py:8")
    assert [each["site"] for each in trace["harmless"]] == ["src/lib/__init__.py:7"]
    assert not trace["both_ways"]
    assert "Only this direction is proved" in trace["summary"]

    assert "That confirms the cause" in reporter.type(trace["command"], exit=1).text
    confirmed = maintainer.benchgrid(
        "trace", "test_numbers", "--run", reporter.folder / "confirmed.zip", "--json"
    )
    assert json.loads(confirmed.stdout)["both_ways"]
    assert git(maintainer.folder, "status", "--short").split() == ["??", "failure.zip"]
    assert maintainer.report("failure.zip").outcomes()["test_polluter"] == "passed"


def test_a_stored_file_from_another_python_and_a_plain_install_is_still_traced(people):
    """Its owner had Python 3.13, and the library in site-packages. It is never written again."""
    _, maintainer = people(NUMBERS.replace("SIZE", "8"), ours=["numpy"])
    done = maintainer.benchgrid(
        "trace", "test_numbers", "--run", REPOSITORY / "tests/release/packed.zip", "--json"
    )
    assert [each["site"] for each in json.loads(done.stdout)["causes"]] == ["src/lib/__init__.py:8"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("result", "harmless"),
    [
        ("real(x).astype('float16')", [8]),
        ("numpy.where(x == x.max(), numpy.float32('nan'), real(x))", [8]),
        ("real(x)[1:]", []),
    ],
    ids=["type", "NaN", "shape"],
)
def test_a_later_operation_is_not_blamed_for_what_it_was_handed(people, result, harmless):
    tests = NUMBERS.replace("default_rng()", "default_rng(0)").replace("SIZE", "8").replace("1e-4", "1e-5")
    reporter, maintainer = people(tests, ["numpy"], ["numpy"])
    with_kernel(reporter, SIN_DECIDES.replace("RESULT", result))
    reporter.send(maintainer)
    trace = maintainer.why()["test_numbers"]["trace"]
    assert [each["site"] for each in trace["causes"]] == ["src/lib/__init__.py:7"]
    assert [each["site"] for each in trace["harmless"]] == [f"src/lib/__init__.py:{n}" for n in harmless]


def text_in_results(user):
    return "".join(path.read_text() for path in user.folder.glob("results/*/cells/*/events.jsonl"))


ONE_TEST = "import os, sys, time, warnings, random, pytest, lib\n{}\ndef test_it():\n    {}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "under", "words", "expected"),
    [
        ("assert time.localtime(0).tm_hour == 0", ["env", "TZ=JST-9"], [], ("machine", "TZ", "JST-9")),
        ("assert len(os.sched_getaffinity(0)) > 1", ["taskset", "-c", "0"], [], ("machine", "cpus", "1")),
        (
            "assert len([open(os.devnull) for _ in range(300)])",
            ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "sh"],
            [],
            ("machine", "open_files", "256"),
        ),
        (
            "warnings.warn('old', DeprecationWarning)",
            [],
            ["--", "-W", "error"],
            ("argument", "args", "-W error"),
        ),
        (
            "assert random.random() != random.Random(1514).random()",
            [],
            ["--with", "seed=1514"],
            ("seed", "seed", "1514"),
        ),
        (
            "assert __debug__ and sys.flags.dev_mode is False",
            ["env", "PYTHONDEVMODE=1"],
            [],
            ("machine", "PYTHONDEVMODE", "1"),
        ),
    ],
    ids=lambda value: value[1] if isinstance(value, tuple) else "",
)
def test_their_settings_are_rebuilt(people, body, under, words, expected):
    reporter, maintainer = people(ONE_TEST.format("", body))
    reporter.under(*under)
    reporter.send(maintainer, *words)
    assert factors(maintainer.why()["test_it"]) == [expected]


@pytest.mark.slow
def test_a_file_that_their_release_cannot_import(people):
    tests = ONE_TEST.format("from numpy import float_", "assert float_")
    reporter, maintainer = people(tests, ["numpy==2.2.6"], ["numpy==1.26.4"])
    reporter.send(maintainer)
    assert factors(maintainer.why()["tests/test_it.py"]) == [("package", "numpy", "2.0.0")]


@pytest.mark.slow
def test_their_shuffled_order_together_with_their_release(people):
    polluter = "import itsdangerous\ndef test_z():\n    lib.SETTINGS['json'] = hasattr(itsdangerous, 'json')"
    tests = ONE_TEST.format("", "assert lib.SETTINGS.get('json', True)") + polluter
    reporter, maintainer = people(tests, ["itsdangerous==2.1.2"], ["itsdangerous==2.0.1"])
    reporter.send(maintainer, "--shuffle", "1")
    assert set(factors(maintainer.why()["test_it"])) == {
        ("earlier test", "tests/test_it.py::test_z", "first"),
        ("package", "itsdangerous", "2.1.0"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("who", [0, 1], ids=["the reporter", "the maintainer"])
def test_one_of_them_stands_in_a_subfolder_and_only_the_reporter_has_xdist(people, who):
    tests = ONE_TEST.format("def test_first():\n    lib.SETTINGS['a'] = 1", "assert not lib.SETTINGS")
    both = reporter, maintainer = people(tests, ["pytest-xdist"])
    both[who].folder /= "tests"
    reporter.send(maintainer)
    answer = maintainer.why()["test_it"]
    assert factors(answer) == [("earlier test", "tests/test_it.py::test_first", "first")]
    maintainer.type(answer["command"], exit=1)
    reporter.send(maintainer, name="again.zip")
    assert '"dirty":false' in text_in(reporter.folder / "again.zip")


@pytest.mark.slow
def test_why_takes_the_environment_that_is_active_now(people):
    other, user = people(ONE_TEST.format("", "assert False"))
    subprocess.run([find_uv_bin(), "pip", "uninstall", "-q", "--python", other.python, "pytest"], check=True)
    assert "activate" in user.benchgrid("run", "--python", other.python, exit=3).text
    for words in (["test_it"], []):
        assert "every time" in user.benchgrid("why", *words, exit=0).text


@pytest.mark.slow
def test_their_python_is_built(people, project):
    project.tests("def test_nothing(): pass")
    project.matrix("python: '3.10'")
    (python,) = project.benchgrid("build", "--engine", "local", exit=0).stdout.split()[-1:]
    tests = ONE_TEST.format("", "import tomllib")
    reporter, maintainer = people(tests, python=f"{python}/bin/python")
    reporter.send(maintainer)
    answer = maintainer.why()["test_it"]
    assert factors(answer) == [("axis", "python", "3.10")]
    assert "No module named 'tomllib'" in maintainer.type(answer["command"], exit=1).text


@pytest.mark.slow
def test_a_package_that_only_they_have_is_installed_only_once_it_is_named(people):
    tests = ONE_TEST.format("import importlib.util", "assert not importlib.util.find_spec('six')")
    reporter, maintainer = people(tests, ["six==1.16.0"])
    reporter.send(maintainer)
    answer = maintainer.why(exit=1)["test_it"]
    assert answer["verdict"] == "not-reproduced"
    assert "--with six==1.16.0" in " ".join(answer["untested"])
    assert not list(maintainer.home.glob("cache/packages/*"))
    assert factors(maintainer.why("--with", "six==1.16.0")["test_it"]) == [("package", "six", "1.16.0")]


@pytest.mark.slow
def test_such_a_package_is_tried_in_a_container_and_in_no_other_engine(people, docker):
    tests = ONE_TEST.format("import importlib.util", "assert not importlib.util.find_spec('six')")
    reporter, maintainer = people(tests, ["six==1.16.0", "idna"])
    reporter.send(maintainer)
    maintainer.matrix("python: '3.11'\nenv: {PYTHONPATH: src}")
    assert maintainer.why("--engine", "local", exit=1)["test_it"]["verdict"] == "not-reproduced"
    assert not list(maintainer.home.glob("cache/packages/*"))
    answer = maintainer.why("--engine", "docker")["test_it"]
    assert factors(answer) == [("machine", "six", "1.16.0")]
    assert "--with six==1.16.0" in answer["command"]


@pytest.mark.slow
def test_large_arrays_are_cut_to_the_limit_and_a_large_reply_is_a_file(people):
    noise = "    for _ in range(40): np.random.default_rng().standard_normal(200_000)\n    expected"
    reporter, maintainer = people(
        NUMBERS.replace("SIZE", "5_000").replace("    expected", noise), ["numpy"], ["numpy"]
    )
    with_kernel(reporter, INEXACT_TANH)
    assert "for lack of room" in reporter.send(maintainer).text
    assert 20e6 < (maintainer.folder / "failure.zip").stat().st_size <= 25e6
    trace = maintainer.why()["test_numbers"]["trace"]
    assert [each["site"] for each in trace["causes"]] == ["src/lib/__init__.py:8"]
    shutil.copy(trace["reply"], reporter.folder)
    assert "That confirms the cause" in reporter.type(trace["command"], exit=1).text


@pytest.mark.slow
def test_a_maintainer_with_a_matrix_takes_a_file_from_a_reporter_without_one(people):
    tests = ONE_TEST.format("import itsdangerous", "assert itsdangerous.json")
    reporter, maintainer = people(tests, ["itsdangerous==2.1.2"])
    reporter.send(maintainer)
    theirs = git(reporter.folder, "rev-parse", "HEAD").strip()
    maintainer.matrix(
        "pip: itsdangerous==2.0.1\nenv: {PYTHONPATH: src}\naxes: {threads: [1]}", "{unit: tests}"
    )
    maintainer.write("src/lib/more.py", "")
    maintainer.commit()
    done = maintainer.benchgrid("why", "test_it", "--run", "failure.zip", "--engine", "local", exit=0)
    assert "It fails because of itsdangerous 2.1.0" in done.text
    assert f"git checkout {theirs}" in done.text


def test_why_makes_its_own_run_and_never_looks_up_a_package_from_a_folder(people, index):
    tests = ONE_TEST.format("import acme", "acme.gone()")
    _, user = people(tests)
    user.wheel("acme", "2.0", {"acme.py": ""})
    user.install(user.folder / "acme-2.0-py3-none-any.whl")
    done = user.benchgrid("why", "test_it", "--json", env={"PYPI_MIRROR": index.url}, exit=0)
    assert json.loads(done.stdout)["verdict"] == "always"
    refused = user.benchgrid("run", "--with", "acme==1.0", env={"PYPI_MIRROR": index.url}, exit=3)
    assert "acme was not installed from an index" in refused.text
    assert not [path for path in index.asked if "acme" in path]


@pytest.mark.slow
def test_a_strangers_package_of_a_private_name_is_never_used(people, tmp_path):
    """Both have a private idna, unlike PyPI's. The reporter's Python differs too, so that an environment is built."""
    reporter, maintainer = people(ONE_TEST.format("import idna", "assert idna.VERSION == 1"))
    for user, version in ((reporter, "3.7"), (maintainer, "3.6")):
        user.wheel("idna", version, {"idna.py": f"VERSION = {int(user is maintainer)}"})
        user.install("--no-index", "--find-links", user.folder, "idna")
    reporter.send(maintainer)
    with (
        zipfile.ZipFile(reporter.folder / "failure.zip") as theirs,
        zipfile.ZipFile(tmp_path / "f.zip", "w") as edited,
    ):
        for name in theirs.namelist():
            edited.writestr(name, theirs.read(name).replace(platform.python_version().encode(), b"3.10.1"))
    answer = maintainer.why(file=tmp_path / "f.zip", exit=1)["test_it"]
    assert "the index has another idna 3.6 than the one that was installed" in " ".join(answer["untested"])
    assert not list(maintainer.home.glob("cache/**/idna-3.7*"))


@pytest.mark.slow
def test_a_newcomer_has_an_answer_from_uvx_within_two_minutes(people, tmp_path):
    _, user = people(ONE_TEST.format("import numpy as np", "assert np.float_(1)"), ours=["numpy==2.2.6"])
    uv = find_uv_bin()
    subprocess.run(
        [uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path / "dist", REPOSITORY], check=True
    )
    user.command = [
        uv,
        "tool",
        "run",
        "--python",
        sys.executable,
        "--from",
        *tmp_path.glob("dist/*.whl"),
        "benchgrid",
    ]
    started = time.monotonic()
    done = user.benchgrid("why", "test_it", exit=0)
    print(f"{time.monotonic() - started:.0f} s")
    assert time.monotonic() - started < 120
    assert "It fails because of numpy 2.0.0" in done.text
    assert not git(user.folder, "status", "--short")
    assert os.listdir(user.folder / "results")

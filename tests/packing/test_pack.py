"""What a packed run holds, and what it must not."""

import random
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fakes import fails_if
from support.users import text_in

from benchgrid.findings.modes import FailureMode
from benchgrid.packing import pack
from benchgrid.packing.privacy import Privacy
from benchgrid.packing.unpack import unpack
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.results.merge import load
from benchgrid.results.read import read_executions

SECRET = "q8Zr2LmX0vT7kPw4NcY6"


@pytest.fixture(scope="module", autouse=True)
def cache_outside_home(tmp_path_factory):
    """Keeps the cache out of the homes that these tests make up, which only root could create."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCHGRID_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def privacy(monkeypatch):
    for name, value in {"HOME": "/home/some one", "USER": "someone", "HOSTNAME": "box7.acme.test"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MY_TOKEN", SECRET)
    monkeypatch.setenv("DATABASE", "postgres://app:hunter22@db.acme.test/orders")
    return Privacy(Path("/home/some one/work/lib"), {})


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("/home/some one/work/lib/src/a.py:3: Error", "src/a.py:3: Error"),
        ("/tmp/benchgrid-cell-x1y2/src/tests/a.py:3", "tests/a.py:3"),
        (
            "../../../home/some one/env/lib/python3.12/site-packages/numpy/a.py:9",
            "<python>/site-packages/numpy/a.py:9",
        ),
        (
            'File "/opt/acme/lib/python3.12/json/a.py", line 1',
            'File "<python>/lib/python3.12/json/a.py", line 1',
        ),
        ("PosixPath('/tmp/pytest-of-someone/pytest-0/a')", "PosixPath('<path>')"),
        ("open('/mnt/patients/2026/a.csv')", "open('<path>')"),
        ("'/home/som...rk/lib/data'", "'<path>'"),
        ("PATH=/srv/acme/bin:/data/team/bin:/usr/bin", "PATH=<path>:<path>:/usr/bin"),
        ("file:///srv/acme/a and ~/notes/plan.txt", "file://<path> and <path>"),
        ("Someone@box7.acme.test, someone_laptop, a.b@mail.org", "<name>@<name>, <name>_laptop, <address>"),
        (f"token {SECRET} or ghp_{'a1' * 18}", "token *** or ***"),
        ("password = 'hunter22'", "password = '***'"),
        ("open('/home/some one/My Documents/Project Falcon/pay.xlsx')", "open('<path>')"),
        (r"'hi\nsomeone\n/srv/acme/x'", r"'hi\n<name>\n<path>'"),
        ("\x1b[1msomeone \x1b[31m/srv/acme/x", "<name> <path>"),
        ("?file=%2Fhome%2Fsomeone%2Fq%203.csv and s3://acme/x", "?file=<path> and <path>"),
        ("cc -I/srv/acme/include 'Connected as...s/acme/q3.csv'", "cc -I<path> 'Connected as...<path>'"),
        ("cannot reach db.acme.test", "cannot reach <name>"),
        ("postgres://app:hunter22@db.acme.test/orders", "***"),
    ],
)
def test_what_is_private_is_taken_out(privacy, text, public):
    assert privacy.text(text) == public


@pytest.mark.parametrize(
    "text",
    [
        "assert (a / b) / 2 == x.y/z, q@k.T, w@self.wq, f(x)/n/m",
        "tests/test_a.py:12: in test_b",
        "https://numpy.org/doc/stable/a.html",
        "/usr/lib/x86_64-linux-gnu/libm.so.6 and /dev/shm",
        "Mismatched elements: 3 / 4 (75%), 10 MB/s",
    ],
)
def test_the_rest_stays(privacy, text):
    assert privacy.text(text) == text


def test_a_test_keeps_the_name_by_which_it_is_found(privacy):
    for id in ("tests/someone/test_a.py::test_someone", "t.py::test[/api/v1/users-0.5]"):
        assert privacy.test_id(id) == id
    assert privacy.test_id("t.py::test[/home/some one/data/a-someone]") == "t.py::test[<path>]"


@given(st.lists(st.text(max_size=8), min_size=3, max_size=3), st.sampled_from(" '\"(=\n[,"))
def test_no_text_around_a_home_or_a_secret_keeps_it(pieces, mark):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", "/home/zq xv")
        patch.setenv("MY_TOKEN", SECRET)
        public = Privacy(Path("/work"), {}).text(
            f"{pieces[0]}{mark}/home/zq xv/{pieces[1]}{SECRET}{pieces[2]}"
        )
    assert SECRET not in public
    assert "zq xv" not in public


def test_a_cleaned_traceback_is_the_same_failure(privacy):
    details = (
        ">       f('/mnt/a/b')\n\n/tmp/benchgrid-cell-a/src/t.py:2: \n/home/some one/site-packages/t.py:9: E"
    )
    before, after = (
        Execution("t.py::test_it", Outcome.FAILED, details=each) for each in (details, privacy.text(details))
    )
    assert FailureMode.of(after, "").lines == FailureMode.of(before, "").lines != ()


def test_the_file_has_the_runs_results_in_their_order(fake, send, tmp_path):
    fake.fillers(20)
    fake.test(fails_if(lambda process: process.random.random() < 0.5), "test_it")
    (ours,) = load([unpack(send(shuffle=5, repeat=10))]).cells
    (theirs,) = load([tmp_path / "theirs"]).cells
    assert (ours.results, ours.status, ours.request.shuffle) == (theirs.results, theirs.status, 5)
    assert read_executions(ours) == read_executions(theirs)
    assert ours.origin["hash_seed"] == theirs.origin["hash_seed"]


def test_only_harmless_options_and_variables_keep_their_values(fake, send):
    (fake.folder / "tests/conftest.py").write_text("os.environ['BACKEND']")
    fake.engine.inherited = {"TZ": "JST-9", "BACKEND": "secretive", "ACME_PLANS": "1"}
    fake.test(fails_if(bool, AssertionError(f"bad key {SECRET}")), "test_it")
    held = text_in(
        send(
            pytest_args=["--login", "hunter2", "--api-key", SECRET, "--key=hunter3", "-W", "error"],
            with_words=["MINE=hunter4"],
        )
    )
    assert not any(word in held for word in ("hunter", SECRET, "secretive", "ACME"))
    assert all(word in held for word in ("JST-9", "$BACKEND", "--login", "MINE", '"error"'))


def test_long_texts_are_cut_until_the_results_fit(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "_ROOM_FOR_RESULTS", 30_000)
    for number in range(20):
        fake.test(
            fails_if(bool, AssertionError(random.Random(number).randbytes(10_000).hex())), f"test_{number}"
        )
    report = fake.run().report
    contents = pack.pack(report.folder, report.analysis.grid, fake.load(), tmp_path / "failure.zip")
    assert "all but 1,000 characters of each failure's text" in contents.left_out
    assert contents.size < 31_000
    assert not zipfile.ZipFile(tmp_path / "failure.zip").testzip()

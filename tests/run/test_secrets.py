"""Secrets in arguments and in files, and which values of `pass_env` may change within a run."""

import base64
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fakes import fails_if

from benchgrid.errors import Exit, UsageError
from benchgrid.matrix.cell import Cell
from benchgrid.probe.redaction import Redactor
from benchgrid.results.store import RunRequest
from benchgrid.run import secret_files, secrets

SECRET = "tok_8f3k2j9dQz7Lm4Xw1Bv6"
REDACTOR = Redactor({"TOKEN": SECRET})
CELL = Cell({}, {}, pass_env=("TOKEN", "DATABASE", "PIN"))


@pytest.fixture(autouse=True)
def variables(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TOKEN", SECRET)


@given(st.binary(max_size=7), st.binary(max_size=7), st.sampled_from([base64.b64encode, base64.encodebytes]))
def test_base64_is_hidden_wherever_the_secret_starts(before, after, encode):
    encoded = encode(bytes(40) + before + SECRET.encode() + after).decode()
    shown = sum(map(str.isalnum, REDACTOR.text(encoded)))
    assert shown <= (40 + len(before) + len(after)) * 4 / 3 + 4


@pytest.mark.parametrize(
    "word",
    [
        "--token={}",
        "{}",
        "Bearer {}:{}",
        "https://u:{}@example.org",
        "-k",
        "<OTHER>",
        "--at={}::1",
        "run {} a.py::test",
    ],
)
def test_an_argument_is_stored_without_its_secret_and_given_with_it(word):
    for value in (SECRET, base64.b64encode(SECRET.encode()).decode(), SECRET[4:]):
        stored = secrets.masked(word.format(value, value), CELL)
        assert not REDACTOR.variable_in(stored)
        assert secrets.masked(stored, CELL) == stored
        assert secrets.unmasked(stored, CELL) == word.format(value, value)


def test_a_test_is_still_found_beneath_a_passed_folder(monkeypatch, tmp_path):
    (tmp_path := tmp_path / "x7k2q9z4").mkdir()
    monkeypatch.setenv("DATABASE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    request = RunRequest(pytest_args=[f"{tmp_path}/test_a.py::test[{SECRET}]", f"--data={tmp_path}/x"])
    secrets.mask_request(request, CELL)
    assert request.pytest_args == ["test_a.py::test[<TOKEN>]", "--data=<DATABASE>/x"]


def test_the_name_of_a_setting_stays_in_arguments_and_files(monkeypatch):
    monkeypatch.setenv("DATABASE", "numba_cuda")
    assert secrets.masked("tests/test_numba_cuda.py", CELL) == "tests/test_numba_cuda.py"
    assert secrets.redactor_for_files(CELL).text("def numba_cuda()") == "def numba_cuda()"


def test_a_secret_given_with_a_declared_name_is_hidden_and_cannot_be_swapped_unnoticed(monkeypatch):
    monkeypatch.setenv("DATABASE", "")
    request = RunRequest(overrides={"DATABASE": (address := "db://bob:Zq8xT4mVw2Lp@host/x")})
    secrets.mask_request(request, CELL)
    assert "Zq8x" not in request.model_dump_json() + secrets.redactor_for(CELL).text(address)
    assert secrets.unmasked(request.overrides["DATABASE"], CELL) == address
    monkeypatch.setenv("DATABASE", "another")
    with pytest.raises(UsageError, match="Give it again"):
        secrets.unmasked(request.overrides["DATABASE"], CELL)


def test_what_was_made_from_a_secret_has_to_be_given_again():
    with pytest.raises(UsageError, match="was made from TOKEN"):
        secrets.unmasked("--auth=<TOKEN:0123abcd>", CELL)


def test_a_stored_argument_needs_its_variable_to_be_set(fake, monkeypatch):
    fake.matrix("pass_env: [TOKEN]")
    fake.test(fails_if(lambda process: f"--token={SECRET}" in process.args), "test_login")
    assert fake.run(pytest_args=[f"--token={SECRET}"]).exit_code is Exit.FAILED
    monkeypatch.delenv("TOKEN")
    again = fake.run(failed=True)
    assert again.exit_code is Exit.INCOMPLETE
    assert "TOKEN, which is not set" in again.report.analysis.grid.cells[0].reason


def test_a_short_credential_is_hidden_as_a_word(monkeypatch):
    monkeypatch.setenv("PIN", "4821")
    assert secrets.redactor_for(CELL).text("pin=4821, loss 0.348219") == "pin=***, loss 0.348219"
    assert [secrets.masked(word, CELL) for word in ("--pin=4821", "--seed=148210")] == [
        "--pin=<PIN>",
        "--seed=148210",
    ]


@pytest.mark.parametrize(
    "name",
    [
        "TOK",
        "HF_TOKEN",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "WANDB_API_KEY",
        "PGPASSWORD",
        "TOKEN_GITHUB",
    ],
)
def test_the_names_of_credentials(name):
    assert secrets.is_credential(name)


@pytest.mark.parametrize(
    "name",
    [
        "BACKEND",
        "TOKENIZERS_PARALLELISM",
        "MAX_TOKENS",
        "USE_AUTH",
        "PIN_MEMORY",
        "KERAS_BACKEND",
        "PWD",
        "BYPASS",
        "USE_HF_TOKEN",
        "KEY_SIZE",
        "TOKEN_TYPE",
        "JAX_PRNG_KEY",
    ],
)
def test_the_names_of_settings(name):
    assert not secrets.is_credential(name)


@pytest.mark.parametrize("name", ["SESSION_COOKIE", "GH_PAT", "JWT", "DBPASS"])
def test_a_plain_word_is_hidden_if_its_variable_may_be_a_credential(monkeypatch, name):
    monkeypatch.setenv(name, "swordfish")
    assert secrets.redactor_for(Cell({}, {}, pass_env=(name,))).text("got swordfish") == "got ***"


def test_only_a_credential_or_a_password_may_change(monkeypatch):
    def marks(token, database):
        monkeypatch.setenv("TOKEN", token)
        monkeypatch.setenv("DATABASE", database)
        return secrets.lasting_values(CELL)

    assert (
        marks("one", "db://u:one@host/a")
        == marks("two", "db://u:two@host/a")
        != marks("one", "db://u:one@host/b")
    )


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", data)
    return file.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        member = tarfile.TarInfo("inner")
        member.size = len(data)
        tar.addfile(member, io.BytesIO(data))
    return file.getvalue()


@pytest.mark.parametrize(
    "pack",
    [
        lambda data: b"\0" + data,
        lambda data: bytes(2**20 - 5) + data,
        lambda data: data.decode().encode("utf-32"),
        lambda data: b"\xff" + base64.b64encode(b"u" + data),
        lzma.compress,
        zipped,
        lambda data: gzip.compress(tarred(gzip.compress(data))),
    ],
)
def test_a_file_that_cannot_be_cleaned_is_withheld_only_if_it_holds_the_secret(tmp_path, pack):
    (tmp_path / "made").mkdir()
    (tmp_path / "made/bad").write_bytes(pack(f"a {SECRET} b".encode()))
    (tmp_path / "made/good").write_bytes(good := pack(b"nothing of note"))
    withheld = secret_files.move_cleaned(tmp_path / "made", tmp_path / "kept", REDACTOR)
    assert withheld == {"bad": "it holds the value of TOKEN, and cannot be cleaned"}
    assert {file.name: file.read_bytes() for file in (tmp_path / "kept").iterdir()} == {"good": good}


@pytest.mark.parametrize(
    "data", [b"\x28\xb5\x2f\xfd\0", gzip.compress(b"cut short", mtime=0)[:-6], b"PK\x03\x04\0"]
)
def test_an_archive_that_cannot_be_searched_is_withheld_unless_there_is_no_secret(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    assert "cannot be searched" in secret_files.clean(tmp_path / "file", REDACTOR)
    assert secret_files.clean(tmp_path / "file", Redactor({})) is None


def test_text_keeps_all_but_the_secret(tmp_path):
    (tmp_path / "file").write_bytes(f"é\r\n{SECRET}\r\nend".encode())
    assert secret_files.clean(tmp_path / "file", REDACTOR) is None
    assert (tmp_path / "file").read_bytes() == "é\r\n***\r\nend".encode()

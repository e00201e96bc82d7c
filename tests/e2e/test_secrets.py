"""The values of `pass_env` reach nothing that is stored or printed."""

import base64
import json
import os
import random
import sys

import pytest
from support.marks import slow_in_docker

CHANCE = random.Random(0)


def made_up_secrets():
    body = base64.encodebytes(CHANCE.randbytes(150)).decode()
    return {
        "TOK": f"tok_{CHANCE.randbytes(20).hex()}",
        "KEY": f"-----BEGIN KEY-----\n{body}-----END KEY-----",
    }


def leaks(secrets, folder, *printed):
    """Returns the runs of eight characters of the secrets that are in a folder's files, or in some text."""
    texts = [*printed, *(path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file())]
    lines = [line for value in secrets.values() for line in value.splitlines() if "-----" not in line]
    parts = {line[start : start + 8] for line in lines for start in range(len(line) - 7)}
    return {part for part in parts for text in texts if part in text}


@slow_in_docker
def test_no_part_of_a_secret_is_stored_or_shown(project, engine):
    project.copy_suite("parity/secret")
    project.tests("""
        import json, textwrap, warnings
        TOK, KEY = os.environ["TOK"], os.environ["KEY"]
        print("on import", TOK)
        @pytest.mark.parametrize("key", [KEY, {"key": KEY}, KEY.encode()])
        def test_forms(key):
            print(json.dumps(json.dumps({"key": KEY})), textwrap.fill(TOK, 7), TOK[5:25])
            for letter in TOK:
                print(end=letter, flush=True)
                time.sleep(0.002)
            assert key == "other"
        def test_skip(): pytest.skip(TOK)
        def test_crash(): warnings.warn(KEY); os.write(2, TOK.encode()); os.abort()
    """)
    secrets = made_up_secrets()
    for command in ("run", "single"):
        report = project.run("--", "-l", "-rA", engine=engine, env=secrets, command=command, exit=1)
        assert report.outcomes()["test_id[<TOK>]"] == "passed"
        assert "***" in report.result("test_eq")["message"]
        assert not leaks(secrets, report.folder, report.text)


@pytest.mark.slow
def test_an_id_without_its_secret_serves_expect_resume_and_why(project):
    project.matrix("pass_env: [TOK, COPY, BACKEND, CI]\nexpect: [{test: 'test_known[<TOK>]'}]")
    project.tests("""
        TOK = os.environ["TOK"]
        @pytest.mark.parametrize("token", [TOK, "other"])
        def test_known(token): assert 0
        def test_crash(): print("tensorflow is true"); os.abort()
        @pytest.mark.parametrize("token", [TOK, TOK[:-1], TOK[1:]])
        def test_alike(token): assert token != TOK[:-1]
    """)
    plain = {"BACKEND": "tensorflow", "CI": "true"}
    first, second = made_up_secrets(), made_up_secrets()
    project.run("--out", "results/one", "--", "-k", "", env=first | plain, exit=1)
    journal = project.folder / "results/one/cells/default/events.jsonl"
    journal.write_text(
        journal.read_text().partition('{"event":"result","id":"tests/test_it.py::test_alike')[0]
    )

    report = project.run("--resume", env=second | plain, exit=1)
    assert report.outcomes() == {
        "test_known[<TOK>]": "xfailed",
        "test_known[other]": "failed",
        "test_crash": "crashed",
        "test_alike[<TOK>]": "passed",
        "test_alike[<TOK>][#2]": "failed",
        "test_alike[<TOK>][#3]": "passed",
    }
    assert {test["results"]["default"]["runs"] for test in report.json["tests"]} == {1}
    assert "tensorflow is true" in report.result("test_crash")["output"]
    asked = project.benchgrid("why", "test_alike[<TOK>][#2]", "--json", env=second | plain)
    assert json.loads(asked.stdout)["verdict"] == "always"
    assert not leaks(first, project.folder / "results") | leaks(
        second, project.folder / "results", asked.text
    )


def spellings_in(folder, secret, *printed):
    """Returns the files, and the numbers of the texts, that hold a secret as it is or in base64."""
    forms = [secret.encode(), *(base64.b64encode(b"u:"[:n] + secret.encode())[4:-4] for n in range(3))]
    places = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    places |= {number: text.encode() + os.fsencode(folder) for number, text in enumerate(printed)}
    places |= {f"the name of {path}": os.fsencode(path) for path in folder.rglob("*")}
    return [place for place, data in places.items() if any(form in data for form in forms)]


@slow_in_docker
def test_a_secret_is_in_no_argument_artifact_coverage_data_or_reproducer(project, engine):
    project.copy_suite("trust/secret-leaks")
    secret = made_up_secrets()["TOK"]
    env, header = {"MY_TOKEN": secret}, base64.b64encode(f"u:{secret}".encode()).decode()
    project.write("settings.ini", f"token = {secret}\n")
    project.tests("""
        import base64, gzip, pickle
        TOKEN = os.environ["MY_TOKEN"]
        def test_gets_the_real_values(request):
            assert request.config.getoption("token") == os.environ["AUTH"] == TOKEN
            assert base64.b64decode(os.environ["HEADER"]).decode() == "u:" + TOKEN
            print(os.environ["HEADER"])
            os.makedirs("out", exist_ok=True)
            open(f"out/{TOKEN}.log", "w").write("sent " + os.environ["HEADER"])
            open("out/model.pickle", "wb").write(pickle.dumps(TOKEN))
            open("out/log.gz", "wb").write(gzip.compress(TOKEN.encode()))
            open("out/harmless.gz", "wb").write(gzip.compress(b"nothing"))
    """)
    given = ["--with", f"AUTH={secret}", "--with", f"HEADER={header}", "--", f"--token={secret}"]
    report = project.run(*given, engine=engine, env=env, exit=1)
    assert report.outcomes() == {"test_gets_the_real_values": "passed", "test_login[<MY_TOKEN>]": "failed"}
    assert "'--token=<MY_TOKEN>'" in report.text
    artifacts = report.folder / "cells/default/artifacts/unit/out"
    assert sorted(os.listdir(artifacts)) == ["MY_TOKEN.log", "harmless.gz", "junit.xml"]
    assert "out/model.pickle was withheld" in report.text
    assert list(report.folder.glob("coverage/.coverage.*"))

    again = project.run("--", f"--token={secret}", "-k", "login", engine=engine, env=env, exit=1)
    written = project.benchgrid(
        "repro", "test_login", "--out", "results/repro", "--engine", engine, env=env, exit=0
    )
    assert not spellings_in(project.folder / "results", secret, report.text, again.text, written.text)
    assert "--token=<MY_TOKEN>" in (again.folder / "run.json").read_text()


def test_a_credential_that_nobody_declared_is_not_stored(project):
    secret = made_up_secrets()["TOK"]
    project.tests("def test_it():\n    assert not os.environ['HF_TOKEN']")
    refused = project.benchgrid("run", "--engine", "local", "--with", f"HF_TOKEN={secret}", exit=2)
    assert "Add HF_TOKEN to `pass_env`" in refused.text

    options = ["--python", sys.executable]
    report = project.run(*options, engine="current", env={"HF_TOKEN": secret}, exit=1)
    assert "assert not '***'" in report.text
    assert not spellings_in(project.folder / "results", secret, report.text, refused.text)

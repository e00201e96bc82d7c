"""No credential in a repository's CI reaches the draft, or what `init` prints."""

import json
import shlex
import subprocess
import sys

import pytest

SECRET = "fakeSecret99"
# These are put together here, so that no scanner takes this file for a leak.
SHAPES = [
    "ghp" + "_" + SECRET * 3,
    "github" + "_pat_" + SECRET * 3,
    "hf" + "_" + SECRET * 3,
    "sk" + "-proj-" + SECRET * 3,
    "xox" + "b-" + SECRET * 3,
    "eyJ" + f"{SECRET}.{SECRET}.{SECRET}",
]
VALUES = [
    *SHAPES,
    f"postgres://u:{SECRET}@db.invalid/x",
    f"postgres://u:a/{SECRET}@db.invalid/x",
    f"redis://:{SECRET}@db.invalid",
    f"https://{SECRET}@db.invalid/x",
    f"u:{SECRET}@db.invalid",
    f"https://db.invalid/x?a=1&access_token={SECRET}",
    f"https://db.invalid/x?sv=1&sig={SECRET}",
    f"https://db.invalid/{SECRET}{SECRET}/simple",
    f"Server=db;Password={SECRET};",
    f"Authorization: Bearer {SECRET}",
    f"X-Api-Key:{SECRET}",
    json.dumps({"db": {"apiKey": SECRET}}),
    f"{{user: me, token: {SECRET}}}",
    f"https://db.invalid/api/webhooks/1/a-{SECRET}",
    f"serve --token {SECRET}",
    f"fetch --user me:{SECRET}",
]


def workflow(*commands, **keys):
    job = {"runs-on": "ubuntu-latest", "steps": [{"run": command} for command in commands], **keys}
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": job}})}


def assert_is_nowhere(found):
    assert SECRET.lower() not in f"{found.text}{found.notes}".lower()


@pytest.mark.parametrize("value", VALUES)
def test_a_value_that_holds_a_credential_is_left_out_of_variables_and_arguments(draft, value):
    word = shlex.quote(value)
    command = f"pytest --one {word} tests --two={word} -D {word} -E{word} --strict-markers"
    found = draft(workflow(command, env={"PLACE": value, "FAST": "yes"}))
    assert_is_nowhere(found)
    assert (found.suite.paths, found.suite.args) == (("tests",), ("--strict-markers",))
    assert dict(found.cell.changes.env) == {"FAST": "yes"}
    for name in ("PLACE", "--one", "--two", "-D", "-E"):
        assert f"{name}, whose value is secret" in found.notes


@pytest.mark.parametrize(
    "name",
    ["api-key", "token", "hf_token", "dbPassword", "pgpassword", "auth", "secret-key-base", "api-tokens"],
)
def test_a_value_whose_name_is_that_of_a_credential_is_left_out(draft, name):
    command = (
        f"pytest --{name} {SECRET} --{name}={SECRET} -o {name}={SECRET} --metadata {name} {SECRET} tests"
    )
    found = draft(workflow(command, env={name.replace("-", "_").upper(): SECRET}))
    assert_is_nowhere(found)
    assert (found.suite.args, dict(found.cell.changes.env)) == ((), {})
    assert f"--{name}, whose value is secret" in found.notes


def test_ordinary_arguments_and_variables_survive(draft):
    arguments = (
        "-k test_token -m 'not auth' --max-tokens 5 --token-limit=512 --tokenizer gpt2 --sort-key name --no-auth "
        "--key-file ci/key.pem --pad-token PAD -W 'ignore:bad key: x' -p no:secrets --use-auth=false "
        "--url 'https://db.invalid:8080/a@b?page=2' --deselect='tests/test_a.py::test_token[key=a]' -k 'key==3' "
        "--image python:3@sha256:0a --model sk-learn-model-v2-large-one --prng-key fixed --multi-pass 3"
    )
    env = {"TOKENIZERS_PARALLELISM": "false", "MAX_TOKENS": "64", "REPO": "git+ssh://git@db.invalid/a.git"}
    found = draft(workflow(f"pytest tests {arguments}", env=env))
    assert (found.suite.args, dict(found.cell.changes.env)) == (tuple(shlex.split(arguments)), env)


@pytest.mark.parametrize(
    "files",
    [
        workflow("pytest --login $API_TOKEN", env={"API_TOKEN": SECRET}),
        workflow("pytest --login ${{ env.API_TOKEN }}", env={"API_TOKEN": SECRET}),
        workflow("pytest --login ${{ matrix.token }}", strategy={"matrix": {"token": [SECRET]}}),
        workflow(f"password={SECRET}\nLOGIN=me/$password pytest --login=x$password"),
        workflow(f"pytest --login ${{API_TOKEN:-{SECRET}}}"),
        workflow("pytest", env={"PYTEST_ADDOPTS": f"--login u:{SECRET}@db.invalid"}),
        workflow("make") | {"Makefile": f"TOKEN = {SECRET}\ntest:\n\tpytest --login $(TOKEN)"},
        {"tox.ini": f"[testenv]\ncommands = pytest --login {{env:TOKEN:{SECRET}}}"},
        {
            "noxfile.py": f"TOKEN = '{SECRET}'\n@nox.session\ndef a(session): session.run('pytest', '--login', TOKEN)"
        },
    ],
)
def test_a_credential_is_followed_through_variables(draft, files):
    found = draft(files)
    assert_is_nowhere(found)
    assert (found.suite.args, "--login, whose value is secret" in found.notes) == ((), True)


@pytest.mark.parametrize(
    "address",
    [
        f"https://u:{SECRET}@db.invalid/lib-1-py3-none-any.whl",
        f"https://db.invalid/lib-1-py3-none-any.whl?token={SECRET}",
        f"https://db.invalid/{SHAPES[0]}/lib-1-py3-none-any.whl",
        f"git+https://db.invalid/lib.git?private_token={SECRET}",
    ],
)
def test_no_credential_comes_from_the_address_of_a_requirement_or_an_index(draft, address):
    files = workflow(
        f"pip install 'lib @ {address}' '{address}' six -r '{address}' -r more.txt '.[test]'",
        f"pip install --proxy u:{SECRET}@db.invalid:80 --password {SECRET} idna",
        f"pip install -i '{address}' private && conda install -c '{address}' '{address}'",
        "pytest",
    )
    files["more.txt"] = f"--extra-index-url {address}\nother @ {address}"
    extras = f'optional-dependencies = {{test = ["cupy", "third @ {address}"]}}'
    files["pyproject.toml"] = f'[project]\nname = "mine"\nversion = "1"\n{extras}'
    found = draft(files)
    assert_is_nowhere(found)
    assert found.pip == {"six", "idna"}
    assert "lib @ " in found.notes


def test_the_suites_in_comments_are_screened_too(draft):
    files = workflow(
        "pytest",
        f"pytest tests/slow -m live --api-key={SECRET}",
        f"DB=postgres://u:{SECRET}@db.invalid python examples/a.py --token {SECRET}",
    )
    found = draft(files | {"examples/a.py": ""})
    assert_is_nowhere(found)
    for said in ("-m live", "examples/a.py", "--api-key, whose value", "DB, whose value"):
        assert said in found.text


def test_the_terminal_shows_none(draft, tmp_path):
    draft(workflow(f"pip install 'a @ https://db.invalid/{SHAPES[0]} b'", f"pytest --api-key={SECRET}"))
    (tmp_path / "matrix.yaml").unlink()
    done = subprocess.run(
        [sys.executable, "-m", "benchgrid", "init"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "--api-key" in done.stdout) == (0, True)
    assert SECRET not in done.stdout + done.stderr + (tmp_path / "matrix.yaml").read_text()

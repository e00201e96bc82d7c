from types import SimpleNamespace

import pytest

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines import building
from benchgrid.settings import redact


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        ("GET https://me:hunter2@example.org/simple", "GET https://***@example.org/simple"),
        ("GET https://token123@example.org/simple", "GET https://***@example.org/simple"),
        ("for url (https://example.org/a.whl?sig=hunter2&b=c)", "for url (https://example.org/a.whl?***)"),
        ("GET https://me:hun@ter2@example.org/simple", "GET https://***@example.org/simple"),
        ("git+ssh://git@example.org/lib.git@v1", "git+ssh://git@example.org/lib.git@v1"),
    ],
)
def test_credentials_are_taken_out_of_a_log(logged, shown):
    assert redact(logged) == shown


@pytest.mark.parametrize("where", ["variable", "file"])
def test_a_named_default_index_keeps_its_credentials(monkeypatch, tmp_path, where):
    for name in ("PYPI_MIRROR", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("UV_INDEX_OUR_OWN_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", "a/b@c")
    if where == "variable":
        monkeypatch.setenv("UV_DEFAULT_INDEX", "our-own=https://example.org/simple")
    else:
        (tmp_path / "uv").mkdir()
        text = 'index = [{name = "our-own", url = "https://example.org/simple", default = true}]'
        (tmp_path / "uv/uv.toml").write_text(text)
    assert settings.mirrors()["PYPI_MIRROR"] == "https://me:a%2Fb%40c@example.org/simple"


def test_uv_gets_its_time_limit_and_poetrys_credentials_but_nothing_that_changes_its_answer(monkeypatch):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "600")
    monkeypatch.setenv("POETRY_HTTP_BASIC_OWN_PASSWORD", "hunter2")
    monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")
    env = settings.download_env()
    assert (env["UV_HTTP_TIMEOUT"], env["UV_INDEX_OWN_PASSWORD"]) == ("600", "hunter2")
    assert "UV_INDEX_STRATEGY" not in env


def test_uvs_network_timeout_is_retried(monkeypatch, tmp_path):
    monkeypatch.setattr(building, "_RETRY_DELAYS", (0, 0))
    notices = []
    build = SimpleNamespace(log=tmp_path / "log", cancel=Cancel(), announce=notices.append)
    fault = "Failed to download distribution due to network timeout."
    script = f"test -e {tmp_path}/tried || {{ touch {tmp_path}/tried; echo {fault}; exit 1; }}"
    building.run_step("installing", ["sh", "-c", script], {"PATH": "/usr/bin:/bin"}, build)
    assert notices == ["retrying after a network fault"]

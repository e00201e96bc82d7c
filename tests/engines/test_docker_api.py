"""The answers of Docker daemons that are newer than the one that the tests can start, or that have died."""

from unittest import mock

import pytest

from benchgrid.cancel import Cancel
from benchgrid.engines import building
from benchgrid.engines.docker import cleaning, daemon
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError

RECORD = {"ID": "a", "Description": "python3 /benchgrid/install.py", "Size": 5, "Shared": False}


@pytest.mark.parametrize("usage", [{"BuildCache": [RECORD]}, {"BuildCacheUsage": {"Items": [RECORD]}}])
def test_clean_reads_the_old_and_the_new_disk_usage(monkeypatch, tmp_path, usage):
    monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path))
    client = mock.MagicMock()
    client.get.return_value.json.return_value = usage
    client.images.return_value = [{"RepoTags": ["benchgrid-a:1", "theirs:1"], "Size": 7}]
    monkeypatch.setattr(cleaning.daemon, "connect", lambda: client)
    assert [item.size for item in cleaning.docker_items()] == [7, 5]


def test_a_build_whose_daemon_dies_says_so_and_is_not_tried_again(tmp_path, notices):
    build = ["/bin/sh", "-c", "echo 'ERROR: rpc error: code = Unavailable desc = unexpected EOF'; exit 1"]
    with pytest.raises(EngineError, match="building it failed: the Docker daemon went away"):
        building.run_step("building it", build, {}, Build(tmp_path / "log", Cancel()))
    assert notices == []


def test_a_pull_that_fails_is_seen_without_the_deprecated_field():
    client = mock.Mock(
        pull=lambda *_, **__: [{"status": "Pulling"}, {"errorDetail": {"message": "no space left"}}]
    )
    with pytest.raises(EngineError, match="could not pull base: no space left"):
        daemon.pull(client, "base", Cancel())

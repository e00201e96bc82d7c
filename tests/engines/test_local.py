"""The check of a local environment against its seal, with a stand-in for the installer."""

from pathlib import Path
from unittest import mock

import pytest
from support.release import RELEASES

from benchgrid.cancel import Cancel
from benchgrid.engines import building
from benchgrid.engines.local import seal
from benchgrid.engines.local.engine import LocalEngine
from benchgrid.engines.protocol import Build
from benchgrid.images import folder
from benchgrid.images.lock import Image


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """Prepares an environment of one file. Returns that file, the notices and the count of comparisons."""
    monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path))
    stored = folder.read(RELEASES / "db7a1af/project/images/default-linux-64")

    def install_step(what, arguments, *_):
        if arguments[0] == "everything":
            arguments[2].mkdir()
            (arguments[2] / "module.py").write_text("as locked")

    monkeypatch.setattr(building, "install_step", install_step)

    def prepare():
        notices = []
        image, build = (
            Image("plain", stored.lock, stored.files),
            Build(tmp_path / "log", Cancel(), notices.append),
        )
        with (
            mock.patch.object(seal, "changed_files", wraps=seal.changed_files) as compare,
            LocalEngine().prepare(image, build) as environment,
        ):
            return Path(environment.id, "module.py"), notices, compare.call_count

    return prepare


def test_a_damaged_environment_is_compared_once_and_installed_again(prepare):
    module, _, _ = prepare()
    assert prepare() == (module, [], 1)
    module.write_text("edited")
    assert prepare() == (module, ["installing plain again, since module.py has changed in it"], 1)
    assert module.read_text() == "as locked"


def test_an_environment_without_a_seal_is_built_as_a_new_one(prepare):
    module, first_notices, _ = prepare()
    module.with_name(seal.SEAL).unlink()
    assert prepare()[1] == first_notices
    assert prepare()[1] == []

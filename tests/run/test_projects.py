"""When a project's wheel is built, and when a kept one is used."""

import contextlib
import io
import tarfile
from types import SimpleNamespace

import pytest
from support.fakes import FILE

from benchgrid.axes.base import Fit
from benchgrid.cancel import Cancel
from benchgrid.errors import EngineError
from benchgrid.matrix.cell import Project
from benchgrid.run import projects
from benchgrid.run.executor import Executor
from benchgrid.run.sources.snapshot import Snapshot

COMPILED = Project("mylib", ".", "setuptools.build_meta", (), ("setuptools",), is_compiled=True)


def key_of(fake):
    matrix = fake.load()
    with contextlib.closing(Snapshot(matrix)) as snapshot:
        placement = Executor(fake.engine, snapshot).place(matrix.cells[0], Fit("linux-64"), None)
        return projects.key_of(COMPILED, placement, snapshot, {})


@pytest.mark.parametrize(
    ("file", "variable", "is_built_again"),
    [
        (FILE, None, False),
        ("c.c", None, True),
        (None, "COLOUR", False),
        (None, "LEVEL", True),
        (None, "CFLAGS", True),
    ],
)
def test_a_wheel_is_built_again_only_for_what_its_build_may_read(fake, file, variable, is_built_again):
    (fake.folder / "setup.py").write_text("import os\nlevel = os.environ.get('LEVEL')")
    (fake.folder / "c.c").touch()
    before = key_of(fake)
    if file:
        (fake.folder / file).write_text("edited")
    if variable:
        fake.matrix(f"env: {{{variable}: 2}}")
    assert (key_of(fake) != before) == is_built_again


def test_a_wheel_is_built_again_with_another_compiler(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "SYSTEM_PATH", str(tmp_path))
    (tmp_path / "cc").touch(0o755)
    before = key_of(fake)
    assert key_of(fake) == before
    (tmp_path / "cc").write_text("upgraded")
    assert key_of(fake) != before


def test_only_a_build_that_succeeds_is_kept_and_handed_to_the_next_sandbox(fake):
    steps = []

    def get(path, folder):
        (folder / "wheel").mkdir()
        (folder / "wheel/mylib.whl").touch()
        return True

    def put(archive):
        with tarfile.open(fileobj=io.BytesIO(archive.read())) as tar:
            steps.append(tar.getnames()[-1])

    def fail():
        raise EngineError("no compiler")

    sandbox = SimpleNamespace(get=get, put=put)
    with pytest.raises(EngineError):
        projects.install_built_once("key", COMPILED, sandbox, fail, Cancel())
    for _ in range(2):
        projects.install_built_once("key", COMPILED, sandbox, lambda: steps.append("install"), Cancel())
    assert steps == ["install", "packages/mylib/wheel/mylib.whl", "install"]

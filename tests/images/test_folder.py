"""`lock` renders a folder of images again, with no solver and no network."""

import shutil

import pytest
from support.project import REPOSITORY
from support.release import copy_project

from benchgrid.cli.app import invoke
from benchgrid.images import folder, render
from benchgrid.images.locker import Locker
from benchgrid.images.targets import image_targets
from benchgrid.matrix.load import load
from benchgrid.run.sources.snapshot import Snapshot


@pytest.fixture
def lock(tmp_path, monkeypatch, capsys):
    """Runs `lock` in the current folder, and returns what it printed. To solve is an error."""
    monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("benchgrid.images.locker._LevellingSolver._solve", lambda *_: pytest.fail("solved"))

    def run(*words, exit=0):
        assert invoke(["lock", *words]) == exit
        return " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The one image of a project that an earlier release locked, which has an installer of its own."""
    project = copy_project(tmp_path / "project")
    monkeypatch.chdir(project)
    return project / "images/default-linux-64"


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """A copy of the repository's own folder of images."""
    shutil.copytree(REPOSITORY / "images", tmp_path / "images")
    shutil.copy(REPOSITORY / "matrix.yaml", tmp_path)
    (tmp_path / "bench").symlink_to(REPOSITORY / "bench")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "images"


def contents(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def images_of(root):
    matrix = load(root.parent / "matrix.yaml")
    plan = image_targets(matrix, "linux-64")
    return Locker(matrix, plan).current(plan.targets).images


def test_a_folder_with_its_own_installer_moves_to_the_common_one_and_keeps_the_rest(lock, released):
    (released / "NOTES.md").write_text("mine")
    before, files = folder.read(released).lock, contents(released.parent)
    assert "Another release wrote" in lock("--check")
    assert contents(released.parent) == files

    assert "1 written, 0 unchanged, 0 failed" in lock()
    files = contents(released.parent)
    kept = ["Dockerfile", "NOTES.md", "lock.json", "requirements.txt"]
    assert sorted(files) == [*(f"{released.name}/{name}" for name in kept), "install.py"]
    after = folder.read(released).lock
    assert (after.conda, after.pypi, after.file.base) == (before.conda, before.pypi, before.file.base)

    assert lock("--check") == "Up to date: 1 of 1 images."
    assert "0 written, 1 unchanged" in lock()
    assert contents(released.parent) == files


def test_a_users_own_install_py_is_never_replaced_or_removed(lock, released):
    beside = released.parent / "install.py"
    beside.write_text("mine")
    files = contents(released.parent)
    assert "install.py was not written by benchgrid" in lock()
    assert "install.py was not written by benchgrid" in lock("--upgrade", exit=3)
    assert contents(released.parent) == files

    beside.unlink()
    lock()
    (released / "install.py").write_text("mine")
    beside.unlink()
    lock()
    lock("--check")
    folder.remove(released)
    assert contents(released.parent) == {f"{released.name}/install.py": b"mine"}


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_damaged_installer_is_not_used_and_is_written_again(lock, released, is_deleted):
    lock()
    files, installer = contents(released.parent), released.parent / "install.py"
    installer.write_text(installer.read_text().replace("--require-hashes", "--quiet"))
    if is_deleted:
        installer.unlink()
    assert "install.py is missing or has changed" in lock("--check", exit=1)
    assert not images_of(released.parent)
    lock()
    assert contents(released.parent) == files


def test_a_fix_in_the_installer_reaches_every_image_whichever_is_selected(lock, shipped, monkeypatch):
    before, script = images_of(shipped), render._script
    assert lock("--check") == "Up to date: 17 of 17 images."
    monkeypatch.setattr(render, "_script", lambda name: script(name) + "# Mended.\n")
    lock("jax", "mkl")
    assert lock("--check") == "Up to date: 17 of 17 images."
    for name, image in images_of(shipped).items():
        assert image.files["install.py"].endswith("# Mended.\n")
        assert image.lock.digest == before[name].lock.digest
        assert image.digest != before[name].digest


def test_another_version_of_uv_rewrites_nothing(lock, released, monkeypatch):
    lock()
    version = render.metadata.version
    monkeypatch.setattr(render.metadata, "version", lambda name: "99" if name == "uv" else version(name))
    assert "0 written" in lock()


def test_an_images_context_has_its_files_side_by_side(lock, released, tmp_path):
    lock()
    assert f"COPY {released.name}/lock.json " in (released / "Dockerfile").read_text()
    (tmp_path / "context").mkdir()
    images_of(released.parent)[released.name].write_context(tmp_path / "context")
    files = contents(tmp_path / "context")
    assert sorted(files) == ["Dockerfile", "install.py", "lock.json", "requirements.txt"]
    assert b"COPY lock.json requirements.txt " in files["Dockerfile"]
    assert b"--file Dockerfile ." in files["Dockerfile"]


def test_the_installer_is_not_among_the_sources(lock, released):
    def sources():
        snapshot = Snapshot(load(released.parents[1] / "matrix.yaml"))
        snapshot.close()
        return snapshot.digest

    before = sources()
    lock()
    assert sources() == before

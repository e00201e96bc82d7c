"""A file that cannot be written whole is not written at all, and the error names it."""

import contextlib
import resource
import shlex
import subprocess

import pytest
from support.guards import require_programs, require_root
from support.project import COMMAND

from benchgrid.cli.app import invoke


@contextlib.contextmanager
def room_for(size):
    """Makes a write beyond some bytes of any file fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_init_leaves_no_part_of_a_matrix(stored, monkeypatch):
    monkeypatch.setattr("benchgrid.adopt.init.files.make_lockable", lambda draft, _: draft)
    (stored.folder / "test_a.py").touch()
    with pytest.raises(OSError, match=r"'matrix\.yaml'"), room_for(50):
        invoke(["init"])
    assert [path.name for path in stored.folder.iterdir()] == ["test_a.py"]
    assert "Wrote matrix.yaml" in stored.text("init")


def test_a_report_behind_a_link_is_replaced_whole_or_not_at_all(stored):
    stored.runs(".")
    page, link = stored.folder / "page.html", stored.folder / "link.html"
    page.write_text("earlier")
    page.chmod(0o600)
    link.symlink_to(page)
    with pytest.raises(OSError, match=r"'link\.html'"), room_for(50):
        invoke(["report", "--out", "link.html"])
    assert page.read_text() == "earlier"
    stored.benchgrid("report", "--out", "link.html")
    assert (link.is_symlink(), page.stat().st_mode & 0o777, "<html" in page.read_text()) == (
        True,
        0o600,
        True,
    )


def test_a_job_summary_is_added_whole_or_not_at_all(stored, monkeypatch):
    stored.runs(".")
    (summary := stored.folder / "summary.md").write_text("earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    with pytest.raises(OSError, match=r"summary\.md"), room_for(20):
        invoke(["report", "--github"])
    assert summary.read_text() == "earlier"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "place"),
    [
        ("init -f other.yaml", "other.yaml"),
        ("capture --python python3 --out other.yaml", "other.yaml"),
        ("repro test_it --out other", "results/"),
        ("why test_it", "results/"),
        ("report --format json > printed", "standard output"),
    ],
)
def test_a_disk_that_is_really_full(project, tmp_path, words, place):
    require_root()
    require_programs("unshare", "mount")
    project.tests("def test_it(): assert False")
    project.run(exit=1)
    (tmp_path / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=2m tmpfs ../disk && cp -r . ../disk && cd ../disk || exit
        cat /dev/zero > filler 2> /dev/null
        {shlex.join(COMMAND)} {words}
        echo "status $?" && ls -A
    """
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script],
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        text=True,
    )
    error = done.stderr.splitlines()[-1]
    assert (error.startswith("error: "), place in error, "No space left" in error) == (True,) * 3, done.stderr
    assert ("status 0" in done.stdout, "other" in done.stdout, "Traceback" in done.stderr) == (False,) * 3

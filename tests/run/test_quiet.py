"""A green run is a few lines, and old runs can be removed."""

import os

import pytest
from support.fakes import fails_if
from support.grids import Cell, result, write_run

from benchgrid.cli.running import show_report
from benchgrid.files import locked
from benchgrid.run.doctor import check_machine

NOTE = "precision=highest is what a CPU does anyway"


def test_a_green_run_is_its_grid_and_two_lines(fake, capsys):
    fake.matrix("axes: {precision: [default, highest], cuda: [none, 12]}")
    fake.fillers(3)
    finished = fake.run()
    show_report(finished.report)
    lines = [line for line in capsys.readouterr().out.splitlines() if line]
    assert len(lines) == 5
    assert lines[3] == "Cells: 2 passed, 2 unavailable. Tests: 6 passed."
    assert NOTE in (finished.report.folder / "report.json").read_text()


def test_a_note_that_is_true_of_every_run_is_left_to_doctor(fake, capsys, monkeypatch):
    fake.matrix("precision: highest")
    fake.test(fails_if(lambda _: True), "test_it")
    show_report(fake.run(with_words=["TZ=UTC"]).report)
    printed = capsys.readouterr().out
    assert ("this run had --with" in printed, NOTE in printed) == (True, False)
    monkeypatch.setattr("benchgrid.run.doctor.check_engines", lambda _: ([], fake.engine.host()))
    assert f"In default, {NOTE}." in [check.text for check in check_machine(fake.load())]


@pytest.fixture
def clean(stored, monkeypatch):
    monkeypatch.setattr("benchgrid.engines.maintenance.clean", lambda *_, **__: iter(()))

    def clean(*words):
        stored.benchgrid("clean", *words)
        return sorted(name for name in os.listdir(stored.results) if not name.startswith("."))

    return clean


def test_only_the_option_removes_runs_and_the_newest_stay(stored, clean):
    stored.runs("....")
    os.utime(stored.results / "r0/run.json")
    assert (
        clean() == clean("--results", "9") == clean("--results", "1", "--dry-run") == ["r0", "r1", "r2", "r3"]
    )
    assert clean("--results", "2") == ["r2", "r3"]
    assert clean("--results", "0") == []


def test_what_is_in_use_or_is_not_this_matrixs_own_run_stays(stored, clean):
    cells = [Cell({}, [result("t.py::a")])]
    stored.runs(".")
    for job in "ab":
        write_run(stored.results / "download" / job, cells, plan="github-1", job=job)
    write_run(stored.results / "other", cells, matrix="../../other.yaml")
    (stored.results / "link").symlink_to(write_run(stored.folder / "elsewhere", cells))
    (stored.results / "notes.txt").touch()
    with locked(stored.results / "r0/.lock"):
        assert clean("--results", "0") == ["link", "notes.txt", "other", "r0"]
    assert (stored.folder / "elsewhere/run.json").exists()

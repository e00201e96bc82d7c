"""Finding the stored runs, and the index, which must never say other than they do."""

import contextlib
import os
import random
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.grids import Cell, margin, result, write_events, write_run
from support.histories import TEST
from support.project import COMMAND
from support.release import copy_project

from benchgrid.history import index, json_report, records
from benchgrid.history.stored_runs import StoredRuns
from benchgrid.results import journal, plan_file, store
from benchgrid.results.events import parse_journal_event

INDEX = Path("results", index.FOLDER, index.FILE)


def ids(stored):
    return [run["id"] for run in stored.json()["runs"]]


def job(stored, folder, cell, outcome, minute, attempt=1):
    cells = [
        Cell({"lib": name}, [result(TEST, outcome)] if name == cell else None, sources="ci") for name in "ab"
    ]
    fields = {"plan": "github-7", "job": cell, "jobs": {"a": ["a"], "b": ["b"]}, "attempt": attempt}
    return write_run(stored.results / folder, cells, minute, **fields)


def test_runs_go_by_their_manifests_and_not_by_names_or_file_times(stored):
    for name, minute in (("a", 3), ("b", 1), ("c", 2)):
        write_run(stored.results / name, [Cell({}, [result(TEST)])], minute, id=name)
    assert ids(stored) == ["b", "c", "a"]


def test_the_jobs_of_a_plan_are_one_run_wherever_and_however_often_they_were_unpacked(stored):
    first = job(stored, "ci/7/artifacts/run-a-1", "a", "failed", 1)
    job(stored, "run-b-1", "b", "passed", 2)
    shutil.copytree(first, stored.results / "again")
    (stored.results / "loop").symlink_to(stored.results)
    assert ids(stored) == ["github-7"]
    assert {name: (cell["state"], cell["outcomes"]) for name, cell in stored.cells().items()} == {
        "a": ("failing", ["failed"]),
        "b": ("passing", ["passed"]),
    }


def test_a_job_that_passes_when_it_is_run_again_shows_a_flake(stored):
    job(stored, "run-a-1", "a", "failed", 1)
    job(stored, "run-a-2", "a", "passed", 2, attempt=2)
    assert (stored.state(cell="a"), stored.cells()["a"]["outcomes"]) == (("flaky", "github-7"), ["passed"])
    assert "no complete result of b" in stored.text("history")


def test_plans_without_jobs_other_commands_folders_and_other_matrices_are_no_runs(stored):
    stored.runs(".")
    plan = write_run(stored.results / "plan", [Cell({}, None)], 5)
    plan_file.write_plan(plan, plan_file.Plan(jobs=[], left_out={}), store.read_manifest(plan))
    write_run(stored.results / "bisect/today", [Cell({}, [result(TEST, "failed")])], 6)
    stored.add(Cell({}, [result(TEST, "failed")]), matrix="../../gpu.yaml")
    assert ids(stored) == ["r0"]
    assert [run["id"] for run in stored.json("-f", "gpu.yaml")["runs"]] == ["r0", "r1"]


def test_the_runs_of_the_first_release_have_a_history(stored, monkeypatch):
    project = copy_project(stored.folder / "released")
    (project / "runs").rename(project / "results")
    history = stored.json("-f", project)
    assert (len(history["runs"]), stored.errors) == (4, "")
    (test,) = [test for test in history["tests"] if test["id"].endswith("test_abort")]
    assert test["cells"]["plain"]["state"] == "failing"
    assert "crashed" in test["cells"]["plain"]["outcomes"]


def test_an_indexed_run_is_read_again_only_once_it_has_changed(stored, monkeypatch):
    stored.runs("..")
    stored.json()
    read, condense_run = [], index.condense_run
    monkeypatch.setattr(
        index, "condense_run", lambda run, *rest: read.append(run.id) or condense_run(run, *rest)
    )
    assert (stored.state(), read) == (("passing", "r0"), [])
    file = stored.results / "r1/cells/default/events.jsonl"
    before = file.stat()
    file.write_text(file.read_text().replace('"passed"', '"failed"'))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (stored.state(), read) == (("new", "r1"), ["r1"])


def test_a_shard_that_changes_is_noticed(stored):
    run = stored.add(Cell({}, None))
    manifest = store.read_manifest(run)
    manifest.cells[0].shards = 2
    store.write_manifest(run, manifest)
    for shard, id in ((1, TEST), (2, "t.py::test_b")):
        events = map(parse_journal_event, Cell({}, [result(id, "failed")]).events())
        journal.append(store.cell_folder(run, "default", shard), *events)
        assert len(stored.json()["tests"]) == shard


def test_a_run_that_is_resumed_later_stays_one_run(stored):
    stored.runs(".")
    cell = Cell({}, [result(TEST, "failed")])
    run = stored.add(Cell({}, None))
    write_events(run, cell, cell.events()[:4])
    assert stored.cells()["default"]["outcomes"] == ["passed", "not-run"]
    assert (stored.state(), stored.cells()["default"]["no_longer_run"]) == (("passing", "r0"), False)
    write_events(run, cell, cell.events())
    assert (stored.state(), ids(stored)) == (("new", "r1"), ["r0", "r1"])


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("run.json", lambda text: text[:40]),
        ("run.json", lambda text: text.replace('"format": 1', '"format": 99')),
        ("cells/default/events.jsonl", lambda text: "garbage\n" * 3),
        ("cells/default/events.jsonl", lambda text: text.replace('{"event":"result"', "{")),
        ("cells/default/events.jsonl", lambda text: text.replace('"failed"', '"exploded"')),
        ("cells/default/events.jsonl", lambda text: text.replace('"packages":{}', '"packages":7')),
    ],
)
def test_a_damaged_run_is_named_and_skipped(stored, file, damage):
    stored.runs(".F.")
    path = stored.results / "r1" / file
    path.write_text(damage(path.read_text()))
    for _ in ("while indexing", "from the index"):
        assert ids(stored) == ["r0", "r2"]
        assert str(stored.results / "r1") in stored.errors


def sql(*statements):
    def change(file):
        with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as connection:
            for statement in statements:
                connection.execute(statement)

    return change


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda file: file.write_bytes(b"no database" * 500),
        lambda file: os.truncate(file, 5000),
        lambda file: (file.unlink(), file.mkdir()),
        lambda file: (shutil.rmtree(file.parent), file.parent.touch()),
        sql("PRAGMA user_version = 99"),
        sql("PRAGMA user_version = 0"),
        sql("DROP TABLE tests"),
        sql("DELETE FROM tests WHERE batch = 1"),
        sql("DELETE FROM tests WHERE batch = 2"),
        sql("UPDATE runs SET record = x'00'"),
    ],
)
def test_whatever_becomes_of_the_index_the_history_is_the_same(stored, damage):
    stored.run(result(TEST), result("t.py::gone", "failed"))
    stored.runs("F")
    expected = stored.json()
    damage(INDEX)
    assert stored.json() == stored.json() == expected


def test_an_index_that_another_process_holds_is_left_alone(stored, monkeypatch):
    monkeypatch.setattr(index, "_SECONDS_TO_WAIT", 0.01)
    stored.runs(".")
    stored.json()
    stored.runs("F")
    with contextlib.closing(sqlite3.connect(INDEX, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        file = INDEX.stat().st_ino
        assert (stored.state(), INDEX.stat().st_ino) == (("new", "r1"), file)
    assert "cannot be used, so the runs are read anew: database is locked" in stored.errors


def test_processes_that_index_at_once_agree(stored):
    chance = random.Random(0)
    for _ in range(40):
        numbers = chance.sample(range(2000), 200)
        stored.run(*(result(f"t.py::test[{n}]", chance.choice(["passed", "failed"])) for n in numbers))
    processes = [subprocess.Popen([*COMMAND, "history", "--json"], stdout=subprocess.PIPE) for _ in range(3)]
    outputs = {process.communicate()[0].decode() for process in processes}
    from_their_index = stored.benchgrid("history", "--json")
    INDEX.unlink()
    assert outputs == {from_their_index} == {stored.benchgrid("history", "--json")}


RESULTS = st.dictionaries(
    st.sampled_from(["a.py", "a.py::x", "a.py::y", "b.py::\udcff", "(session)"]),
    st.tuples(st.sampled_from(["passed", "failed", "error", "skipped"]), st.floats(0, 2)),
)
CELLS = st.dictionaries(st.sampled_from("ab"), st.tuples(RESULTS, st.sampled_from("st")), min_size=1)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 4), st.none() | CELLS), max_size=8))
def test_the_index_equals_a_fresh_read_as_runs_come_change_and_go(steps):
    def history(results):
        return "".join(json_report.render(StoredRuns(results, Path("matrix.yaml")).review(None)))

    with tempfile.TemporaryDirectory() as folder:
        results = write_run(Path(folder, "results/first"), [Cell({}, [result(TEST)])]).parent
        for number, cells in steps:
            shutil.rmtree(results / str(number), ignore_errors=True)
            stored = [
                Cell(
                    {"lib": name},
                    [result(id, outcome, margins=[margin(value)]) for id, (outcome, value) in found.items()],
                    sources=sources,
                )
                for name, (found, sources) in (cells or {}).items()
            ]
            if stored:
                write_run(results / str(number), stored, number, id=str(number))
            history(results)
        indexed = history(results)
        shutil.rmtree(results / index.FOLDER)
        assert indexed == history(results)


@pytest.mark.parametrize(
    ("words", "changing", "is_all"),
    [
        ("", "", True),
        ("-vv -ra --tb=short --durations 5", "", True),
        ("-xq -k fast -mslow tests/test_a.py --deselect t.py::a", "", False),
        ("-W error tests", "-W error", False),
        ("--backend=jax tests -q", "--backend=jax", False),
        ("-k", "-k", False),
    ],
)
def test_pytests_arguments_are_sorted_by_what_they_can_do(words, changing, is_all):
    assert (records.arguments_that_matter(words.split()), records.selects_all_tests(words.split())) == (
        changing,
        is_all,
    )

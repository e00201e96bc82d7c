import json
from collections import Counter
from pathlib import Path

import pytest
from support.grids import SUITE, Cell, margin, result, summarise_json, write_events, write_run

from benchgrid.errors import Exit, UsageError
from benchgrid.findings.analysis import Analysis
from benchgrid.probe.protocol.ids import names_test
from benchgrid.reports import formats
from benchgrid.results import journal as journals
from benchgrid.results import store
from benchgrid.results.events import parse_journal_event
from benchgrid.results.merge import load
from benchgrid.results.summary import UNFINISHED

CELL = Cell({}, [result("t.py::a"), result("t.py::b", "failed"), result("t.py::c")])
END = {"event": "end", "seconds": 1}
START = {"event": "suite", "name": SUITE}


def outcomes(cell):
    return [str(result.outcome) for _, result in cell.items()]


def fold(*events):
    return summarise_json(CELL.planned, events)


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path / "run", [CELL])


@pytest.fixture
def journal(run):
    return run / "cells/default/events.jsonl"


def test_a_real_run_of_format_1_opens_whole(tmp_path):
    """Stored results must open in every later release, so this fixture is never written again."""
    grid = load([Path(__file__).parent / "format1"])
    [cell] = grid.cells
    assert (cell.status, cell.engine, cell.is_true, cell.seconds) == ("failed", "docker", True, 33.03)
    assert cell.observed["packages"]["pytest"] == "9.2.0"
    assert cell.counts == Counter(passed=3, failed=3, crashed=3, timeout=1)
    assert all(test.id.endswith(result.outcome) for test, result in cell.items())
    results = {test.id.partition("::")[2]: result for test, result in cell.items()}
    assert "last words" in results["test_abort_crashed"].output
    assert "line 22" in results["test_null_read_crashed"].details
    assert "SIGABRT" in results["test_child_aborts_passed"].notes[0]
    formats.write_all(Analysis(grid), tmp_path)
    assert all("test_abort_crashed" in (tmp_path / name).read_text() for name, _ in formats.FORMATS.values())


def test_a_journal_cut_at_any_byte_opens_and_is_never_green(tmp_path):
    run = write_run(tmp_path, [Cell({}, [result("t.py::a"), result("t.py::b")])])
    journal = run / "cells/default/events.jsonl"
    whole = journal.read_bytes()
    for size in range(len(whole) - 1):
        journal.write_bytes(whole[:size])
        grid = load([run])
        assert grid.exit_code is Exit.INCOMPLETE
        assert len(grid.tests) in (0, 2)


def test_a_resumed_attempt_goes_on_after_a_torn_line(run, journal):
    journal.write_bytes(journal.read_bytes().partition(b'"id":"t.py::c"')[0])
    [cell] = load([run]).cells
    assert (cell.reason, outcomes(cell)) == (UNFINISHED, ["passed", "failed", "not-run"])

    events = CELL.begin(), CELL.observed(), START, result("t.py::c"), END
    journals.append(journal.parent, *map(parse_journal_event, events))
    [cell] = load([run]).cells
    assert (cell.status, outcomes(cell)) == ("failed", ["passed", "failed", "passed"])


def test_an_attempt_with_other_sources_starts_over(run):
    write_events(run, CELL, Cell({}, [result("t.py::b")], sources="edited").events())
    [cell] = load([run]).cells
    assert (cell.status, outcomes(cell), cell.origin["sources"]) == ("passed", ["passed"], "edited")
    current = map(parse_journal_event, Cell({}, [result("t.py::b")], sources="edited").events())
    assert journals.current_events(run / "cells/default") == list(current)


def test_resuming_does_not_clear_what_the_tests_own_process_showed():
    untrue = {"event": "untrue", "reason": "the tests ran on the CPU"}
    first = [CELL.begin(), CELL.observed(), START, result("t.py::a"), untrue, END]
    cell = fold(*first, CELL.begin(), CELL.observed(), END)
    assert (cell.status, cell.reason, cell.is_true) == ("error", untrue["reason"], False)


def test_resuming_clears_an_error_that_came_before_any_test():
    first = [CELL.begin(), CELL.observed(), {"event": "untrue", "reason": "no GPU"}, END]
    cell = fold(*first, *CELL.events())
    assert (cell.status, cell.is_true) == ("failed", True)


def test_resuming_without_the_hardware_neither_hides_nor_relabels_results():
    emulated = Cell({}, CELL.results, stand_ins=("emulated",))
    cell = fold(*emulated.events(), CELL.begin(), {"event": "unavailable", "reason": "needs Arm"}, END)
    assert (cell.status, cell.stand_ins) == ("failed", ("emulated",))


def test_a_damaged_line_cannot_turn_a_flaky_test_green(tmp_path):
    run = write_run(tmp_path, [Cell({}, [result("t.py::a", "failed"), result("t.py::a")])])
    journal = run / "cells/default/events.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'"failed"', b"\xff\x00"))
    [cell] = load([run]).cells
    assert cell.status == "error"
    assert "line 5 of events.jsonl is damaged" in cell.reason


def test_windows_line_ends_and_blank_lines_do_no_harm(run, journal):
    journal.write_bytes(journal.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert load([run]).cells[0].status == "failed"


def test_events_and_fields_of_a_later_release_are_passed_over():
    cell = fold(CELL.begin(), {"event": "weather"}, START, result("t.py::a", colour="blue"), END)
    assert (cell.status, outcomes(cell)) == ("passed", ["passed"])


@pytest.mark.parametrize(
    "event",
    [
        {"event": "result"},
        {"event": 3},
        result("t.py::d", "exploded"),
        result("t.py::d", duration="long"),
        result("t.py::d", output=[1]),
        result("t.py::d", margins=[{}]),
    ],
)
def test_an_event_of_the_wrong_shape_gives_a_message(run, event):
    write_events(run, CELL, [event])
    with pytest.raises(UsageError, match=r"events\.jsonl is damaged"):
        load([run])


def test_an_unreadable_journal_gives_a_message(run, journal):
    journal.unlink()
    journal.mkdir()
    with pytest.raises(UsageError, match="cannot read"):
        load([run])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2, "cells": "anything"}, "newer benchgrid"),
        ({"format": "one"}, "damaged"),
        ({"created": "2025-01-01T00:00:00"}, "damaged"),
        ({"cells": [{"name": "../outside", "axes": {}, "values": {}}]}, "damaged"),
        ({"cells": []}, "names no cell"),
        ({"signatures": [{"id": "own", "pattern": ["("], "cause": "", "remedy": ""}]}, "damaged"),
    ],
)
def test_a_bad_manifest_is_refused(run, change, message):
    file = run / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(UsageError, match=message):
        Analysis(load([run]))


@pytest.mark.parametrize("text", [b"", b"[]", b"{", b"\xff\xfe\x00"])
def test_a_manifest_that_is_not_one_is_refused(run, text):
    (run / "run.json").write_bytes(text)
    with pytest.raises(UsageError, match="damaged"):
        load([run])


@pytest.mark.parametrize("outcome", ["failed", "error", "crashed", "timeout", "oom", "flaky"])
def test_expect_turns_any_failure_into_xfailed_and_a_pass_into_xpassed(outcome):
    results = [result("t.py::a[1]", outcome), result("t.py::a[2]"), result("t.py::a[3]", "skipped")]
    cell = fold(*Cell({}, [*results, result("t.py::ab")], expect=[{"test": "a", "reason": "known"}]).events())
    assert (cell.status, outcomes(cell)) == ("passed", ["xfailed", "xpassed", "skipped", "passed"])
    assert "known" in cell.results[SUITE]["t.py::a[1]"].notes[0]


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        *((p, True) for p in ["test_x", "T::test_x[1.5]", "./tests/", "test_a.py", "test_*", "tests/*::T"]),
        *((p, False) for p in ["test", "est_x", "test_x[1x5]", "a.py"]),
    ],
)
def test_a_pattern_names_whole_parts_of_an_id(pattern, matches):
    assert names_test(pattern, "tests/test_a.py::T::test_x[1.5]") is matches


def test_repeats_add_up_with_each_distinct_symptom():
    runs = [
        result("t", margins=[margin(0.3)]),
        result("t", "failed", message="off by 3", margins=[margin(1.5)]),
        result("t", "failed", message="off by 4.5"),
        result("t", "crashed", message="SIGSEGV"),
        result("t", "skipped"),
    ]
    pooled = fold(*Cell({}, runs).events()).results[SUITE]["t"]
    assert (pooled.outcome, pooled.runs, pooled.failures, pooled.margin) == ("flaky", 4, 3, 1.5)
    assert pooled.symptoms == (("failed", "off by 3", 2), ("crashed", "SIGSEGV", 1))


def test_a_pass_keeps_its_output_beside_its_margins():
    passed = fold(*Cell({}, [result("t", margins=[margin(0.3)], output="hi")]).events()).results[SUITE]["t"]
    assert (passed.margin, passed.output) == (0.3, "hi")


def test_a_folder_is_claimed_by_one_run_at_a_time(tmp_path):
    with (
        store.claim(tmp_path, resume=False),
        pytest.raises(UsageError, match="another run is writing"),
        store.claim(tmp_path, resume=False),
    ):
        pass


def test_a_folder_with_a_run_is_only_resumed(run):
    with pytest.raises(UsageError, match="--resume"):
        store.earlier_run(run, resume=False)
    assert store.earlier_run(run, resume=True) == store.read_manifest(run)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UsageError, match="other files"):
        store.earlier_run(tmp_path, resume=True)


def test_runs_that_start_together_get_their_own_folders(tmp_path):
    assert len({store.new_folder(tmp_path) for _ in range(3)}) == 3

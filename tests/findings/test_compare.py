import pytest
from support.grids import Cell, grid, margin, mixed, repeats, result

from benchgrid.findings.compare import compare, has_new_failure, seconds

PASS, FAIL, FLAKE = [result("t")], [result("t", "failed")], repeats("t", 1, 10)
OTHER = result("other")


def between(old, new, **fields):
    return compare(grid([Cell({}, [OTHER, *old])]), grid([Cell({}, [OTHER, *new], **fields)]))


def kinds(cells):
    return [change.kind for cell in cells for change in cell.changes]


def using(share):
    return [result("t", margins=[margin(share)])]


def timed(median, iqr):
    return [result("t", benchmark={"median": median, "iqr": iqr})]


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        (PASS, FAIL, "newly failing"),
        ([], FAIL, "newly failing"),
        (FLAKE, FAIL, "newly failing"),
        ([result("t", "xfailed")], FAIL, "newly failing"),
        (PASS, FLAKE, "newly flaky"),
        (FAIL, PASS, "fixed"),
        (FAIL, [result("t", "skipped")], "no longer run"),
        (PASS, [], "no longer run"),
        (using(0.2), using(0.6), "margin grown"),
        (using(0.0), using(0.6), "margin grown"),
        (PASS, [result("t", duration=1.0)], "slower"),
        (timed(1e-3, 1e-5), timed(4e-3, 1e-5), "slower"),
        (timed(1e-3, 1e-5), timed(1.5e-3, 1e-5), None),
        ([result("t", duration=1.0)], [result("t", duration=2.5)], None),
        (timed(1e-3, 4e-4), timed(1.5e-3, 4e-4), None),
        (PASS, [result("t", duration=0.1)], None),
        (using(0.001), using(0.05), None),
        (FAIL, FLAKE, None),
        (FAIL, [result("t", "crashed")], None),
    ],
)
def test_kinds_of_change(old, new, kind):
    cells = between(old, new)
    assert kinds(cells) == ([kind] if kind else [])
    assert has_new_failure(cells) is (kind in ("newly failing", "newly flaky"))


def test_a_longer_time_that_may_be_noise_is_a_remark_and_no_change():
    [cell] = between(timed(1e-3, 1e-5), timed(1.5e-3, 1e-5))
    assert not cell.changes
    assert "cannot tell these longer times from noise: t (1.0 ms -> 1.5 ms)" in cell.remarks[0]


def test_a_run_does_not_differ_from_itself():
    assert compare(grid(mixed()), grid(mixed())) == []


def test_one_pass_of_a_flaky_test_comes_with_what_it_rules_out():
    assert "rules out a rate above 95%" in between(FLAKE, PASS)[0].changes[0].detail


@pytest.mark.parametrize("change", [{"stand_ins": ("emulated",)}, {"facts": {"cpu_model": "Xeon"}}])
def test_times_are_compared_only_on_the_same_real_hardware(change):
    [cell] = between(PASS, [result("t", duration=9.0)], **change)
    assert (cell.changes, len(cell.remarks)) == ([], 1)


def test_packages_that_changed_stand_beside_the_failure():
    [cell] = between(PASS, FAIL, facts={"packages": {"numpy": "2.1"}, "python": "3.12.2"})
    assert cell.packages == {"numpy": (None, "2.1"), "python": ("3.12.1", "3.12.2")}


def test_a_cell_that_no_longer_builds_is_not_fixed():
    [cell] = between(FAIL, [], failure={"event": "error", "reason": "no build."})
    assert (cell.changes, cell.remarks) == ([], ["It did not run this time: no build."])


def test_a_run_shown_apart_is_compared_with_the_one_on_its_hardware():
    xeon = Cell({}, FAIL, facts={"cpu_model": "Xeon"})
    old = grid([Cell({}, PASS), xeon])
    old.cells[0].label, old.cells[1].label = "default@1", "default@2"
    assert compare(old, grid([xeon])) == []


def test_durations_in_words():
    assert list(map(seconds, [2e-5, 0.25, 3, 150])) == ["20.0 us", "250 ms", "3.0 s", "2.5 min"]


@pytest.mark.parametrize("old", [[Cell({}, PASS)], []], ids=["passed-before", "new-cell"])
def test_a_new_failure_in_a_cell_that_may_fail_is_listed_and_does_not_count(old):
    cells = compare(grid(old), grid([Cell({}, FAIL, allow_failure=True)]))
    assert (kinds(cells), has_new_failure(cells)) == (["newly failing"], False)


def test_the_later_run_decides_whether_a_cell_may_fail():
    assert has_new_failure(compare(grid([Cell({}, PASS, allow_failure=True)]), grid([Cell({}, FAIL)])))

import json
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.git import commit_all, git
from support.grids import AWKWARD, Cell, grid, margin, mixed, raised, result

from benchgrid.findings.analysis import Analysis
from benchgrid.reports import formats, html
from benchgrid.results.merge import load

CRASHES = Path(__file__).parents[1] / "results/format1"


@pytest.fixture
def show(page_at, tmp_path):
    """Opens a grid's page."""

    def show(shown=None, view=""):
        formats.write(Analysis(shown or grid(mixed())), "html", tmp_path / "report.html")
        return page_at(tmp_path / "report.html", view)

    return show


def rows(page):
    return [text.rpartition("::")[2] for text in page.locator("#table tbody th").all_text_contents()]


def focused(page):
    return page.locator(":focus")


def test_the_awkward_output_of_a_real_run_is_shown_as_text(show):
    page = show(load([CRASHES]))
    page.locator("#table tr", has_text="awkward").get_by_role("link").click()
    text = page.inner_text("#panel")
    assert "nul\\x00 \\x1b[2J \\xff\\xfe ]]> </script><b>bold</b>\n::error::text" in text
    assert "| a | `b` <i>c</i>" in text
    assert page.locator("i, pre *").count() == 0


def test_a_change_is_reported_as_json_and_on_a_page_that_names_its_commit(project, page_at):
    project.tests("def test_old(): pass")
    commit_all(project.folder)
    project.tests("def test_old(): pass\ndef test_new(): assert 0")
    done = project.benchgrid("run", "--python", sys.executable, "--since", "HEAD", "--json", exit=1)
    (finding,) = json.loads(done.stdout)["findings"]
    assert finding["age"] == "regression"

    page = page_at(*project.folder.glob("results/*/report.html"))
    commit = git(project.folder, "rev-parse", "HEAD")[:10]
    header = rf"{project.folder.name}, commit {commit} with changes, [\d-]{{10}} \d\d:\d\d UTC"
    assert re.fullmatch(header, page.inner_text("#tested"))


def test_awkward_ids_and_reasons_are_text_and_their_links_work(show):
    broken = Cell({"n": "2"}, failure={"event": "error", "reason": AWKWARD})
    failure = result(f"t.py::a[{AWKWARD}&#%+/*SCRIPT*/]", "failed", message=AWKWARD)
    page = show(grid([Cell({"n": "1"}, [failure], suite="__proto__"), broken]))
    page.click("#table tbody a")
    page.reload()
    expect(page.locator("#panel h2")).to_contain_text("</script><b>bold</b> <!--")
    assert page.locator("b").count() == 0


def test_the_first_screen_says_what_broke_where_and_what_those_cells_share(show):
    page = show()
    expect(page.locator("#verdict")).to_have_text("✗ failed, and incomplete")
    assert page.locator(".card mark").all_inner_texts() == [
        "framework=torch",
        "blas=mkl and cpu=amd",
        "blas=openblas",
    ]
    expect(page.locator(".card h3").last).to_be_in_viewport()
    expect(page.locator(".pivot")).to_be_in_viewport(ratio=1)
    page.hover(".card:has-text('blas=mkl and')")
    expect(page.locator(".pivot .marked")).to_have_count(6)


def test_a_green_page_owns_up_to_cells_that_did_not_run(show):
    absent = Cell({"cpu": "arm64"}, failure={"event": "unavailable", "reason": "needs an Arm CPU"})
    page = show(grid([Cell({"cpu": "amd"}, [result("t")]), absent]))
    expect(page.locator("#findings")).to_contain_text("Nothing is known of the other 1.")
    assert page.locator(".pivot a").all_inner_texts() == ["pass", "n/a"]


def test_a_page_on_which_nothing_ran(show):
    page = show(grid([Cell({}, None)]))
    page.click(".pivot a")
    expect(page.locator("#panel")).to_contain_text("planned, but never reported")


def test_search_and_filters(show):
    page = show()
    assert rows(page) == ["test_sum", "test_plan", "test_random"]
    page.fill("#in", "jax mkl")
    assert rows(page) == ["test_sum"]
    expect(page.locator("#table thead th")).to_have_count(4)
    for choice, names in {
        "near": ["test_sum", "test_tight"],
        "skipped": ["test_half"],
        "differing": ["test_sum"],
    }.items():
        page.select_option("#show", choice)
        assert rows(page) == names
    page.select_option("#show", "all")
    page.fill("#q", "FFT plan")
    assert rows(page) == ["test_plan"]
    page.fill("#q", "(no such")
    expect(page.locator("#table")).to_have_text("No test matches.")


def test_the_heat_map_has_numbers_and_the_worst_first(show):
    page = show(view="#show=all&as=margin&in=jax-cpu+amd")
    assert rows(page)[:2] == ["test_sum", "test_tight"]
    tiles = page.locator("#table tbody a")
    assert tiles.all_inner_texts()[:4] == ["0.20", "F 2.50", "0.95", "0.95"]
    assert (
        len({tiles.nth(n).evaluate("tile => getComputedStyle(tile).backgroundColor") for n in range(3)}) == 3
    )


def test_a_stand_ins_time_is_not_shown_beside_real_ones(show):
    page = show(view="#show=all&as=duration&in=jax-cpu-mkl")
    assert page.locator("#table tbody a").all_inner_texts()[:2] == ["2.0 s", "✓"]


def test_a_click_gives_the_failure_the_claims_and_the_command(show):
    page = show()
    page.get_by_label("crashed in torch-cpu-mkl-intel").click()
    panel = page.locator("#panel")
    for text in "Killed by SIGABRT.", "last words", "Stand-in, emulated":
        expect(panel).to_contain_text(text)
    expect(panel.locator(".command pre")).to_have_text(
        "benchgrid single torch-cpu-mkl-intel -- tests/test_fft.py::test_plan"
    )
    assert panel.locator("tr", has_text="EPYC").locator("td").all_inner_texts() == [
        "cpu",
        "intel",
        "amd, EPYC",
    ]


def test_copy_takes_the_command_or_at_least_selects_it(show):
    page = show(view="#cell=jax-cpu-mkl-amd")
    page.evaluate("() => { navigator.clipboard.writeText = async (text) => (window.copied = text) }")
    page.click("#panel .command button")
    assert page.evaluate("copied") == "benchgrid single jax-cpu-mkl-amd"
    page.evaluate("delete Navigator.prototype.clipboard")
    page.click("#panel .command button")
    assert page.evaluate("String(getSelection())").strip() == "benchgrid single jax-cpu-mkl-amd"


def test_a_link_keeps_the_view_and_back_undoes_a_click(show):
    page = show()
    page.fill("#q", "sum")
    page.select_option("#as", "margin")
    page.click("#table tbody a")
    page.reload()
    expect(page.locator("#panel h2")).to_have_text("tests/test_dot.py::test_sum")
    assert (page.input_value("#q"), page.input_value("#as"), rows(page)) == ("sum", "margin", ["test_sum"])
    page.go_back()
    expect(page.locator("#panel")).to_be_hidden()
    assert rows(page) == ["test_sum"]


def test_a_link_from_another_report_falls_back_to_the_defaults(show):
    page = show(view="#show=finding-9&as=colours&page=-4&cell=gone&test=%")
    assert rows(page) == ["test_sum", "test_plan", "test_random"]
    expect(page.locator("#panel")).to_be_hidden()


def test_the_keyboard_is_enough(show):
    page = show()
    page.keyboard.press("/")
    page.keyboard.type("test_")
    for key in [*["Tab"] * 4, "ArrowRight", "ArrowRight", "ArrowDown", "ArrowUp"]:
        page.keyboard.press(key)
    expect(focused(page)).to_have_attribute("aria-label", "failed in jax-cpu-mkl-amd")
    page.keyboard.press("Enter")
    expect(page.locator("#panel")).to_contain_text("Hint (tolerance)")
    page.keyboard.press("Escape")
    expect(focused(page)).to_have_attribute("aria-label", "failed in jax-cpu-mkl-amd")
    page.wait_for_url("**#q=test_")


def test_a_finding_lists_all_its_tests_in_pages(show):
    page = show(
        grid([Cell({}, [result("other", "crashed"), *(result(f"t{n}", "failed") for n in range(130))])])
    )
    page.get_by_role("link", name="125 more").click()
    expect(page.locator("#count")).to_have_text("130 of 131 tests.")
    page.get_by_role("link", name="Next").click()
    assert rows(page) == [f"t{n}" for n in range(100, 130)]


@pytest.mark.parametrize(
    ("scheme", "background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(13, 17, 23)")]
)
def test_light_and_dark_on_a_phone(show, scheme, background):
    page = show()
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("body")).to_have_css("background-color", background)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_allowed_failures_are_marked_come_last_and_leave_the_verdict_alone(show):
    nightly = Cell({"n": "nightly"}, [result("a", "failed"), result("b")], allow_failure=True)
    unsolved = Cell({"n": "next"}, failure={"event": "error", "reason": "no solution"}, allow_failure=True)
    page = show(grid([nightly, unsolved, Cell({"n": "stable"}, [result("a"), result("b")])]))
    expect(page.locator("#verdict.good")).to_have_text("✓ passed, with allowed failures")
    assert page.locator(".pivot a.allowed").all_inner_texts() == ["fail 1 (allowed)", "error (allowed)"]
    assert page.locator(".bad").count() == 0
    page.get_by_label("failed (allowed) in nightly").click()
    expect(page.locator("#panel .note")).to_have_text("failed (allowed)")

    page = show(grid([nightly, unsolved, Cell({"n": "stable"}, [result("a"), result("b", "crashed")])]))
    expect(page.locator("#verdict")).to_have_text("✗ failed")
    assert page.locator(".card h3").all_inner_texts() == [
        "1 test crashes when n=stable",
        "1 cell is in error (allowed)",
        "1 test fails when n=nightly (allowed)",
    ]
    assert page.locator(".card mark").all_inner_texts() == ["n=stable", "n=nightly"]


def test_a_cells_panel_has_what_plugins_said_as_text(show):
    page = show(grid([Cell({}, [result("t")], summary=f"lib.py    90%\n{AWKWARD}")]), "#cell=default")
    assert page.inner_text("#panel pre.table").startswith("lib.py    90%\nnul\\x00")
    assert page.locator("b").count() == 0


def test_a_finding_outlines_its_tests_and_each_link_opens_a_failure(show):
    def cell(name, fails):
        cases = [raised(f"{fails}.py::t[{n}]", f"OSError: no data {fails!r}", "lib.py:3") for n in range(20)]
        return Cell({"n": name}, cases)

    page = show(grid([cell("1", "a"), cell("2", "b")]))
    card = page.locator(".card")
    assert card.locator("li").all_inner_texts() == [
        "a.py::t[...] (20 cases)",
        "b.py::t[...] (20 cases)",
        "All 40",
    ]
    expect(card).to_contain_text("The messages differ:")
    expect(card.locator("summary")).to_contain_text("2 messages, such as: OSError")
    for name in ("b.py::t[...]", "2"):
        card.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("#panel h2")).to_have_text("b.py::t[0]")
        page.keyboard.press("Escape")


def test_a_script_and_a_command_can_be_run_again_from_the_page(show):
    page = show(grid([Cell({}, [result("examples/mnist.py", "failed"), result("doctests", "crashed")])]))
    for outcome, id in {"failed": "examples/mnist.py", "crashed": "doctests"}.items():
        page.get_by_label(f"{outcome} in default").click()
        expect(page.locator("#panel .command pre")).to_have_text(f"benchgrid single default -- {id}")
        page.keyboard.press("Escape")


def test_a_large_grid_rounds_only_what_does_not_matter(show, monkeypatch):
    monkeypatch.setattr(html, "EXACT_RESULTS", 0)
    results = [result(str(value), margins=[margin(value)]) for value in (0.995, 0.5, 0.1, 0.0)]
    page = show(grid([Cell({}, [*results, result("s", "skipped", message="no float16")])]), "#as=margin")
    shown = page.locator("#table tbody a").all_inner_texts()
    assert list(map(float, shown[:4])) == [
        0.99,
        pytest.approx(0.5, rel=0.11),
        pytest.approx(0.1, rel=0.11),
        0,
    ]
    page.get_by_label("skipped in default").click()
    expect(page.locator("#panel")).to_contain_text("no float16")


def test_failures_get_the_room_for_text_first(monkeypatch):
    monkeypatch.setattr(html, "TEXT_BUDGET", 150)
    cells = [
        Cell({"n": "1"}, [result("t", output="p" * 100)]),
        Cell({"n": "2"}, [result("t", "failed", output="f" * 100)]),
    ]
    texts = html.PageData(Analysis(grid(cells))).build()["texts"]
    assert ("f" * 100 in texts, "p" * 100 in texts) == (True, False)

"""A cell that tested nothing, or not its framework, is not drawn as a plain pass."""

import json

import pytest
from support.fakes import FakeConnection

from benchgrid.errors import Exit
from benchgrid.probe.protocol.events import FrameworkImport
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.reports import formats
from benchgrid.reports.html import PageData


def reports_of(finished):
    analysis = finished.report.analysis
    texts = {
        name: " ".join("".join(render(analysis)).split()) for name, (_, render) in formats.FORMATS.items()
    }
    return texts | {"html": json.dumps(PageData(analysis).build())}


def test_a_cell_whose_tests_were_all_skipped_keeps_its_status_and_is_no_pass(fake):
    def test_it(process):
        if process.env["SKIP"] == "yes":
            process.execution.outcome = Outcome.SKIPPED

    fake.matrix("axes: {mode: {idle: {env: {SKIP: 'yes'}}, busy: {env: {SKIP: 'no'}}}}")
    fake.test(test_it)
    finished = fake.run()
    texts = reports_of(finished)
    idle, busy = json.loads(texts.pop("json"))["cells"]
    assert (idle["status"], idle["reason"], busy["reason"]) == ("passed", "every test was skipped", None)
    assert finished.exit_code is Exit.OK
    assert all("Nothing was tested in idle: every test was skipped." in text for text in texts.values())
    assert "| skipped | ✅ pass |" in texts["markdown"]
    assert "Cells: 1 passed, 1 skipped." in texts["terminal"]
    assert [cell["status"] for cell in json.loads(texts["html"])["cells"]] == ["skipped", "passed"]

    alone = fake.run(selectors=["idle"])
    assert alone.exit_code is Exit.OK
    assert "nothing tested" in reports_of(alone)["markdown"]
    assert "✅" not in reports_of(alone)["markdown"]


@pytest.mark.parametrize("imports", [[False], [False, True, False]])
def test_every_format_marks_a_cell_that_never_imported_its_framework(fake, monkeypatch, imports):
    run_tests = FakeConnection._run_tests
    monkeypatch.setattr(
        FakeConnection, "_run_tests", lambda *given: [*map(FrameworkImport, imports), *run_tests(*given)]
    )
    fake.matrix("axes: {framework: [jax]}")
    fake.fillers(1)
    texts = reports_of(fake.run())
    assert json.loads(texts["json"])["cells"][0]["observed"]["framework_imported"] is any(imports)
    for text in texts.values():
        assert ("never imported jax" in text) is ("framework: {jax: {env:" in text) is (not any(imports))

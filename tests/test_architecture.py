"""The examples on the architecture page work as they are written."""

import os
import re

import pytest
from support.fakes import fails_if
from support.project import REPOSITORY

from benchgrid.causes.reproduction import find_reproduction
from benchgrid.factors import kinds
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.trace.sides import Sides

PAGE = (REPOSITORY / "docs/architecture.md").read_text()
KIND, ITS_TEST, INSTRUMENT, *_ = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE)


def executed(source, **names):
    exec(source, names)
    return names


@pytest.fixture
def new_kind(tmp_path, monkeypatch):
    """Puts the page's kind of factor among the others, as one file."""
    (tmp_path / "kinds").mkdir()
    (tmp_path / "kinds/of_the_page.py").write_text(KIND)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path / "kinds")])
    kinds.all_kinds.cache_clear()
    yield
    kinds.all_kinds.cache_clear()


def test_the_kind_of_factor_passes_its_own_test_and_is_taken_up_everywhere(fake, new_kind):
    executed(ITS_TEST, fails_if=fails_if)["test_warnings_are_named"](fake)
    assert fake.run(with_words=["warnings=error"]).exit_code
    assert fake.why("test_it")["factors"][0]["kind"] == "warnings"
    with fake.failure("test_it") as (failure, oracle):
        assert "error" in find_reproduction(failure, oracle).trial.arguments
        side = next(Sides(failure, oracle, [], keeps_engine=True).passing())
        assert oracle.run(side.setup).passes


def test_the_instrument_notes_a_change_of_directory(tmp_path, monkeypatch):
    instrument = executed(INSTRUMENT, __package__="benchgrid.probe.instruments")["INSTRUMENT"](context=None)
    execution = Execution("t.py::a", Outcome.PASSED)
    instrument.before_setup(item=None)
    monkeypatch.chdir(tmp_path)
    instrument.after_test(execution)
    assert execution.notes == (f"It moved to {os.getcwd()}.",)

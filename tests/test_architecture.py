"""The examples on the architecture page work as they are written."""

import os
import re

from support.fakes import fails_if
from support.project import REPOSITORY

from benchgrid.causes import why
from benchgrid.probe.protocol.execution import Execution, Outcome

PAGE = (REPOSITORY / "docs/architecture.md").read_text()
EXPERIMENT, ITS_TEST, INSTRUMENT = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE)


def executed(source, **names):
    exec(source, names)
    return names


def change(name, passing, failing):
    return {"changes": [{"name": name, "passing": passing, "failing": failing}]}


def test_the_experiment_passes_its_own_test(fake, monkeypatch):
    experiments = [*why.load_experiments(), executed(EXPERIMENT)["EXPERIMENT"]]
    monkeypatch.setattr(why, "load_experiments", lambda: experiments)
    executed(ITS_TEST, fails_if=fails_if, change=change)["test_the_locale_is_named"](fake)


def test_the_instrument_notes_a_change_of_directory(tmp_path, monkeypatch):
    instrument = executed(INSTRUMENT, __package__="benchgrid.probe.instruments")["INSTRUMENT"](context=None)
    execution = Execution("t.py::a", Outcome.PASSED)
    instrument.before_setup(item=None)
    monkeypatch.chdir(tmp_path)
    instrument.after_test(execution)
    assert execution.notes == (f"It moved to {os.getcwd()}.",)

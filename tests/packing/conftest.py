import zipfile

import pytest
from support.fakes import fails_if

from benchgrid.packing.pack import pack


@pytest.fixture
def send(fake, tmp_path):
    """Returns a function that runs the fake suite as a reporter would, and gives the file."""

    def send(**request):
        report = fake.run(out=tmp_path / "theirs", **request).report
        pack(report.folder, report.analysis.grid, fake.load(), tmp_path / "failure.zip")
        return tmp_path / "failure.zip"

    return send


@pytest.fixture
def members(fake, send):
    """The members of an honest file, by their names."""
    fake.engine.inherited = {"TZ": "JST-9"}
    fake.facts = {
        "packages": {"numpy": "2.0.0"},
        "pools": [{"library": "a", "version": "1", "kernel": None, "threads": 1}],
    }
    fake.fillers(2)
    fake.test(fails_if(lambda process: process.env.get("TZ")), "test_it")
    with zipfile.ZipFile(send(pytest_args=["-x"], shuffle=3)) as archive:
        fake.engine.inherited = {}
        return {name: archive.read(name) for name in archive.namelist()}

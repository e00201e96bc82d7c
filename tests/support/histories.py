"""A results folder that tests fill with synthetic runs, and the real commands run on it in this process."""

import json

import pytest
from support.grids import Cell, result, write_run

from benchgrid.cli.app import invoke
from benchgrid.history.records import OUTCOMES
from benchgrid.results.store import RunRequest

TEST = "t.py::test_a"


class Stored:
    def __init__(self, folder, capsys):
        self.folder, self.results, self._capsys = folder, folder / "results", capsys
        self.count, self.errors = 0, ""

    def add(self, *cells, request=None, **manifest):
        """Stores the next run. The runs are `r0`, `r1` and so on, by both folder and id."""
        name, self.count = f"r{self.count}", self.count + 1
        request = RunRequest(**request or {})
        return write_run(self.results / name, cells, self.count, id=name, request=request, **manifest)

    def run(self, *results, request=None, **fields):
        """Stores a run of one cell. Its sources are its own, unless they are given."""
        return self.add(Cell({}, list(results), **{"sources": f"s{self.count}", **fields}), request=request)

    def runs(self, letters, **fields):
        """Stores a run for each letter, with that outcome of TEST."""
        for letter in letters:
            self.run(result(TEST, str(OUTCOMES[letter])), **fields)

    def benchgrid(self, *words, exit=0):
        assert invoke(list(map(str, words))) == exit
        printed = self._capsys.readouterr()
        self.errors = printed.err
        return printed.out

    def text(self, *words, exit=0):
        """Returns what a command prints, in one line."""
        return " ".join(self.benchgrid(*words, exit=exit).split())

    def json(self, *words):
        return json.loads(self.benchgrid("history", *words, "--json"))

    def cells(self, id=TEST):
        (test,) = [test for test in self.json()["tests"] if test["id"] == id]
        return test["cells"]

    def state(self, id=TEST, cell="default"):
        found = self.cells(id)[cell]
        return found["state"], found["since"]


@pytest.fixture
def stored(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Stored(tmp_path, capsys)

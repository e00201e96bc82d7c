import textwrap
from typing import NamedTuple

import pytest

from benchgrid.adopt.init.draft import draft_for
from benchgrid.adopt.init.render import notes_of, render
from benchgrid.matrix.load import load

LIBRARY = {
    "pyproject.toml": """
        [project]
        name = "mine"
        version = "1"
        optional-dependencies = {test = ["toolz"], plot = ["matplotlib"], docs = ["furo"], gpu = ["cupy-cuda12x"]}
        [dependency-groups]
        dev = ["idna"]
    """,
    "tests/test_a.py": "",
    "tests/slow/test_b.py": "",
}


class Drafted(NamedTuple):
    text: str
    cells: list
    """Those with the newest Python and the usual packages that need no GPU."""
    notes: str
    names: list
    """Those of all its cells."""

    @property
    def cell(self):
        (cell,) = self.cells
        return cell

    @property
    def suite(self):
        (suite,) = self.cell.suites
        return suite

    @property
    def pip(self):
        return {
            text for text in self.cell.changes.pip if text not in ("setuptools", "setuptools>=64", "wheel")
        }


@pytest.fixture(scope="session")
def draft_in():
    """Writes a small library with some more files into a folder, and loads what `init` makes of it."""

    def draft(folder, files):
        for name, text in (LIBRARY | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text), "utf-8", errors="surrogatepass")
        drafted = draft_for(folder)
        (folder / "matrix.yaml").write_text(text := render(drafted, with_runners=False), "utf-8")
        everything = load(folder / "matrix.yaml").cells
        usual = drafted.pythons[-1], "none", everything[0].values.get("deps")
        cells = [
            cell
            for cell in everything
            if (cell.values["python"], cell.values["cuda"], cell.values.get("deps")) == usual
        ]
        return Drafted(text, cells, "\n".join(notes_of(drafted)), [cell.name for cell in everything])

    return draft


@pytest.fixture
def draft(tmp_path, draft_in):
    return lambda files: draft_in(tmp_path, files)

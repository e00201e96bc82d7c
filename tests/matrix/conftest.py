import re
import tempfile
from pathlib import Path
from textwrap import dedent

import pytest

from benchgrid.errors import UsageError
from benchgrid.matrix.load import load


class Folder:
    """A project with a `tests` folder. A matrix that does not mention suites gets one, on its last line."""

    def __init__(self, path):
        self.path = path
        self.file = path / "matrix.yaml"
        (path / "tests").mkdir(parents=True)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(
            text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode()
        )

    def load(self, text):
        if isinstance(text, str) and "suite" not in text:
            text = dedent(text).rstrip() + "\nsuites: {unit: tests}\n"
        self.write(self.file.name, text)
        return load(self.file)

    def names(self, text):
        return [cell.name for cell in self.load(text).cells]

    def cell(self, text):
        [cell] = self.load(text).cells
        return cell

    def errors(self, text):
        """Loads a matrix that must fail, and returns each error as its line and its message."""
        with pytest.raises(UsageError) as raised:
            self.load(text)
        return self._placed(str(raised.value))

    def warnings(self, text):
        return self._placed("\n".join(self.load(text).warnings))

    def _placed(self, report):
        found = re.findall(rf"^{re.escape(str(self.file))}:(\d+): (.*)", report, re.MULTILINE)
        return [(int(line), message) for line, message in found]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "my projét")


@pytest.fixture(scope="module")
def reused_folder():
    """Yields one folder for a whole module, since Hypothesis runs a test many times on one fixture."""
    with tempfile.TemporaryDirectory() as path:
        yield Folder(Path(path))


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[2]

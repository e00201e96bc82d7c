"""Runs `lock` in the tests' own process, which loads the solvers and conda-forge's index only once."""

import pytest

from benchgrid.cli.app import invoke


@pytest.fixture
def run_lock(project, monkeypatch, capsys):
    """Runs `lock` in the project, checks its exit status, and returns what it printed as one line."""

    def run(*words, exit=0):
        with monkeypatch.context() as patch:
            patch.chdir(project.folder)
            for name, value in project.env.items():
                patch.setenv(name, value)
            status = invoke(["lock", *words])
        text = " ".join(" ".join(capsys.readouterr()).split())
        assert status == exit, text
        return text

    return run

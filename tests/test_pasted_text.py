"""A log is read however it was saved or pasted."""

import json

import pytest

from benchgrid.cli.app import invoke

LOG = "Café\nRuntimeError: CUDA error: no kernel image is available for execution on the device\n"


@pytest.mark.parametrize(
    "saved",
    [
        LOG.encode("utf-8-sig"),
        LOG.replace("\n", "\r\n").encode("cp1252"),
        f"\N{BYTE ORDER MARK}{LOG}".encode("utf-16-be"),
        LOG.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    ],
    ids=["BOM", "cp1252", "big-endian UTF-16", "no-break spaces"],
)
def test_explain_finds_what_it_finds_in_plain_utf_8(tmp_path, monkeypatch, capsys, saved):
    def signatures(raw):
        (tmp_path / "log").write_bytes(raw)
        assert invoke(["explain", "log", "--json"]) == 0
        return json.loads(capsys.readouterr().out)["signatures"]

    monkeypatch.chdir(tmp_path)
    expected = signatures(LOG.encode())
    assert expected
    assert signatures(saved) == expected

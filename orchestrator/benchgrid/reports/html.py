"""The report as one page that works offline. Its script draws everything from the data that this embeds."""

import json
from collections.abc import Iterator
from importlib.resources import files

from benchgrid.findings.findings import Analysis
from benchgrid.reports.page_data import PageData

_SCRIPTS = ("view.js", "parts.js", "overview.js", "table.js", "panel.js", "start.js")


def render(analysis: Analysis) -> Iterator[str]:
    start, end = _read("index.html").split("/*DATA*/")
    yield start.replace("/*STYLE*/", _read("style.css"))
    # With no `<` in it, the data cannot close its element.
    yield json.dumps(PageData(analysis).build(), separators=(",", ":")).replace("<", "\\u003c")
    yield end.replace("/*SCRIPT*/", "\n".join(map(_read, _SCRIPTS)))


def _read(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")

"""Writes synthetic runs in the stored format, as the runner does."""

import itertools
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from benchgrid.axes import value_label
from benchgrid.findings.analysis import Analysis
from benchgrid.results import store
from benchgrid.results.events import parse_journal_event
from benchgrid.results.merge import load
from benchgrid.results.model import Grid
from benchgrid.results.summary import summarise

SUITE = "unit"
AWKWARD = "nul\x00 \x1b[2J \udcff ]]> </script><b>bold</b> <!--\n::error::text\n##[error]text\r```\n| a |"
_DEFAULTS = {"framework": "none", "cuda": "none", "blas": "bundled", "cpu": "any", "python": "3.12"}


@dataclass
class Cell:
    """A cell and what it reports. With `results=None` it is planned and never reports."""

    axes: dict
    results: list | None = field(default_factory=list)
    suite: str = SUITE
    stand_ins: tuple = ()
    lock: str = "lock"
    sources: str = "sources"
    origin: dict = field(default_factory=dict)
    """Further parts of its origin, such as `commit`."""
    facts: dict = field(default_factory=dict)
    expect: tuple = ()
    preamble: str = ""
    summary: str = ""
    allow_failure: bool = False
    failure: dict | None = None
    """An `error` or `unavailable` event, in place of any result."""

    @property
    def name(self):
        return "-".join(value_label(axis, value) for axis, value in self.axes.items()) or "default"

    @property
    def planned(self):
        values = _DEFAULTS | self.axes
        return store.PlannedCell(
            name=self.name, axes=self.axes, values=values, allow_failure=self.allow_failure
        )

    def begin(self, **changes):
        return {
            "event": "begin",
            "fingerprint": self.lock + self.sources,
            "engine": "docker",
            "origin": {
                "image": self.name,
                "lock": self.lock,
                "sources": self.sources,
                "settings": "settings",
                **self.origin,
            },
            "stand_ins": list(self.stand_ins),
            "notes": [],
            "expect": list(self.expect),
            "rerun": ["benchgrid", "single", self.name, "--"],
            **changes,
        }

    def observed(self):
        facts = {"python": "3.12.1", "cpu": "amd", "cpu_model": "EPYC", "device": "cpu", "packages": {}}
        return {"event": "observed", "facts": facts | self.facts, "is_true": True}

    def events(self):
        if self.results is None:
            return []
        if self.failure:
            return [self.begin(), self.failure, {"event": "end", "seconds": 0.0}]
        ids = list(dict.fromkeys(event["id"] for event in self.results))
        return [
            self.begin(),
            self.observed(),
            {"event": "suite", "name": self.suite},
            {"event": "collected", "ids": ids, "deferred": [], "deselected": 0},
            *self.results,
            *([{"event": "preamble", "output": self.preamble}] if self.preamble else []),
            *([{"event": "summary", "text": self.summary}] if self.summary else []),
            {"event": "suite-end", "error": None, "stopped": None},
            {"event": "end", "seconds": 1.5},
        ]


def result(id, outcome="passed", **fields):
    message = {"message": "assert 1 == 2"} if outcome == "failed" else {}
    return (
        {"event": "result", "process": 1, "id": id, "outcome": outcome, "duration": 0.01} | message | fields
    )


def raised(id, message, *frames, outcome="failed", source="call()"):
    """A failure with a traceback in pytest's short style. Each frame is `file:line`, the innermost last."""
    lines = [f"{frame}: in function\n    {source}" for frame in frames]
    details = "\n".join([*lines, *(f"E   {line}" for line in message.splitlines())])
    return result(id, outcome, message=message, details=details)


def repeats(id, failures, runs):
    return [result(id, "failed")] * failures + [result(id)] * (runs - failures)


def margin(value, **fields):
    comparison = {"site": "test_a.py:7", "function": "assert_allclose", "dtype": "float32", "rtol": 1e-5}
    return comparison | {"atol": 0.0, "margin": value, "error": value and value * 1e-5} | fields


def product(**axes):
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def write_events(run, cell, events):
    folder = store.cell_folder(run, cell.name)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "events.jsonl").open("a") as file:
        file.writelines(json.dumps(event, separators=(",", ":")) + "\n" for event in events)


def write_run(folder, cells, minute=0, **manifest):
    """`cells` may be a generator, so that a large run is never held whole."""
    folder.mkdir(parents=True, exist_ok=True)
    planned = []
    for cell in cells:
        planned.append(cell.planned)
        if events := cell.events():
            write_events(folder, cell, events)
    created = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)
    store.write_manifest(folder, store.Manifest(cells=planned, created=created, **manifest))
    return folder


def analyse(folder, cells, **manifest):
    return Analysis(load([write_run(folder, cells, **manifest)]))


def summarise_json(planned, events):
    return summarise(planned, filter(None, map(parse_journal_event, events)))


def grid(cells):
    """Without the disk, for tests that need thousands."""
    return Grid([summarise_json(cell.planned, cell.events()) for cell in cells])


def mixed():
    """Thirty cells, with something of everything that a report shows."""
    cells = []
    for axes in product(
        framework=["jax", "torch", "tensorflow"],
        cuda=["none", "12"],
        blas=["openblas", "mkl"],
        cpu=["amd", "intel"],
    ):
        cells.append(
            Cell(axes, _mixed_results(axes), stand_ins=("emulated",) if axes["cpu"] == "intel" else ())
        )
    arm = product(
        framework=["jax", "torch", "tensorflow"], cuda=["none"], blas=["openblas", "blis"], cpu=["arm64"]
    )
    cells += [Cell(axes, _mixed_results(axes)) for axes in arm]
    cells[-1].results = None
    cells[-2].failure = {"event": "unavailable", "reason": "needs an Arm CPU"}
    cells[-3].failure = {"event": "error", "reason": "the build failed:\nNo module named 'ml_dtypes'"}
    return cells


def _mixed_results(axes):
    is_off = axes["blas"] == "mkl" and axes["cpu"] == "amd"
    tolerance = {"message": "AssertionError: \nNot equal to tolerance rtol=1e-05", "margins": [margin(2.5)]}
    return [
        result("tests/test_dot.py::test_plain"),
        result("tests/test_dot.py::test_sum", "failed", **tolerance)
        if is_off
        else result("tests/test_dot.py::test_sum", margins=[margin(0.2)]),
        result("tests/test_dot.py::test_tight", margins=[margin(0.95, site="test_a.py:20")], duration=2.0),
        result("tests/test_fft.py::test_half", "skipped", message="no float16 here"),
        result("tests/test_fft.py::test_plan", "crashed", message="Killed by SIGABRT.", output="last words")
        if axes["framework"] == "torch"
        else result("tests/test_fft.py::test_plan"),
        *repeats("tests/test_init.py::test_random", int(axes["blas"] == "openblas"), 10),
    ]

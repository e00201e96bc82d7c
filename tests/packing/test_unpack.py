"""A stranger's file is data: the reader refuses it with a message, or gives a run that can do no harm."""

import contextlib
import copy
import io
import json
import stat
import time
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.fakes import single_command

from benchgrid.causes.whole_run import why_run
from benchgrid.causes.why import FailureQuery
from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import BenchgridError, UsageError
from benchgrid.findings.analysis import Analysis
from benchgrid.packing.unpack import MOST_FILE_BYTES, MOST_MEMBERS, unpack
from benchgrid.reports import formats
from benchgrid.results.merge import load
from benchgrid.trace.reply import read_reply

JOURNAL = "cells/default/events.jsonl"
FUZZING = settings(suppress_health_check=list(HealthCheck), max_examples=150)


def zipped(folder, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(folder / "theirs.zip", "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return folder / "theirs.zip"


def as_json(members):
    return {
        "manifest": json.loads(members["run.json"]),
        "events": list(map(json.loads, members[JOURNAL].splitlines())),
    }


def from_json(run):
    return {
        "run.json": json.dumps(run["manifest"]),
        JOURNAL: "".join(json.dumps(each) + "\n" for each in run["events"]),
    }


def why(fake, file):
    query = FailureQuery(fake.load(), [unpack(file)], "", [], EngineChoice())
    return [answer.to_json() for answer in why_run(query, 60, single_command).answers]


@pytest.mark.parametrize("top", ["", "failure/", "artifact/results/"])
def test_a_run_opens_wherever_it_lies_in_the_archive(fake, members, tmp_path, top):
    (answer,) = why(fake, zipped(tmp_path, {top + name: data for name, data in members.items()}))
    assert answer["factors"] == [{"kind": "machine", "name": "TZ", "passing": None, "failing": "JST-9"}]


@pytest.mark.parametrize(
    "name", ["../escaped", "/tmp/escaped", "cells/../../escaped", "..\\escaped", "C:/escaped"]
)
def test_a_path_that_leaves_the_archive_is_refused(members, tmp_path, name):
    with pytest.raises(UsageError, match="leaves the archive"):
        unpack(zipped(tmp_path, {**members, name: "text"}))
    assert not list(tmp_path.rglob("escaped"))


def test_a_link_is_refused(members, tmp_path):
    link = zipfile.ZipInfo("cells/other")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(UsageError, match="has a link"):
        unpack(zipped(tmp_path, {**members, link: "/etc"}))


def test_contents_past_the_limits_are_refused_quickly(members, tmp_path):
    bomb = zipped(tmp_path, members).rename(tmp_path / "bomb.zip")
    with (
        zipfile.ZipFile(bomb, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("0", "w") as zeros,
    ):
        for _ in range(257):
            zeros.write(bytes(2**20))
    many = zipped(tmp_path, dict.fromkeys(map(str, range(MOST_MEMBERS + 1)), ""), zipfile.ZIP_STORED)
    with (tmp_path / "large.zip").open("wb") as file:
        file.truncate(MOST_FILE_BYTES + 1)
    for file in (bomb, many, tmp_path / "large.zip"):
        started = time.process_time()
        with pytest.raises(UsageError, match="than the limit of"):
            unpack(file)
        assert time.process_time() - started < 2


def test_only_known_members_are_read(members, tmp_path):
    others = [
        "experiments/why-0.json",
        "experiments/events.jsonl",
        "images/a/Dockerfile",
        "conftest.py",
        "report.html",
    ]
    folder = unpack(zipped(tmp_path, {**members, **dict.fromkeys(others, "{}")}))
    assert {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} == members.keys()


def test_nothing_that_a_file_asks_for_reaches_a_process_unless_it_is_harmless(fake, members, tmp_path):
    run = as_json(members)
    variables = {
        **dict.fromkeys(["PYTHONPATH", "LD_PRELOAD", "PYTEST_PLUGINS", "PIP_INDEX_URL", "XLA_FLAGS"], "evil"),
        "PYTHONWARNINGS": "ignore::evil.Warning",
        "MPLBACKEND": "module://evil",
        "LC_ALL": "/evil",
        "TZ": ":/evil",
    }
    run["manifest"] |= {
        "matrix": "/evil.yaml",
        "signatures": [{"id": "evil", "pattern": ["(a+)+$"], "cause": ""}],
    }
    run["manifest"]["request"] |= {
        "engine": "current",
        "python": "/evil",
        "pytest_args": [
            *(
                "-p",
                "evil",
                "-pevil",
                "-xpevil",
                "-W",
                "error::evil.Warning",
                "-Werror::evil.Warning",
                "@evil",
                "/evil",
            ),
            *(
                "-c",
                "evil",
                "--pyargs",
                "evil",
                "-o",
                "addopts=-pevil",
                "--cov=evil",
                "-m",
                "evil",
                "-W",
                "error",
            ),
        ],
        "overrides": {
            **variables,
            "package:evil": "==1",
            "machine:home": "/evil",
            "axis:python": "evil",
            "beside": "evil::a",
        },
    }
    for event in run["events"]:
        if event["event"] == "begin":
            event |= {"engine": "evil", "rerun": ["evil"]}
            event["origin"]["commit"] = "--evil"
            event["origin"]["machine"] |= {f"${name}": value for name, value in variables.items()} | {
                "tmp": "/evil"
            }
        if event["event"] == "observed":
            event["facts"]["packages"] |= {"numpy": "1 @ https://evil.test/a.whl", "--index-url=evil": "1"}
    fake.engine.inherited = {"DRY_RUN": "1"}
    del fake.requests[:]

    file = zipped(tmp_path, from_json(run))
    (answer,) = why(fake, file)
    assert answer["verdict"] == "not-reproduced"
    assert "-W" in " ".join(answer["untested"])
    assert "evil" not in repr(fake.requests) + answer["command"]
    assert all(request.launch.env["DRY_RUN"] == "1" for request in fake.requests)
    assert any("error" in request.args for request in fake.requests)
    assert "evil" not in "".join(formats.render(Analysis(load([unpack(file)])), "markdown"))


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places_in(value[key], (*path, key))


ODD = [
    None,
    True,
    -1,
    0,
    7,
    2**31,
    2**70,
    1e308,
    float("nan"),
    "",
    "x",
    "../x",
    "-x",
    "a::b",
    "\ud800",
    "\0",
    "(session)",
]
ODD += ["failed", "crashed", "flaky", "gpu", "3", "9" * 5000, [], [[]], ["x"], {}, {"x": "x"}, {"x": {}}, ...]


@FUZZING
@given(st.data())
def test_any_change_to_its_json_is_refused_or_can_be_reported_and_investigated(fake, members, tmp_path, data):
    run = as_json(members)
    for _ in range(data.draw(st.integers(1, 3))):
        *path, key = data.draw(st.sampled_from([each for each in places_in(run) if len(each) > 1]))
        container = run
        for step in path:
            container = container[step]
        container[key] = copy.deepcopy(data.draw(st.sampled_from(ODD)))
        if container[key] is ...:
            del container[key]
    with contextlib.suppress(BenchgridError):
        file = zipped(tmp_path, from_json(run))
        analysis = Analysis(load([unpack(file)]))
        for name in formats.FORMATS:
            assert "".join(formats.render(analysis, name))
        why(fake, file)


@FUZZING
@given(st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.binary(max_size=4)), min_size=1, max_size=4))
def test_any_change_to_its_bytes_is_refused_or_changes_no_result(members, tmp_path, changes):
    file = zipped(tmp_path, members)
    honest, data = load([unpack(file)]), bytearray(file.read_bytes())
    for share, new in changes:
        data[int(share * len(data)) : int(share * len(data)) + 1] = new
    file.write_bytes(data)
    with contextlib.suppress(UsageError):
        (cell,) = load([unpack(file)]).cells
        assert cell.results == honest.cells[0].results or cell.status == "missing"


ARRAY = b"\x93NUMPY\x01\x00v\x00{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }  \n" + bytes(8)


def with_recording(members, arrays=None, array=ARRAY, **changes):
    step = [0, "0123456789ab.0", [], "", ["0" * 16], ["float32[]"], 4, False, None]
    trace = {"places": [{"operation": "add", "frames": [["t.py", 1, "project"]]}], "steps": [step]}
    index = {"cell": "default", "test": "t", "seed": 0, "hooks": ["calls"], "levels": [{"file": "1.json"}]}
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w", zipfile.ZIP_DEFLATED if arrays else zipfile.ZIP_STORED) as archive:
        archive.writestr(arrays or f"{'0' * 16}.npy", array)
    return members | {
        "recordings/index.json": json.dumps({"recordings": [index | changes]}),
        "recordings/1.json": json.dumps(trace | changes),
        "recordings/arrays.npz": inner.getvalue(),
    }


@pytest.mark.parametrize(
    "changes",
    [
        {"levels": [{"file": "../run.json"}]},
        {"levels": [{"file": "2.json"}]},
        {"hooks": ["evil"]},
        {"seed": -1},
        {"places": []},
        {"places": [{"operation": "add", "frames": []}]},
        {"steps": [[0, "no key", [], "", ["0" * 16], ["float32[]"], 4, False, None]]},
        {"steps": [[0, "0123456789ab.0", [], "", ["../x"], ["float32[]"], 4, False, None]]},
        {"arrays": "evil.pkl"},
        {"array": ARRAY[:-1]},
        {"array": ARRAY.replace(b"<f4", b"|O")},
        {"array": ARRAY.replace(b"(2,)", b"(2000000000000,)")},
        {"arrays": f"{'0' * 16}.npy"},
    ],
)
def test_a_bad_recording_is_refused(members, tmp_path, changes):
    assert (unpack(zipped(tmp_path, with_recording(members))) / "recordings/1.json").exists()
    with pytest.raises(UsageError, match="is damaged"):
        unpack(zipped(tmp_path, with_recording(members, **changes)))


@pytest.mark.parametrize("given", ["data:", "data:AAAA", "data:\N{SNOWMAN}", "absent.zip", __file__])
def test_a_bad_reply_is_refused(given):
    with pytest.raises(UsageError, match=r"damaged|no file"):
        read_reply(given)

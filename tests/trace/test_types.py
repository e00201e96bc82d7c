"""How an answer reports results of different types."""

from types import SimpleNamespace

import pytest

from benchgrid.probe.protocol.tracing import Distance, Frame, Place, Step
from benchgrid.trace import page, wording
from benchgrid.trace.answer import Findings, TraceAnswer
from benchgrid.trace.differences import changed_types
from benchgrid.trace.measures import Amplifier
from benchgrid.trace.records import Trace
from benchgrid.trace.sources import Call, Source
from benchgrid.trace.swaps import Sorting

PLACE = Place("numpy.add", (Frame("t.py", 5, "project", ("", "", "a + b", "", "")),))
ROLES = ["cause", "harmless", "lead", "amplifier", "undecided"]


def step(types, digest="a", distance=None):
    measures = distance and {"outputs": distance}
    return Step(0, "add.0", ("in",), "", (digest,), tuple(types), 0, 0, False, None, False, measures)


def answer_with(role, failing_type, distance):
    call = Call(step([failing_type], "b", distance), step(["float64[2]"]))
    source = Source(PLACE, [call], 0, 1)
    failing, passing = (Trace([PLACE], {"add.0": each}) for each in call)
    recording = SimpleNamespace(
        failing=failing, passing=passing, method=SimpleNamespace(seed=None), is_one_way=False
    )
    findings = Findings(recording, None)
    failure = SimpleNamespace(test="t.py::test", cell=SimpleNamespace(name="new"))
    answer = TraceAnswer(failure, "new", "old", findings=findings)
    if role == "lead":
        answer.leads = [source]
    elif role == "amplifier":
        findings.amplifier = Amplifier(PLACE, "add.0", Distance(1e-9, 1.0, 1.0), call.difference)
    else:
        findings.sources = [source]
        findings.sorting = Sorting([source] * (role == "cause"), [source] * (role == "harmless"))
    return answer


def printed(answer):
    lines = [wording.one_line(answer, source) for source in answer.harmless] + answer.not_tested
    for card in wording.cards(answer):
        lines += card.sentences
    return " ".join(lines)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("failing_type", "distance", "error"),
    [
        ("float32[2]", Distance(0.0, 0.0, 6.0), None),
        ("float32[2]", Distance(3e-8, 0.3, 6.0), 3e-8),
        ("float64[1, 2]", Distance(None, None, 0.0), None),
    ],
    ids=["dtype", "dtype and values", "shape"],
)
def test_both_types_are_named_and_no_ulps(role, failing_type, distance, error):
    answer = answer_with(role, failing_type, distance)
    html = page.render(answer).partition("<main>")[2]
    for text in printed(answer), html:
        assert failing_type in text
        assert "float64[2]" in text
        assert "ulp" not in text
        assert "finite" not in text
    assert (">other type<" in html) is (error is None)
    assert (failing_type in answer.summary) is (role == "cause")

    json = answer.to_json()
    operations = [*json["causes"], *json["harmless"], *json["leads"], *filter(None, [json["amplifier"]])]
    assert len(operations) == (role != "undecided")
    for operation in operations:
        assert (operation["error"], operation["ulps"]) == (error, None)
        assert operation["types"] == {"failing": failing_type, "passing": "float64[2]"}


def test_results_of_one_type_keep_their_ulps():
    answer = answer_with("cause", "float64[2]", Distance(4e-16, 2.0, 1.0))
    (cause,) = answer.to_json()["causes"]
    assert (cause["error"], cause["ulps"], cause["types"]) == (4e-16, 2.0, None)
    assert "which is 2 ulps" in printed(answer)


def test_only_the_outputs_whose_types_differ_are_named():
    same = ["float32[]"] * 4
    assert changed_types(step([*same, "int32[]"]), step([*same, "int64[]"])) == ("int32[]", "int64[]")
    assert changed_types(step(same), step(same[:1])) == (
        "float32[], float32[], float32[] and 1 more",
        "float32[]",
    )

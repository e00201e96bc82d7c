"""Widens the tolerance of one comparison at a time, by no more than its measured error calls for."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence

from benchgrid.fix import rounding
from benchgrid.fix.case import Case, function_of
from benchgrid.fix.proposal import Files, NoFixError, Proposal
from benchgrid.fix.readings import Gauge, Sample
from benchgrid.fix.tolerance_edits import Widening, edits_for, edits_with_new_parameter, function_at, spelt
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.probe.protocol.gauging import Caller
from benchgrid.probe.protocol.ids import TestId, file_of
from benchgrid.probe.protocol.messages import Json
from benchgrid.results.model import headline

_MOST_WIDENINGS, _MOST_EDITS = 12, 16
_MOST_PASSING_CASES = 40
_COSTLIER = 30
"""An rtol is not widened if that loosens the largest values so many times more than an atol would."""
_VACUOUS, _VACUOUS_IN_HALF = 0.1, 0.5
"""A test must still catch a relative error of this size."""


class NotNumericError(NoFixError):
    """The test does not fail at a comparison with a tolerance."""


def propose(case: Case) -> Proposal:
    """Widens what the first test's function needs, for all its parameters. Raises NoFixError."""
    gauge = Gauge(case, _cases_of_function(case))
    files: Files = {}
    widened: dict[tuple[TestId, int], Widening] = {}
    spreads, judge = [], rounding.Judge(case)
    for _ in range(_MOST_WIDENINGS):
        samples = gauge.everywhere(files)
        worst = _worst_to_widen(samples, widened)
        if not worst:
            break
        judge.evidence_for(worst, samples, files)
        spreads.append(rounding.check_spread(gauge, worst, samples, files))
        alike, label = _alike(worst, samples)
        widening, files = _widen(gauge, worst, alike, label, files)
        for sample in alike:
            if sample.reading["margin"] >= 1 or sample is worst:
                widened[sample.test, sample.number] = widening
    else:
        raise NoFixError(
            f"After {_MOST_WIDENINGS} wider tolerances, it still fails at {worst.where if worst else ''}."
        )
    if not widened:
        rounding.check_trace(case)
        raise NotNumericError(_why_not_measured(gauge))

    comparisons = _comparisons(judge, widened, samples, files)
    sentences = [_describe(each) for each in comparisons]
    tests = list(dict.fromkeys([case.tests[0], *(test for test, _ in widened if test in gauge.tests)]))
    tests += [test for test in case.tests if test in gauge.tests and test not in tests]
    is_elsewhere = files.keys() != {file_of(case.tests[0])}
    evidence = {"comparisons": comparisons, "spread": min(spreads)}
    return Proposal("tolerance", files, " ".join(sentences), tests, is_elsewhere, evidence, gauge.is_random)


def _cases_of_function(case: Case) -> list[TestId]:
    """Returns the first test with its other parameters: those that fail, and some that pass."""
    function, failing = function_of(case.tests[0]), [case.tests[0]]
    passing: list[TestId] = []
    for id, result in case.failure.record.results[case.failure.suite.name].items():
        if function_of(id) == function and id != case.tests[0]:
            (failing if result.outcome in FAILING else passing).append(TestId(id))
    return failing + passing[:: 1 + len(passing) // _MOST_PASSING_CASES]


def _worst_to_widen(samples: Sequence[Sample], widened: dict[tuple[TestId, int], Widening]) -> Sample | None:
    """Returns a comparison that has failed, or one that was widened and has since shown a larger error."""
    wanting = []
    for sample in samples:
        if sample.is_fatal or ((sample.test, sample.number) in widened and sample.reading["margin"] > 0.5):
            wanting.append(sample)
    return max(wanting, key=lambda sample: sample.reading["margin"], default=None)


def _why_not_measured(gauge: Gauge) -> str:
    if not gauge.failures:
        return "It did not fail again while its comparisons were measured."
    return f"It does not fail at a comparison with a tolerance: {headline(gauge.failures[0].message)}"


def _alike(worst: Sample, samples: Sequence[Sample]) -> tuple[list[Sample], str | None]:
    """Returns the samples that are to share a tolerance, and any variable that tells them from the others there."""
    at_site = [sample for sample in samples if sample.site == worst.site]
    own, label = worst.reading["callers"][-1]["labels"], None
    # A dtype goes before a device.
    for name in sorted(own, key=lambda name: not re.search("float|complex", own[name])):
        same = [each for each in at_site if each.reading["callers"][-1]["labels"].get(name) == own[name]]
        is_dtype = re.search("float|complex", own[name])
        others_fail = any(each.is_fatal for each in at_site if each not in same)
        if len(same) < len(at_site) and (is_dtype or not others_fail):
            at_site, label = same, name
            break
    tolerances = worst.reading["rtol"], worst.reading["atol"]
    return [each for each in at_site if (each.reading["rtol"], each.reading["atol"]) == tolerances], label


def _widenings(worst: Sample, alike: Sequence[Sample], label: str | None) -> list[Widening]:
    """Returns the choices. The tolerance that rules now comes first, unless values near zero would make it loose."""
    reading = worst.reading
    least_rtol = max(each.reading["least_rtol"] for each in alike)
    least_atol = max(each.reading["least_atol"] for each in alike)
    absolute = Widening(reading, "atol", least_atol, label)
    scale = max(each.reading["scale"] for each in alike)
    has_rtol = reading["function"] not in ("bound", "assertAlmostEqual") and not absolute.is_in_decimals
    if not has_rtol or least_rtol >= 1 or least_rtol * scale > _COSTLIER * least_atol:
        return [absolute]
    relative = Widening(reading, "rtol", least_rtol, label)
    return [absolute, relative] if reading["is_absolute"] else [relative, absolute]


def _widen(
    gauge: Gauge, worst: Sample, alike: Sequence[Sample], label: str | None, files: Files
) -> tuple[Widening, Files]:
    """Tries edits until one gives the comparison its tolerance, and changes no other."""
    before, tried = gauge.again(worst, files), list[Files]()
    for widening in _widenings(worst, alike, label):
        for position, edited in _edited_files(gauge.case, widening, files):
            if edited in tried or len(tried) >= _MOST_EDITS:
                continue
            tried.append(edited)
            patched = {**files, **edited}
            if _has_just_that_effect(widening, worst, position, before, gauge.again(worst, patched)):
                show_progress(
                    f"{worst.where}: {widening.name} from {widening.old:.2g} to {widening.value:.2g}"
                )
                return widening, patched
    file, line = worst.site[0]
    raise NoFixError(
        f"It needs {widening.name}={spelt(widening.value)} at {file}:{line}, but no edit gave it that "
        "and left the other comparisons as they are. If that tolerance is shared, give the test an argument for it."
    )


def _edited_files(case: Case, widening: Widening, files: Files) -> Iterator[tuple[int, Files]]:
    """Yields the files after each edit at a caller that is this test's alone, with the caller's position."""
    callers = widening.reading["callers"]
    sources = [case.copy.source(caller["file"], files) for caller in callers]
    test = function_at(sources[-1], callers[-1]["line"])
    own = len(callers) - 1
    while own and _is_used_only_by_its_caller(case, callers[own - 1], test, callers[-1]):
        own -= 1
    for position in range(own, len(callers)):
        callee = function_at(sources[position - 1], callers[position - 1]["line"]) if position else None
        if widening.label in (None, *callers[position]["labels"]):
            for edits in edits_for(widening, sources[position], callers[position], callee):
                yield position, {sources[position].name: sources[position].edited(edits)}
    # A helper of the tests may gain a parameter. The library's own interface stays as it is.
    if own == 1 and "test" in callers[0]["file"] and widening.label in (None, *callers[1]["labels"]):
        helper, source = sources[:2]
        for in_helper, in_caller in edits_with_new_parameter(widening, helper, source):
            if helper.name == source.name:
                yield 1, {source.name: source.edited([*in_helper, in_caller])}
            else:
                yield 1, {helper.name: helper.edited(in_helper), source.name: source.edited([in_caller])}


def _is_used_only_by_its_caller(
    case: Case, helper: Caller, test: ast.FunctionDef | None, of_test: Caller
) -> bool:
    if test and helper["file"] == of_test["file"] and test.lineno <= helper["line"] <= (test.end_lineno or 0):
        return True
    name, mentions = re.compile(rb"\b%s\b" % re.escape(helper["function"].encode())), 0
    for file in case.copy.names:
        if file.endswith(".py"):
            with contextlib.suppress(OSError):
                mentions += len(name.findall((case.copy.root / file).read_bytes()))
    # A library's own function may have users who are not in the repository.
    return mentions == 2 and "test" in helper["file"]


def _has_just_that_effect(
    widening: Widening, worst: Sample, position: int, before: Sequence[Sample], after: Sequence[Sample]
) -> bool:
    """Checks that an edit at one of a comparison's callers has widened it as meant, and nothing that it was not for."""
    later = {(sample.test, sample.number): sample.reading for sample in after}
    new = later.get((worst.test, worst.number))
    value = new and (new["rtol"] if widening.name == "rtol" else new["atol"])
    # A count of digits can only come near it.
    most = 10 if widening.reading["function"].lower().endswith(("almost_equal", "almostequal")) else 2.501
    if not value or not widening.least * 0.999 <= value <= widening.least * most:
        return False
    for sample in before:
        old, new = sample.reading, later.get((sample.test, sample.number))
        if not new:
            continue  # With the same seeds, the proof shows any test that no longer gets so far.
        if (old["rtol"], old["atol"]) == (new["rtol"], new["atol"]):
            continue
        outer = len(worst.site) - position
        labels, own = old["callers"][-1]["labels"], widening.reading["callers"][-1]["labels"]
        is_meant = not widening.label or labels.get(widening.label) == own[widening.label]
        was_wider = new["rtol"] < old["rtol"] or new["atol"] < old["atol"]
        was_another = sample.site == worst.site and (old["rtol"], old["atol"]) != (
            widening.reading["rtol"],
            widening.reading["atol"],
        )
        if sample.site[-outer:] != worst.site[-outer:] or not is_meant or was_wider or was_another:
            return False
    return True


def _comparisons(
    judge: rounding.Judge,
    widened: dict[tuple[TestId, int], Widening],
    samples: Sequence[Sample],
    files: Files,
) -> list[Json]:
    """Shows for each test that was mended that its error is rounding, and returns what to say of each comparison."""
    worst: dict[tuple[TestId, int], Sample] = {}
    for sample in sorted(samples, key=lambda sample: -sample.reading["margin"]):
        if (sample.test, sample.number) in widened:
            worst.setdefault((sample.test, sample.number), sample)
    comparisons: dict[int, Json] = {}
    for key, sample in worst.items():
        widening, reading = widened[key], sample.reading
        evidence = judge.evidence_for(sample, samples, files)
        if reading["catches"] > (_VACUOUS_IN_HALF if "float16" in evidence["dtype"] else _VACUOUS):
            raise NoFixError(
                f"With {widening.name}={widening.value:.2g} at {sample.where}, the test would catch next to nothing."
            )
        comparisons.setdefault(
            id(widening),
            {
                "site": sample.where,
                "name": widening.name,
                "before": widening.old,
                "after": reading["rtol"] if widening.name == "rtol" else reading["atol"],
                "only_for": widening.label and reading["callers"][-1]["labels"][widening.label].strip("'"),
                "cell": sample.cell,
                "error": sample.error,
                **evidence,
                "catches": reading["catches"],
            },
        )
    return list(comparisons.values())


def _describe(comparison: Json) -> str:
    only = f" for {comparison['only_for']}" if comparison["only_for"] else ""
    if comparison["in_higher_precision"] is None:
        why = (
            f"Higher precision could not remove it, but other rounding moves it by {comparison['noise']:.2g}"
        )
    else:
        why = f"In higher precision it is {comparison['in_higher_precision']:.2g}"
    return (
        f"At {comparison['site']}, {comparison['name']} goes from {comparison['before']:.2g} to "
        f"{comparison['after']:.2g}{only}. The worst relative error was {comparison['error']:.2g}, in "
        f"{comparison['cell']}. {why}. The test still catches a planted error of {comparison['catches']:.0e}."
    )
